//! Writes the tables of keys as JSON Schemas, so that editors can complete and check a project's
//! files. The schemas use draft 7, which most editors support.

use agac_llm::Vendor;
use serde_json::{Map, Value, json};

use super::flow::{BRANCH_FILE_SHAPE, FlowEntryKeys, all_entry_keys};
use super::spec::{IGNORED_DESCRIPTION, KeySpec, UNSUPPORTED_DESCRIPTION, ValueShape};
use super::tables::{ACTION_SHAPE, DEFAULTS_SHAPE, PROJECT_SHAPE, WORKFLOW_SHAPE};

/// A kind of file that a user writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigFileKind {
    /// The project file, `agent_actions.yml`.
    Project,
    /// A workflow's file, in `agent_config/`.
    Workflow,
    /// A branch file, in `branches/`.
    Branch,
}

impl ConfigFileKind {
    pub(crate) const ALL: [Self; 3] = [Self::Project, Self::Workflow, Self::Branch];

    pub fn schema_file_name(self) -> &'static str {
        match self {
            Self::Project => "agac-project.schema.json",
            Self::Workflow => "agac-workflow.schema.json",
            Self::Branch => "agac-branch.schema.json",
        }
    }

    /// Returns the kind of the file at `path`, which has forward slashes and is relative to a
    /// project's root.
    pub fn from_path(path: &str) -> Option<Self> {
        let mut parts = path.strip_suffix(".yml")?.rsplit('/');
        match (parts.next()?, parts.next()) {
            ("agent_actions", None) => Some(Self::Project),
            (_, Some("agent_config")) => Some(Self::Workflow),
            (_, Some("branches")) => Some(Self::Branch),
            _ => None,
        }
    }

    /// Returns the text of the JSON Schema for this kind of file.
    pub fn json_schema(self) -> String {
        let (title, keys) = match self {
            Self::Project => ("project", &PROJECT_SHAPE),
            Self::Workflow => ("workflow", &WORKFLOW_SHAPE),
            Self::Branch => ("branch", &BRANCH_FILE_SHAPE),
        };
        let mut root = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": format!("An agac {title} file"),
        });
        extend_schema(&mut root, object_schema(keys, DefaultsKeys::Referenced));
        let mut definitions = json!({
            "text": {"type": ["string", "number", "null"]},
            // Editors follow YAML 1.2, in which `yes` and `off` are text.
            "flag": {"anyOf": [
                {"type": ["boolean", "null"]},
                {"type": "string", "pattern": case_insensitive_pattern(&["true", "yes", "on", "1"])},
                definition_ref("off"),
                definition_ref("pending"),
            ]},
            "off": {"type": "string", "pattern": case_insensitive_pattern(&["false", "no", "off", "0"])},
            "numeral": {"type": "string", "pattern": r"^\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*$"},
            // A value that is null, or that a template or a version variable fills in later.
            "pending": {"type": ["null", "string"], "pattern": r"\{[{%]|\$\{"},
            "defaults": object_schema(&DEFAULTS_SHAPE, DefaultsKeys::Inlined),
        });
        if matches!(self, Self::Project) {
            root["type"] = json!(["object", "null"]);
        } else {
            let mut item = json!({"allOf": [definition_ref("action")], "required": ["name"]});
            if self == Self::Workflow {
                // The first matching key decides an item's kind, so the entries are nested in
                // reverse to put its test outermost.
                for FlowEntryKeys { name, shape, required } in all_entry_keys().into_iter().rev() {
                    definitions[name] = object_schema(shape, DefaultsKeys::Referenced);
                    definitions[name]["required"] = required.into();
                    item = json!({
                        "if": {"required": [name]},
                        "then": definition_ref(name),
                        "else": item,
                    });
                }
            }
            definitions["action"] = object_schema(&ACTION_SHAPE, DefaultsKeys::Referenced);
            root["required"] = json!(["actions"]);
            let actions = &mut root["properties"]["actions"];
            *actions =
                json!({"description": actions["description"], "type": "array", "items": item});
        }
        root["definitions"] = definitions;
        format!("{root:#}\n")
    }
}

