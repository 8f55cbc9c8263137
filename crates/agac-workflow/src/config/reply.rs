//! Reads the form of a model's reply: plain text, JSON with a fixed schema, or JSON with a schema
//! that Python functions (`dispatch_task` calls) complete for each record.

use std::sync::Arc;

use agac_base::diagnostic::Code;
use agac_lang::template::dispatch;
use serde_json::Value;

use super::asset_loader::RawSchema;
use super::reader::{ActionReader, written_schema};
use super::yaml_node::YamlNode;
use crate::plan::SchemaCall;

pub enum ReplyConfig {
    /// The reply is plain text, and is stored under `field`.
    Text {
        field: String,
    },
    Json {
        schema: Option<Arc<RawSchema>>,
    },
    Dispatched(SchemaDispatchConfig),
}

/// A schema that is completed for each record.
pub struct SchemaDispatchConfig {
    pub schema: Arc<RawSchema>,
    pub calls: Vec<SchemaCall>,
    /// The schemas that a function may pick by name.
    pub options: Vec<Arc<RawSchema>>,
}

impl ActionReader<'_> {
    /// Reads the schema of an action whose reply is JSON.
    pub(super) fn read_json_reply(&mut self, action: &YamlNode) -> ReplyConfig {
        let schema = written_schema(action).and_then(|node| self.load_reply_schema(node));
        let mut calls = Vec::new();
        if let Some(schema) = &schema {
            match self.find_schema_calls(schema) {
                Some(found) => calls = found,
                None => return ReplyConfig::Json { schema: None },
            }
        }
        let picks_whole_schema = calls.iter().any(|call| call.path.is_empty());
        if let Some(options) = action.get("schema_options")
            && !picks_whole_schema
        {
            let message = "`schema_options` needs a function that picks among them";
            let finding = Code::InvalidValue.error_at(&options.span, message);
            self.findings.push(finding.with_hint_text("write `schema: dispatch_task('pick')`"));
        }
        match schema {
            Some(schema) if !calls.is_empty() => {
                let options = action
                    .items_at("schema_options")
                    .iter()
                    .filter_map(|name| self.assets.load_schema(name, self.findings))
                    .collect();
                ReplyConfig::Dispatched(SchemaDispatchConfig { schema, calls, options })
            }
            schema => ReplyConfig::Json { schema },
        }
    }

    /// Loads the schema that `node` holds or names. A lone `dispatch_task` call names no file.
    fn load_reply_schema(&mut self, node: &YamlNode) -> Option<Arc<RawSchema>> {
        if node.string().is_some_and(|text| dispatch::parse_whole_call(&text).is_some()) {
            return Some(Arc::new(RawSchema {
                name: None,
                value: node.to_json(),
                node: node.clone(),
            }));
        }
        self.assets.load_schema(node, self.findings)
    }

    /// Finds the `dispatch_task` calls in a schema. Returns `None` if a function is missing.
    fn find_schema_calls(&mut self, schema: &RawSchema) -> Option<Vec<SchemaCall>> {
        let mut strings = Vec::new();
        collect_strings(&schema.value, &mut Vec::new(), &mut strings);
        let mut calls = Vec::new();
        for (path, text) in strings {
            let Some(call) = dispatch::parse_whole_call(text) else { continue };
            let span = schema.node.locate(&path).clone();
            let function = self.find_dispatch_function(call.function, span)?;
            let arguments = dispatch::split_arguments(call.arguments);
            calls.push(SchemaCall { path, function, arguments });
        }
        Some(calls)
    }
}

/// Collects each string in `value`, with the keys and indexes that lead to it.
fn collect_strings<'a>(
    value: &'a Value,
    path: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, &'a str)>,
) {
    let children: Vec<_> = match value {
        Value::String(text) => {
            found.push((path.clone(), text));
            return;
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => return,
    };
    for (step, child) in children {
        path.push(step);
        collect_strings(child, path, found);
        path.pop();
    }
}
