//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::{
    PreparedQuery, ReplyConstraint, ResponseParser, build_answer, join_text_parts, no_answer_error,
    non_empty_fields, parse_token_count, sanitize_schema_name,
};
use crate::delivery::AttemptError;
use crate::{Attachment, FinishReason, MediaType, Model, ModelAnswer, TokenUsage};

/// The last version that takes a temperature.
const DEFAULT_API_VERSION: &str = "2023-06-01";
const FIRST_VERSION_WITHOUT_SAMPLING: &str = "2026-10-21";

/// The API needs a cap. This one is for the answer, on top of any budget for thinking.
const DEFAULT_MAX_TOKENS: u64 = 4096;

pub(super) fn api_version(model: &Model) -> &str {
    model.anthropic_version.as_deref().unwrap_or(DEFAULT_API_VERSION)
}

pub(super) fn is_thinking_enabled(model: &Model) -> bool {
    let kind = model.vendor_params.get("thinking").and_then(|thinking| thinking.get("type"));
    kind.is_some_and(|kind| kind != "disabled")
}

/// Whether it takes `temperature` and `top_p`.
pub(crate) fn accepts_sampling_params(model: &Model) -> bool {
    model.claude_version() < Some((4, 7))
        && !is_thinking_enabled(model)
        && api_version(model) < FIRST_VERSION_WITHOUT_SAMPLING
}

pub(super) fn request_body(ask: &PreparedQuery) -> Map<String, Value> {
    let (model, params) = (ask.model, &ask.model.params);
    let (system, user) = ask.system_and_user_text();
    let system = match system {
        Some(_) if model.caches_prompt => json!(ask.cached_blocks()),
        text => json!(text),
    };
    let content = match ask.query.attachments {
        files if model.caches_prompt && ask.query.context.is_empty() => {
            ask.cached_blocks().into_iter().chain(files.iter().map(attachment_block)).collect()
        }
        [] => json!(user),
        files => files
            .iter()
            .map(attachment_block)
            .chain([json!({"type": "text", "text": user})])
            .collect(),
    };
    let budget =
        model.vendor_params.get("thinking").map_or(0, |it| parse_token_count(&it["budget_tokens"]));
    let mut body = non_empty_fields(json!({
        "model": model.name,
        "max_tokens": params.max_tokens.map_or(DEFAULT_MAX_TOKENS + budget, u64::from),
        "system": system,
        "messages": [{"role": "user", "content": content}],
        "temperature": params.temperature,
        "top_p": params.top_p,
        "stop_sequences": params.stop,
    }));
    body.extend(non_empty_fields(match &ask.constraint {
        ReplyConstraint::Schema { name, schema } if model.lacks_schema_support() => {
            let name = sanitize_schema_name(name);
            json!({
                "tools": [{"name": name, "description": "Give your reply.", "input_schema": schema}],
                "tool_choice": {"type": "tool", "name": name},
            })
        }
        ReplyConstraint::Schema { schema, .. } => {
            json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}})
        }
        ReplyConstraint::Text | ReplyConstraint::Json => Value::Null,
    }));
    body
}

fn attachment_block(Attachment { media, base64, .. }: &Attachment) -> Value {
    let kind = if *media == MediaType::Pdf { "document" } else { "image" };
    json!({"type": kind, "source": {"type": "base64", "media_type": media.mime_type(), "data": base64}})
}

pub(super) fn parse_answer(
    exchange: &ResponseParser,
    reply: &Value,
) -> Result<ModelAnswer, AttemptError> {
    let blocks = reply["content"].as_array().ok_or_else(no_answer_error)?;
    let mut text = match blocks.iter().find(|block| block["type"] == "tool_use") {
        Some(call) => call["input"].to_string(),
        None => join_text_parts(&reply["content"]),
    };
    let finish = match reply["stop_reason"].as_str().ok_or_else(no_answer_error)? {
        "end_turn" | "stop_sequence" | "tool_use" => FinishReason::Complete,
        "max_tokens" | "model_context_window_exceeded" => FinishReason::CutOff,
        "refusal" => {
            let why = reply["stop_details"]["explanation"].as_str();
            exchange.refusal_finish(why.unwrap_or("declined by the vendor's safeguards"))
        }
        // The text must not be used. Without it the reply is invalid, and is asked for again.
        "schema_enforcement_failed" => {
            text.clear();
            FinishReason::Complete
        }
        other => exchange.unexpected_finish(other),
    };
    let counts = &reply["usage"];
    let cache_read = parse_token_count(&counts["cache_read_input_tokens"]);
    let cache_write = parse_token_count(&counts["cache_creation_input_tokens"]);
    let usage = TokenUsage {
        input: parse_token_count(&counts["input_tokens"]) + cache_read + cache_write,
        output: parse_token_count(&counts["output_tokens"]),
        cache_read,
        cache_write,
        reasoning: parse_token_count(&counts["output_tokens_details"]["thinking_tokens"]),
    };
    Ok(build_answer(text, finish, usage))
}
