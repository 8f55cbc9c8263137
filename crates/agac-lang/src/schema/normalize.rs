//! Converts an output schema, in any of its written forms, to a JSON Schema for an object.
//!
//! The forms are shorthand (`title: string!`, where `!` means required), a `fields` list, and JSON
//! Schema itself, including some spellings of older drafts. They may be mixed.

use agac_base::text::truncate_chars;
use serde_json::{Map, Value, json};

use super::definition::{SchemaDefinitionError, SchemaFieldLocations, SchemaOptions};
use super::field_list::{WrittenField, stated_requirement, written_fields};
use super::keywords::allow_null;

const MAX_DEPTH: usize = 64;
const MAX_QUOTED_TYPE_CHARS: usize = 60;
const SHORTHAND_HINT: &str =
    "give a type such as `string`, or `string!` if it is required; for more, use a `fields` list";
const FIELD_HINT: &str = "write `- {id: title, type: string}`";
const TYPES_HINT: &str =
    "the types are string, number, integer, boolean, object, array and array[type]";
/// The keys that are meant for agac or for an editor, and are left out of the JSON Schema.
const NON_SCHEMA_KEYS: [&str; 10] = [
    "id",
    "name",
    "fields",
    "optional",
    "nullable",
    "required_by_default",
    "expectations",
    "validators",
    "$schema",
    "$id",
];

type SchemaObject = Map<String, Value>;

pub(super) struct NormalizedSchema {
    pub(super) name: String,
    pub(super) json_schema: Value,
    pub(super) field_locations: SchemaFieldLocations,
}

/// Converts a written schema to JSON Schema. The error lists all the mistakes found.
pub(super) fn normalize(
    written: &Value,
    options: &SchemaOptions<'_>,
) -> Result<NormalizedSchema, Vec<SchemaDefinitionError>> {
    let required_by_default =
        written["required_by_default"].as_bool().unwrap_or(options.required_by_default);
    let mut normalizer = SchemaNormalizer {
        required_by_default,
        path: Vec::new(),
        errors: Vec::new(),
        field_locations: SchemaFieldLocations::default(),
    };
    let mut name = written["name"].as_str();
    let is_file = options.name.is_some();
    // Inline, `type: array` or `type: object` alone is shorthand for a field that is called `type`.
    let is_array = written["type"] == "array" && (written["items"].is_object() || is_file);
    let is_object = written["type"] == "object" && is_file;
    let mut root = match written.as_object() {
        Some(map) if has_fields(written) || is_object => {
            normalizer.convert_keywords(map, SchemaLevel::Root)
        }
        Some(map) if is_array => {
            normalizer.convert_root_array(map, name.unwrap_or("response"), options.for_tool)
        }
        Some(map) if let Some(target) = root_ref_target(written) => {
            let mut merged = target.clone();
            for (key, value) in map {
                if key != "$ref" {
                    merged.insert(key.clone(), value.clone());
                }
            }
            normalizer.convert_keywords(&merged, SchemaLevel::Root)
        }
        Some(map) if !map.is_empty() => {
            // In shorthand, `name` is a field like any other.
            name = None;
            normalizer.convert_shorthand(map, SchemaLevel::Root)
        }
        _ => {
            normalizer.report_error(
                "the schema declares no fields",
                "write `name: type` pairs, a `fields` list or a JSON Schema",
            );
            SchemaObject::new()
        }
    };
    if !normalizer.errors.is_empty() {
        return Err(normalizer.errors);
    }
    root.shift_insert(0, "type".into(), "object".into());
    // A schema that declares no fields accepts any fields.
    if root.entry("properties").or_insert(json!({})) == &json!({}) {
        root.entry("additionalProperties").or_insert(true.into());
    }
    root.entry("required").or_insert(json!([]));
    let name = name.or(options.name).unwrap_or("InlineSchema").to_owned();
    Ok(NormalizedSchema {
        name,
        json_schema: root.into(),
        field_locations: normalizer.field_locations,
    })
}

fn has_fields(node: &Value) -> bool {
    node["fields"].is_array() || node["fields"].is_object() || node["properties"].is_object()
}

