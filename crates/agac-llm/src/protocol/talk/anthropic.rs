//! Tools in Anthropic's Messages API.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::draft::{DeltaSink, StreamStatus};
use super::history::{HistoryMessage, HistoryReply, normalize_history};
use super::{
    append_text, array_or_empty, copy_fields_except, ensure_array, ensure_field, ensure_object,
    parse_tool_call, search, str_or_empty, tool_schema, unique_sources,
};
use crate::delivery::AttemptError;
use crate::protocol::{
    ResponseParser, anthropic, join_text_parts, non_empty_fields, parse_token_count,
};
use crate::{ChatRequest, Model, ModelAnswer, ModelTurn};

/// The API needs a cap. This one leaves room for a file in a call's arguments.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const MIN_THINKING_BUDGET: u64 = 1024;

pub(super) fn add_chat_fields(model: &Model, talk: &ChatRequest, body: &mut Map<String, Value>) {
    let given = model.vendor_params.get("thinking");
    let room = if talk.is_thinking_enabled || anthropic::is_thinking_enabled(model) {
        DEFAULT_MAX_TOKENS
    } else {
        0
    };
    let room = room.max(given.map_or(0, |it| parse_token_count(&it["budget_tokens"])));
    let cap = model.params.max_tokens.map_or(DEFAULT_MAX_TOKENS + room, u64::from);
    let adapts =
        model.claude_version().map_or(model.name.starts_with("claude-"), |it| it >= (4, 6));
    let thinking = match (cap / 2).clamp(MIN_THINKING_BUDGET, DEFAULT_MAX_TOKENS) {
        _ if !talk.is_thinking_enabled || given.is_some() => None,
        _ if adapts => Some(json!({"type": "adaptive", "display": "summarized"})),
        budget => (budget < cap).then(|| json!({"type": "enabled", "budget_tokens": budget})),
    };
    if thinking.is_some() {
        body.retain(|key, _| key != "temperature" && key != "top_p");
    }
    let tools = talk.tools.iter().map(|tool| {
        let schema = tool_schema(model, tool);
        json!({"name": tool.name, "description": tool.description, "input_schema": schema})
    });
    let (mut system, mut messages) =
        (Vec::from_iter(text_block(talk.system)), build_messages(model, talk));
    if model.caches_prompt {
        // One mark serves every conversation, and the other this one's next turn.
        let last = messages.iter_mut().rfind(|(role, _)| *role == "user");
        for block in [system.last_mut(), last.and_then(|it| it.1.last_mut())].into_iter().flatten()
        {
            *ensure_field(block, "cache_control") = json!({"type": "ephemeral"});
        }
    }
    let messages = messages.iter().map(|(role, blocks)| json!({"role": role, "content": blocks}));
    body.extend(non_empty_fields(json!({
        "max_tokens": cap,
        "system": system,
        "messages": messages.collect::<Value>(),
        "tools": tools.chain(talk.search.map(search::anthropic_tool)).collect::<Value>(),
        "thinking": thinking,
        "stream": talk.is_streaming.then_some(true),
    })));
}

/// A blank block is refused.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn build_messages(model: &Model, talk: &ChatRequest) -> Vec<(&'static str, Vec<Value>)> {
    let steps = normalize_history(model, talk.messages);
    let natives = steps.iter().flat_map(|step| match step {
        HistoryMessage::Model(reply) => array_or_empty(reply.native),
        HistoryMessage::User(_) => &[],
    });
    let searched: HashSet<_> = natives.filter_map(|it| it["tool_use_id"].as_str()).collect();
    let last_user = steps.iter().rposition(|step| matches!(step, HistoryMessage::User(_)));
    let mut messages: Vec<(_, Vec<_>)> = Vec::new();
    let mut push = |role, blocks: Vec<Value>| match messages.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, before)) if *last == role => before.extend(blocks),
        _ => messages.push((role, blocks)),
    };
    for (at, step) in steps.iter().enumerate() {
        let reply = match step {
            HistoryMessage::User(text) => {
                push("user", Vec::from_iter(text_block(text)));
                continue;
            }
            HistoryMessage::Model(reply) => reply,
        };
        let mut blocks = assistant_blocks(reply);
        blocks.retain_mut(|block| match str_or_empty(&block["type"]) {
            "text" => {
                if talk.search.is_none() || array_or_empty(&block["citations"]).is_empty() {
                    ensure_object(block).shift_remove("citations");
                }
                !str_or_empty(&block["text"]).trim().is_empty()
            }
            "server_tool_use" | "web_search_tool_result" if talk.search.is_none() => false,
            // A search that the user broke into will never have its result.
            "server_tool_use" => {
                Some(at) > last_user || searched.contains(str_or_empty(&block["id"]))
            }
            _ => true,
        });
        push("assistant", blocks);
        let results = reply.calls.iter().map(|call| {
            Value::from(non_empty_fields(json!({
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": call.result,
                "is_error": call.is_error.then_some(true),
            })))
        });
        push("user", results.collect());
    }
    messages
}

