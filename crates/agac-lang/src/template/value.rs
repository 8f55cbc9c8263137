//! Converts JSON data, such as a record, to the values that a template reads.

use agac_base::pyjson::PythonNumber;
use minijinja::Value;

use super::dotted_keys::to_template_object;
use super::size::MeasuredObject;

/// Converts JSON to a template value. Converting with serde would turn each number into a map,
/// because of serde_json's `arbitrary_precision` feature.
pub fn to_template_value(data: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match data {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::String(text) => Value::from(text.as_str()),
        Json::Number(number) => match PythonNumber::from_json(number) {
            PythonNumber::Float(float) => Value::from(float),
            // Past 128 bits, only text keeps every digit.
            PythonNumber::Integer(digits) => digits
                .parse::<i64>()
                .map(Value::from)
                .or_else(|_| digits.parse::<i128>().map(Value::from))
                .unwrap_or_else(|_| Value::from(digits)),
        },
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(to_template_value).collect();
            MeasuredObject::wrap(items.into())
        }
        Json::Object(map) => {
            let fields = map.iter().map(|(key, field)| (key.as_str(), to_template_value(field)));
            MeasuredObject::wrap(to_template_object(fields.collect()))
        }
    }
}
