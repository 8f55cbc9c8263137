//! Tools in Anthropic's Messages API.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::draft::{Progress, Teller};
use super::history::{Reply, Step, steps};
use super::{append, call, field, items, list, object, parameters, search, sources, text, update};
use crate::vendors::delivery::Failure;
use crate::vendors::protocol::{Exchange, anthropic, count, filled, text_of};
use crate::vendors::{Answer, Model, Talk, Turn};

/// The API needs a cap. This one leaves room for a file in a call's arguments.
const MAX_TOKENS: u64 = 8192;
const LEAST_BUDGET: u64 = 1024;

pub(super) fn write(model: &Model, talk: &Talk, body: &mut Map<String, Value>) {
    let given = model.vendor_params.get("thinking");
    let room = if talk.thinks || anthropic::thinks(model) { MAX_TOKENS } else { 0 };
    let room = room.max(given.map_or(0, |it| count(&it["budget_tokens"])));
    let cap = model.params.max_tokens.map_or(MAX_TOKENS + room, u64::from);
    let adapts = model.claude().map_or(model.name.starts_with("claude-"), |it| it >= (4, 6));
    let thinking = match (cap / 2).clamp(LEAST_BUDGET, MAX_TOKENS) {
        _ if !talk.thinks || given.is_some() => None,
        _ if adapts => Some(json!({"type": "adaptive", "display": "summarized"})),
        budget => (budget < cap).then(|| json!({"type": "enabled", "budget_tokens": budget})),
    };
    if thinking.is_some() {
        body.retain(|key, _| key != "temperature" && key != "top_p");
    }
    let tools = talk.tools.iter().map(|tool| {
        let schema = parameters(model, tool);
        json!({"name": tool.name, "description": tool.description, "input_schema": schema})
    });
    let (mut system, mut messages) = (Vec::from_iter(said(talk.system)), messages(model, talk));
    if model.caches_prompt {
        // One mark serves every conversation, and the other this one's next turn.
        let last = messages.iter_mut().rfind(|(role, _)| *role == "user");
        for block in [system.last_mut(), last.and_then(|it| it.1.last_mut())].into_iter().flatten()
        {
            *field(block, "cache_control") = json!({"type": "ephemeral"});
        }
    }
    let messages = messages.iter().map(|(role, blocks)| json!({"role": role, "content": blocks}));
    body.extend(filled(json!({
        "max_tokens": cap,
        "system": system,
        "messages": messages.collect::<Value>(),
        "tools": tools.chain(talk.search.map(search::anthropic)).collect::<Value>(),
        "thinking": thinking,
        "stream": talk.streams.then_some(true),
    })));
}

/// A blank block is refused.
fn said(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn messages(model: &Model, talk: &Talk) -> Vec<(&'static str, Vec<Value>)> {
    let steps = steps(model, talk.messages);
    let natives = steps.iter().flat_map(|step| match step {
        Step::Model(reply) => items(reply.native),
        Step::User(_) => &[],
    });
    let searched: HashSet<_> = natives.filter_map(|it| it["tool_use_id"].as_str()).collect();
    let last_user = steps.iter().rposition(|step| matches!(step, Step::User(_)));
    let mut messages: Vec<(_, Vec<_>)> = Vec::new();
    let mut push = |role, blocks: Vec<Value>| match messages.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, before)) if *last == role => before.extend(blocks),
        _ => messages.push((role, blocks)),
    };
    for (at, step) in steps.iter().enumerate() {
        let reply = match step {
            Step::User(text) => {
                push("user", Vec::from_iter(said(text)));
                continue;
            }
            Step::Model(reply) => reply,
        };
        let mut blocks = blocks(reply);
        blocks.retain_mut(|block| match text(&block["type"]) {
            "text" => {
                if talk.search.is_none() || items(&block["citations"]).is_empty() {
                    object(block).shift_remove("citations");
                }
                !text(&block["text"]).trim().is_empty()
            }
            "server_tool_use" | "web_search_tool_result" if talk.search.is_none() => false,
            // A search that the user broke into will never have its result.
            "server_tool_use" => Some(at) > last_user || searched.contains(text(&block["id"])),
            _ => true,
        });
        push("assistant", blocks);
        let results = reply.calls.iter().map(|call| {
            Value::from(filled(json!({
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
fn blocks(reply: &Reply) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
    });
    let mut blocks = Vec::from_iter(said(&reply.text).filter(|_| reply.native.is_null()));
    blocks.extend(items(reply.native).iter().filter_map(|block| match text(&block["type"]) {
        "tool_use" => calls.next(),
        _ => Some(block.clone()),
    }));
    blocks.extend(calls);
    blocks
}

pub(super) fn add(reply: &mut Value, piece: &Value, teller: &mut Teller) -> Progress {
    let delta = &piece["delta"];
    match text(&piece["type"]) {
        "message_start" => update(reply, &piece["message"], &[]),
        "content_block_start" => {
            let block = &piece["content_block"];
            teller.thinking(text(&block["thinking"]));
            teller.text(text(&block["text"]));
            list(field(reply, "content")).push(block.clone());
        }
        "content_block_delta" => {
            let blocks = list(field(reply, "content"));
            let at = piece["index"].as_u64().and_then(|at| usize::try_from(at).ok());
            let Some(block) = at.and_then(|at| blocks.get_mut(at)) else { return Progress::Going };
            for key in ["text", "thinking", "signature", "partial_json"] {
                if let Some(piece) = delta[key].as_str() {
                    append(block, key, piece);
                }
            }
            if let Some(citation) = delta.get("citation") {
                list(field(block, "citations")).push(citation.clone());
            }
            teller.thinking(text(&delta["thinking"]));
            teller.text(text(&delta["text"]));
        }
        "message_delta" => {
            update(reply, delta, &[]);
            update(field(reply, "usage"), &piece["usage"], &[]);
            if delta["stop_reason"].is_string() {
                return Progress::Finished;
            }
        }
        "message_stop" => return Progress::Closed,
        _ => {}
    }
    Progress::Going
}

pub(super) fn read(exchange: &Exchange, reply: &mut Value) -> Result<(Answer, Turn), Failure> {
    let is_paused = reply["stop_reason"] == "pause_turn";
    if is_paused {
        *field(reply, "stop_reason") = "end_turn".into();
    } else if reply["stop_reason"] == "schema_enforcement_failed" {
        return Err(Failure::transient("the model wrote a malformed tool call"));
    }
    let answer = anthropic::read(exchange, reply)?;
    let mut calls = Vec::new();
    for block in list(field(reply, "content")) {
        let written = object(block).shift_remove("partial_json").filter(|it| it != "");
        if block["type"] == "tool_use" {
            let arguments = written.as_ref().unwrap_or(&block["input"]);
            calls.push(call(&block["id"], &block["name"], arguments));
        } else if let Some(input) = written.and_then(|it| serde_json::from_str(text(&it)).ok()) {
            *field(block, "input") = input;
        }
    }
    let blocks = items(&reply["content"]);
    let pages = |key| blocks.iter().flat_map(move |block| items(&block[key]));
    let pages = pages("citations").chain(pages("content"));
    let is_plain = blocks.iter().all(|it| it["type"] == "tool_use" || it["type"] == "text")
        && pages.clone().next().is_none();
    let turn = Turn {
        text: text_of(&reply["content"]),
        thinking: blocks.iter().map(|block| text(&block["thinking"])).collect(),
        calls,
        sources: sources(pages.map(|page| (&page["url"], &page["title"]))),
        is_paused,
        native: if is_plain { Value::Null } else { blocks.into() },
    };
    Ok((answer, turn))
}