/// Returns the definition that a `$ref` at the schema's root points to, within the same schema.
fn root_ref_target(written: &Value) -> Option<&SchemaObject> {
    written.pointer(written["$ref"].as_str()?.strip_prefix('#')?)?.as_object()
}

/// Whether a schema describes the record itself, or a value inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SchemaLevel {
    Root,
    Nested,
}

/// What `array` means where a type's name does not give the type of the items.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BareArray {
    /// The items are strings, as in shorthand.
    OfStrings,
    /// The items are not constrained, as under JSON Schema's `type`.
    OfAnything,
}

struct SchemaNormalizer {
    required_by_default: bool,
    /// The keys and list positions that lead to the part being converted.
    path: Vec<String>,
    errors: Vec<SchemaDefinitionError>,
    field_locations: SchemaFieldLocations,
}

impl SchemaNormalizer {
    fn report_error(&mut self, message: impl Into<String>, hint: &str) {
        self.errors.push(SchemaDefinitionError {
            path: self.path.clone(),
            message: message.into(),
            hint: hint.to_owned(),
        });
    }

    /// Runs `convert` with `segment` added to the path at which errors are reported.
    fn with_path_segment<T>(
        &mut self,
        segment: impl ToString,
        convert: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.path.push(segment.to_string());
        let result = convert(self);
        self.path.pop();
        result
    }

    /// Converts a schema that is a list. For a model, the list becomes the record's only field,
    /// named `field`. For a tool, each item of the list is a record.
    fn convert_root_array(
        &mut self,
        written: &SchemaObject,
        field: &str,
        for_tool: bool,
    ) -> SchemaObject {
        let mut list = self.convert_keywords(written, SchemaLevel::Nested);
        let definitions: SchemaObject = ["$defs", "definitions"]
            .iter()
            .filter_map(|key| list.shift_remove_entry(*key))
            .collect();
        let mut root = match written.get("items").and_then(Value::as_object) {
            _ if !for_tool => {
                self.field_locations.add(field, &[]);
                into_object(json!({"properties": {field: list}, "required": [field]}))
            }
            Some(items) if self.errors.is_empty() && has_fields(&written["items"]) => self
                .with_path_segment("items", |normalizer| {
                    normalizer.convert_keywords(items, SchemaLevel::Root)
                }),
            _ => SchemaObject::new(),
        };
        root.extend(definitions);
        root
    }

    /// Converts `name: type` pairs.
    fn convert_shorthand(&mut self, written: &SchemaObject, level: SchemaLevel) -> SchemaObject {
        let mut properties = SchemaObject::new();
        let mut required = Vec::new();
        for (name, type_name) in written {
            self.with_path_segment(name, |normalizer| {
                let Some(type_name) = type_name.as_str().map(str::trim) else {
                    normalizer
                        .report_error(format!("field `{name}` needs a type name"), SHORTHAND_HINT);
                    return;
                };
                if type_name.ends_with('!') {
                    required.push(name);
                }
                let schema = normalizer.convert_type_name(type_name, BareArray::OfStrings);
                properties.insert(name.clone(), schema.into());
                if level == SchemaLevel::Root {
                    normalizer.field_locations.add(name, &normalizer.path);
                }
            });
        }
        into_object(json!({"type": "object", "properties": properties, "required": required}))
    }

