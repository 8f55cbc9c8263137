//! The wire formats. Each turns a question into a request's body and a reply into an answer, with
//! no I/O.

pub(super) mod anthropic;
mod cohere;
mod dialect;
mod errors;
mod gemini;
mod ollama;
mod openai;
mod strict;
pub(super) mod talk;

use std::borrow::Cow;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value, json};

pub(super) use self::dialect::SchemaDialect;
pub(super) use self::errors::RequestScope;
use super::call::{FinishReason, ModelAnswer, ModelQuery, RequestedFormat, TokenUsage};
use super::delivery::AttemptError;
use super::http::VendorResponse;
use super::model::Model;
use super::remote::HostedModel;
use super::server::VendorServer;
use super::vendor::{Vendor, VendorService};
use agac_lang::schema::Schema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WireProtocol {
    OpenAi,
    Anthropic,
    Gemini,
    Cohere,
    Ollama,
}

impl WireProtocol {
    /// Where calls go, below the server's base.
    pub(super) fn call_path(self, model: &Model, server: &VendorServer) -> String {
        match self {
            Self::OpenAi => openai::call_path(model, server),
            Self::Anthropic => "/messages".into(),
            Self::Gemini => gemini::call_path(model),
            Self::Cohere | Self::Ollama => "/chat".into(),
        }
    }

    /// What every request must carry besides the key.
    pub(super) fn version_header(self, model: &Model) -> Option<(HeaderName, HeaderValue)> {
        let version = (self == Self::Anthropic).then(|| anthropic::api_version(model))?;
        Some((HeaderName::from_static("anthropic-version"), version.parse().ok()?))
    }
}

/// A question as one model is to be asked it.
struct PreparedQuery<'a> {
    model: &'a Model,
    query: &'a ModelQuery<'a>,
    /// The prompt, and after it whatever must be said of the reply's form.
    prompt: Cow<'a, str>,
    constraint: ReplyConstraint<'a>,
}

/// What the server is to hold the reply to.
enum ReplyConstraint<'a> {
    Text,
    Json,
    Schema { name: &'a str, schema: Cow<'a, Value> },
}

pub(super) fn request_body(
    model: &Model,
    service: &VendorService,
    server: &VendorServer,
    question: &ModelQuery,
) -> String {
    let is_openai = is_openai(model, server);
    let mut prompt = Cow::Borrowed(question.prompt);
    let shape = match question.format {
        RequestedFormat::Text => ReplyConstraint::Text,
        RequestedFormat::Json(None) => {
            // Hosted models need telling, and some refuse the request if no message has the word.
            let is_told = is_openai || !model.vendor.is_compatible_with(Vendor::Local);
            if is_told && !prompt.to_ascii_lowercase().contains("json") {
                prompt += "\n\nReply in JSON.";
            }
            ReplyConstraint::Json
        }
        RequestedFormat::Json(Some(schema)) => match schema_dialect(model)
            .map(|it| it.convert_schema(schema))
        {
            Some(Ok(reduced)) => ReplyConstraint::Schema { name: schema.name(), schema: reduced },
            _ => {
                let rule = "Reply with nothing but JSON that fits this JSON Schema";
                prompt =
                    format!("{prompt}\n\n{rule}:\n{}", dialect::detailed_schema(schema)).into();
                ReplyConstraint::Json
            }
        },
    };
    let ask = PreparedQuery { model, query: question, prompt, constraint: shape };
    // The commonest request is written straight out, with no tree in between.
    if service.protocol == WireProtocol::OpenAi && model.vendor_params.is_empty() {
        return openai::request_body(&ask, is_openai);
    }
    serialize_with_vendor_params(
        request_fields(&ask, service.protocol, server),
        model,
        service.protocol,
    )
}

fn is_openai(model: &Model, server: &VendorServer) -> bool {
    model.vendor == Vendor::Azure
        || server.base_url.domain().is_some_and(|host| host.ends_with(".openai.com"))
}

fn request_fields(
    ask: &PreparedQuery,
    protocol: WireProtocol,
    server: &VendorServer,
) -> Map<String, Value> {
    match protocol {
        WireProtocol::OpenAi => {
            let body = openai::request_body(ask, is_openai(ask.model, server));
            serde_json::from_str(&body).unwrap_or_default()
        }
        WireProtocol::Anthropic => anthropic::request_body(ask),
        WireProtocol::Gemini => gemini::request_body(ask),
        WireProtocol::Cohere => cohere::request_body(ask),
        WireProtocol::Ollama => ollama::request_body(ask),
    }
}

/// A body as it is sent, with the model's `vendor_params`.
fn serialize_with_vendor_params(
    mut body: Map<String, Value>,
    model: &Model,
    protocol: WireProtocol,
) -> String {
    let extra = match protocol {
        WireProtocol::Gemini => &gemini::normalize_vendor_params(&model.vendor_params),
        WireProtocol::Ollama => &ollama::normalize_vendor_params(&model.vendor_params),
        _ => &model.vendor_params,
    };
    merge_fields(&mut body, extra);
    Value::Object(body).to_string()
}

/// The schemas that the model can be held to. `None` if it can only be shown one.
fn schema_dialect(model: &Model) -> Option<SchemaDialect> {
    match model.vendor {
        _ if !model.lacks_schema_support() => model.vendor.service()?.dialect,
        // These are made to call a tool, whose schema may be anything.
        Vendor::Anthropic if !anthropic::is_thinking_enabled(model) => Some(SchemaDialect::OpenAi),
        _ => None,
    }
}

