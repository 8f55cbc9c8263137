//! Output schemas: what a model is asked for, and what its reply must meet. See `docs/schemas.md`.

mod checker;
mod forms;
mod metered;
mod reply;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use self::checker::{Checker, Extras};
pub(crate) use self::reply::extract;
use crate::diagnostic::quoted;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options<'a> {
    /// The file's stem, or `None` for a schema written inline.
    pub(crate) name: Option<&'a str>,
    /// The project's setting, which the schema's own overrides.
    pub(crate) required_by_default: bool,
    /// For a tool, a list's `items` describe each record; a model gets the list as one field.
    pub(crate) for_tool: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    /// Keys and list positions that lead to the place in what the user wrote.
    pub(crate) path: Vec<String>,
    pub(crate) message: String,
    pub(crate) hint: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) required: bool,
    pub(crate) schema: Value,
}

#[derive(Debug)]
pub(crate) struct Schema {
    name: String,
    whole: Value,
    sent: Value,
    fields: Vec<Field>,
    lenient: Checker,
    closed: Checker,
}

impl Schema {
    pub(crate) fn build(written: &Value, options: &Options<'_>) -> Result<Self, Vec<Problem>> {
        let forms::Reading { name, whole, places } = forms::read(written, options)?;
        let checker =
            |extras| Checker::new(&whole, extras).map_err(|fault| vec![places.problem(fault)]);
        let (closed, lenient) = (checker(Extras::Fail)?, checker(Extras::Pass)?);
        let fields: Vec<Field> = (whole["properties"].as_object().into_iter().flatten())
            .map(|(name, schema)| Field {
                name: name.clone(),
                required: lists(&whole["required"], name),
                schema: schema.clone(),
            })
            .collect();
        Ok(Self { name, sent: sent(&whole, &fields), whole, fields, lenient, closed })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Everything that the user wrote, as JSON Schema (draft 2020-12) for an object.
    pub(crate) fn whole(&self) -> &Value {
        &self.whole
    }

    /// The part that vendors are sent.
    pub(crate) fn sent(&self) -> &Value {
        &self.sent
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Whether the schema invites fields that it does not declare.
    pub(crate) fn is_open(&self) -> bool {
        self.sent["additionalProperties"] != false
    }

    /// What is wrong with `value`. Extra fields pass, and so does null for an optional field.
    pub(crate) fn check(&self, value: &Value) -> Vec<String> {
        self.lenient.faults(value)
    }

    /// As [`Self::check`], but undeclared fields fail too, unless their object is open.
    pub(crate) fn check_closed(&self, value: &Value) -> Vec<String> {
        self.closed.faults(value)
    }

    /// The fault of a value with none of the declared fields, such as `{"error": "I cannot help"}`,
    /// which meets a schema whose fields are all optional.
    pub(crate) fn check_any_field(&self, value: &Value) -> Option<String> {
        let describes_other_fields = self.whole["additionalProperties"].is_object()
            || self.whole.get("patternProperties").is_some();
        let names = || self.fields.iter().map(|field| field.name.as_str());
        let is_met = self.fields.is_empty()
            || describes_other_fields
            || names().any(|name| value.get(name).is_some());
        (!is_met).then(|| format!("it has none of the fields {}", quoted(names())))
    }
}

/// Whether `names` is `name`, or a list that holds it.
fn lists(names: &Value, name: &str) -> bool {
    names == name || names.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

fn sent(whole: &Value, fields: &[Field]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|field| (field.name.clone(), sent_field(&field.schema))).collect();
    let required: Vec<_> =
        fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
    let extras = whole.get("additionalProperties").unwrap_or(&Value::Bool(false));
    let mut sent = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": extras});
    for key in ["$defs", "definitions"] {
        if let Some(definitions) = whole.get(key) {
            sent[key] = definitions.clone();
        }
    }
    sent
}

fn sent_field(field: &Value) -> Value {
    // With no type, the rest (`$ref`, `anyOf`) is all that says what the field is.
    let Some((kind, keywords)) = field.get("type").zip(field.as_object()) else {
        return field.clone();
    };
    let is_sent = |key: &str| match key {
        "type" | "title" | "description" | "pattern" | "enum" | "minItems" | "maxItems"
        | "items" => true,
        "not" | "errorMessage" | "$ref" | "prefixItems" => true,
        "properties" | "additionalProperties" | "required" => lists(kind, "object"),
        _ => false,
    };
    keywords
        .iter()
        .filter(|(key, _)| is_sent(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