    /// Converts a type such as `string`, `array[number]` or `array[object:{'x': 'string!'}]`.
    fn convert_type_name(&mut self, name: &str, bare_array: BareArray) -> SchemaObject {
        let name = name.trim().trim_end_matches('!');
        if name.matches('[').count() > MAX_DEPTH {
            self.report_error(
                format!("the type nests more than {MAX_DEPTH} levels deep"),
                "flatten it",
            );
            return SchemaObject::new();
        }
        if let Some(item) = name
            .strip_prefix("array[")
            .or(name.strip_prefix("list["))
            .and_then(|rest| rest.strip_suffix(']'))
        {
            return into_object(
                json!({"type": "array", "items": self.convert_type_name(item, bare_array)}),
            );
        }
        if let Some(fields) = name.strip_prefix("object:")
            && let Ok(fields) = serde_json::from_str::<SchemaObject>(&fields.replace('\'', "\""))
        {
            return self.convert_shorthand(&fields, SchemaLevel::Nested);
        }
        let kind = match name.to_ascii_lowercase().as_str() {
            "array" | "list" if bare_array == BareArray::OfStrings => {
                return into_object(json!({"type": "array", "items": {"type": "string"}}));
            }
            "string" | "str" | "text" => "string",
            "number" | "float" => "number",
            "integer" | "int" => "integer",
            "boolean" | "bool" => "boolean",
            "object" | "dict" => "object",
            "array" | "list" => "array",
            "null" => "null",
            "any" => return SchemaObject::new(),
            _ => {
                self.report_error(
                    format!("unknown type `{}`", truncate_chars(name, MAX_QUOTED_TYPE_CHARS)),
                    TYPES_HINT,
                );
                return SchemaObject::new();
            }
        };
        into_object(json!({"type": kind}))
    }

    /// Converts a nested schema, in whichever form it is written.
    fn convert_node(&mut self, written: &Value) -> Value {
        match written {
            _ if self.path.len() > MAX_DEPTH => {
                self.report_error(
                    format!("the schema nests more than {MAX_DEPTH} levels deep"),
                    "flatten it",
                );
                Value::Null
            }
            Value::Object(keywords) => self.convert_keywords(keywords, SchemaLevel::Nested).into(),
            Value::String(name) => self.convert_type_name(name, BareArray::OfStrings).into(),
            Value::Array(nodes) => nodes
                .iter()
                .enumerate()
                .map(|(index, node)| {
                    self.with_path_segment(index, |normalizer| normalizer.convert_node(node))
                })
                .collect(),
            Value::Null => json!({}),
            other => other.clone(),
        }
    }

    /// Converts a schema that is an object of keywords. Valid JSON Schema comes out as it went in.
    fn convert_keywords(&mut self, written: &SchemaObject, level: SchemaLevel) -> SchemaObject {
        let mut node = SchemaObject::new();
        for (key, value) in written {
            self.with_path_segment(key, |normalizer| {
                normalizer.convert_keyword(&mut node, key, value, written);
            });
        }
        self.convert_properties(&mut node, written, level);
        for rule in written.get("validators").and_then(Value::as_array).into_iter().flatten() {
            for key in ["not", "errorMessage"] {
                if let Some(value) = rule.get(key) {
                    node.insert(key.to_owned(), value.clone());
                }
            }
        }
        if written.get("nullable") == Some(&Value::Bool(true)) {
            allow_null(&mut node);
        }
        node
    }

