//! The ways to write a schema (shorthand, field list, JSON Schema), each turned into JSON Schema.

use serde_json::{Map, Value, json};

use super::checker::SchemaCompileError;
use super::{SchemaDefinitionError, SchemaOptions, is_or_contains};
use agac_base::text::truncate_chars;

const MAX_DEPTH: usize = 64;
const TYPES_HINT: &str =
    "the types are string, number, integer, boolean, object, array and array[type]";
/// Keys that speak to this program or to an editor, and not about the data.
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

/// Where each top-level field was written.
#[derive(Default)]
pub(super) struct SchemaFieldLocations(Vec<(String, Vec<String>)>);

impl SchemaFieldLocations {
    /// Moves a fault of the finished JSON Schema to its place in what the user wrote.
    pub(super) fn locate_error(
        &self,
        SchemaCompileError { path, message, hint }: SchemaCompileError,
    ) -> SchemaDefinitionError {
        if let [properties, name, rest @ ..] = path.as_slice()
            && properties == "properties"
            && let Some((_, place)) = self.0.iter().find(|(field, _)| field == name)
        {
            return SchemaDefinitionError {
                path: [place, rest].concat(),
                message: format!("field `{name}`: {message}"),
                hint,
            };
        }
        SchemaDefinitionError { path, message, hint }
    }
}

pub(super) fn normalize(
    written: &Value,
    options: &SchemaOptions<'_>,
) -> Result<NormalizedSchema, Vec<SchemaDefinitionError>> {
    let required_by_default =
        written["required_by_default"].as_bool().unwrap_or(options.required_by_default);
    let mut reader = SchemaNormalizer {
        required_by_default,
        path: Vec::new(),
        errors: Vec::new(),
        field_locations: SchemaFieldLocations::default(),
    };
    let mut name = written["name"].as_str();
    let is_file = options.name.is_some();
    let mut whole = match written.as_object() {
        Some(map)
            if written["type"] == "array"
                && (written["items"].is_object() || is_file)
                && !has_fields(written) =>
        {
            reader.convert_root_array(map, name.unwrap_or("response"), options.for_tool)
        }
        Some(map) if has_fields(written) || (is_file && written["type"] == "object") => {
            reader.convert_root_object(map)
        }
        Some(map) if let Some(target) = root_ref_target(written) => {
            let mut merged = target.clone();
            merged.extend(
                map.iter()
                    .filter(|(key, _)| *key != "$ref")
                    .map(|(key, value)| (key.clone(), value.clone())),
            );
            reader.convert_root_object(&merged)
        }
        Some(map) if !map.is_empty() => {
            name = None;
            reader.convert_shorthand(map, true)
        }
        _ => {
            reader.report_error(
                "the schema declares no fields",
                "write `name: type` pairs, a `fields` list or a JSON Schema",
            );
            SchemaObject::new()
        }
    };
    if !reader.errors.is_empty() {
        return Err(reader.errors);
    }
    whole.shift_insert(0, "type".into(), "object".into());
    if whole.entry("properties").or_insert(json!({})) == &json!({}) {
        whole.entry("additionalProperties").or_insert(true.into());
    }
    whole.entry("required").or_insert(json!([]));
    let name = name.or(options.name).unwrap_or("InlineSchema").to_owned();
    Ok(NormalizedSchema {
        name,
        json_schema: whole.into(),
        field_locations: reader.field_locations,
    })
}

fn has_fields(node: &Value) -> bool {
    node["fields"].is_array() || node["fields"].is_object() || node["properties"].is_object()
}

/// What a schema that is only a `$ref` to one of its own definitions stands for.
fn root_ref_target(written: &Value) -> Option<&SchemaObject> {
    written.pointer(written["$ref"].as_str()?.strip_prefix('#')?)?.as_object()
}

struct SchemaNormalizer {
    required_by_default: bool,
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

    fn with_path_segment<T>(
        &mut self,
        step: impl ToString,
        inside: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.path.push(step.to_string());
        let result = inside(self);
        self.path.pop();
        result
    }

    fn convert_root_object(&mut self, written: &SchemaObject) -> SchemaObject {
        self.convert_keywords(written, true)
    }

