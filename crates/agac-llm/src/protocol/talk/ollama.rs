//! Tools in Ollama's own chat API.

use serde_json::{Map, Value, json};

use super::draft::{DeltaSink, StreamStatus};
use super::history::{HistoryMessage, normalize_history};
use super::{
    append_text, array_or_empty, copy_fields_except, ensure_array, ensure_field,
    function_declaration, parse_tool_call, str_or_empty,
};
use crate::delivery::AttemptError;
use crate::protocol::{ResponseParser, non_empty_fields, ollama};
use crate::{ChatRequest, Model, ModelAnswer, ModelTurn};

pub(super) fn add_chat_fields(model: &Model, talk: &ChatRequest, body: &mut Map<String, Value>) {
    let system = Some(talk.system).filter(|text| !text.trim().is_empty());
    let mut messages = Vec::from_iter(system.map(|it| json!({"role": "system", "content": it})));
    for step in normalize_history(model, talk.messages) {
        match step {
            HistoryMessage::User(text) => messages.push(json!({"role": "user", "content": text})),
            HistoryMessage::Model(reply) => {
                let calls = reply.calls.iter();
                let calls = calls
                    .map(|it| json!({"function": {"name": it.name, "arguments": it.arguments}}));
                messages.push(Value::from(non_empty_fields(json!({
                    "role": "assistant",
                    "content": reply.text,
                    "thinking": reply.native["thinking"],
                    "tool_calls": calls.collect::<Value>(),
                }))));
                messages.extend(reply.calls.iter().map(|call| {
                    json!({"role": "tool", "tool_name": call.name, "content": call.result_with_error_prefix()})
                }));
            }
        }
    }
    body.extend(non_empty_fields(json!({
        "messages": messages,
        "tools": talk.tools.iter().map(|tool| function_declaration(model, tool)).collect::<Value>(),
        "think": talk.is_thinking_enabled.then_some(true),
        "stream": talk.is_streaming,
    })));
}

pub(super) fn merge_chunk(
    reply: &mut Value,
    piece: &Value,
    teller: &mut DeltaSink,
) -> StreamStatus {
    copy_fields_except(reply, piece, &["message"]);
    let (message, new) = (ensure_field(reply, "message"), &piece["message"]);
    append_text(message, "thinking", str_or_empty(&new["thinking"]));
    append_text(message, "content", str_or_empty(&new["content"]));
    ensure_array(ensure_field(message, "tool_calls"))
        .extend_from_slice(array_or_empty(&new["tool_calls"]));
    teller.push_thinking(str_or_empty(&new["thinking"]));
    teller.push_text(str_or_empty(&new["content"]));
    if piece["done"] == true { StreamStatus::Closed } else { StreamStatus::InProgress }
}

pub(super) fn parse_turn(
    exchange: &ResponseParser,
    reply: &Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    let (answer, message) = (ollama::parse_answer(exchange, reply)?, &reply["message"]);
    let calls = array_or_empty(&message["tool_calls"]).iter();
    let calls = calls.map(|it| {
        parse_tool_call(&it["id"], &it["function"]["name"], &it["function"]["arguments"])
    });
    let (calls, thinking) = (Vec::from_iter(calls), str_or_empty(&message["thinking"]));
    // Templates show a model its thinking only until it has answered.
    let goes_on = !calls.is_empty() && !thinking.is_empty();
    let turn = ModelTurn {
        text: str_or_empty(&message["content"]).into(),
        thinking: thinking.into(),
        calls,
        native: if goes_on { json!({"thinking": thinking}) } else { Value::Null },
        ..ModelTurn::default()
    };
    Ok((answer, turn))
}