    /// Adds to `node` what one written keyword becomes. `siblings` is the object that contains the
    /// keyword.
    fn convert_keyword(
        &mut self,
        node: &mut SchemaObject,
        key: &str,
        value: &Value,
        siblings: &SchemaObject,
    ) {
        let value = match (key, value) {
            ("const" | "default", _) => value.clone(),
            // A field's `required: true` goes into its parent's `required` list instead.
            (_, Value::Null) | ("required", Value::Bool(_)) => return,
            _ if NON_SCHEMA_KEYS.contains(&key) => return,
            ("mappings", _) => {
                self.report_error(
                    "`mappings` is not supported",
                    "remove it: a field has one name for every vendor",
                );
                return;
            }
            ("type", Value::String(name)) => {
                for (key, value) in self.convert_type_name(name, BareArray::OfAnything) {
                    node.entry(key).or_insert(value);
                }
                return;
            }
            // YAML reads the `null` of `[string, null]` as no value.
            ("type", Value::Array(names)) => names
                .iter()
                .filter_map(|name| {
                    let name = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
                    self.convert_type_name(&name, BareArray::OfAnything).remove("type")
                })
                .collect(),
            // The next three arms convert older drafts' spellings of a tuple and of a strict bound.
            ("items", Value::Array(_)) => {
                node.insert("prefixItems".into(), self.convert_node(value));
                return;
            }
            ("additionalItems", _) if siblings.get("items").is_some_and(Value::is_array) => {
                node.insert("items".into(), self.convert_node(value));
                return;
            }
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(is_strict)) => {
                let bound_key = key.trim_start_matches("exclusive").to_lowercase();
                match siblings.get(&bound_key) {
                    Some(bound) if *is_strict => bound.clone(),
                    _ => return,
                }
            }
            // This keeps the key's place in the order. `convert_properties` fills it in.
            ("properties", _) => json!({}),
            ("$defs" | "definitions" | "patternProperties", Value::Object(nodes)) => nodes
                .iter()
                .map(|(name, node)| {
                    (
                        name.clone(),
                        self.with_path_segment(name, |normalizer| normalizer.convert_node(node)),
                    )
                })
                .collect(),
            ("items" | "prefixItems" | "additionalProperties" | "anyOf" | "oneOf" | "allOf", _) => {
                self.convert_node(value)
            }
            _ => value.clone(),
        };
        node.insert(key.to_owned(), value);
    }

    /// Fills in `properties` and `required`, from a `fields` list or a map of properties.
    fn convert_properties(
        &mut self,
        node: &mut SchemaObject,
        written: &SchemaObject,
        level: SchemaLevel,
    ) {
        let Some((key, fields)) =
            ["fields", "properties"].iter().find_map(|key| written.get_key_value(*key))
        else {
            return;
        };
        let Some(fields) = written_fields(fields) else {
            self.with_path_segment(key, |normalizer| {
                normalizer.report_error(format!("`{key}` must list fields"), FIELD_HINT);
            });
            return;
        };
        let written_required = written.get("required").unwrap_or(&Value::Null);
        let (properties, required) = self.with_path_segment(key, |normalizer| {
            normalizer.convert_fields(fields, written_required, level)
        });
        // Fields that are written directly on a list describe its items.
        let describes_items = level == SchemaLevel::Nested
            && node.get("type").is_some_and(|kind| kind == "array")
            && !node.contains_key("items");
        let object_schema = if describes_items {
            node.shift_remove("required");
            node.shift_remove("properties");
            node.entry("items").or_insert(json!({"type": "object"})).as_object_mut()
        } else {
            Some(node)
        };
        if let Some(object_schema) = object_schema {
            if key == "fields" {
                object_schema.entry("type").or_insert("object".into());
            }
            object_schema.insert("properties".into(), properties.into());
            if !required.is_empty() || object_schema.contains_key("required") {
                object_schema.insert("required".into(), required.into());
            }
        }
    }

    /// Returns the `properties` and the `required` list for the fields of one object.
    fn convert_fields(
        &mut self,
        fields: Vec<WrittenField<'_>>,
        written_required: &Value,
        level: SchemaLevel,
    ) -> (SchemaObject, Vec<Value>) {
        let is_root = level == SchemaLevel::Root;
        // A nested `required` list keeps its order. The root's list is rebuilt in field order,
        // which drops any name that is not a declared field.
        let mut required = match written_required.as_array() {
            Some(names) if !is_root => names.clone(),
            _ => Vec::new(),
        };
        let mut properties = SchemaObject::new();
        for WrittenField { path_segment, name, definition } in fields {
            self.with_path_segment(path_segment, |normalizer| {
                let Some(name) = name else {
                    normalizer.report_error("this field has no `id`", FIELD_HINT);
                    return;
                };
                let schema = normalizer.convert_node(definition);
                if properties.insert(name.to_owned(), schema).is_some() {
                    normalizer.report_error(
                        format!("field `{name}` is declared twice"),
                        "remove or rename one of them",
                    );
                }
                let is_required = stated_requirement(name, definition, written_required)
                    .unwrap_or(is_root && normalizer.required_by_default);
                if !is_required {
                    required.retain(|listed| listed != name);
                } else if !required.iter().any(|listed| listed == name) {
                    required.push(name.into());
                }
                if is_root {
                    normalizer.field_locations.add(name, &normalizer.path);
                }
            });
        }
        (properties, required)
    }
}

fn into_object(value: Value) -> SchemaObject {
    if let Value::Object(keywords) = value { keywords } else { SchemaObject::new() }
}
