//! A conversation so far, in a form that any vendor takes, whichever models wrote it.

use serde_json::{Value, json};

use crate::vendors::{Message, Model, ToolResult, Turn};

pub(super) enum Step<'a> {
    /// Never blank, and never next to another.
    User(String),
    Model(Reply<'a>),
}

pub(super) struct Reply<'a> {
    /// Empty rather than blank.
    pub(super) text: String,
    pub(super) calls: Vec<Call<'a>>,
    /// Null unless the model that is asked wrote it.
    pub(super) native: &'a Value,
}

/// A call with its result, as no vendor takes one without the other.
pub(super) struct Call<'a> {
    pub(super) id: String,
    pub(super) name: &'a str,
    /// Always an object. The result says what was wrong with anything else.
    pub(super) arguments: Value,
    /// Never blank.
    pub(super) result: &'a str,
    pub(super) is_error: bool,
}

pub(super) fn author(model: &Model) -> String {
    format!("{}/{}", model.vendor.name(), model.name)
}

pub(super) fn steps<'a>(model: &Model, messages: &'a [Message]) -> Vec<Step<'a>> {
    let (author, mut steps, mut count) = (author(model), Vec::new(), 0);
    for (at, message) in messages.iter().enumerate() {
        match (message, steps.last_mut()) {
            (Message::User(text), Some(Step::User(before))) => join(before, text),
            (Message::User(text), _) => steps.push(Step::User(or(text, "(empty)").into())),
            (Message::Model(turn), last) => {
                let results = match messages.get(at + 1) {
                    Some(Message::Results(results)) => results.as_slice(),
                    _ => &[],
                };
                let reply = Reply::of(turn, results, turn.native["author"] == *author, &mut count);
                match last {
                    _ if reply.text.is_empty() && reply.calls.is_empty() && !turn.is_paused => {}
                    _ if reply.is_bare() && reply.text.is_empty() => {}
                    // Another vendor paused, and went on.
                    Some(Step::Model(before)) if before.is_bare() && reply.native.is_null() => {
                        join(&mut before.text, &reply.text);
                        before.calls = reply.calls;
                    }
                    _ => steps.push(Step::Model(reply)),
                }
            }
            (Message::Results(_), _) => {}
        }
    }
    steps
}

impl<'a> Reply<'a> {
    /// `count` numbers the calls of the whole conversation.
    fn of(turn: &'a Turn, results: &'a [ToolResult], is_own: bool, count: &mut u32) -> Self {
        let calls = turn.calls.iter().enumerate().map(|(at, call)| {
            *count += 1;
            let arguments = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
            let result = results.get(at);
            Call {
                // Mistral is the strictest: it takes nine letters and digits.
                id: if is_own { call.id.clone() } else { format!("call{count:05}") },
                name: or(&call.name, "unnamed"),
                arguments: arguments.unwrap_or_else(|| json!({})),
                result: result.map_or("It was not run.", |it| or(&it.text, "(no output)")),
                is_error: result.is_none_or(|result| result.is_error),
            }
        });
        let native = if is_own { &turn.native["reply"] } else { &Value::Null };
        Self { text: or(&turn.text, "").into(), calls: calls.collect(), native }
    }

    fn is_bare(&self) -> bool {
        self.calls.is_empty() && self.native.is_null()
    }
}

impl Call<'_> {
    /// For protocols that have no other way to tell of an error.
    pub(super) fn marked_result(&self) -> String {
        let is_marked = self.result.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("error"));
        format!("{}{}", if self.is_error && !is_marked { "Error: " } else { "" }, self.result)
    }
}

fn or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.trim().is_empty() { otherwise } else { text }
}

fn join(text: &mut String, more: &str) {
    if !more.trim().is_empty() {
        text.extend(["\n\n", more]);
    }
}
