//! The functions that `dispatch_task` names in a prompt or a schema.

use std::sync::Arc;

use serde_json::Value;

use super::action::Reader;
use super::library::SchemaText;
use super::node::Node;
use super::prompts::PromptText;
use super::work::ReplyConfig;
use crate::diagnostic::{Code, Span, Text};
use crate::plan::{Function, SchemaCall};
use crate::template::dispatch;

/// A schema that is completed for each record.
pub(crate) struct SchemaDispatchConfig {
    pub(crate) written: Arc<SchemaText>,
    pub(crate) calls: Vec<SchemaCall>,
    /// The schemas that a function may pick by name.
    pub(crate) options: Vec<Arc<SchemaText>>,
}

impl Reader<'_> {
    pub(super) fn dispatched(&mut self, prompt: &PromptText) -> Vec<Function> {
        let source = prompt.source();
        let locator = prompt.locator();
        let named = dispatch::calls(&source)
            .filter_map(|call| self.dispatch_function(call.function, locator.locate(&call.span)?));
        named.collect()
    }

    pub(super) fn json_reply(&mut self, action: &Node) -> ReplyConfig {
        let written = action.get("schema").or(action.get("schema_name")).and_then(|node| {
            if node.string().is_some_and(|text| dispatch::lone_call(&text).is_some()) {
                let (value, node) = (node.to_json(), node.clone());
                return Some(Arc::new(SchemaText { name: None, value, node }));
            }
            self.library.schema(node, self.findings)
        });
        let (mut places, mut calls) = (Vec::new(), Vec::new());
        if let Some(written) = &written {
            strings(&written.value, &mut Vec::new(), &mut places);
            for (path, text) in &places {
                let Some(call) = dispatch::lone_call(text) else { continue };
                let at = written.node.locate(path).clone();
                let Some(function) = self.dispatch_function(call.function, at) else {
                    return ReplyConfig::Json { schema: None };
                };
                let arguments = dispatch::arguments(call.arguments);
                calls.push(SchemaCall { path: path.clone(), function, arguments });
            }
        }
        let options = action.get("schema_options");
        if let Some(options) = options.filter(|_| !calls.iter().any(|call| call.path.is_empty())) {
            let message = "`schema_options` needs a function that picks among them";
            let finding = Code::InvalidValue.at(&options.span, message);
            self.findings.push(finding.fix("write `schema: dispatch_task('pick')`"));
        }
        match written.clone() {
            Some(written) if !calls.is_empty() => {
                let options = options.map_or(&[][..], Node::items).iter();
                let options = options.filter_map(|name| self.library.schema(name, self.findings));
                ReplyConfig::Dispatched(SchemaDispatchConfig {
                    written,
                    calls,
                    options: options.collect(),
                })
            }
            schema => ReplyConfig::Json { schema },
        }
    }

    fn dispatch_function(&mut self, name: &str, span: Span) -> Option<Function> {
        if name.contains('{') {
            let message = "a record cannot choose which function `dispatch_task` runs";
            let hint = "write each call out, inside `{% if %}` branches";
            self.findings.push(Code::InvalidValue.at(&span, message).fix(hint));
            return None;
        }
        self.findings.keep(self.functions.find_by_file(&Text { value: name.into(), span }, None))
    }
}

/// Collects each string in `value`, with the keys and indexes that lead to it.
fn strings<'a>(value: &'a Value, path: &mut Vec<String>, found: &mut Vec<(Vec<String>, &'a str)>) {
    let parts: Vec<_> = match value {
        Value::String(text) => return found.push((path.clone(), text)),
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        Value::Object(fields) => fields.iter().map(|(key, part)| (key.clone(), part)).collect(),
        _ => return,
    };
    for (step, part) in parts {
        path.push(step);
        strings(part, path, found);
        path.pop();
    }
}
