//! Writes requests and reads replies in the format of Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::fields::non_empty_fields;
use super::query::{PreparedQuery, ReplyConstraint, sanitize_schema_name};
use super::response::{
    ResponseParser, build_answer, join_text_parts, no_answer_error, parse_token_count,
};
use crate::attachment::{Attachment, MediaType};
use crate::attempt_error::AttemptError;
use crate::call::{FinishReason, ModelAnswer, TokenUsage};
use crate::model::Model;

/// The last API version that accepts a temperature.
const DEFAULT_API_VERSION: &str = "2023-06-01";
const FIRST_VERSION_WITHOUT_SAMPLING: &str = "2026-10-21";

/// The API requires an output cap. This default is for the answer, on top of any thinking budget.
const DEFAULT_MAX_TOKENS: u64 = 4096;

pub(super) fn api_version(model: &Model) -> &str {
    model.anthropic_version.as_deref().unwrap_or(DEFAULT_API_VERSION)
}

pub(super) fn is_thinking_enabled(model: &Model) -> bool {
    let kind = model.vendor_params.get("thinking").and_then(|thinking| thinking.get("type"));
    kind.is_some_and(|kind| kind != "disabled")
}

/// Returns whether the model accepts `temperature` and `top_p`.
pub(crate) fn accepts_sampling_params(model: &Model) -> bool {
    model.claude_version() < Some((4, 7))
        && !is_thinking_enabled(model)
        && api_version(model) < FIRST_VERSION_WITHOUT_SAMPLING
}

pub(super) fn request_body(prepared: &PreparedQuery) -> Map<String, Value> {
    let model = prepared.model;
    let params = &model.params;
    let (system, user) = prepared.system_and_user_text();
    let system = match system {
        Some(_) if model.caches_prompt => json!(prepared.cached_blocks()),
        text => json!(text),
    };
    let content = match prepared.query.attachments {
        files if model.caches_prompt && prepared.query.context.is_empty() => {
            prepared.cached_blocks().into_iter().chain(files.iter().map(attachment_block)).collect()
        }
        [] => json!(user),
        files => files
            .iter()
            .map(attachment_block)
            .chain([json!({"type": "text", "text": user})])
            .collect(),
    };
    let thinking_budget = model
        .vendor_params
        .get("thinking")
        .map_or(0, |thinking| parse_token_count(&thinking["budget_tokens"]));
    let mut body = non_empty_fields(json!({
        "model": model.name,
        "max_tokens": params.max_tokens.map_or(DEFAULT_MAX_TOKENS + thinking_budget, u64::from),
        "system": system,
        "messages": [{"role": "user", "content": content}],
        "temperature": params.temperature,
        "top_p": params.top_p,
        "stop_sequences": params.stop,
    }));
    body.extend(non_empty_fields(match &prepared.constraint {
        // An older model is forced to call a tool whose input is the reply.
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
    parser: &ResponseParser,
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
            let explanation = reply["stop_details"]["explanation"].as_str();
            parser.refusal_finish(explanation.unwrap_or("declined by the vendor's safeguards"))
        }
        // The text must not be used. Clearing it makes the reply fail validation, so the model is
        // asked again.
        "schema_enforcement_failed" => {
            text.clear();
            FinishReason::Complete
        }
        other => parser.unexpected_finish(other),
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
