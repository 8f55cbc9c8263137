//! The entries of a chat session, and their conversion for clients and for the model. Entries are
//! serialized to disk, so any change to these types must keep old files readable.

use agac_llm::{ChatMessage, ModelTurn, ToolCall, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// What the model is told before the message that follows stopped or failed work.
const UNFINISHED_WORK_NOTE: &str =
    "[The work on the last message was ended. Take it up only if this message asks for that.]\n";

/// One thing that happened in a session.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum SessionEntry {
    /// The user's message, with the model and the soul (persona) that were selected for it.
    User {
        text: String,
        id: Option<String>,
        model: String,
        soul: Option<String>,
        attachments: Vec<WorkflowAttachment>,
        /// The description of the attachments that the model gets before `text`.
        context: String,
    },
    /// One turn of the model.
    Reply(ModelTurn),
    /// The result of one of the calls in the latest reply.
    Result(ToolResult),
    /// The model has asked the page to open a view.
    Navigate { path: String },
    /// A prompt for approval of a tool call. Its `prompt` field is its id.
    Approval(Map<String, Value>),
    /// A prompt with a question from the model. Its `prompt` field is its id.
    Question(Map<String, Value>),
    /// The answer to a prompt, or in `text` the reason why there was none.
    Answered { prompt: String, approved: bool, text: String },
    /// A `delegate` call has handed `task` to a sub-agent, which works in `session`.
    Delegated { call: String, session: String, task: String },
    /// The work on a message is over.
    Done { stopped: bool, error: Option<String> },
}

/// A workflow, or one of its runs, that a message is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowAttachment {
    pub workflow: String,
    pub run: Option<String>,
}

impl SessionEntry {
    /// Returns the entry as the page and other machines get it. `seq` is its number, from 1.
    pub(super) fn to_client_json(&self, seq: usize) -> Value {
        let mut shown = match self {
            Self::Reply(ModelTurn { text, thinking, calls, sources, .. }) => json!({
                "type": "reply",
                "text": text,
                "thinking": thinking,
                "calls": calls,
                "sources": sources,
            }),
            entry => json!(entry),
        };
        shown["seq"] = seq.into();
        shown
    }
}

/// Rebuilds the conversation as the model is sent it. A message that ended without any reply is
/// left out, since the model would take it for a part of the next.
pub(super) fn message_history(entries: &[SessionEntry]) -> Vec<ChatMessage> {
    let mut messages = Vec::new();
    let mut preface = "";
    for entry in entries {
        match (entry, messages.last_mut()) {
            (SessionEntry::User { text, context, .. }, _) => {
                messages.push(ChatMessage::User(format!("{preface}{context}{text}")));
            }
            (SessionEntry::Done { .. }, Some(ChatMessage::User(_))) => {
                messages.pop();
            }
            (SessionEntry::Done { stopped, error }, _) => {
                preface = if *stopped || error.is_some() { UNFINISHED_WORK_NOTE } else { "" };
            }
            (SessionEntry::Reply(turn), _) if is_blank(turn) => {}
            (SessionEntry::Reply(turn), _) => {
                messages.push(ChatMessage::Model(turn.clone()));
                // Vendors refuse a call that has no result, so each starts with a placeholder.
                if !turn.calls.is_empty() {
                    let placeholders = turn.calls.iter().map(unfinished_result).collect();
                    messages.push(ChatMessage::ToolResults(placeholders));
                }
            }
            (SessionEntry::Result(result), Some(ChatMessage::ToolResults(results))) => {
                for placeholder in results {
                    if placeholder.id == result.id {
                        *placeholder = result.clone();
                    }
                }
            }
            _ => {}
        }
    }
    messages
}

fn is_blank(turn: &ModelTurn) -> bool {
    turn.text.trim().is_empty() && turn.calls.is_empty() && !turn.is_paused
}

fn unfinished_result(ToolCall { id, name, .. }: &ToolCall) -> ToolResult {
    let text = "The work was stopped before this call had a result.".into();
    ToolResult { id: id.clone(), name: name.clone(), text, is_error: true }
}
