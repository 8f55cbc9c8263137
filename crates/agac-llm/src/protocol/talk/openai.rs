//! Tools in OpenAI's Chat Completions protocol, and what its imitators add.

use serde_json::{Map, Value, json};

use super::draft::{DeltaSink, StreamStatus};
use super::history::{HistoryMessage, HistoryReply, normalize_history};
use super::{
    append_text, array_or_empty, copy_fields_except, ensure_array, ensure_field, ensure_object,
    function_declaration, parse_tool_call, search, str_or_empty, unique_sources,
};
use crate::delivery::AttemptError;
use crate::protocol::{ResponseParser, join_text_parts, non_empty_fields, openai};
use crate::{ChatRequest, Model, ModelAnswer, ModelTurn, Vendor};

pub(super) fn add_chat_fields(model: &Model, talk: &ChatRequest, body: &mut Map<String, Value>) {
    let vendor = model.vendor;
    let mut tools: Vec<_> =
        talk.tools.iter().map(|tool| function_declaration(model, tool)).collect();
    let mut options = None;
    match (talk.search, vendor) {
        (Some(search), Vendor::OpenRouter) => tools.push(search::openrouter_tool(search)),
        (Some(_), Vendor::Zai) => tools.push(search::zai_tool()),
        (search, _) => options = search.map(search::openai_options),
    }
    // These count a stream's tokens unasked, and Mistral refuses the field.
    let counts =
        matches!(vendor, Vendor::Mistral | Vendor::Groq | Vendor::Zai | Vendor::OpenRouter);
    let caches =
        model.caches_prompt && vendor == Vendor::OpenRouter && model.name.starts_with("anthropic/");
    body.extend(non_empty_fields(json!({
        "messages": build_messages(model, talk),
        "tools": tools,
        "stream": talk.is_streaming.then_some(true),
        "stream_options": (talk.is_streaming && !counts).then(|| json!({"include_usage": true})),
        "cache_control": caches.then(|| json!({"type": "ephemeral"})),
    })));
    body.extend(options.map(|options| ("web_search_options".into(), options)));
    let thinking = match vendor {
        _ if !talk.tools.is_empty() && model.reasons_only_without_tools() => {
            Some(("reasoning_effort", json!("none")))
        }
        _ if !talk.is_thinking_enabled || model.vendor_params.contains_key("reasoning_effort") => {
            None
        }
        _ if model.is_reasoning_model() => Some(("reasoning_effort", json!("medium"))),
        Vendor::OpenRouter => Some(("reasoning", json!({"enabled": true}))),
        Vendor::Zai => Some(("thinking", json!({"type": "enabled"}))),
        Vendor::Mistral if !model.name.starts_with("magistral") => {
            Some(("reasoning_effort", json!("high")))
        }
        // The others' models think if they can.
        _ => None,
    };
    body.extend(thinking.map(|(key, value)| (key.into(), value)));
}

fn build_messages(model: &Model, talk: &ChatRequest) -> Vec<Value> {
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut messages = Vec::new();
    messages.extend((!talk.system.trim().is_empty()).then(|| said("system", talk.system)));
    for step in normalize_history(model, talk.messages) {
        match step {
            HistoryMessage::User(text) => {
                // Mistral refuses a user's message that follows a result.
                let follows_result = messages.last().is_some_and(|last| last["role"] == "tool");
                if follows_result && model.vendor == Vendor::Mistral {
                    messages.push(said("assistant", "(interrupted)"));
                }
                messages.push(said("user", &text));
            }
            HistoryMessage::Model(reply) => {
                messages.push(assistant_message(&reply));
                messages.extend(reply.calls.iter().map(|call| {
                    json!({"role": "tool", "tool_call_id": call.id, "content": call.result_with_error_prefix()})
                }));
            }
        }
    }
    messages
}

