//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::{Ask, Exchange, Shape, answer, count, filled, no_answer, schema_name, text_of};
use crate::vendors::delivery::Failure;
use crate::vendors::{Answer, Attachment, Finish, Media, Model, Usage};

/// The last version that takes a temperature.
const VERSION: &str = "2023-06-01";
const FIRST_WITHOUT_SAMPLING: &str = "2026-10-21";

/// The API needs a cap. This one is for the answer, on top of any budget for thinking.
const MAX_TOKENS: u64 = 4096;

pub(super) fn version(model: &Model) -> &str {
    model.anthropic_version.as_deref().unwrap_or(VERSION)
}

pub(super) fn thinks(model: &Model) -> bool {
    let kind = model.vendor_params.get("thinking").and_then(|thinking| thinking.get("type"));
    kind.is_some_and(|kind| kind != "disabled")
}

/// Whether it takes `temperature` and `top_p`.
pub(in crate::vendors) fn samples(model: &Model) -> bool {
    model.claude() < Some((4, 7)) && !thinks(model) && version(model) < FIRST_WITHOUT_SAMPLING
}

pub(super) fn body(ask: &Ask) -> Map<String, Value> {
    let (model, params) = (ask.model, &ask.model.params);
    let (system, user) = ask.texts();
    let system = match system {
        Some(_) if model.caches_prompt => json!(ask.cached_blocks()),
        text => json!(text),
    };
    let content = match ask.question.attachments {
        files if model.caches_prompt && ask.question.context.is_empty() => {
            ask.cached_blocks().into_iter().chain(files.iter().map(block)).collect()
        }
        [] => json!(user),
        files => files.iter().map(block).chain([json!({"type": "text", "text": user})]).collect(),
    };
    let budget = model.vendor_params.get("thinking").map_or(0, |it| count(&it["budget_tokens"]));
    let mut body = filled(json!({
        "model": model.name,
        "max_tokens": params.max_tokens.map_or(MAX_TOKENS + budget, u64::from),
        "system": system,
        "messages": [{"role": "user", "content": content}],
        "temperature": params.temperature,
        "top_p": params.top_p,
        "stop_sequences": params.stop,
    }));
    body.extend(filled(match &ask.shape {
        Shape::Schema { name, schema } if model.lacks_schemas() => {
            let name = schema_name(name);
            json!({
                "tools": [{"name": name, "description": "Give your reply.", "input_schema": schema}],
                "tool_choice": {"type": "tool", "name": name},
            })
        }
        Shape::Schema { schema, .. } => {
            json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}})
        }
        Shape::Text | Shape::Json => Value::Null,
    }));
    body
}

fn block(Attachment { media, base64, .. }: &Attachment) -> Value {
    let kind = if *media == Media::Pdf { "document" } else { "image" };
    json!({"type": kind, "source": {"type": "base64", "media_type": media.mime(), "data": base64}})
}

pub(super) fn read(exchange: &Exchange, reply: &Value) -> Result<Answer, Failure> {
    let blocks = reply["content"].as_array().ok_or_else(no_answer)?;
    let mut text = match blocks.iter().find(|block| block["type"] == "tool_use") {
        Some(call) => call["input"].to_string(),
        None => text_of(&reply["content"]),
    };
    let finish = match reply["stop_reason"].as_str().ok_or_else(no_answer)? {
        "end_turn" | "stop_sequence" | "tool_use" => Finish::Complete,
        "max_tokens" | "model_context_window_exceeded" => Finish::CutOff,
        "refusal" => {
            let why = reply["stop_details"]["explanation"].as_str();
            exchange.refused(why.unwrap_or("declined by the vendor's safeguards"))
        }
        // The text must not be used. Without it the reply is invalid, and is asked for again.
        "schema_enforcement_failed" => {
            text.clear();
            Finish::Complete
        }
        other => exchange.unexpected(other),
    };
    let counts = &reply["usage"];
    let cache_read = count(&counts["cache_read_input_tokens"]);
    let cache_write = count(&counts["cache_creation_input_tokens"]);
    let usage = Usage {
        input: count(&counts["input_tokens"]) + cache_read + cache_write,
        output: count(&counts["output_tokens"]),
        cache_read,
        cache_write,
        reasoning: count(&counts["output_tokens_details"]["thinking_tokens"]),
    };
    Ok(answer(text, finish, usage))
}