    fn convert_root_array(
        &mut self,
        written: &SchemaObject,
        field: &str,
        for_tool: bool,
    ) -> SchemaObject {
        let mut list = self.convert_keywords(written, false);
        let definitions: SchemaObject = ["$defs", "definitions"]
            .iter()
            .filter_map(|key| list.shift_remove_entry(*key))
            .collect();
        let mut whole = match written.get("items").and_then(Value::as_object) {
            _ if !for_tool => {
                self.field_locations.0.push((field.to_owned(), Vec::new()));
                into_object(json!({"properties": {field: list}, "required": [field]}))
            }
            Some(items) if self.errors.is_empty() && has_fields(&written["items"]) => {
                self.with_path_segment("items", |reader| reader.convert_root_object(items))
            }
            _ => SchemaObject::new(),
        };
        whole.extend(definitions);
        whole
    }

    fn convert_shorthand(&mut self, written: &SchemaObject, top: bool) -> SchemaObject {
        let (mut properties, mut required) = (SchemaObject::new(), Vec::new());
        for (name, kind) in written {
            self.with_path_segment(name, |reader| {
                let Some(kind) = kind.as_str().map(str::trim) else {
                    let hint = "give a type such as `string`, or `string!` if it is required; for more, use a `fields` list";
                    return reader.report_error(format!("field `{name}` needs a type name"), hint);
                };
                if kind.ends_with('!') {
                    required.push(name);
                }
                properties.insert(name.clone(), reader.convert_type_name(kind, true).into());
                if top {
                    reader.field_locations.0.push((name.clone(), reader.path.clone()));
                }
            });
        }
        into_object(json!({"type": "object", "properties": properties, "required": required}))
    }

