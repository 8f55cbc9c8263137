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

pub(super) use self::dialect::Dialect;
pub(super) use self::errors::Scope;
use super::call::{Answer, Finish, Format, Question, Usage};
use super::delivery::Failure;
use super::http::Response;
use super::model::Model;
use super::remote::Remote;
use super::server::Server;
use super::vendor::{Service, Vendor};
use crate::schema::Schema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    OpenAi,
    Anthropic,
    Gemini,
    Cohere,
    Ollama,
}

impl Protocol {
    /// Where calls go, below the server's base.
    pub(super) fn path(self, model: &Model, server: &Server) -> String {
        match self {
            Self::OpenAi => openai::path(model, server),
            Self::Anthropic => "/messages".into(),
            Self::Gemini => gemini::path(model),
            Self::Cohere | Self::Ollama => "/chat".into(),
        }
    }

    /// What every request must carry besides the key.
    pub(super) fn header(self, model: &Model) -> Option<(HeaderName, HeaderValue)> {
        let version = (self == Self::Anthropic).then(|| anthropic::version(model))?;
        Some((HeaderName::from_static("anthropic-version"), version.parse().ok()?))
    }
}

/// A question as one model is to be asked it.
struct Ask<'a> {
    model: &'a Model,
    question: &'a Question<'a>,
    /// The prompt, and after it whatever must be said of the reply's form.
    prompt: Cow<'a, str>,
    shape: Shape<'a>,
}

/// What the server is to hold the reply to.
enum Shape<'a> {
    Text,
    Json,
    Schema { name: &'a str, schema: Cow<'a, Value> },
}

pub(super) fn body(
    model: &Model,
    service: &Service,
    server: &Server,
    question: &Question,
) -> String {
    let is_openai = is_openai(model, server);
    let mut prompt = Cow::Borrowed(question.prompt);
    let shape = match question.format {
        Format::Text => Shape::Text,
        Format::Json(None) => {
            // Hosted models need telling, and some refuse the request if no message has the word.
            let is_told = is_openai || !model.vendor.is_akin_to(Vendor::Local);
            if is_told && !prompt.to_ascii_lowercase().contains("json") {
                prompt += "\n\nReply in JSON.";
            }
            Shape::Json
        }
        Format::Json(Some(schema)) => match dialect(model).map(|it| it.of(schema)) {
            Some(Ok(reduced)) => Shape::Schema { name: schema.name(), schema: reduced },
            _ => {
                let rule = "Reply with nothing but JSON that fits this JSON Schema";
                prompt = format!("{prompt}\n\n{rule}:\n{}", dialect::detailed(schema)).into();
                Shape::Json
            }
        },
    };
    let ask = Ask { model, question, prompt, shape };
    // The commonest request is written straight out, with no tree in between.
    if service.protocol == Protocol::OpenAi && model.vendor_params.is_empty() {
        return openai::body(&ask, is_openai);
    }
    overlaid(tree(&ask, service.protocol, server), model, service.protocol)
}

fn is_openai(model: &Model, server: &Server) -> bool {
    model.vendor == Vendor::Azure
        || server.base.domain().is_some_and(|host| host.ends_with(".openai.com"))
}

fn tree(ask: &Ask, protocol: Protocol, server: &Server) -> Map<String, Value> {
    match protocol {
        Protocol::OpenAi => {
            let body = openai::body(ask, is_openai(ask.model, server));
            serde_json::from_str(&body).unwrap_or_default()
        }
        Protocol::Anthropic => anthropic::body(ask),
        Protocol::Gemini => gemini::body(ask),
        Protocol::Cohere => cohere::body(ask),
        Protocol::Ollama => ollama::body(ask),
    }
}

/// A body as it is sent, with the model's `vendor_params`.
fn overlaid(mut body: Map<String, Value>, model: &Model, protocol: Protocol) -> String {
    let extra = match protocol {
        Protocol::Gemini => &gemini::arrange(&model.vendor_params),
        Protocol::Ollama => &ollama::arrange(&model.vendor_params),
        _ => &model.vendor_params,
    };
    overlay(&mut body, extra);
    Value::Object(body).to_string()
}

