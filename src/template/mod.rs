//! Jinja templates that render as they do in Python. See `docs/prompts.md`.

pub(crate) mod cache_point;
pub(crate) mod dispatch;
mod dotted;
mod filters;
mod methods;
mod operators;
mod prompt;
mod reads;
#[cfg(test)]
mod tests;
mod verbatim;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, Value};

pub(crate) use self::prompt::{Prompt, QuotedRead};
pub(crate) use self::reads::Read;
use crate::pyjson::{self, Numeral};
pub(crate) use crate::text::SyntaxError;

/// Bounds one rendering. A unit pays for one step, or for 64 bytes built or written.
const FUEL: u64 = 2_000_000;

/// Jinja2's filters and Python's methods, with Jinja's default whitespace and undefined names.
pub(crate) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // Release builds would otherwise lose the name and the place of an undefined value.
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(print);
    environment.set_unknown_method_callback(methods::call);
    filters::register(&mut environment);
    environment
}

fn print(out: &mut Output<'_>, state: &mut State<'_, '_>, value: &Value) -> Result<(), Error> {
    if value.as_object().is_some() {
        bounded(value)?;
    }
    match as_float(value) {
        Some(float) => Ok(out.write_str(&pyjson::float(float))?),
        None => minijinja::escape_formatter(out, state, value),
    }
}

/// Lists share their parts, so a few steps can build one that would take for ever to write out.
fn bounded(value: &Value) -> Result<(), Error> {
    let (mut waiting, mut count) = (vec![value.clone()], 0);
    while let Some(value) = waiting.pop() {
        // What has no length may be used up by going through it.
        let Some(length) = value.as_object().and(value.len()) else { continue };
        count += length as u64;
        if count > FUEL {
            return Err(ErrorKind::OutOfFuel.into());
        }
        let items = value.try_iter().into_iter().flatten();
        match value.kind() {
            ValueKind::Map => waiting.extend(items.filter_map(|key| value.get_item(&key).ok())),
            _ => waiting.extend(items),
        }
    }
    Ok(())
}

fn as_float(value: &Value) -> Option<f64> {
    (value.kind() == ValueKind::Number && !value.is_integer())
        .then(|| f64::try_from(value.clone()).ok())?
}

/// Data as templates see it. Going through serde would turn exact numbers into maps.
pub(crate) fn value(data: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match data {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::String(text) => Value::from(text.as_str()),
        Json::Number(number) => match Numeral::of(number) {
            Numeral::Float(float) => Value::from(float),
            // Past 128 bits, only text keeps every digit.
            Numeral::Integer(digits) => (digits.parse::<i64>().map(Value::from))
                .or_else(|_| digits.parse::<i128>().map(Value::from))
                .unwrap_or_else(|_| Value::from(digits)),
        },
        Json::Array(items) => Value::from(items.iter().map(value).collect::<Vec<_>>()),
        Json::Object(map) if dotted::DottedKeys::is_needed_for(map) => {
            dotted::DottedKeys::wrap(map, serde_json::Map::new())
        }
        Json::Object(map) => {
            Value::from_pairs(map.iter().map(|(key, item)| (key.as_str(), value(item))))
        }
    }
}
