//! OpenAI's Chat Completions protocol, which most other servers speak too.

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    PreparedQuery, ReplyConstraint, ResponseParser, build_answer, join_text_parts, no_answer_error,
    sanitize_schema_name, strict, to_token_count, truncated_reply_error,
};
use crate::delivery::AttemptError;
use crate::server::VendorServer;
use crate::{
    Attachment, FinishReason, GenerationParams, MediaType, Model, ModelAnswer, TokenUsage, Vendor,
};

#[derive(Serialize)]
struct OpenAiRequest<'a> {
    model: &'a str,
    messages: Vec<OpenAiMessage<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stop: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    frequency_penalty: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    presence_penalty: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
    /// Z.ai's way to say a temperature of 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    do_sample: Option<bool>,
    /// Keeps OpenRouter from picking a host that would drop the schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
enum OpenAiMessage<'a> {
    System(OpenAiContent<'a>),
    User(OpenAiContent<'a>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum OpenAiContent<'a> {
    Text(&'a str),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", content = "json_schema", rename_all = "snake_case")]
enum ResponseFormat<'a> {
    JsonObject,
    JsonSchema {
        name: String,
        schema: &'a Value,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        strict: bool,
    },
}

pub(super) fn call_path(model: &Model, server: &VendorServer) -> String {
    if model.vendor == Vendor::Azure && !server.base_url.path().ends_with("/v1") {
        return format!("/deployments/{}/chat/completions", model.name);
    }
    "/chat/completions".into()
}

/// `is_openai` says that OpenAI's own models answer, and not a server that imitates them.
pub(super) fn request_body(ask: &PreparedQuery, is_openai: bool) -> String {
    let (model, vendor) = (ask.model, ask.model.vendor);
    let GenerationParams {
        temperature,
        top_p,
        max_tokens,
        ref stop,
        frequency_penalty,
        presence_penalty,
    } = model.params;
    // Other models behind OpenRouter cache by prefix unasked, as OpenAI's do.
    let marks_cache = model.caches_prompt
        && vendor == Vendor::OpenRouter
        && ["anthropic/", "google/"].iter().any(|maker| model.name.starts_with(maker));
    let tagged;
    let (system, user) = match (ask.system_and_user_text(), &ask.constraint) {
        ((Some(_), context), _) if marks_cache => {
            (Some(OpenAiContent::Parts(ask.cached_blocks())), context)
        }
        ((Some(prompt), context), ReplyConstraint::Text) => {
            tagged = format!(
                "\n<|begin_of_user_instruction|>: {prompt} :<|end_of_user_instruction|>\n\
                 <|begin_of_text|>: {context} :<|end_of_text|>\n"
            );
            (None, tagged.as_str())
        }
        ((system, user), _) => (system.map(OpenAiContent::Text), user),
    };
    let user = match ask.query.attachments {
        attachments if marks_cache && ask.query.context.is_empty() => {
            let files = attachments.iter().map(|attachment| attachment_part(vendor, attachment));
            OpenAiContent::Parts(ask.cached_blocks().into_iter().chain(files).collect())
        }
        [] => OpenAiContent::Text(user),
        attachments => OpenAiContent::Parts(content_parts(vendor, attachments, user)),
    };
    let response_format = match &ask.constraint {
        ReplyConstraint::Text => None,
        ReplyConstraint::Json => Some(ResponseFormat::JsonObject),
        ReplyConstraint::Schema { name, schema } => {
            let is_offered = vendor != Vendor::Groq || model.name.contains("gpt-oss");
            let strict = is_offered && strict::is_compatible(schema);
            Some(ResponseFormat::JsonSchema { name: sanitize_schema_name(name), schema, strict })
        }
    };
    // OpenAI's reasoning models refuse the older name, and some other servers know no other.
    let has_new_name = is_openai || vendor == Vendor::Groq || model.is_reasoning_model();
    let is_zai = vendor == Vendor::Zai;
    let within = |value: f64| if is_zai { value.clamp(0.01, 0.99) } else { value };
    let is_routed =
        vendor == Vendor::OpenRouter && matches!(ask.constraint, ReplyConstraint::Schema { .. });
    let body = OpenAiRequest {
        model: &model.name,
        messages: system
            .map(OpenAiMessage::System)
            .into_iter()
            .chain([OpenAiMessage::User(user)])
            .collect(),
        temperature: temperature.map(within),
        top_p: top_p.map(within),
        max_tokens: max_tokens.filter(|_| !has_new_name),
        max_completion_tokens: max_tokens.filter(|_| has_new_name),
        stop,
        frequency_penalty,
        presence_penalty,
        response_format,
        do_sample: (is_zai && temperature == Some(0.0)).then_some(false),
        provider: is_routed.then(|| json!({"require_parameters": true})),
    };
    serde_json::to_string(&body).expect("every key is a string")
}

/// A user message with attachments. Cohere's is the same.
pub(super) fn content_parts(vendor: Vendor, attachments: &[Attachment], text: &str) -> Vec<Value> {
    let files = attachments.iter().map(|attachment| attachment_part(vendor, attachment));
    files.chain([json!({"type": "text", "text": text})]).collect()
}

fn attachment_part(vendor: Vendor, attachment: &Attachment) -> Value {
    match (attachment.media, attachment.data_url()) {
        (MediaType::Pdf, url) if vendor == Vendor::Mistral => {
            json!({"type": "document_url", "document_url": url, "document_name": attachment.name})
        }
        (MediaType::Pdf, url) => {
            json!({"type": "file", "file": {"filename": attachment.name, "file_data": url}})
        }
        (_, url) => json!({"type": "image_url", "image_url": {"url": url}}),
    }
}

#[derive(Deserialize)]
struct OpenAiCompletion {
    choices: Option<Vec<OpenAiChoice>>,
    usage: Option<OpenAiUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct OpenAiChoice {
    message: Option<OpenAiReplyMessage>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct OpenAiReplyMessage {
    /// Text, null, or a list of typed parts.
    content: Option<Value>,
    refusal: Option<String>,
}

#[derive(Default, Deserialize)]
struct OpenAiUsage {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    prompt_tokens_details: Option<OpenAiTokenDetails>,
    completion_tokens_details: Option<OpenAiTokenDetails>,
}

#[derive(Default, Deserialize)]
struct OpenAiTokenDetails {
    cached_tokens: Option<f64>,
    cache_write_tokens: Option<f64>,
    reasoning_tokens: Option<f64>,
}

impl From<OpenAiUsage> for TokenUsage {
    fn from(counts: OpenAiUsage) -> Self {
        let prompt = counts.prompt_tokens_details.unwrap_or_default();
        Self {
            input: to_token_count(counts.prompt_tokens),
            output: to_token_count(counts.completion_tokens),
            cache_read: to_token_count(prompt.cached_tokens),
            cache_write: to_token_count(prompt.cache_write_tokens),
            reasoning: to_token_count(
                counts.completion_tokens_details.and_then(|it| it.reasoning_tokens),
            ),
        }
    }
}

pub(super) fn parse_answer(exchange: &ResponseParser) -> Result<ModelAnswer, AttemptError> {
    completion_to_answer(exchange, serde_json::from_slice(&exchange.response.body).ok())
}

pub(super) fn parse_answer_from_value(
    exchange: &ResponseParser,
    reply: &Value,
) -> Result<ModelAnswer, AttemptError> {
    completion_to_answer(exchange, OpenAiCompletion::deserialize(reply).ok())
}

fn completion_to_answer(
    exchange: &ResponseParser,
    completion: Option<OpenAiCompletion>,
) -> Result<ModelAnswer, AttemptError> {
    let completion = completion
        .ok_or_else(|| AttemptError::transient("the server's reply is not a chat completion"))?;
    let choice = completion.choices.into_iter().flatten().next();
    if let Some(error) =
        completion.error.as_ref().or(choice.as_ref().and_then(|it| it.error.as_ref()))
    {
        return Err(exchange.classify_error(error));
    }
    let OpenAiChoice { message, finish_reason, .. } = choice.ok_or_else(no_answer_error)?;
    let OpenAiReplyMessage { content, refusal } = message.unwrap_or_default();
    let finish = match (refusal.filter(|it| !it.is_empty()), finish_reason.as_deref()) {
        (Some(refusal), _) => exchange.refusal_finish(&refusal),
        (_, None | Some("")) if content.is_none() => return Err(no_answer_error()),
        (_, None | Some("" | "stop" | "eos" | "eos_token" | "stop_sequence" | "end_turn")) => {
            FinishReason::Complete
        }
        (_, Some("length" | "model_length" | "model_context_window_exceeded")) => {
            FinishReason::CutOff
        }
        (_, Some("content_filter" | "sensitive")) => {
            exchange.refusal_finish("blocked by the vendor's content filter")
        }
        (_, Some("error" | "network_error" | "abort")) => return Err(truncated_reply_error()),
        (_, Some(other)) => exchange.unexpected_finish(other),
    };
    let text = match content {
        Some(Value::String(text)) => text,
        Some(parts @ Value::Array(_)) => join_text_parts(&parts),
        Some(other) => other.to_string(),
        None => String::new(),
    };
    Ok(build_answer(text, finish, completion.usage.unwrap_or_default().into()))
}

/// Groq answers 400 when its model breaks the schema. That is a bad reply, worth asking again for.
pub(super) fn parse_failed_generation(exchange: &ResponseParser) -> Option<ModelAnswer> {
    let response = Some(exchange.response).filter(|it| it.status == StatusCode::BAD_REQUEST)?;
    let error = serde_json::from_slice::<Value>(&response.body).ok()?.get_mut("error")?.take();
    let text =
        error["failed_generation"].as_str().filter(|_| error["code"] == "json_validate_failed")?;
    let is_cut = text.starts_with("max completion tokens reached");
    let finish = if is_cut { FinishReason::CutOff } else { FinishReason::Complete };
    Some(build_answer(text.to_owned(), finish, TokenUsage::default()))
}
