//! A conversation in which the model may call tools, whatever the vendor.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::ModelAnswer;

#[derive(Clone, Copy)]
pub struct ChatRequest<'a> {
    pub system: &'a str,
    /// Starts with the user's, and ends with the user's, with results or with a paused turn.
    pub messages: &'a [ChatMessage],
    pub tools: &'a [ToolSpec],
    pub is_thinking_enabled: bool,
    pub search: Option<&'a WebSearch>,
    /// Whether the reply is to arrive in pieces.
    pub is_streaming: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatMessage {
    User(String),
    Model(ModelTurn),
    /// One for each call of the turn before, in order.
    #[serde(rename = "results")]
    ToolResults(Vec<ToolResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for an object.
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
    /// The pages that the vendor's search drew on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<WebSource>,
    /// The vendor paused its own tools, and goes on if it is sent the turn back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
    /// What the vendor that wrote it must be sent back unchanged, such as signed thinking.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub native: Value,
}

impl ModelTurn {
    /// An answer that holds no turn, such as one that a scenario plays, is the turn's text.
    pub fn from_answer(answer: &ModelAnswer) -> Self {
        serde_json::from_str(&answer.text)
            .unwrap_or_else(|_| Self { text: answer.text.clone(), ..Self::default() })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// Passes on a reply that came whole.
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
    /// Never empty, and no other call of its turn has it.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's.
    pub id: String,
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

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
    /// The pieces so far are void, as the request is being sent again.
    Restart,
}

/// The vendor's own search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSearch {
    pub enabled: bool,
    pub max_uses: Option<u32>,
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
    pub user_location: Option<UserLocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserLocation {
    pub city: Option<String>,
    pub region: Option<String>,
    pub country: Option<String>,
    pub timezone: Option<String>,
}
