//! Checks values against a schema, and words the faults for people and for models.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{Draft, ValidationError, ValidationOptions, Validator};
use serde_json::{Map, Value, json};

use super::is_or_contains;
use super::metered::MeteredValidator;
use agac_base::text::truncate_chars;

const MAX_ERRORS: usize = 8;
const MAX_ERROR_CHARS: usize = 400;

/// What becomes of a field that the schema does not declare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExtraFields {
    Allow,
    Reject,
}

/// A mistake in the schema itself, at a path in its JSON Schema form.
pub(super) struct SchemaCompileError {
    pub(super) path: Vec<String>,
    pub(super) message: String,
    pub(super) hint: String,
}

#[derive(Debug)]
pub(super) struct SchemaValidator {
    schema: Value,
    validator: Validator,
    /// Built for the first value that is at fault.
    metered: OnceLock<Option<MeteredValidator>>,
}

fn validator_options() -> ValidationOptions<'static> {
    jsonschema::options().with_draft(Draft::Draft202012).offline().should_validate_formats(true)
}

impl SchemaValidator {
    pub(super) fn new(whole: &Value, extras: ExtraFields) -> Result<Self, SchemaCompileError> {
        let mut schema = whole.clone();
        adapt_schema(&mut schema, extras, false);
        let validator = validator_options().build(&schema).map_err(|error| {
            let hint = match error.kind() {
                ValidationErrorKind::Referencing(_) => {
                    "a `$ref` can only point into the same schema, as `#/$defs/name` does"
                }
                _ => "give the keyword a value that JSON Schema allows",
            };
            let path: Vec<String> =
                error.instance_path().segments().map(|step| step.to_string()).collect();
            let keyword =
                path.last().map(|keyword| format!("invalid `{keyword}`: ")).unwrap_or_default();
            SchemaCompileError {
                message: format!(
                    "{keyword}{}",
                    truncate_chars(&error.to_string(), MAX_ERROR_CHARS)
                ),
                path,
                hint: hint.into(),
            }
        })?;
        Ok(Self { schema, validator, metered: OnceLock::new() })
    }

    pub(super) fn errors(&self, value: &Value) -> Vec<String> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        if let Some(metered) =
            self.metered.get_or_init(|| MeteredValidator::new(&self.schema, validator_options()))
            && !metered.can_collect_all_errors(value)
        {
            let first = metered.first_error(value).map(|error| describe_error(&error));
            let first = first.unwrap_or_else(|| "the value breaks the schema".to_owned());
            return vec![truncate_chars(&first, MAX_ERROR_CHARS).into_owned()];
        }
        let mut errors = self.validator.iter_errors(value);
        let described = errors.by_ref().take(MAX_ERRORS).map(|error| describe_error(&error));
        let mut faults: Vec<String> =
            described.map(|fault| truncate_chars(&fault, MAX_ERROR_CHARS).into_owned()).collect();
        if errors.next().is_some() {
            faults.push("there are more faults".to_owned());
        }
        faults
    }
}

/// Rewrites a schema so that optional fields take null, and undeclared ones are treated as `extras` says.
/// A `partial` schema is one branch of several, and so does not know all the fields.
fn adapt_schema(schema: &mut Value, extras: ExtraFields, partial: bool) {
    let Some(node) = schema.as_object_mut() else { return };
    let required = node.get("required").cloned().unwrap_or_default();
    let mut overlaps = false;
    for (key, value) in node.iter_mut() {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    adapt_schema(property, extras, false);
                    if let Some(property) =
                        property.as_object_mut().filter(|_| !is_or_contains(&required, name))
                    {
                        allow_null(property);
                    }
                }
            }
            ("$defs" | "definitions" | "patternProperties", Value::Object(nodes)) => {
                nodes.values_mut().for_each(|node| adapt_schema(node, extras, false));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(nodes)) => {
                overlaps |= key == "oneOf"
                    && nodes.iter().any(|node| node["additionalProperties"] == false);
                nodes.iter_mut().for_each(|node| adapt_schema(node, extras, key != "prefixItems"));
            }
            ("items" | "additionalProperties", node) => adapt_schema(node, extras, false),
            ("then" | "else", node) => adapt_schema(node, extras, true),
            _ => {}
        }
    }
    if extras == ExtraFields::Allow {
        node.retain(|key, value| {
            !matches!(key.as_str(), "additionalProperties" | "unevaluatedProperties")
                || value != false
        });
        // Branches that differed only in refusing each other's fields may now both match.
        if overlaps
            && !node.contains_key("anyOf")
            && let Some(branches) = node.shift_remove("oneOf")
        {
            node.insert("anyOf".into(), branches);
        }
    } else if !partial
        && node.contains_key("properties")
        && !node.contains_key("additionalProperties")
    {
        let keyword =
            if is_composite(node) { "unevaluatedProperties" } else { "additionalProperties" };
        node.entry(keyword).or_insert(false.into());
    }
}

