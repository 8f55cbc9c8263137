//! What a session consists of. Entries are stored in this form, so a change must read the old one.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use agac_llm::{ChatMessage, ModelTurn, ToolCall, ToolResult};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum SessionEntry {
    User {
        text: String,
        id: Option<String>,
        model: String,
        soul: Option<String>,
        attachments: Vec<WorkflowAttachment>,
        /// What the model is told of the attachments.
        context: String,
    },
    Reply(ModelTurn),
    Result(ToolResult),
    Navigate {
        path: String,
    },
    Approval(Map<String, Value>),
    Question(Map<String, Value>),
    Answered {
        prompt: String,
        approved: bool,
        text: String,
    },
    Delegated {
        call: String,
        session: String,
        task: String,
    },
    /// The work on a message is over.
    Done {
        stopped: bool,
        error: Option<String>,
    },
}

/// A workflow, or one of its runs, that a message is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowAttachment {
    pub workflow: String,
    pub run: Option<String>,
}

impl SessionEntry {
    /// As the page and other machines get it. `seq` counts from 1.
    pub(super) fn to_client_json(&self, seq: usize) -> Value {
        let mut shown = match self {
            Self::Reply(ModelTurn { text, thinking, calls, sources, .. }) => json!({
                "type": "reply", "text": text, "thinking": thinking, "calls": calls, "sources": sources,
            }),
            entry => json!(entry),
        };
        shown["seq"] = seq.into();
        shown
    }
}

/// The conversation as the model is sent it.
pub(super) fn message_history(entries: &[SessionEntry]) -> Vec<ChatMessage> {
    let mut messages = Vec::new();
    for entry in entries {
        match (entry, messages.last_mut()) {
            (SessionEntry::User { text, context, .. }, _) => {
                messages.push(ChatMessage::User(format!("{context}{text}")));
            }
            (SessionEntry::Reply(turn), _) => {
                messages.push(ChatMessage::Model(turn.clone()));
                // Vendors refuse a call that has no result.
                let results: Vec<_> = turn.calls.iter().map(unfinished_result).collect();
                messages.extend((!results.is_empty()).then_some(ChatMessage::ToolResults(results)));
            }
            (SessionEntry::Result(result), Some(ChatMessage::ToolResults(results))) => {
                results
                    .iter_mut()
                    .filter(|it| it.id == result.id)
                    .for_each(|it| *it = result.clone());
            }
            _ => {}
        }
    }
    messages
}

fn unfinished_result(ToolCall { id, name, .. }: &ToolCall) -> ToolResult {
    let text = "The work was stopped before this call had a result.".into();
    ToolResult { id: id.clone(), name: name.clone(), text, is_error: true }
}
