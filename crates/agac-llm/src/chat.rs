//! Vendor-neutral types for a conversation in which the model may call tools. The `protocol::chat`
//! module translates them to and from each vendor's format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::ModelAnswer;

/// A conversation so far, sent to get the model's next turn.
#[derive(Clone, Copy)]
pub struct ChatRequest<'a> {
    pub system: &'a str,
    /// The history. It starts with a user message, and ends with a user message, tool results or a
    /// paused turn.
    pub messages: &'a [ChatMessage],
    pub tools: &'a [ToolSpec],
    pub is_thinking_enabled: bool,
    pub search: Option<&'a WebSearch>,
    /// Whether the reply should be streamed.
    pub is_streaming: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatMessage {
    User(String),
    Model(ModelTurn),
    /// One result for each tool call of the previous turn, in order.
    #[serde(rename = "results")]
    ToolResults(Vec<ToolResult>),
}

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the tool's arguments, which form an object.
    pub parameters: Value,
}

/// One reply of the model. It is stored, as JSON, in the text of an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelTurn {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The pages that the vendor's search used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<WebSource>,
    /// Whether the vendor paused while running its own tools. Sending this turn back makes the
    /// model continue.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
    /// Vendor-specific content that must be sent back unchanged to the model that wrote it, such as
    /// signed thinking.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub native: Value,
}

impl ModelTurn {
    /// Reads the turn from an answer's text. Text that is not a serialized turn, such as a mock
    /// reply from a sandbox scenario, becomes the turn's text.
    pub fn from_answer(answer: &ModelAnswer) -> Self {
        serde_json::from_str(&answer.text)
            .unwrap_or_else(|_| Self { text: answer.text.clone(), ..Self::default() })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// Passes a reply that was not streamed to `on_delta`, as if it had been.
    pub(super) fn emit_deltas(&self, on_delta: &(dyn Fn(ReplyDelta) + Sync)) {
        if !self.thinking.is_empty() {
            on_delta(ReplyDelta::Thinking(&self.thinking));
        }
        if !self.text.is_empty() {
            on_delta(ReplyDelta::Text(&self.text));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The id is never empty, and is unique within its turn.
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the [`ToolCall`] that this result answers.
    pub id: String,
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

/// A page that the vendor's web search used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WebSource {
    pub url: String,
    pub title: String,
}

/// A piece of a reply that is still arriving.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyDelta<'a> {
    Text(&'a str),
    Thinking(&'a str),
    /// The request is being sent again, so the pieces so far must be discarded.
    Restart,
}

/// The settings of the vendor's built-in web search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSearch {
    pub enabled: bool,
    pub max_uses: Option<u32>,
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
    pub user_location: Option<UserLocation>,
}

/// The approximate location by which a web search ranks its results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserLocation {
    pub city: Option<String>,
    pub region: Option<String>,
    pub country: Option<String>,
    pub timezone: Option<String>,
}
