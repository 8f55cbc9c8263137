//! Tools in Ollama's own chat API.

use serde_json::{Map, Value, json};

use super::draft::{Progress, Teller};
use super::history::{Step, steps};
use super::{append, call, field, function, items, list, text, update};
use crate::vendors::delivery::Failure;
use crate::vendors::protocol::{Exchange, filled, ollama};
use crate::vendors::{Answer, Model, Talk, Turn};

pub(super) fn write(model: &Model, talk: &Talk, body: &mut Map<String, Value>) {
    let system = Some(talk.system).filter(|text| !text.trim().is_empty());
    let mut messages = Vec::from_iter(system.map(|it| json!({"role": "system", "content": it})));
    for step in steps(model, talk.messages) {
        match step {
            Step::User(text) => messages.push(json!({"role": "user", "content": text})),
            Step::Model(reply) => {
                let calls = reply.calls.iter();
                let calls = calls
                    .map(|it| json!({"function": {"name": it.name, "arguments": it.arguments}}));
                messages.push(Value::from(filled(json!({
                    "role": "assistant",
                    "content": reply.text,
                    "thinking": reply.native["thinking"],
                    "tool_calls": calls.collect::<Value>(),
                }))));
                messages.extend(reply.calls.iter().map(|call| {
                    json!({"role": "tool", "tool_name": call.name, "content": call.marked_result()})
                }));
            }
        }
    }
    body.extend(filled(json!({
        "messages": messages,
        "tools": talk.tools.iter().map(|tool| function(model, tool)).collect::<Value>(),
        "think": talk.thinks.then_some(true),
        "stream": talk.streams,
    })));
}

pub(super) fn add(reply: &mut Value, piece: &Value, teller: &mut Teller) -> Progress {
    update(reply, piece, &["message"]);
    let (message, new) = (field(reply, "message"), &piece["message"]);
    append(message, "thinking", text(&new["thinking"]));
    append(message, "content", text(&new["content"]));
    list(field(message, "tool_calls")).extend_from_slice(items(&new["tool_calls"]));
    teller.thinking(text(&new["thinking"]));
    teller.text(text(&new["content"]));
    if piece["done"] == true { Progress::Closed } else { Progress::Going }
}

pub(super) fn read(exchange: &Exchange, reply: &Value) -> Result<(Answer, Turn), Failure> {
    let (answer, message) = (ollama::read(exchange, reply)?, &reply["message"]);
    let calls = items(&message["tool_calls"]).iter();
    let calls =
        calls.map(|it| call(&it["id"], &it["function"]["name"], &it["function"]["arguments"]));
    let (calls, thinking) = (Vec::from_iter(calls), text(&message["thinking"]));
    // Templates show a model its thinking only until it has answered.
    let goes_on = !calls.is_empty() && !thinking.is_empty();
    let turn = Turn {
        text: text(&message["content"]).into(),
        thinking: thinking.into(),
        calls,
        native: if goes_on { json!({"thinking": thinking}) } else { Value::Null },
        ..Turn::default()
    };
    Ok((answer, turn))
}