fn definition_ref(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn extend_schema(schema: &mut Value, more: Value) {
    if let Some(schema) = schema.as_object_mut()
        && let Value::Object(more) = more
    {
        schema.extend(more);
    }
}

fn map_keys(shape: &ValueShape) -> impl Iterator<Item = &'static KeySpec> {
    let tables = if let ValueShape::Map(tables) | ValueShape::LenientMap(tables) = shape {
        *tables
    } else {
        &[]
    };
    tables.iter().copied().flatten()
}

/// How a map's schema describes the keys that it shares with `defaults`.
#[derive(Clone, Copy, PartialEq)]
enum DefaultsKeys {
    /// They point to the definition of `defaults`, which keeps the file small.
    Referenced,
    Inlined,
}

fn object_schema(shape: &ValueShape, defaults_keys: DefaultsKeys) -> Value {
    let mut properties = Map::new();
    for key in map_keys(shape) {
        let is_shared =
            |other: &KeySpec| other.name == key.name && other.description == key.description;
        let schema = if defaults_keys == DefaultsKeys::Referenced
            && map_keys(&DEFAULTS_SHAPE).any(is_shared)
        {
            definition_ref(&format!("defaults/properties/{}", key.name))
        } else {
            property_schema(key)
        };
        properties.insert(key.name.into(), schema);
    }
    let mut schema = json!({"type": "object", "properties": properties});
    schema["additionalProperties"] = false.into();
    if matches!(shape, ValueShape::LenientMap(_)) {
        schema["patternProperties"] = json!({"^(x-|_)": true});
    }
    schema
}

fn property_schema(key: &KeySpec) -> Value {
    let mut schema = json!({"description": format!("`{}` is {}.", key.name, key.description)});
    let or_null = |schema: Value| json!({"anyOf": [schema, {"type": "null"}]});
    let rest = match (key.name, &key.shape) {
        _ if [IGNORED_DESCRIPTION, UNSUPPORTED_DESCRIPTION].contains(&key.description) => {
            json!({"doNotSuggest": true})
        }
        ("defaults" | "default_agent_config", _) => or_null(definition_ref("defaults")),
        ("override", _) => or_null(
            json!({"type": "object", "additionalProperties": or_null(definition_ref("action"))}),
        ),
        (_, shape) => match value_schema(shape) {
            // Draft 7 ignores the keywords next to a `$ref`, such as `description`.
            schema if schema.get("$ref").is_some() => json!({"allOf": [schema]}),
            schema => schema,
        },
    };
    extend_schema(&mut schema, rest);
    if key.name == "model_vendor" {
        schema["examples"] = Vendor::names().collect();
    }
    schema
}

fn value_schema(shape: &ValueShape) -> Value {
    match shape {
        ValueShape::Any => json!({}),
        ValueShape::Text => definition_ref("text"),
        ValueShape::Flag => definition_ref("flag"),
        _ => {
            let mut forms = accepted_forms(shape);
            forms.push(definition_ref("pending"));
            json!({"anyOf": forms})
        }
    }
}

/// Returns a schema for each way in which a value of this shape may be written.
fn accepted_forms(shape: &ValueShape) -> Vec<Value> {
    match shape {
        ValueShape::Any | ValueShape::Text | ValueShape::Flag => vec![value_schema(shape)],
        ValueShape::False => vec![json!({"const": false}), definition_ref("off")],
        ValueShape::Integer(min, max) => vec![
            json!({"type": "integer", "minimum": min, "maximum": max}),
            definition_ref("numeral"),
        ],
        ValueShape::Number(min, max) => {
            vec![
                json!({"type": "number", "minimum": min, "maximum": max}),
                definition_ref("numeral"),
            ]
        }
        ValueShape::Word(words) => {
            vec![
                json!({"enum": words}),
                json!({"type": "string", "pattern": case_insensitive_pattern(words)}),
            ]
        }
        ValueShape::List(item) => {
            // A single item may be written in place of a list, unless it is a map.
            let mut lone = accepted_forms(item);
            lone.retain(|form| form["type"] != "object" && *form != json!({}));
            [vec![json!({"type": "array", "items": value_schema(item)})], lone].concat()
        }
        ValueShape::Dict(item) => {
            vec![json!({"type": "object", "additionalProperties": value_schema(item)})]
        }
        ValueShape::Map(_) | ValueShape::LenientMap(_) => {
            vec![object_schema(shape, DefaultsKeys::Inlined)]
        }
        ValueShape::OneOf(shapes) => shapes.iter().flat_map(accepted_forms).collect(),
    }
}