fn is_composite(node: &Map<String, Value>) -> bool {
    ["$ref", "anyOf", "oneOf", "allOf", "not", "if", "const"]
        .iter()
        .any(|key| node.contains_key(*key))
}

pub(super) fn allow_null(node: &mut Map<String, Value>) {
    if is_composite(node) {
        let rest = std::mem::take(node);
        node.insert("anyOf".into(), json!([rest, {"type": "null"}]));
        return;
    }
    match node.get_mut("type") {
        Some(kind) if is_or_contains(kind, "null") => {}
        Some(Value::Array(kinds)) => kinds.push("null".into()),
        Some(kind) => *kind = json!([kind, "null"]),
        None => {}
    }
    if let Some(Value::Array(choices)) = node.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
}

/// Leaves the value out, so that one kind of fault reads the same for every record.
fn describe_error(error: &ValidationError<'_>) -> String {
    let mut path = String::new();
    for step in error.instance_path().segments() {
        path += &match step {
            LocationSegment::Index(index) => format!("[{index}]"),
            LocationSegment::Property(name) => format!(".{}", truncate_chars(&name, 60)),
        };
    }
    let member = |name: &str| {
        format!("`{}`", format!("{path}.{}", truncate_chars(name, 60)).trim_start_matches('.'))
    };
    let subject = if path.is_empty() {
        "the value".to_owned()
    } else {
        format!("`{}`", path.trim_start_matches('.'))
    };
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!("{} is required but missing", member(property.as_str().unwrap_or_default()))
        }
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            let names: Vec<_> =
                unexpected.iter().take(MAX_ERRORS).map(|name| member(name)).collect();
            format!("the schema does not declare {}", names.join(", "))
        }
        ValidationErrorKind::Enum { options } => {
            let choices =
                options.as_array().into_iter().flatten().filter(|choice| !choice.is_null());
            format!(
                "{subject} must be one of {}",
                choices.map(Value::to_string).collect::<Vec<_>>().join(", ")
            )
        }
        ValidationErrorKind::Type { kind } => {
            let wanted = match kind {
                jsonschema::error::TypeKind::Single(kind) => kind.to_string(),
                jsonschema::error::TypeKind::Multiple(kinds) => {
                    let names =
                        kinds.iter().map(|kind| kind.to_string()).filter(|name| name != "null");
                    names.collect::<Vec<_>>().join(" or ")
                }
            };
            format!(
                "{subject} must be of type {wanted}, not {}",
                jsonschema::JsonType::from(error.instance().as_ref())
            )
        }
        // "This or null": the fault of the first branch is the one that helps.
        ValidationErrorKind::AnyOf { context }
            if let [branch, null] = context.as_slice()
                && let ([first, ..], [null]) = (branch.as_slice(), null.as_slice())
                && let ValidationErrorKind::Type {
                    kind: jsonschema::error::TypeKind::Single(jsonschema::JsonType::Null),
                } = null.kind() =>
        {
            describe_error(first)
        }
        ValidationErrorKind::Constant { expected_value } => {
            format!("{subject} must be {expected_value}")
        }
        _ => error.masked_with(subject).to_string(),
    }
}
