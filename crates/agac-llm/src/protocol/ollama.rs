//! Ollama's own chat API, which unlike its OpenAI-compatible one can set the context's size.

use serde_json::{Map, Value, json};

use super::{
    PreparedQuery, ReplyConstraint, ResponseParser, build_answer, nest_fields, no_answer_error,
    non_empty_fields, parse_token_count, truncated_reply_error,
};
use crate::delivery::AttemptError;
use crate::{FinishReason, ModelAnswer, TokenUsage};

const TOP_LEVEL_KEYS: &[&str] =
    &["format", "think", "keep_alive", "truncate", "shift", "logprobs", "top_logprobs"];

pub(super) fn request_body(ask: &PreparedQuery) -> Map<String, Value> {
    let params = &ask.model.params;
    let (system, user) = ask.system_and_user_text();
    let images: Vec<_> = ask.query.attachments.iter().map(|image| &image.base64).collect();
    let system = system.map(|text| json!({"role": "system", "content": text}));
    let user = non_empty_fields(json!({"role": "user", "content": user, "images": images}));
    let format = match &ask.constraint {
        ReplyConstraint::Text => Value::Null,
        ReplyConstraint::Json => json!("json"),
        ReplyConstraint::Schema { schema, .. } => json!(schema),
    };
    non_empty_fields(json!({
        "model": ask.model.name,
        "messages": system.into_iter().chain([user.into()]).collect::<Value>(),
        "stream": false,
        // Otherwise it silently drops what does not fit its context, and answers on the rest.
        "truncate": false,
        "shift": false,
        "format": format,
        "options": non_empty_fields(json!({
            "temperature": params.temperature,
            "top_p": params.top_p,
            "num_predict": params.max_tokens,
            "stop": params.stop,
            "frequency_penalty": params.frequency_penalty,
            "presence_penalty": params.presence_penalty,
        })),
    }))
}

/// Takes an option such as `num_ctx` under `options`, or on its own.
pub(super) fn normalize_vendor_params(extra: &Map<String, Value>) -> Map<String, Value> {
    nest_fields(extra.clone().into_iter(), TOP_LEVEL_KEYS, "options")
}

pub(super) fn parse_answer(
    exchange: &ResponseParser,
    reply: &Value,
) -> Result<ModelAnswer, AttemptError> {
    let text = reply["message"]["content"].as_str().ok_or_else(no_answer_error)?;
    let finish = match reply["done_reason"].as_str() {
        _ if reply["done"] == false => return Err(truncated_reply_error()),
        None | Some("stop") => FinishReason::Complete,
        Some("length") => FinishReason::CutOff,
        Some(other) => exchange.unexpected_finish(other),
    };
    let (input, output) =
        (parse_token_count(&reply["prompt_eval_count"]), parse_token_count(&reply["eval_count"]));
    Ok(build_answer(text.to_owned(), finish, TokenUsage { input, output, ..TokenUsage::default() }))
}
