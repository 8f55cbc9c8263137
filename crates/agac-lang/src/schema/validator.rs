//! Checks values against a JSON Schema, and describes the errors for people and for models.

use std::sync::OnceLock;

use agac_base::text::truncate_chars;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::paths::LocationSegment;
use jsonschema::{Draft, JsonType, ValidationError, ValidationOptions, Validator};
use serde_json::{Map, Value};

use super::definition::SchemaCompileError;
use super::keywords::{allow_null, is_composite, is_or_contains};
use super::metered::MeteredValidator;

const MAX_ERRORS: usize = 8;
const MAX_ERROR_CHARS: usize = 400;
const MAX_FIELD_NAME_CHARS: usize = 60;

/// What happens to a field that the schema does not declare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UndeclaredFields {
    Allow,
    Reject,
}

#[derive(Debug)]
pub(super) struct SchemaValidator {
    schema: Value,
    validator: Validator,
    /// A validator with a bound on its work. It is built when the first invalid value is met.
    metered: OnceLock<Option<MeteredValidator>>,
}

fn validator_options() -> ValidationOptions<'static> {
    jsonschema::options().with_draft(Draft::Draft202012).offline().should_validate_formats(true)
}

impl SchemaValidator {
    pub(super) fn new(
        json_schema: &Value,
        extras: UndeclaredFields,
    ) -> Result<Self, SchemaCompileError> {
        let mut schema = json_schema.clone();
        adapt_schema(&mut schema, extras, SchemaExtent::Whole);
        let validator =
            validator_options().build(&schema).map_err(|error| to_compile_error(&error))?;
        Ok(Self { schema, validator, metered: OnceLock::new() })
    }

    /// Describes the first few things that are wrong with `value`.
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
        let mut messages: Vec<String> = described
            .map(|message| truncate_chars(&message, MAX_ERROR_CHARS).into_owned())
            .collect();
        if errors.next().is_some() {
            messages.push("there are more faults".to_owned());
        }
        messages
    }
}

/// Describes why the schema itself does not compile.
fn to_compile_error(error: &ValidationError<'_>) -> SchemaCompileError {
    let hint = match error.kind() {
        ValidationErrorKind::Referencing(_) => {
            "a `$ref` can only point into the same schema, as `#/$defs/name` does"
        }
        _ => "give the keyword a value that JSON Schema allows",
    };
    let path: Vec<String> = error.instance_path().segments().map(|step| step.to_string()).collect();
    let prefix = path.last().map(|keyword| format!("invalid `{keyword}`: ")).unwrap_or_default();
    let message = format!("{prefix}{}", truncate_chars(&error.to_string(), MAX_ERROR_CHARS));
    SchemaCompileError { path, message, hint: hint.into() }
}

/// How much of a value a schema describes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SchemaExtent {
    Whole,
    /// The schema is one branch of several, as in `anyOf`, and so does not know all the fields.
    Branch,
}

/// Rewrites a schema so that optional fields accept null, and undeclared ones are treated as
/// `extras` says.
fn adapt_schema(schema: &mut Value, extras: UndeclaredFields, extent: SchemaExtent) {
    let Some(node) = schema.as_object_mut() else { return };
    // Check this first, since adapting the branches may remove `additionalProperties`.
    let has_closed_one_of = node.get("oneOf").and_then(Value::as_array).is_some_and(|branches| {
        branches.iter().any(|branch| branch["additionalProperties"] == false)
    });
    adapt_subschemas(node, extras);
    if extras == UndeclaredFields::Allow {
        node.retain(|key, value| {
            !matches!(key.as_str(), "additionalProperties" | "unevaluatedProperties")
                || value != false
        });
        // Branches that differed only in rejecting each other's fields may now both match, which
        // `oneOf` would reject.
        if has_closed_one_of
            && !node.contains_key("anyOf")
            && let Some(branches) = node.shift_remove("oneOf")
        {
            node.insert("anyOf".into(), branches);
        }
    } else if extent == SchemaExtent::Whole
        && node.contains_key("properties")
        && !node.contains_key("additionalProperties")
    {
        let keyword =
            if is_composite(node) { "unevaluatedProperties" } else { "additionalProperties" };
        node.entry(keyword).or_insert(false.into());
    }
}

fn adapt_subschemas(node: &mut Map<String, Value>, extras: UndeclaredFields) {
    let required = node.get("required").cloned().unwrap_or_default();
    for (key, value) in node {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    adapt_schema(property, extras, SchemaExtent::Whole);
                    if !is_or_contains(&required, name)
                        && let Some(property) = property.as_object_mut()
                    {
                        allow_null(property);
                    }
                }
            }
            ("$defs" | "definitions" | "patternProperties", Value::Object(schemas)) => {
                for schema in schemas.values_mut() {
                    adapt_schema(schema, extras, SchemaExtent::Whole);
                }
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(branches)) => {
                for branch in branches {
                    adapt_schema(branch, extras, SchemaExtent::Branch);
                }
            }
            ("prefixItems", Value::Array(schemas)) => {
                for schema in schemas {
                    adapt_schema(schema, extras, SchemaExtent::Whole);
                }
            }
            ("items" | "additionalProperties", schema) => {
                adapt_schema(schema, extras, SchemaExtent::Whole);
            }
            ("then" | "else", branch) => adapt_schema(branch, extras, SchemaExtent::Branch),
            _ => {}
        }
    }
}

/// Describes one error. The value is left out, so that one kind of error reads the same for every
/// record.
fn describe_error(error: &ValidationError<'_>) -> String {
    let mut path = String::new();
    for step in error.instance_path().segments() {
        path += &match step {
            LocationSegment::Index(index) => format!("[{index}]"),
            LocationSegment::Property(name) => {
                format!(".{}", truncate_chars(&name, MAX_FIELD_NAME_CHARS))
            }
        };
    }
    let quoted_field = |name: &str| {
        format!(
            "`{}`",
            format!("{path}.{}", truncate_chars(name, MAX_FIELD_NAME_CHARS))
                .trim_start_matches('.')
        )
    };
    let subject = if path.is_empty() {
        "the value".to_owned()
    } else {
        format!("`{}`", path.trim_start_matches('.'))
    };
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!(
                "{} is required but missing",
                quoted_field(property.as_str().unwrap_or_default())
            )
        }
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            let names: Vec<_> =
                unexpected.iter().take(MAX_ERRORS).map(|name| quoted_field(name)).collect();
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
                TypeKind::Single(kind) => kind.to_string(),
                TypeKind::Multiple(kinds) => {
                    let names =
                        kinds.iter().map(|kind| kind.to_string()).filter(|name| name != "null");
                    names.collect::<Vec<_>>().join(" or ")
                }
            };
            format!(
                "{subject} must be of type {wanted}, not {}",
                JsonType::from(error.instance().as_ref())
            )
        }
        // For "this or null", the error of the first branch is the one that helps.
        ValidationErrorKind::AnyOf { context }
            if let [branch, null] = context.as_slice()
                && let ([first, ..], [null]) = (branch.as_slice(), null.as_slice())
                && let ValidationErrorKind::Type { kind: TypeKind::Single(JsonType::Null) } =
                    null.kind() =>
        {
            describe_error(first)
        }
        ValidationErrorKind::Constant { expected_value } => {
            format!("{subject} must be {expected_value}")
        }
        _ => error.masked_with(subject).to_string(),
    }
}
