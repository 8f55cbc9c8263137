//! Describes a tool's arguments to a model, and reads the arguments that the model sends.

use agac_llm::{ToolCall, ToolSpec};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Describes a tool. `properties` maps each argument's name to its JSON Schema.
pub fn build_tool_spec(
    name: &str,
    description: &str,
    properties: Value,
    required: &[&str],
) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: description.into(), parameters }
}

/// Reads the arguments of a call, and tolerates the common ways in which models deviate from a
/// schema.
pub fn parse_arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let written = match call.arguments.trim() {
        // Models may send an empty string for a call with no arguments.
        "" => "{}",
        written => written,
    };
    let mut fields: Map<_, _> =
        serde_json::from_str(written).context("the arguments are not a JSON object")?;
    normalize_arguments(&mut fields);
    serde_json::from_value(fields.into()).context("the arguments do not fit the tool")
}

/// Removes nulls, which models write for omitted arguments, and turns `30.0` into `30`. Nested
/// values are a tool's data, and stay as they are.
pub(crate) fn normalize_arguments(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    for value in fields.values_mut() {
        if let Value::Number(number) = value
            && let Some(digits) = number.as_str().strip_suffix(".0")
            && let Ok(whole) = digits.parse::<u64>()
        {
            *value = whole.into();
        }
    }
}
