//! A conversation in which the model may call tools, whatever the vendor.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::ModelAnswer;

#[derive(Clone, Copy)]
pub(crate) struct ChatRequest<'a> {
    pub(crate) system: &'a str,
    /// Starts with the user's, and ends with the user's, with results or with a paused turn.
    pub(crate) messages: &'a [ChatMessage],
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) is_thinking_enabled: bool,
    pub(crate) search: Option<&'a WebSearch>,
    /// Whether the reply is to arrive in pieces.
    pub(crate) is_streaming: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChatMessage {
    User(String),
    Model(ModelTurn),
    /// One for each call of the turn before, in order.
    #[serde(rename = "results")]
    ToolResults(Vec<ToolResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON Schema for an object.
    pub(crate) parameters: Value,
}

/// One reply of the model. It is stored, as JSON, in the text of an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ModelTurn {
    pub(crate) text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<ToolCall>,
    /// The pages that the vendor's search drew on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<WebSource>,
    /// The vendor paused its own tools, and goes on if it is sent the turn back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_paused: bool,
    /// What the vendor that wrote it must be sent back unchanged, such as signed thinking.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) native: Value,
}

impl ModelTurn {
    /// An answer that holds no turn, such as one that a scenario plays, is the turn's text.
    pub(crate) fn from_answer(answer: &ModelAnswer) -> Self {
        serde_json::from_str(&answer.text)
            .unwrap_or_else(|_| Self { text: answer.text.clone(), ..Self::default() })
    }

    pub(crate) fn to_json(&self) -> String {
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
pub(crate) struct ToolCall {
    /// Never empty, and no other call of its turn has it.
    pub(crate) id: String,
    pub(crate) name: String,
    /// As the model wrote them, which need not be JSON.
    pub(crate) arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    /// The call's.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WebSource {
    pub(crate) url: String,
    pub(crate) title: String,
}

/// A piece of a reply that is still arriving.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ReplyDelta<'a> {
    Text(&'a str),
    Thinking(&'a str),
    /// The pieces so far are void, as the request is being sent again.
    Restart,
}

/// The vendor's own search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebSearch {
    pub(crate) enabled: bool,
    pub(crate) max_uses: Option<u32>,
    pub(crate) allowed_domains: Vec<String>,
    pub(crate) blocked_domains: Vec<String>,
    pub(crate) user_location: Option<UserLocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UserLocation {
    pub(crate) city: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) country: Option<String>,
    pub(crate) timezone: Option<String>,
}
