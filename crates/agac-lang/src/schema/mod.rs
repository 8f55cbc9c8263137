//! Output schemas: what a model is asked for, and what its reply must meet. See `docs/reference/schemas.md`.

mod checker;
mod forms;
mod metered;
mod reply;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use self::checker::{ExtraFields, SchemaValidator};
pub use self::reply::extract_json;
use agac_base::diagnostic::quoted_list;

#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaOptions<'a> {
    /// The file's stem, or `None` for a schema written inline.
    pub name: Option<&'a str>,
    /// The project's setting, which the schema's own overrides.
    pub required_by_default: bool,
    /// For a tool, a list's `items` describe each record; a model gets the list as one field.
    pub for_tool: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaDefinitionError {
    /// Keys and list positions that lead to the place in what the user wrote.
    pub path: Vec<String>,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Debug)]
pub struct SchemaField {
    pub name: String,
    pub required: bool,
    pub schema: Value,
}

#[derive(Debug)]
pub struct Schema {
    name: String,
    json_schema: Value,
    vendor_schema: Value,
    fields: Vec<SchemaField>,
    lenient_validator: SchemaValidator,
    closed_validator: SchemaValidator,
}

impl Schema {
    pub fn build(
        written: &Value,
        options: &SchemaOptions<'_>,
    ) -> Result<Self, Vec<SchemaDefinitionError>> {
        let forms::NormalizedSchema { name, json_schema: whole, field_locations: places } =
            forms::normalize(written, options)?;
        let checker = |extras| {
            SchemaValidator::new(&whole, extras).map_err(|fault| vec![places.locate_error(fault)])
        };
        let (closed, lenient) = (checker(ExtraFields::Reject)?, checker(ExtraFields::Allow)?);
        let fields: Vec<SchemaField> = (whole["properties"].as_object().into_iter().flatten())
            .map(|(name, schema)| SchemaField {
                name: name.clone(),
                required: is_or_contains(&whole["required"], name),
                schema: schema.clone(),
            })
            .collect();
        Ok(Self {
            name,
            vendor_schema: build_vendor_schema(&whole, &fields),
            json_schema: whole,
            fields,
            lenient_validator: lenient,
            closed_validator: closed,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Everything that the user wrote, as JSON Schema (draft 2020-12) for an object.
    pub fn json_schema(&self) -> &Value {
        &self.json_schema
    }

    /// The part that vendors are sent.
    pub fn vendor_schema(&self) -> &Value {
        &self.vendor_schema
    }

    pub fn fields(&self) -> &[SchemaField] {
        &self.fields
    }

    /// Whether the schema invites fields that it does not declare.
    pub fn allows_extra_fields(&self) -> bool {
        self.vendor_schema["additionalProperties"] != false
    }

    /// What is wrong with `value`. Extra fields pass, and so does null for an optional field.
    pub fn check(&self, value: &Value) -> Vec<String> {
        self.lenient_validator.errors(value)
    }

    /// As [`Self::check`], but undeclared fields fail too, unless their object is open.
    pub fn check_closed(&self, value: &Value) -> Vec<String> {
        self.closed_validator.errors(value)
    }

    /// The fault of a value with none of the declared fields, such as `{"error": "I cannot help"}`,
    /// which meets a schema whose fields are all optional.
    pub fn check_any_field(&self, value: &Value) -> Option<String> {
        let describes_other_fields = self.json_schema["additionalProperties"].is_object()
            || self.json_schema.get("patternProperties").is_some();
        let names = || self.fields.iter().map(|field| field.name.as_str());
        let is_met = self.fields.is_empty()
            || describes_other_fields
            || names().any(|name| value.get(name).is_some());
        (!is_met).then(|| format!("it has none of the fields {}", quoted_list(names())))
    }
}

/// Whether `names` is `name`, or a list that holds it.
fn is_or_contains(names: &Value, name: &str) -> bool {
    names == name || names.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

fn build_vendor_schema(whole: &Value, fields: &[SchemaField]) -> Value {
    let properties: Map<_, _> = fields
        .iter()
        .map(|field| (field.name.clone(), vendor_field_schema(&field.schema)))
        .collect();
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

fn vendor_field_schema(field: &Value) -> Value {
    // With no type, the rest (`$ref`, `anyOf`) is all that says what the field is.
    let Some((kind, keywords)) = field.get("type").zip(field.as_object()) else {
        return field.clone();
    };
    let is_sent = |key: &str| match key {
        "type" | "title" | "description" | "pattern" | "enum" | "minItems" | "maxItems"
        | "items" => true,
        "not" | "errorMessage" | "$ref" | "prefixItems" => true,
        "properties" | "additionalProperties" | "required" => is_or_contains(kind, "object"),
        _ => false,
    };
    keywords
        .iter()
        .filter(|(key, _)| is_sent(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