/// Builds a pattern that matches `words` in any case, for which JSON Schema has no flag.
fn case_insensitive_pattern(words: &[&str]) -> String {
    let letter = |c: char| {
        if c.is_ascii_lowercase() {
            format!("[{c}{}]", c.to_ascii_uppercase())
        } else {
            c.to_string()
        }
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    format!("^({})$", words.join("|"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::config::{display_path, yaml};
    use agac_base::diagnostic::{Findings, SourceFile};

    fn schema_errors(kind: ConfigFileKind, text: &str) -> Vec<String> {
        let validator = jsonschema::draft7::new(&kind.json_schema().parse().unwrap()).unwrap();
        let file = Arc::new(SourceFile { path: "a.yml".into(), text: text.into() });
        let value = yaml::parse_file(&file, &mut Findings::default()).unwrap().to_json();
        validator
            .iter_errors(&value)
            .map(|error| format!("{}: {error}", error.instance_path()))
            .collect()
    }

    #[test]
    fn example_projects_match_the_schemas() {
        let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
        let paths = walkdir::WalkDir::new(root.join("examples")).into_iter().flatten();
        let paths = paths.map(walkdir::DirEntry::into_path).chain([root.join("agent_actions.yml")]);
        let files: Vec<_> = paths
            .filter_map(|path| Some((ConfigFileKind::from_path(&display_path(root, &path))?, path)))
            .collect();
        assert!(files.len() > 5);
        for (kind, path) in files {
            let errors = schema_errors(kind, &std::fs::read_to_string(&path).unwrap());
            assert!(errors.is_empty(), "{}: {errors:?}", path.display());
        }
        for (kind, text) in [
            (
                ConfigFileKind::Project,
                include_str!("../../../../../src/bundle/starter/agent_actions.yml"),
            ),
            (
                ConfigFileKind::Workflow,
                include_str!("../../../../../src/bundle/starter/workflow.yml"),
            ),
        ] {
            assert_eq!(schema_errors(kind, text), [""; 0]);
        }
    }

    #[test]
    fn schemas_accept_valid_spellings_and_reject_mistakes() {
        for (item, is_valid) in [
            ("{name: a, kind: TOOL, dependencies: b, json_mode: 'off', retry: false}", true),
            ("{name: a, temperature: '0.5', max_tokens: '${n}', guard: null}", true),
            ("{include: b, as: c, override: {d: {top_p: 1, guard: null}}}", true),
            ("{route: r, on: a.b, cases: {x: [c], y: d}, default: filter}", true),
            ("{loop: l, include: b, max_iterations: 2, until: a.ok, result: a}", true),
            ("{prompt: x}", false),
            ("{name: a, promt: x}", false),
            ("{name: a, kind: tol}", false),
            ("{name: a, temperature: 3}", false),
            ("{name: a, context_scope: {obsrve: []}}", false),
            ("{include: b, override: {d: {top_p: 2}}}", false),
            ("{loop: l, include: b}", false),
            ("{join: j, of: [a], as: b}", false),
        ] {
            let errors = schema_errors(ConfigFileKind::Workflow, &format!("actions: [{item}]"));
            assert_eq!(errors.is_empty(), is_valid, "{item}: {errors:?}");
        }
    }
}
