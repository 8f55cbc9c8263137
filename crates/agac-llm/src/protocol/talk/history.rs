//! A conversation so far, in a form that any vendor takes, whichever models wrote it.

use serde_json::{Value, json};

use crate::{ChatMessage, Model, ModelTurn, ToolResult};

pub(super) enum HistoryMessage<'a> {
    /// Never blank, and never next to another.
    User(String),
    Model(HistoryReply<'a>),
}

pub(super) struct HistoryReply<'a> {
    /// Empty rather than blank.
    pub(super) text: String,
    pub(super) calls: Vec<HistoryToolCall<'a>>,
    /// Null unless the model that is asked wrote it.
    pub(super) native: &'a Value,
}

/// A call with its result, as no vendor takes one without the other.
pub(super) struct HistoryToolCall<'a> {
    pub(super) id: String,
    pub(super) name: &'a str,
    /// Always an object. The result says what was wrong with anything else.
    pub(super) arguments: Value,
    /// Never blank.
    pub(super) result: &'a str,
    pub(super) is_error: bool,
}

pub(super) fn author_id(model: &Model) -> String {
    format!("{}/{}", model.vendor.name(), model.name)
}

pub(super) fn normalize_history<'a>(
    model: &Model,
    messages: &'a [ChatMessage],
) -> Vec<HistoryMessage<'a>> {
    let (author, mut steps, mut count) = (author_id(model), Vec::new(), 0);
    for (at, message) in messages.iter().enumerate() {
        match (message, steps.last_mut()) {
            (ChatMessage::User(text), Some(HistoryMessage::User(before))) => {
                append_paragraph(before, text)
            }
            (ChatMessage::User(text), _) => {
                steps.push(HistoryMessage::User(non_blank_or(text, "(empty)").into()))
            }
            (ChatMessage::Model(turn), last) => {
                let results = match messages.get(at + 1) {
                    Some(ChatMessage::ToolResults(results)) => results.as_slice(),
                    _ => &[],
                };
                let reply = HistoryReply::from_turn(
                    turn,
                    results,
                    turn.native["author"] == *author,
                    &mut count,
                );
                match last {
                    _ if reply.text.is_empty() && reply.calls.is_empty() && !turn.is_paused => {}
                    _ if reply.is_text_only() && reply.text.is_empty() => {}
                    // Another vendor paused, and went on.
                    Some(HistoryMessage::Model(before))
                        if before.is_text_only() && reply.native.is_null() =>
                    {
                        append_paragraph(&mut before.text, &reply.text);
                        before.calls = reply.calls;
                    }
                    _ => steps.push(HistoryMessage::Model(reply)),
                }
            }
            (ChatMessage::ToolResults(_), _) => {}
        }
    }
    steps
}

impl<'a> HistoryReply<'a> {
    /// `count` numbers the calls of the whole conversation.
    fn from_turn(
        turn: &'a ModelTurn,
        results: &'a [ToolResult],
        is_own: bool,
        count: &mut u32,
    ) -> Self {
        let calls = turn.calls.iter().enumerate().map(|(at, call)| {
            *count += 1;
            let arguments = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
            let result = results.get(at);
            HistoryToolCall {
                // Mistral is the strictest: it takes nine letters and digits.
                id: if is_own { call.id.clone() } else { format!("call{count:05}") },
                name: non_blank_or(&call.name, "unnamed"),
                arguments: arguments.unwrap_or_else(|| json!({})),
                result: result
                    .map_or("It was not run.", |it| non_blank_or(&it.text, "(no output)")),
                is_error: result.is_none_or(|result| result.is_error),
            }
        });
        let native = if is_own { &turn.native["reply"] } else { &Value::Null };
        Self { text: non_blank_or(&turn.text, "").into(), calls: calls.collect(), native }
    }

    fn is_text_only(&self) -> bool {
        self.calls.is_empty() && self.native.is_null()
    }
}

impl HistoryToolCall<'_> {
    /// For protocols that have no other way to tell of an error.
    pub(super) fn result_with_error_prefix(&self) -> String {
        let is_marked = self.result.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("error"));
        format!("{}{}", if self.is_error && !is_marked { "Error: " } else { "" }, self.result)
    }
}

fn non_blank_or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.trim().is_empty() { otherwise } else { text }
}

fn append_paragraph(text: &mut String, more: &str) {
    if !more.trim().is_empty() {
        text.extend(["\n\n", more]);
    }
}
