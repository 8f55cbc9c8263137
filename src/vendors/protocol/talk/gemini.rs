//! Tools in the Gemini API.

use serde_json::{Map, Value, json};

use super::draft::{Progress, Teller};
use super::history::{Reply, Step, steps};
use super::{append, call, field, items, list, parameters, sources, text, update};
use crate::vendors::delivery::Failure;
use crate::vendors::protocol::{Exchange, count, filled, gemini};
use crate::vendors::{Answer, Model, Talk, Turn};

/// What Google takes in place of a signature, on a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) fn write(model: &Model, talk: &Talk, body: &mut Map<String, Value>) {
    let functions = talk.tools.iter().map(|tool| {
        let schema = parameters(model, tool);
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema})
    });
    let functions = (!talk.tools.is_empty())
        .then(|| json!({"functionDeclarations": functions.collect::<Value>()}));
    let search = talk.search.map(|_| json!({"googleSearch": {}}));
    let has_both = functions.is_some() && search.is_some();
    let system = Some(talk.system).filter(|text| !text.trim().is_empty());
    body.extend(filled(json!({
        "systemInstruction": system.map(|text| json!({"parts": [{"text": text}]})),
        "contents": contents(model, talk),
        "tools": functions.into_iter().chain(search).collect::<Value>(),
        "toolConfig": has_both.then(|| json!({"includeServerSideToolInvocations": true})),
    })));
    if talk.thinks {
        let config = body.entry("generationConfig").or_insert(Value::Null);
        *field(config, "thinkingConfig") = json!({"includeThoughts": true});
    }
}

fn contents(model: &Model, talk: &Talk) -> Vec<Value> {
    let mut contents = Vec::new();
    for step in steps(model, talk.messages) {
        let reply = match step {
            Step::User(text) => {
                contents.push(json!({"role": "user", "parts": [{"text": text}]}));
                continue;
            }
            Step::Model(reply) => reply,
        };
        let parts = parts(&reply);
        // Only an id that Gemini gave is given back.
        let ids = parts.iter().filter_map(|part| part.get("functionCall")).map(|it| &it["id"]);
        let results = reply.calls.iter().zip(ids).map(|(call, id)| {
            let response = json!({if call.is_error { "error" } else { "output" }: call.result});
            let response = filled(json!({"id": id, "name": call.name, "response": response}));
            json!({"functionResponse": response})
        });
        let results: Vec<_> = results.collect();
        contents.push(json!({"role": "model", "parts": parts}));
        contents.extend((!results.is_empty()).then(|| json!({"role": "user", "parts": results})));
    }
    contents
}

fn parts(reply: &Reply) -> Vec<Value> {
    let own = items(reply.native);
    let calls = own.iter().filter(|part| part.get("functionCall").is_some());
    if !own.is_empty() && calls.count() == reply.calls.len() {
        return own.to_vec();
    }
    let said = (!reply.text.is_empty()).then(|| json!({"text": reply.text}));
    let calls = reply.calls.iter().enumerate().map(|(at, call)| {
        Value::from(filled(json!({
            "functionCall": {"name": call.name, "args": call.arguments},
            "thoughtSignature": (at == 0).then_some(UNSIGNED),
        })))
    });
    said.into_iter().chain(calls).collect()
}

/// Text with no signature, which may be joined to its like or left out.
fn is_loose(part: &Value) -> bool {
    part["text"].is_string() && part["thoughtSignature"].is_null()
}

pub(super) fn add(reply: &mut Value, piece: &Value, teller: &mut Teller) -> Progress {
    update(reply, piece, &["candidates"]);
    let (candidates, new) = (list(field(reply, "candidates")), &piece["candidates"][0]);
    candidates.resize(1, json!({}));
    update(&mut candidates[0], new, &["content", "groundingMetadata"]);
    let pages = field(field(&mut candidates[0], "groundingMetadata"), "groundingChunks");
    list(pages).extend_from_slice(items(&new["groundingMetadata"]["groundingChunks"]));
    let parts = list(field(field(&mut candidates[0], "content"), "parts"));
    for part in items(&new["content"]["parts"]) {
        match part["thought"] == true {
            true => teller.thinking(text(&part["text"])),
            false => teller.text(text(&part["text"])),
        }
        match parts.last_mut() {
            Some(last)
                if is_loose(last) && is_loose(part) && last["thought"] == part["thought"] =>
            {
                append(last, "text", text(&part["text"]));
            }
            _ => parts.push(part.clone()),
        }
    }
    let ends =
        new["finishReason"].is_string() || piece["promptFeedback"]["blockReason"].is_string();
    if ends { Progress::Finished } else { Progress::Going }
}

pub(super) fn read(exchange: &Exchange, reply: &Value) -> Result<(Answer, Turn), Failure> {
    let candidate = &reply["candidates"][0];
    if candidate["finishReason"] == "MALFORMED_FUNCTION_CALL" {
        return Err(Failure::transient("the model wrote a malformed tool call"));
    }
    let mut answer = gemini::read(exchange, reply)?;
    answer.usage.input += count(&reply["usageMetadata"]["toolUsePromptTokenCount"]);
    let parts = items(&candidate["content"]["parts"]).iter();
    let parts: Vec<_> = parts.filter(|part| !is_loose(part) || part["text"] != "").collect();
    let written = |is_thought| {
        let parts = parts.iter().filter(|part| (part["thought"] == true) == is_thought);
        parts.map(|part| text(&part["text"])).collect()
    };
    let calls = parts.iter().filter_map(|part| part.get("functionCall"));
    let pages = items(&candidate["groundingMetadata"]["groundingChunks"]).iter();
    let turn = Turn {
        text: written(false),
        thinking: written(true),
        calls: calls.map(|it| call(&it["id"], &it["name"], &it["args"])).collect(),
        sources: sources(pages.map(|page| (&page["web"]["uri"], &page["web"]["title"]))),
        is_paused: false,
        native: if parts.iter().all(|part| is_loose(part)) { Value::Null } else { json!(parts) },
    };
    Ok((answer, turn))
}