fn assistant_message(HistoryReply { text, calls, native }: &HistoryReply) -> Value {
    let calls = calls.iter().enumerate().map(|(at, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        let extra = &native["extra_content"][at];
        non_empty_fields(json!({
            "id": call.id, "type": "function", "function": function, "extra_content": extra,
        }))
    });
    let mut message = Value::from(non_empty_fields(json!({
        "role": "assistant",
        "content": Some(text).filter(|text| !text.is_empty()),
        "tool_calls": calls.collect::<Vec<_>>(),
    })));
    copy_fields_except(&mut message, native, &["extra_content"]);
    message
}

/// Mistral's thinking, in a list of typed parts.
fn thinking_text(content: &Value) -> String {
    array_or_empty(content).iter().map(|part| join_text_parts(&part["thinking"])).collect()
}

/// Servers differ in the name, and some use both.
fn reasoning_text(message: &Value) -> &str {
    let named = ["reasoning_content", "reasoning"].map(|key| str_or_empty(&message[key]));
    named.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
}

pub(super) fn merge_chunk(
    reply: &mut Value,
    piece: &Value,
    teller: &mut DeltaSink,
) -> StreamStatus {
    copy_fields_except(reply, piece, &["choices"]);
    if piece["x_groq"]["usage"].is_object() {
        *ensure_field(reply, "usage") = piece["x_groq"]["usage"].clone();
    }
    let Some(new) = array_or_empty(&piece["choices"]).first() else {
        return StreamStatus::InProgress;
    };
    let choices = ensure_array(ensure_field(reply, "choices"));
    choices.resize(1, json!({}));
    let (message, delta) = (ensure_field(&mut choices[0], "message"), &new["delta"]);
    for key in ["reasoning_content", "reasoning", "refusal"] {
        if let Some(piece) = delta[key].as_str() {
            append_text(message, key, piece);
        }
    }
    teller.push_thinking(reasoning_text(delta));
    teller.push_thinking(&thinking_text(&delta["content"]));
    merge_content(message, &delta["content"], teller);
    for piece in array_or_empty(&delta["tool_calls"]) {
        merge_tool_call(ensure_array(ensure_field(message, "tool_calls")), piece);
    }
    for piece in array_or_empty(&delta["reasoning_details"]) {
        merge_reasoning_detail(ensure_array(ensure_field(message, "reasoning_details")), piece);
    }
    ensure_array(ensure_field(message, "annotations"))
        .extend_from_slice(array_or_empty(&delta["annotations"]));
    if str_or_empty(&new["finish_reason"]).is_empty() {
        return StreamStatus::InProgress;
    }
    *ensure_field(&mut choices[0], "finish_reason") = new["finish_reason"].clone();
    StreamStatus::Finished
}

/// Keeps the content as a list of typed parts, since Mistral changes between that and text.
fn merge_content(message: &mut Value, content: &Value, teller: &mut DeltaSink) {
    let plain = content.as_str().filter(|it| !it.is_empty());
    let plain = plain.map(|text| json!({"type": "text", "text": text}));
    for piece in plain.iter().chain(array_or_empty(content)) {
        teller.push_text(str_or_empty(&piece["text"]));
        let parts = ensure_array(ensure_field(message, "content"));
        match parts.last_mut().filter(|last| last["type"] == piece["type"]) {
            Some(last) if piece["type"] == "text" => {
                append_text(last, "text", str_or_empty(&piece["text"]))
            }
            Some(last) if piece["type"] == "thinking" => {
                copy_fields_except(last, piece, &["thinking"]);
                let thought = ensure_array(ensure_field(last, "thinking"));
                thought.resize(1, json!({"type": "text"}));
                append_text(&mut thought[0], "text", &join_text_parts(&piece["thinking"]));
            }
            _ => parts.push(piece.clone()),
        }
    }
}

