//! Conversations with tools in Anthropic's Messages API: writes the request, merges the chunks of a
//! stream, and reads the reply.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::delta_sink::{DeltaSink, StreamStatus};
use super::history::{HistoryMessage, HistoryReply, normalize_history};
use super::json::{
    append_text, array_or_empty, copy_fields_except, ensure_array, ensure_field, ensure_object,
    str_or_empty,
};
use super::search;
use super::tools::{parse_tool_call, tool_schema, unique_sources};
use crate::attempt_error::AttemptError;
use crate::call::ModelAnswer;
use crate::chat::{ChatRequest, ModelTurn};
use crate::model::Model;
use crate::protocol::anthropic;
use crate::protocol::fields::non_empty_fields;
use crate::protocol::response::{ResponseParser, join_text_parts, parse_token_count};

/// The API requires an output cap. This default leaves room for a file in a tool call's arguments.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const MIN_THINKING_BUDGET: u64 = 1024;

/// Returns the output cap. The default grows to leave room for thinking.
fn max_tokens(model: &Model, chat: &ChatRequest) -> u64 {
    let thinks = chat.is_thinking_enabled || anthropic::is_thinking_enabled(model);
    let default_budget = if thinks { DEFAULT_MAX_TOKENS } else { 0 };
    let configured_budget = model
        .vendor_params
        .get("thinking")
        .map_or(0, |thinking| parse_token_count(&thinking["budget_tokens"]));
    let thinking_budget = default_budget.max(configured_budget);
    model.params.max_tokens.map_or(DEFAULT_MAX_TOKENS + thinking_budget, u64::from)
}

/// Returns the `thinking` field, unless thinking is off, is set in `vendor_params`, or does not fit
/// under `cap`.
fn thinking_config(model: &Model, chat: &ChatRequest, cap: u64) -> Option<Value> {
    if !chat.is_thinking_enabled || model.vendor_params.contains_key("thinking") {
        return None;
    }
    let is_adaptive = model
        .claude_version()
        .map_or(model.name.starts_with("claude-"), |version| version >= (4, 6));
    if is_adaptive {
        return Some(json!({"type": "adaptive", "display": "summarized"}));
    }
    let budget = (cap / 2).clamp(MIN_THINKING_BUDGET, DEFAULT_MAX_TOKENS);
    (budget < cap).then(|| json!({"type": "enabled", "budget_tokens": budget}))
}

/// Adds the conversation, the tools and the thinking settings to a request's body.
pub(super) fn add_chat_fields(model: &Model, chat: &ChatRequest, body: &mut Map<String, Value>) {
    let cap = max_tokens(model, chat);
    let thinking = thinking_config(model, chat, cap);
    // The API rejects sampling settings while thinking is on.
    if thinking.is_some() {
        body.retain(|key, _| key != "temperature" && key != "top_p");
    }
    let tools = chat.tools.iter().map(|tool| {
        let schema = tool_schema(model, tool);
        json!({"name": tool.name, "description": tool.description, "input_schema": schema})
    });
    let mut system = Vec::from_iter(text_block(chat.system));
    let mut messages = build_messages(model, chat);
    if model.caches_prompt {
        // Set two cache breakpoints: one on the system prompt, which all conversations share, and
        // one on the last user message, for this conversation's next turn.
        let last = messages.iter_mut().rfind(|(role, _)| *role == "user");
        for block in [system.last_mut(), last.and_then(|(_, blocks)| blocks.last_mut())]
            .into_iter()
            .flatten()
        {
            *ensure_field(block, "cache_control") = json!({"type": "ephemeral"});
        }
    }
    let messages = messages.iter().map(|(role, blocks)| json!({"role": role, "content": blocks}));
    body.extend(non_empty_fields(json!({
        "max_tokens": cap,
        "system": system,
        "messages": messages.collect::<Value>(),
        "tools": tools.chain(chat.search.map(search::anthropic_tool)).collect::<Value>(),
        "thinking": thinking,
        "stream": chat.is_streaming.then_some(true),
    })));
}

/// Returns a text block, or `None` for blank text, which the API refuses.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