/// What keeps a vendor that takes schemas from taking this one.
pub(super) fn unsupported_schema_reason(model: &Model, schema: &Schema) -> Option<String> {
    schema_dialect(model)?.convert_schema(schema).err()
}

/// Lays the user's fields over ours. Null takes one away.
fn merge_fields(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    // These hold unrelated settings, of which the user means only those that are named.
    const GROUPS: [&str; 4] = ["generationConfig", "options", "output_config", "provider"];
    for (key, value) in extra {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.shift_remove(key)),
            (Some(Value::Object(ours)), Value::Object(theirs)) if GROUPS.contains(&&**key) => {
                merge_fields(ours, theirs);
            }
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

/// Moves the fields that do not belong at the top of a request into `group`.
fn nest_fields(
    fields: impl Iterator<Item = (String, Value)>,
    top: &[&str],
    group: &str,
) -> Map<String, Value> {
    let (mut outer, mut inner) = (Map::new(), Map::new());
    for (key, value) in fields {
        match value {
            Value::Object(fields) if key == group => inner.extend(fields),
            value if top.contains(&&*key) => drop(outer.insert(key, value)),
            value => drop(inner.insert(key, value)),
        }
    }
    outer.extend((!inner.is_empty()).then(|| (group.to_owned(), inner.into())));
    outer
}

/// The fields of an object that are neither null nor an empty list or map.
fn non_empty_fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    });
    fields
}

impl PreparedQuery<'_> {
    /// The system's text and the user's. Vendors refuse a blank message, and one with no user.
    fn system_and_user_text(&self) -> (Option<&str>, &str) {
        match (&*self.prompt, self.query.context) {
            (prompt, "") => (None, prompt),
            (prompt, context) if prompt.trim().is_empty() => (None, context),
            (prompt, context) => (Some(prompt), context),
        }
    }

    /// The prompt as text blocks, of which each that ends at a cache point is marked. With no
    /// point, the whole is.
    fn cached_blocks(&self) -> Vec<Value> {
        let whole = [self.prompt.len()];
        let points = Some(self.query.cache_points).filter(|it| !it.is_empty()).unwrap_or(&whole);
        let (mut blocks, mut start) = (Vec::new(), 0);
        // A template may render its points more than once, and Anthropic takes four.
        for &end in points.iter().take(4) {
            if let Some(text) = self.prompt.get(start..end).filter(|it| !it.trim().is_empty()) {
                blocks.push(
                    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}),
                );
                start = end;
            }
        }
        let rest = &self.prompt[start..];
        blocks.extend((!rest.trim().is_empty()).then(|| json!({"type": "text", "text": rest})));
        blocks
    }
}

/// A reply, and the model that it came from.
pub(super) struct ResponseParser<'a> {
    pub(super) remote: &'a HostedModel,
    pub(super) response: &'a VendorResponse,
    pub(super) scope: RequestScope,
}

impl ResponseParser<'_> {
    pub(super) fn parse_answer(&self) -> Result<ModelAnswer, AttemptError> {
        if !self.response.status.is_success() {
            return openai::parse_failed_generation(self).ok_or_else(|| self.parse_error());
        }
        let read = match self.remote.service.protocol {
            WireProtocol::OpenAi => return openai::parse_answer(self),
            WireProtocol::Anthropic => anthropic::parse_answer,
            WireProtocol::Gemini => gemini::parse_answer,
            WireProtocol::Cohere => cohere::parse_answer,
            WireProtocol::Ollama => ollama::parse_answer,
        };
        let reply: Value =
            serde_json::from_slice(&self.response.body).map_err(|_| no_answer_error())?;
        match &reply["error"] {
            Value::Null => read(self, &reply),
            error => Err(self.classify_error(error)),
        }
    }

    fn refusal_finish(&self, why: &str) -> FinishReason {
        FinishReason::Refused(self.remote.server.redact(why))
    }

    /// An ending that we do not know is never taken for success.
    fn unexpected_finish(&self, reason: &str) -> FinishReason {
        self.refusal_finish(&format!("unexpected finish reason `{reason}`"))
    }
}

pub(super) fn no_answer_error() -> AttemptError {
    AttemptError::transient("the server's reply holds no answer")
}

pub(super) fn truncated_reply_error() -> AttemptError {
    AttemptError::transient("the server broke off its reply")
}

/// Open models may write their thinking into the text, ahead of the answer.
fn build_answer(mut text: String, finish: FinishReason, usage: TokenUsage) -> ModelAnswer {
    let thought =
        text.trim_start().strip_prefix("<think>").and_then(|it| it.split_once("</think>"));
    if let Some((_, rest)) = thought {
        text = rest.trim_start().to_owned();
    }
    ModelAnswer { text, finish, usage, retries: 0, latency_ms: None }
}

/// Some servers write counts as floats. Saturating at 32 bits keeps any sum from overflowing.
fn to_token_count(count: Option<f64>) -> u64 {
    u64::from(count.unwrap_or(0.0) as u32)
}

fn parse_token_count(value: &Value) -> u64 {
    to_token_count(value.as_f64())
}

/// The text of a list of typed parts, without the model's thinking.
fn join_text_parts(parts: &Value) -> String {
    let parts = parts.as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    parts.filter_map(|part| part["text"].as_str()).collect()
}

/// OpenAI and Anthropic take 1 to 64 letters, digits, underscores and hyphens.
fn sanitize_schema_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "response".into() } else { name.chars().map(allowed).take(64).collect() }
}