/// The schemas that the model can be held to. `None` if it can only be shown one.
fn dialect(model: &Model) -> Option<Dialect> {
    match model.vendor {
        _ if !model.lacks_schemas() => model.vendor.service()?.dialect,
        // These are made to call a tool, whose schema may be anything.
        Vendor::Anthropic if !anthropic::thinks(model) => Some(Dialect::OpenAi),
        _ => None,
    }
}

/// What keeps a vendor that takes schemas from taking this one.
pub(super) fn obstacle(model: &Model, schema: &Schema) -> Option<String> {
    dialect(model)?.of(schema).err()
}

/// Lays the user's fields over ours. Null takes one away.
fn overlay(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    // These hold unrelated settings, of which the user means only those that are named.
    const GROUPS: [&str; 4] = ["generationConfig", "options", "output_config", "provider"];
    for (key, value) in extra {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.shift_remove(key)),
            (Some(Value::Object(ours)), Value::Object(theirs)) if GROUPS.contains(&&**key) => {
                overlay(ours, theirs);
            }
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

/// Moves the fields that do not belong at the top of a request into `group`.
fn gather(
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
fn filled(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    });
    fields
}

impl Ask<'_> {
    /// The system's text and the user's. Vendors refuse a blank message, and one with no user.
    fn texts(&self) -> (Option<&str>, &str) {
        match (&*self.prompt, self.question.context) {
            (prompt, "") => (None, prompt),
            (prompt, context) if prompt.trim().is_empty() => (None, context),
            (prompt, context) => (Some(prompt), context),
        }
    }

    /// The prompt as text blocks, of which each that ends at a cache point is marked. With no
    /// point, the whole is.
    fn cached_blocks(&self) -> Vec<Value> {
        let whole = [self.prompt.len()];
        let points = Some(self.question.cache_points).filter(|it| !it.is_empty()).unwrap_or(&whole);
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
pub(super) struct Exchange<'a> {
    pub(super) remote: &'a Remote,
    pub(super) response: &'a Response,
    pub(super) scope: Scope,
}

impl Exchange<'_> {
    pub(super) fn read(&self) -> Result<Answer, Failure> {
        if !self.response.status.is_success() {
            return openai::failed_generation(self).ok_or_else(|| self.failure());
        }
        let read = match self.remote.service.protocol {
            Protocol::OpenAi => return openai::read(self),
            Protocol::Anthropic => anthropic::read,
            Protocol::Gemini => gemini::read,
            Protocol::Cohere => cohere::read,
            Protocol::Ollama => ollama::read,
        };
        let reply: Value = serde_json::from_slice(&self.response.body).map_err(|_| no_answer())?;
        match &reply["error"] {
            Value::Null => read(self, &reply),
            error => Err(self.classify(error)),
        }
    }

    fn refused(&self, why: &str) -> Finish {
        Finish::Refused(self.remote.server.quote(why))
    }

    /// An ending that we do not know is never taken for success.
    fn unexpected(&self, reason: &str) -> Finish {
        self.refused(&format!("unexpected finish reason `{reason}`"))
    }
}

pub(super) fn no_answer() -> Failure {
    Failure::transient("the server's reply holds no answer")
}

pub(super) fn broken_off() -> Failure {
    Failure::transient("the server broke off its reply")
}

/// Open models may write their thinking into the text, ahead of the answer.
fn answer(mut text: String, finish: Finish, usage: Usage) -> Answer {
    let thought =
        text.trim_start().strip_prefix("<think>").and_then(|it| it.split_once("</think>"));
    if let Some((_, rest)) = thought {
        text = rest.trim_start().to_owned();
    }
    Answer { text, finish, usage, retries: 0, latency_ms: None }
}

/// Some servers write counts as floats. Saturating at 32 bits keeps any sum from overflowing.
fn tokens(count: Option<f64>) -> u64 {
    u64::from(count.unwrap_or(0.0) as u32)
}

fn count(value: &Value) -> u64 {
    tokens(value.as_f64())
}

/// The text of a list of typed parts, without the model's thinking.
fn text_of(parts: &Value) -> String {
    let parts = parts.as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    parts.filter_map(|part| part["text"].as_str()).collect()
}

/// OpenAI and Anthropic take 1 to 64 letters, digits, underscores and hyphens.
fn schema_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "response".into() } else { name.chars().map(allowed).take(64).collect() }
}
