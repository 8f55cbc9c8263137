//! The functions that `dispatch_task` names in a prompt or a schema.

use std::sync::Arc;

use serde_json::Value;

use super::action::ActionReader;
use super::library::RawSchema;
use super::node::YamlNode;
use super::prompts::PromptText;
use super::work::ReplyConfig;
use crate::plan::{PythonFunction, SchemaCall};
use agac_base::diagnostic::{Code, Span, SpannedText};
use agac_lang::template::dispatch;

/// A schema that is completed for each record.
pub struct SchemaDispatchConfig {
    pub schema: Arc<RawSchema>,
    pub calls: Vec<SchemaCall>,
    /// The schemas that a function may pick by name.
    pub options: Vec<Arc<RawSchema>>,
}

impl ActionReader<'_> {
    pub(super) fn find_dispatched_functions(&mut self, prompt: &PromptText) -> Vec<PythonFunction> {
        let source = prompt.source();
        let locator = prompt.locator();
        let named = dispatch::find_calls(&source).filter_map(|call| {
            self.find_dispatch_function(call.function, locator.locate(&call.span)?)
        });
        named.collect()
    }

    pub(super) fn read_json_reply(&mut self, action: &YamlNode) -> ReplyConfig {
        let written = action.get("schema").or(action.get("schema_name")).and_then(|node| {
            if node.string().is_some_and(|text| dispatch::parse_whole_call(&text).is_some()) {
                let (value, node) = (node.to_json(), node.clone());
                return Some(Arc::new(RawSchema { name: None, value, node }));
            }
            self.assets.load_schema(node, self.findings)
        });
        let (mut places, mut calls) = (Vec::new(), Vec::new());
        if let Some(written) = &written {
            collect_strings(&written.value, &mut Vec::new(), &mut places);
            for (path, text) in &places {
                let Some(call) = dispatch::parse_whole_call(text) else { continue };
                let at = written.node.locate(path).clone();
                let Some(function) = self.find_dispatch_function(call.function, at) else {
                    return ReplyConfig::Json { schema: None };
                };
                let arguments = dispatch::split_arguments(call.arguments);
                calls.push(SchemaCall { path: path.clone(), function, arguments });
            }
        }
        let options = action.get("schema_options");
        if let Some(options) = options.filter(|_| !calls.iter().any(|call| call.path.is_empty())) {
            let message = "`schema_options` needs a function that picks among them";
            let finding = Code::InvalidValue.error_at(&options.span, message);
            self.findings.push(finding.with_hint_text("write `schema: dispatch_task('pick')`"));
        }
        match written.clone() {
            Some(written) if !calls.is_empty() => {
                let options = options.map_or(&[][..], YamlNode::items).iter();
                let options =
                    options.filter_map(|name| self.assets.load_schema(name, self.findings));
                ReplyConfig::Dispatched(SchemaDispatchConfig {
                    schema: written,
                    calls,
                    options: options.collect(),
                })
            }
            schema => ReplyConfig::Json { schema },
        }
    }

    fn find_dispatch_function(&mut self, name: &str, span: Span) -> Option<PythonFunction> {
        if name.contains('{') {
            let message = "a record cannot choose which function `dispatch_task` runs";
            let hint = "write each call out, inside `{% if %}` branches";
            self.findings.push(Code::InvalidValue.error_at(&span, message).with_hint_text(hint));
            return None;
        }
        self.findings.ok_or_report(
            self.functions.find_by_file(&SpannedText { value: name.into(), span }, None),
        )
    }
}

/// Collects each string in `value`, with the keys and indexes that lead to it.
fn collect_strings<'a>(
    value: &'a Value,
    path: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, &'a str)>,
) {
    let parts: Vec<_> = match value {
        Value::String(text) => return found.push((path.clone(), text)),
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        Value::Object(fields) => fields.iter().map(|(key, part)| (key.clone(), part)).collect(),
        _ => return,
    };
    for (step, part) in parts {
        path.push(step);
        collect_strings(part, path, found);
        path.pop();
    }
}
