//! Tools in OpenAI's Chat Completions protocol, and what its imitators add.

use serde_json::{Map, Value, json};

use super::draft::{Progress, Teller};
use super::history::{Reply, Step, steps};
use super::{append, call, field, function, items, list, object, search, sources, text, update};
use crate::vendors::delivery::Failure;
use crate::vendors::protocol::{Exchange, filled, openai, text_of};
use crate::vendors::{Answer, Model, Talk, Turn, Vendor};

pub(super) fn write(model: &Model, talk: &Talk, body: &mut Map<String, Value>) {
    let vendor = model.vendor;
    let mut tools: Vec<_> = talk.tools.iter().map(|tool| function(model, tool)).collect();
    let mut options = None;
    match (talk.search, vendor) {
        (Some(search), Vendor::OpenRouter) => tools.push(search::openrouter(search)),
        (Some(_), Vendor::Zai) => tools.push(search::zai()),
        (search, _) => options = search.map(search::openai),
    }
    // These count a stream's tokens unasked, and Mistral refuses the field.
    let counts =
        matches!(vendor, Vendor::Mistral | Vendor::Groq | Vendor::Zai | Vendor::OpenRouter);
    let caches =
        model.caches_prompt && vendor == Vendor::OpenRouter && model.name.starts_with("anthropic/");
    body.extend(filled(json!({
        "messages": messages(model, talk),
        "tools": tools,
        "stream": talk.streams.then_some(true),
        "stream_options": (talk.streams && !counts).then(|| json!({"include_usage": true})),
        "cache_control": caches.then(|| json!({"type": "ephemeral"})),
    })));
    body.extend(options.map(|options| ("web_search_options".into(), options)));
    let thinking = match vendor {
        _ if !talk.tools.is_empty() && model.reasons_only_without_tools() => {
            Some(("reasoning_effort", json!("none")))
        }
        _ if !talk.thinks || model.vendor_params.contains_key("reasoning_effort") => None,
        _ if model.reasons() => Some(("reasoning_effort", json!("medium"))),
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

fn messages(model: &Model, talk: &Talk) -> Vec<Value> {
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let mut messages = Vec::new();
    messages.extend((!talk.system.trim().is_empty()).then(|| said("system", talk.system)));
    for step in steps(model, talk.messages) {
        match step {
            Step::User(text) => {
                // Mistral refuses a user's message that follows a result.
                let follows_result = messages.last().is_some_and(|last| last["role"] == "tool");
                if follows_result && model.vendor == Vendor::Mistral {
                    messages.push(said("assistant", "(interrupted)"));
                }
                messages.push(said("user", &text));
            }
            Step::Model(reply) => {
                messages.push(assistant(&reply));
                messages.extend(reply.calls.iter().map(|call| {
                    json!({"role": "tool", "tool_call_id": call.id, "content": call.marked_result()})
                }));
            }
        }
    }
    messages
}

fn assistant(Reply { text, calls, native }: &Reply) -> Value {
    let calls = calls.iter().enumerate().map(|(at, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        let extra = &native["extra_content"][at];
        filled(json!({
            "id": call.id, "type": "function", "function": function, "extra_content": extra,
        }))
    });
    let mut message = Value::from(filled(json!({
        "role": "assistant",
        "content": Some(text).filter(|text| !text.is_empty()),
        "tool_calls": calls.collect::<Vec<_>>(),
    })));
    update(&mut message, native, &["extra_content"]);
    message
}

/// Mistral's thinking, in a list of typed parts.
fn thoughts(content: &Value) -> String {
    items(content).iter().map(|part| text_of(&part["thinking"])).collect()
}

/// Servers differ in the name, and some use both.
fn reasoning(message: &Value) -> &str {
    let named = ["reasoning_content", "reasoning"].map(|key| text(&message[key]));
    named.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
}

pub(super) fn add(reply: &mut Value, piece: &Value, teller: &mut Teller) -> Progress {
    update(reply, piece, &["choices"]);
    if piece["x_groq"]["usage"].is_object() {
        *field(reply, "usage") = piece["x_groq"]["usage"].clone();
    }
    let Some(new) = items(&piece["choices"]).first() else { return Progress::Going };
    let choices = list(field(reply, "choices"));
    choices.resize(1, json!({}));
    let (message, delta) = (field(&mut choices[0], "message"), &new["delta"]);
    for key in ["reasoning_content", "reasoning", "refusal"] {
        if let Some(piece) = delta[key].as_str() {
            append(message, key, piece);
        }
    }
    teller.thinking(reasoning(delta));
    teller.thinking(&thoughts(&delta["content"]));
    add_content(message, &delta["content"], teller);
    for piece in items(&delta["tool_calls"]) {
        add_call(list(field(message, "tool_calls")), piece);
    }
    for piece in items(&delta["reasoning_details"]) {
        add_detail(list(field(message, "reasoning_details")), piece);
    }
    list(field(message, "annotations")).extend_from_slice(items(&delta["annotations"]));
    if text(&new["finish_reason"]).is_empty() {
        return Progress::Going;
    }
    *field(&mut choices[0], "finish_reason") = new["finish_reason"].clone();
    Progress::Finished
}

/// Keeps the content as a list of typed parts, since Mistral changes between that and text.
fn add_content(message: &mut Value, content: &Value, teller: &mut Teller) {
    let plain = content.as_str().filter(|it| !it.is_empty());
    let plain = plain.map(|text| json!({"type": "text", "text": text}));
    for piece in plain.iter().chain(items(content)) {
        teller.text(text(&piece["text"]));
        let parts = list(field(message, "content"));
        match parts.last_mut().filter(|last| last["type"] == piece["type"]) {
            Some(last) if piece["type"] == "text" => append(last, "text", text(&piece["text"])),
            Some(last) if piece["type"] == "thinking" => {
                update(last, piece, &["thinking"]);
                let thought = list(field(last, "thinking"));
                thought.resize(1, json!({"type": "text"}));
                append(&mut thought[0], "text", &text_of(&piece["thinking"]));
            }
            _ => parts.push(piece.clone()),
        }
    }
}

/// Some servers give every call the same index, or none, and send each whole.
fn add_call(calls: &mut Vec<Value>, piece: &Value) {
    let (id, function) = (text(&piece["id"]), &piece["function"]);
    let is_named = !text(&function["name"]).is_empty();
    let goes_on = |call: &Value| {
        let is_other = !id.is_empty() && !text(&call["id"]).is_empty() && call["id"] != id;
        let is_whole = || serde_json::from_str::<Value>(text(&call["arguments"])).is_ok();
        let is_echo = call["name"] == function["name"] && text(&function["arguments"]).is_empty();
        !is_named || !is_other && (is_echo || !is_whole())
    };
    let at = calls.iter().rposition(|it| piece["index"].is_null() || it["index"] == piece["index"]);
    let at = at.filter(|at| goes_on(&calls[*at])).unwrap_or_else(|| {
        calls.push(json!({}));
        calls.len() - 1
    });
    let call = &mut calls[at];
    update(call, piece, &["function"]);
    update(call, function, &["arguments"]);
    match &function["arguments"] {
        Value::Null => {}
        Value::String(piece) => append(call, "arguments", piece),
        whole => append(call, "arguments", &whole.to_string()),
    }
}

/// OpenRouter sends a block of thinking in pieces, with its signature in the last.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let key = text(&piece["type"]).strip_prefix("reasoning.").unwrap_or_default();
    let goes_on = |last: &&mut Value| {
        matches!(key, "text" | "summary")
            && (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
            && text(&last["signature"]).is_empty()
    };
    match details.last_mut().filter(goes_on) {
        Some(last) => {
            update(last, piece, &[key]);
            append(last, key, text(&piece[key]));
        }
        None => details.push(piece.clone()),
    }
}

pub(super) fn read(exchange: &Exchange, reply: &mut Value) -> Result<(Answer, Turn), Failure> {
    if let Some(choice) = list(field(reply, "choices")).first_mut() {
        let has_calls = !items(&choice["message"]["tool_calls"]).is_empty();
        let reason = text(&choice["finish_reason"]);
        if reason == "tool_calls" || has_calls && reason.is_empty() {
            object(choice).insert("finish_reason".into(), "stop".into());
        }
    }
    let answer = openai::read_value(exchange, reply)?;
    let message = &reply["choices"][0]["message"];
    let (content, calls) = (&message["content"], items(&message["tool_calls"]));
    let thoughts = thoughts(content);
    let extras: Vec<_> = calls.iter().map(|call| &call["extra_content"]).collect();
    let native = filled(json!({
        "content": (!thoughts.is_empty()).then_some(content),
        "reasoning_content": message["reasoning_content"].as_str().filter(|it| !it.is_empty()),
        "reasoning_details": message["reasoning_details"],
        // Gemini's signatures, where it imitates this protocol.
        "extra_content": extras.iter().any(|extra| !extra.is_null()).then_some(&extras),
    }));
    let calls = calls.iter().map(|it| {
        let function = it.get("function").unwrap_or(it);
        call(&it["id"], &function["name"], &function["arguments"])
    });
    let cited = items(&message["annotations"]).iter().map(|it| &it["url_citation"]);
    let found = items(&reply["web_search"]).iter().map(|page| (&page["link"], &page["title"]));
    let turn = Turn {
        text: content.as_str().map_or_else(|| text_of(content), Into::into),
        thinking: thoughts + reasoning(message),
        calls: calls.collect(),
        sources: sources(cited.map(|page| (&page["url"], &page["title"])).chain(found)),
        is_paused: false,
        native: if native.is_empty() { Value::Null } else { native.into() },
    };
    Ok((answer, turn))
}
