//! Sets up the minijinja environment that prompts and templated workflow files share.

use agac_base::pyjson;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, Output, State, Value};

use super::fuel::MAX_FUEL;
use super::{filters, limits, methods, size};

/// Creates an environment with Jinja2's filters, Python's methods and agac's limits. Whitespace and
/// undefined names are treated as Jinja does by default.
pub fn new_environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // Release builds would otherwise lose the name and the place of an undefined value.
    environment.set_debug(true);
    environment.set_fuel(Some(MAX_FUEL));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(write_value);
    environment.set_unknown_method_callback(methods::call_python_method);
    filters::register(&mut environment);
    limits::register(&mut environment);
    environment
}

/// Prints the value of a `{{ ... }}` tag. Floats print as in Python, and a list or an object that
/// is too large or too deep is an error.
pub(super) fn write_value(
    out: &mut Output<'_>,
    state: &mut State<'_, '_>,
    value: &Value,
) -> Result<(), Error> {
    if value.as_object().is_some() {
        size::measure(value)?;
    }
    match as_float(value) {
        Some(float) => Ok(out.write_str(&pyjson::float_repr(float))?),
        None => minijinja::escape_formatter(out, state, value),
    }
}

fn as_float(value: &Value) -> Option<f64> {
    if value.kind() != ValueKind::Number || value.is_integer() {
        return None;
    }
    f64::try_from(value.clone()).ok()
}