    /// `string`, `array[number]` or `array[object:{'x': 'string!'}]`. In shorthand, a bare list holds strings.
    fn convert_type_name(&mut self, name: &str, shorthand: bool) -> SchemaObject {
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
            .and_then(|s| s.strip_suffix(']'))
        {
            return into_object(
                json!({"type": "array", "items": self.convert_type_name(item, shorthand)}),
            );
        }
        if let Some(fields) = name.strip_prefix("object:")
            && let Ok(fields) = serde_json::from_str::<SchemaObject>(&fields.replace('\'', "\""))
        {
            return self.convert_shorthand(&fields, false);
        }
        let kind = match name.to_ascii_lowercase().as_str() {
            "array" | "list" if shorthand => {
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
                    format!("unknown type `{}`", truncate_chars(name, 60)),
                    TYPES_HINT,
                );
                return SchemaObject::new();
            }
        };
        into_object(json!({"type": kind}))
    }

    fn convert_node(&mut self, written: &Value) -> Value {
        match written {
            _ if self.path.len() > MAX_DEPTH => {
                self.report_error(
                    format!("the schema nests more than {MAX_DEPTH} levels deep"),
                    "flatten it",
                );
                Value::Null
            }
            Value::Object(keywords) => self.convert_keywords(keywords, false).into(),
            Value::String(name) => self.convert_type_name(name, true).into(),
            Value::Array(nodes) => (nodes.iter().enumerate())
                .map(|(index, node)| self.with_path_segment(index, |r| r.convert_node(node)))
                .collect(),
            Value::Null => json!({}),
            other => other.clone(),
        }
    }

    /// Valid JSON Schema comes out as it went in.
    fn convert_keywords(&mut self, written: &SchemaObject, top: bool) -> SchemaObject {
        let mut node = SchemaObject::new();
        for (key, value) in written {
            self.with_path_segment(key, |reader| {
                reader.convert_keyword(&mut node, key, value, written)
            });
        }
        self.convert_properties(&mut node, written, top);
        for rule in written.get("validators").and_then(Value::as_array).into_iter().flatten() {
            node.extend(
                ["not", "errorMessage"]
                    .iter()
                    .filter_map(|&key| Some((key.to_owned(), rule.get(key)?.clone()))),
            );
        }
        if written.get("nullable") == Some(&Value::Bool(true)) {
            super::checker::allow_null(&mut node);
        }
        node
    }

    fn convert_keyword(
        &mut self,
        node: &mut SchemaObject,
        key: &str,
        value: &Value,
        siblings: &SchemaObject,
    ) {
        let value = match (key, value) {
            ("const" | "default", _) => value.clone(),
            (_, Value::Null) | ("required", Value::Bool(_)) => return,
            _ if NON_SCHEMA_KEYS.contains(&key) => return,
            ("mappings", _) => {
                return self.report_error(
                    "`mappings` is not supported",
                    "remove it: a field has one name for every vendor",
                );
            }
            ("type", Value::String(name)) => {
                for (key, value) in self.convert_type_name(name, false) {
                    node.entry(key).or_insert(value);
                }
                return;
            }
            // YAML reads the `null` of `[string, null]` as no value.
            ("type", Value::Array(names)) => (names.iter())
                .filter_map(|name| {
                    self.convert_type_name(name.as_str().unwrap_or(&name.to_string()), false)
                        .remove("type")
                })
                .collect(),
            // Older drafts' spellings of a tuple and of a strict bound.
            ("items", Value::Array(_)) => {
                return drop(node.insert("prefixItems".into(), self.convert_node(value)));
            }
            ("additionalItems", _) if siblings.get("items").is_some_and(Value::is_array) => {
                return drop(node.insert("items".into(), self.convert_node(value)));
            }
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(strict)) => {
                let bound = siblings.get(&key.trim_start_matches("exclusive").to_lowercase());
                let Some(bound) = bound.filter(|_| *strict) else { return };
                bound.clone()
            }
            ("properties", _) => json!({}),
            ("$defs" | "definitions" | "patternProperties", Value::Object(nodes)) => nodes
                .iter()
                .map(|(name, node)| {
                    (name.clone(), self.with_path_segment(name, |r| r.convert_node(node)))
                })
                .collect(),
            ("items" | "prefixItems" | "additionalProperties" | "anyOf" | "oneOf" | "allOf", _) => {
                self.convert_node(value)
            }
            _ => value.clone(),
        };
        node.insert(key.to_owned(), value);
    }

    /// Fills in `properties` and `required`, from a field list or a map of properties.
    fn convert_properties(&mut self, node: &mut SchemaObject, written: &SchemaObject, top: bool) {
        let Some((key, members)) =
            ["fields", "properties"].iter().find_map(|key| written.get_key_value(*key))
        else {
            return;
        };
        let members: Vec<(String, Option<&str>, &Value)> = match members {
            Value::Object(map) => map
                .iter()
                .map(|(name, member)| (name.clone(), Some(name.as_str()), member))
                .collect(),
            Value::Array(list) => (list.iter().enumerate())
                .map(|(index, member)| {
                    (index.to_string(), member["id"].as_str().or(member["name"].as_str()), member)
                })
                .collect(),
            Value::Null => Vec::new(),
            _ => {
                return self.with_path_segment(key, |r| {
                    r.report_error(
                        format!("`{key}` must list fields"),
                        "write `- {id: title, type: string}`",
                    )
                });
            }
        };
        let listed = written.get("required").unwrap_or(&Value::Null);
        // A nested list keeps its order. The record's follows the fields, and drops names that no model is asked for.
        let mut required = listed.as_array().filter(|_| !top).cloned().unwrap_or_default();
        let mut properties = SchemaObject::new();
        self.path.push(key.clone());
        for (step, name, member) in members {
            self.with_path_segment(step, |reader| {
                let Some(name) = name else {
                    return reader.report_error(
                        "this field has no `id`",
                        "write `- {id: title, type: string}`",
                    );
                };
                if properties.insert(name.to_owned(), reader.convert_node(member)).is_some() {
                    reader.report_error(
                        format!("field `{name}` is declared twice"),
                        "remove or rename one of them",
                    );
                }
                let marked = member
                    .as_str()
                    .or(member["type"].as_str())
                    .is_some_and(|kind| kind.ends_with('!'));
                let is_required = (member["required"].as_bool())
                    .or((marked || is_or_contains(listed, name)).then_some(true))
                    .or(member["optional"].as_bool().map(|optional| !optional))
                    .unwrap_or(top && reader.required_by_default);
                if !is_required {
                    required.retain(|listed| listed != name);
                } else if !required.iter().any(|listed| listed == name) {
                    required.push(name.into());
                }
                if top {
                    reader.field_locations.0.push((name.to_owned(), reader.path.clone()));
                }
            });
        }
        self.path.pop();
        let is_list = !top
            && node.get("type").is_some_and(|kind| kind == "array")
            && !node.contains_key("items");
        let owner = if is_list {
            node.shift_remove("required");
            node.shift_remove("properties");
            node.entry("items").or_insert(json!({"type": "object"})).as_object_mut()
        } else {
            Some(node)
        };
        if let Some(owner) = owner {
            if key == "fields" {
                owner.entry("type").or_insert("object".into());
            }
            owner.insert("properties".into(), properties.into());
            if !required.is_empty() || owner.contains_key("required") {
                owner.insert("required".into(), required.into());
            }
        }
    }
}

fn into_object(value: Value) -> SchemaObject {
    if let Value::Object(keywords) = value { keywords } else { SchemaObject::new() }
}
