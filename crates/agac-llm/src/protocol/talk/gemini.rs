//! Tools in the Gemini API.

use serde_json::{Map, Value, json};

use super::draft::{DeltaSink, StreamStatus};
use super::history::{HistoryMessage, HistoryReply, normalize_history};
use super::{
    append_text, array_or_empty, copy_fields_except, ensure_array, ensure_field, parse_tool_call,
    str_or_empty, tool_schema, unique_sources,
};
use crate::delivery::AttemptError;
use crate::protocol::{ResponseParser, gemini, non_empty_fields, parse_token_count};
use crate::{ChatRequest, Model, ModelAnswer, ModelTurn};

/// What Google takes in place of a signature, on a call that another model made.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn add_chat_fields(model: &Model, talk: &ChatRequest, body: &mut Map<String, Value>) {
    let functions = talk.tools.iter().map(|tool| {
        let schema = tool_schema(model, tool);
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema})
    });
    let functions = (!talk.tools.is_empty())
        .then(|| json!({"functionDeclarations": functions.collect::<Value>()}));
    let search = talk.search.map(|_| json!({"googleSearch": {}}));
    let has_both = functions.is_some() && search.is_some();
    let system = Some(talk.system).filter(|text| !text.trim().is_empty());
    body.extend(non_empty_fields(json!({
        "systemInstruction": system.map(|text| json!({"parts": [{"text": text}]})),
        "contents": build_contents(model, talk),
        "tools": functions.into_iter().chain(search).collect::<Value>(),
        "toolConfig": has_both.then(|| json!({"includeServerSideToolInvocations": true})),
    })));
    if talk.is_thinking_enabled {
        let config = body.entry("generationConfig").or_insert(Value::Null);
        *ensure_field(config, "thinkingConfig") = json!({"includeThoughts": true});
    }
}

fn build_contents(model: &Model, talk: &ChatRequest) -> Vec<Value> {
    let mut contents = Vec::new();
    for step in normalize_history(model, talk.messages) {
        let reply = match step {
            HistoryMessage::User(text) => {
                contents.push(json!({"role": "user", "parts": [{"text": text}]}));
                continue;
            }
            HistoryMessage::Model(reply) => reply,
        };
        let parts = model_parts(&reply);
        // Only an id that Gemini gave is given back.
        let ids = parts.iter().filter_map(|part| part.get("functionCall")).map(|it| &it["id"]);
        let results = reply.calls.iter().zip(ids).map(|(call, id)| {
            let response = json!({if call.is_error { "error" } else { "output" }: call.result});
            let response =
                non_empty_fields(json!({"id": id, "name": call.name, "response": response}));
            json!({"functionResponse": response})
        });
        let results: Vec<_> = results.collect();
        contents.push(json!({"role": "model", "parts": parts}));
        contents.extend((!results.is_empty()).then(|| json!({"role": "user", "parts": results})));
    }
    contents
}

fn model_parts(reply: &HistoryReply) -> Vec<Value> {
    let own = array_or_empty(reply.native);
    let calls = own.iter().filter(|part| part.get("functionCall").is_some());
    if !own.is_empty() && calls.count() == reply.calls.len() {
        return own.to_vec();
    }
    let said = (!reply.text.is_empty()).then(|| json!({"text": reply.text}));
    let calls = reply.calls.iter().enumerate().map(|(at, call)| {
        Value::from(non_empty_fields(json!({
            "functionCall": {"name": call.name, "args": call.arguments},
            "thoughtSignature": (at == 0).then_some(PLACEHOLDER_SIGNATURE),
        })))
    });
    said.into_iter().chain(calls).collect()
}

/// Text with no signature, which may be joined to its like or left out.
fn is_unsigned_text(part: &Value) -> bool {
    part["text"].is_string() && part["thoughtSignature"].is_null()
}

pub(super) fn merge_chunk(
    reply: &mut Value,
    piece: &Value,
    teller: &mut DeltaSink,
) -> StreamStatus {
    copy_fields_except(reply, piece, &["candidates"]);
    let (candidates, new) =
        (ensure_array(ensure_field(reply, "candidates")), &piece["candidates"][0]);
    candidates.resize(1, json!({}));
    copy_fields_except(&mut candidates[0], new, &["content", "groundingMetadata"]);
    let pages =
        ensure_field(ensure_field(&mut candidates[0], "groundingMetadata"), "groundingChunks");
    ensure_array(pages)
        .extend_from_slice(array_or_empty(&new["groundingMetadata"]["groundingChunks"]));
    let parts = ensure_array(ensure_field(ensure_field(&mut candidates[0], "content"), "parts"));
    for part in array_or_empty(&new["content"]["parts"]) {
        match part["thought"] == true {
            true => teller.push_thinking(str_or_empty(&part["text"])),
            false => teller.push_text(str_or_empty(&part["text"])),
        }
        match parts.last_mut() {
            Some(last)
                if is_unsigned_text(last)
                    && is_unsigned_text(part)
                    && last["thought"] == part["thought"] =>
            {
                append_text(last, "text", str_or_empty(&part["text"]));
            }
            _ => parts.push(part.clone()),
        }
    }
    let ends =
        new["finishReason"].is_string() || piece["promptFeedback"]["blockReason"].is_string();
    if ends { StreamStatus::Finished } else { StreamStatus::InProgress }
}

pub(super) fn parse_turn(
    exchange: &ResponseParser,
    reply: &Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    let candidate = &reply["candidates"][0];
    if candidate["finishReason"] == "MALFORMED_FUNCTION_CALL" {
        return Err(AttemptError::transient("the model wrote a malformed tool call"));
    }
    let mut answer = gemini::parse_answer(exchange, reply)?;
    answer.usage.input += parse_token_count(&reply["usageMetadata"]["toolUsePromptTokenCount"]);
    let parts = array_or_empty(&candidate["content"]["parts"]).iter();
    let parts: Vec<_> =
        parts.filter(|part| !is_unsigned_text(part) || part["text"] != "").collect();
    let written = |is_thought| {
        let parts = parts.iter().filter(|part| (part["thought"] == true) == is_thought);
        parts.map(|part| str_or_empty(&part["text"])).collect()
    };
    let calls = parts.iter().filter_map(|part| part.get("functionCall"));
    let pages = array_or_empty(&candidate["groundingMetadata"]["groundingChunks"]).iter();
    let turn = ModelTurn {
        text: written(false),
        thinking: written(true),
        calls: calls.map(|it| parse_tool_call(&it["id"], &it["name"], &it["args"])).collect(),
        sources: unique_sources(pages.map(|page| (&page["web"]["uri"], &page["web"]["title"]))),
        is_paused: false,
        native: if parts.iter().all(|part| is_unsigned_text(part)) {
            Value::Null
        } else {
            json!(parts)
        },
    };
    Ok((answer, turn))
}