/// The model's own blocks in their order, with the calls as they have since been named.
fn assistant_blocks(reply: &HistoryReply) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
    });
    let mut blocks = Vec::from_iter(text_block(&reply.text).filter(|_| reply.native.is_null()));
    blocks.extend(array_or_empty(reply.native).iter().filter_map(|block| {
        match str_or_empty(&block["type"]) {
            "tool_use" => calls.next(),
            _ => Some(block.clone()),
        }
    }));
    blocks.extend(calls);
    blocks
}

pub(super) fn merge_chunk(
    reply: &mut Value,
    piece: &Value,
    teller: &mut DeltaSink,
) -> StreamStatus {
    let delta = &piece["delta"];
    match str_or_empty(&piece["type"]) {
        "message_start" => copy_fields_except(reply, &piece["message"], &[]),
        "content_block_start" => {
            let block = &piece["content_block"];
            teller.push_thinking(str_or_empty(&block["thinking"]));
            teller.push_text(str_or_empty(&block["text"]));
            ensure_array(ensure_field(reply, "content")).push(block.clone());
        }
        "content_block_delta" => {
            let blocks = ensure_array(ensure_field(reply, "content"));
            let at = piece["index"].as_u64().and_then(|at| usize::try_from(at).ok());
            let Some(block) = at.and_then(|at| blocks.get_mut(at)) else {
                return StreamStatus::InProgress;
            };
            for key in ["text", "thinking", "signature", "partial_json"] {
                if let Some(piece) = delta[key].as_str() {
                    append_text(block, key, piece);
                }
            }
            if let Some(citation) = delta.get("citation") {
                ensure_array(ensure_field(block, "citations")).push(citation.clone());
            }
            teller.push_thinking(str_or_empty(&delta["thinking"]));
            teller.push_text(str_or_empty(&delta["text"]));
        }
        "message_delta" => {
            copy_fields_except(reply, delta, &[]);
            copy_fields_except(ensure_field(reply, "usage"), &piece["usage"], &[]);
            if delta["stop_reason"].is_string() {
                return StreamStatus::Finished;
            }
        }
        "message_stop" => return StreamStatus::Closed,
        _ => {}
    }
    StreamStatus::InProgress
}

pub(super) fn parse_turn(
    exchange: &ResponseParser,
    reply: &mut Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    let is_paused = reply["stop_reason"] == "pause_turn";
    if is_paused {
        *ensure_field(reply, "stop_reason") = "end_turn".into();
    } else if reply["stop_reason"] == "schema_enforcement_failed" {
        return Err(AttemptError::transient("the model wrote a malformed tool call"));
    }
    let answer = anthropic::parse_answer(exchange, reply)?;
    let mut calls = Vec::new();
    for block in ensure_array(ensure_field(reply, "content")) {
        let written = ensure_object(block).shift_remove("partial_json").filter(|it| it != "");
        if block["type"] == "tool_use" {
            let arguments = written.as_ref().unwrap_or(&block["input"]);
            calls.push(parse_tool_call(&block["id"], &block["name"], arguments));
        } else if let Some(input) =
            written.and_then(|it| serde_json::from_str(str_or_empty(&it)).ok())
        {
            *ensure_field(block, "input") = input;
        }
    }
    let blocks = array_or_empty(&reply["content"]);
    let pages = |key| blocks.iter().flat_map(move |block| array_or_empty(&block[key]));
    let pages = pages("citations").chain(pages("content"));
    let is_plain = blocks.iter().all(|it| it["type"] == "tool_use" || it["type"] == "text")
        && pages.clone().next().is_none();
    let turn = ModelTurn {
        text: join_text_parts(&reply["content"]),
        thinking: blocks.iter().map(|block| str_or_empty(&block["thinking"])).collect(),
        calls,
        sources: unique_sources(pages.map(|page| (&page["url"], &page["title"]))),
        is_paused,
        native: if is_plain { Value::Null } else { blocks.into() },
    };
    Ok((answer, turn))
}