/// Returns each message's role and blocks. Consecutive messages of one role are joined.
fn build_messages(model: &Model, chat: &ChatRequest) -> Vec<(&'static str, Vec<Value>)> {
    let history = normalize_history(model, chat.messages);
    let native_blocks = history.iter().flat_map(|message| match message {
        HistoryMessage::Model(reply) => array_or_empty(reply.native),
        HistoryMessage::User(_) => &[],
    });
    let finished_searches: HashSet<_> =
        native_blocks.filter_map(|block| block["tool_use_id"].as_str()).collect();
    let last_user = history.iter().rposition(|message| matches!(message, HistoryMessage::User(_)));
    let mut messages: Vec<(_, Vec<_>)> = Vec::new();
    let mut push = |role, blocks: Vec<Value>| match messages.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, previous)) if *last == role => previous.extend(blocks),
        _ => messages.push((role, blocks)),
    };
    for (index, message) in history.iter().enumerate() {
        let reply = match message {
            HistoryMessage::User(text) => {
                push("user", Vec::from_iter(text_block(text)));
                continue;
            }
            HistoryMessage::Model(reply) => reply,
        };
        let mut blocks = assistant_blocks(reply);
        blocks.retain_mut(|block| match str_or_empty(&block["type"]) {
            "text" => {
                if chat.search.is_none() || array_or_empty(&block["citations"]).is_empty() {
                    ensure_object(block).shift_remove("citations");
                }
                !str_or_empty(&block["text"]).trim().is_empty()
            }
            "server_tool_use" | "web_search_tool_result" if chat.search.is_none() => false,
            // A search that the user interrupted will never get its result, so it is dropped.
            "server_tool_use" => {
                Some(index) > last_user || finished_searches.contains(str_or_empty(&block["id"]))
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

/// Returns the blocks that the model wrote, in order, with the tool calls in their normalized form.
fn assistant_blocks(reply: &HistoryReply) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
    });
    let mut blocks = Vec::new();
    if reply.native.is_null() {
        blocks.extend(text_block(&reply.text));
    }
    blocks.extend(array_or_empty(reply.native).iter().filter_map(|block| {
        match str_or_empty(&block["type"]) {
            "tool_use" => calls.next(),
            _ => Some(block.clone()),
        }
    }));
    blocks.extend(calls);
    blocks
}

/// Merges one stream event into `reply`, and passes its text and thinking to `sink`.
pub(super) fn merge_chunk(reply: &mut Value, chunk: &Value, sink: &mut DeltaSink) -> StreamStatus {
    let delta = &chunk["delta"];
    match str_or_empty(&chunk["type"]) {
        "message_start" => copy_fields_except(reply, &chunk["message"], &[]),
        "content_block_start" => {
            let block = &chunk["content_block"];
            sink.push_thinking(str_or_empty(&block["thinking"]));
            sink.push_text(str_or_empty(&block["text"]));
            ensure_array(ensure_field(reply, "content")).push(block.clone());
        }
        "content_block_delta" => {
            let blocks = ensure_array(ensure_field(reply, "content"));
            let index = chunk["index"].as_u64().and_then(|index| usize::try_from(index).ok());
            let Some(block) = index.and_then(|index| blocks.get_mut(index)) else {
                return StreamStatus::InProgress;
            };
            for key in ["text", "thinking", "signature", "partial_json"] {
                if let Some(text) = delta[key].as_str() {
                    append_text(block, key, text);
                }
            }
            if let Some(citation) = delta.get("citation") {
                ensure_array(ensure_field(block, "citations")).push(citation.clone());
            }
            sink.push_thinking(str_or_empty(&delta["thinking"]));
            sink.push_text(str_or_empty(&delta["text"]));
        }
        "message_delta" => {
            copy_fields_except(reply, delta, &[]);
            copy_fields_except(ensure_field(reply, "usage"), &chunk["usage"], &[]);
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
    parser: &ResponseParser,
    reply: &mut Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    let is_paused = reply["stop_reason"] == "pause_turn";
    if is_paused {
        *ensure_field(reply, "stop_reason") = "end_turn".into();
    } else if reply["stop_reason"] == "schema_enforcement_failed" {
        return Err(AttemptError::transient("the model wrote a malformed tool call"));
    }
    let answer = anthropic::parse_answer(parser, reply)?;
    let mut calls = Vec::new();
    for block in ensure_array(ensure_field(reply, "content")) {
        let streamed_input =
            ensure_object(block).shift_remove("partial_json").filter(|json| json != "");
        if block["type"] == "tool_use" {
            let arguments = streamed_input.as_ref().unwrap_or(&block["input"]);
            calls.push(parse_tool_call(&block["id"], &block["name"], arguments));
        } else if let Some(input) =
            streamed_input.and_then(|json| serde_json::from_str(str_or_empty(&json)).ok())
        {
            *ensure_field(block, "input") = input;
        }
    }
    let blocks = array_or_empty(&reply["content"]);
    let pages = |key| blocks.iter().flat_map(move |block| array_or_empty(&block[key]));
    let pages = pages("citations").chain(pages("content"));
    let is_plain =
        blocks.iter().all(|block| block["type"] == "tool_use" || block["type"] == "text")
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
