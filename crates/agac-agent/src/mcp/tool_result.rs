//! The result of an MCP tool, and its two forms: a record's output, and text for a model.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::launch::McpServerSecrets;

/// What a tool returned, without images or audio, and with the configured secrets masked.
pub struct McpToolResult {
    structured: Option<Value>,
    texts: Vec<String>,
}

impl McpToolResult {
    pub(super) fn from_call_result(result: CallToolResult, secrets: &McpServerSecrets) -> Self {
        let texts = result.content.into_iter().filter_map(|block| {
            let mut text = Value::from(match block {
                ContentBlock::Text(text) => text.text,
                ContentBlock::Resource(resource) => resource.get_text(),
                ContentBlock::ResourceLink(link) => link.uri,
                _ => return None,
            });
            secrets.mask_result(&mut text);
            text.as_str().map(str::to_owned)
        });
        let mut structured = result.structured_content.filter(|value| !value.is_null());
        if let Some(value) = &mut structured {
            secrets.mask_result(value);
        }
        Self { structured, texts: texts.collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.structured.is_none() && self.texts.is_empty()
    }

    /// Returns an object for a record. It comes from the structured content, else from the JSON
    /// objects among the texts, else from the texts themselves.
    pub fn into_output(self) -> Value {
        match self.structured {
            Some(object @ Value::Object(_)) => return object,
            Some(other) => return json!({ "result": other }),
            None => {}
        }
        let parse_object = |text: &String| serde_json::from_str(text).ok().map(Value::Object);
        let mut objects: Vec<_> = self.texts.iter().filter_map(parse_object).collect();
        match objects.len() {
            0 => json!({ "result": self.texts.join("\n") }),
            1 => objects.remove(0),
            // Several objects are kept as a list, so that none is lost.
            _ => json!({ "result": objects }),
        }
    }

    /// Returns the texts for a model, or the structured content if there is no text.
    pub fn into_text(self) -> String {
        match self.structured {
            Some(value) if self.texts.is_empty() => value.to_string(),
            _ => self.texts.join("\n"),
        }
    }
}
