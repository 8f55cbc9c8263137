//! Jinja templates that render as they do in Python. See `docs/reference/prompts.md`.

pub mod cache_point;
mod data;
pub mod dispatch;
mod dotted;
mod filters;
mod growing;
mod instrumented;
mod limits;
mod methods;
mod nesting;
mod operators;
mod prompt;
mod reads;
#[cfg(test)]
mod tests;
mod verbatim;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, Output, State, Value};

use self::data::MeasuredObject;
use self::dotted::DottedKeys;
pub use self::instrumented::InstrumentedTemplate;
pub use self::limits::MAX_FUEL_TEXT;
pub use self::nesting::check_nesting;
pub use self::prompt::{PromptTemplate, QuotedRead};
pub use self::reads::TemplateRead;
use agac_base::pyjson::{self, PythonNumber};
pub use agac_base::text::SyntaxError;

/// Jinja2's filters and Python's methods, with Jinja's default whitespace and undefined names.
pub fn new_environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // Release builds would otherwise lose the name and the place of an undefined value.
    environment.set_debug(true);
    environment.set_fuel(Some(limits::MAX_FUEL));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(write_value);
    environment.set_unknown_method_callback(methods::call_python_method);
    filters::register(&mut environment);
    limits::register(&mut environment);
    environment
}

fn write_value(
    out: &mut Output<'_>,
    state: &mut State<'_, '_>,
    value: &Value,
) -> Result<(), Error> {
    if value.as_object().is_some() {
        limits::measure(value)?;
    }
    match as_float(value) {
        Some(float) => Ok(out.write_str(&pyjson::float_repr(float))?),
        None => minijinja::escape_formatter(out, state, value),
    }
}

fn as_float(value: &Value) -> Option<f64> {
    (value.kind() == ValueKind::Number && !value.is_integer())
        .then(|| f64::try_from(value.clone()).ok())?
}

/// Data as templates see it. Going through serde would turn exact numbers into maps.
pub fn to_template_value(data: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match data {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::String(text) => Value::from(text.as_str()),
        Json::Number(number) => match PythonNumber::from_json(number) {
            PythonNumber::Float(float) => Value::from(float),
            // Past 128 bits, only text keeps every digit.
            PythonNumber::Integer(digits) => (digits.parse::<i64>().map(Value::from))
                .or_else(|_| digits.parse::<i128>().map(Value::from))
                .unwrap_or_else(|_| Value::from(digits)),
        },
        Json::Array(items) => {
            MeasuredObject::wrap(items.iter().map(to_template_value).collect::<Vec<_>>().into())
        }
        Json::Object(map) => MeasuredObject::wrap(to_template_object(
            map.iter().map(|(key, item)| (&**key, to_template_value(item))).collect(),
        )),
    }
}

/// An object as templates see it.
pub fn to_template_object(fields: Vec<(&str, Value)>) -> Value {
    if fields.iter().any(|(key, _)| DottedKeys::is_needed_for(key)) {
        return DottedKeys::wrap(fields, Vec::new());
    }
    Value::from_pairs(fields)
}