/// Some servers give every call the same index, or none, and send each whole.
fn merge_tool_call(calls: &mut Vec<Value>, piece: &Value) {
    let (id, function) = (str_or_empty(&piece["id"]), &piece["function"]);
    let is_named = !str_or_empty(&function["name"]).is_empty();
    let goes_on = |call: &Value| {
        let is_other = !id.is_empty() && !str_or_empty(&call["id"]).is_empty() && call["id"] != id;
        let is_whole = || serde_json::from_str::<Value>(str_or_empty(&call["arguments"])).is_ok();
        let is_echo =
            call["name"] == function["name"] && str_or_empty(&function["arguments"]).is_empty();
        !is_named || !is_other && (is_echo || !is_whole())
    };
    let at = calls.iter().rposition(|it| piece["index"].is_null() || it["index"] == piece["index"]);
    let at = at.filter(|at| goes_on(&calls[*at])).unwrap_or_else(|| {
        calls.push(json!({}));
        calls.len() - 1
    });
    let call = &mut calls[at];
    copy_fields_except(call, piece, &["function"]);
    copy_fields_except(call, function, &["arguments"]);
    match &function["arguments"] {
        Value::Null => {}
        Value::String(piece) => append_text(call, "arguments", piece),
        whole => append_text(call, "arguments", &whole.to_string()),
    }
}

/// OpenRouter sends a block of thinking in pieces, with its signature in the last.
fn merge_reasoning_detail(details: &mut Vec<Value>, piece: &Value) {
    let key = str_or_empty(&piece["type"]).strip_prefix("reasoning.").unwrap_or_default();
    let goes_on = |last: &&mut Value| {
        matches!(key, "text" | "summary")
            && (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
            && str_or_empty(&last["signature"]).is_empty()
    };
    match details.last_mut().filter(goes_on) {
        Some(last) => {
            copy_fields_except(last, piece, &[key]);
            append_text(last, key, str_or_empty(&piece[key]));
        }
        None => details.push(piece.clone()),
    }
}

pub(super) fn parse_turn(
    exchange: &ResponseParser,
    reply: &mut Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    if let Some(choice) = ensure_array(ensure_field(reply, "choices")).first_mut() {
        let has_calls = !array_or_empty(&choice["message"]["tool_calls"]).is_empty();
        let reason = str_or_empty(&choice["finish_reason"]);
        if reason == "tool_calls" || has_calls && reason.is_empty() {
            ensure_object(choice).insert("finish_reason".into(), "stop".into());
        }
    }
    let answer = openai::parse_answer_from_value(exchange, reply)?;
    let message = &reply["choices"][0]["message"];
    let (content, calls) = (&message["content"], array_or_empty(&message["tool_calls"]));
    let thoughts = thinking_text(content);
    let extras: Vec<_> = calls.iter().map(|call| &call["extra_content"]).collect();
    let native = non_empty_fields(json!({
        "content": (!thoughts.is_empty()).then_some(content),
        "reasoning_content": message["reasoning_content"].as_str().filter(|it| !it.is_empty()),
        "reasoning_details": message["reasoning_details"],
        // Gemini's signatures, where it imitates this protocol.
        "extra_content": extras.iter().any(|extra| !extra.is_null()).then_some(&extras),
    }));
    let calls = calls.iter().map(|it| {
        let function = it.get("function").unwrap_or(it);
        parse_tool_call(&it["id"], &function["name"], &function["arguments"])
    });
    let cited = array_or_empty(&message["annotations"]).iter().map(|it| &it["url_citation"]);
    let found =
        array_or_empty(&reply["web_search"]).iter().map(|page| (&page["link"], &page["title"]));
    let turn = ModelTurn {
        text: content.as_str().map_or_else(|| join_text_parts(content), Into::into),
        thinking: thoughts + reasoning_text(message),
        calls: calls.collect(),
        sources: unique_sources(cited.map(|page| (&page["url"], &page["title"])).chain(found)),
        is_paused: false,
        native: if native.is_empty() { Value::Null } else { native.into() },
    };
    Ok((answer, turn))
}
