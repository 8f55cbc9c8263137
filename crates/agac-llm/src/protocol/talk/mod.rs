//! The wire formats of a conversation with tools. The pieces of a stream are put together into the
//! reply that the server would have sent whole, so that each protocol has one reader.

mod anthropic;
mod draft;
mod gemini;
mod history;
mod ollama;
mod openai;
mod search;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

pub(crate) use self::draft::StreamAssembler;
use self::history::author_id;
use super::{
    PreparedQuery, ReplyConstraint, ResponseParser, SchemaDialect, WireProtocol, no_answer_error,
    request_fields, serialize_with_vendor_params,
};
use crate::delivery::AttemptError;
use crate::remote::HostedModel;
use crate::{
    ChatRequest, FinishReason, Model, ModelAnswer, ModelQuery, ModelTurn, RequestedFormat,
    ToolCall, ToolSpec, WebSource,
};
use agac_base::digest::DigestBuilder;

pub(crate) fn request_body(remote: &HostedModel, talk: &ChatRequest) -> String {
    let (model, protocol) = (&*remote.model, remote.service.protocol);
    // The model's settings go as they do with a single question.
    let question = &ModelQuery::from_prompt("", RequestedFormat::Text);
    let ask = PreparedQuery {
        model,
        query: question,
        prompt: "".into(),
        constraint: ReplyConstraint::Text,
    };
    let mut body = request_fields(&ask, protocol, &remote.server);
    let talk = &ChatRequest { search: talk.search.filter(|search| search.enabled), ..*talk };
    match protocol {
        WireProtocol::OpenAi | WireProtocol::Cohere => {
            openai::add_chat_fields(model, talk, &mut body)
        }
        WireProtocol::Anthropic => anthropic::add_chat_fields(model, talk, &mut body),
        WireProtocol::Gemini => gemini::add_chat_fields(model, talk, &mut body),
        WireProtocol::Ollama => ollama::add_chat_fields(model, talk, &mut body),
    }
    serialize_with_vendor_params(body, model, protocol)
}

/// Reads a whole reply. `request` is the body that it answers.
pub(crate) fn parse_turn(
    exchange: &ResponseParser,
    request: &str,
    mut reply: Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    if !reply.is_object() {
        return Err(no_answer_error());
    }
    if !reply["error"].is_null() {
        return Err(exchange.classify_error(&reply["error"]));
    }
    let (answer, mut turn) = match exchange.remote.service.protocol {
        WireProtocol::OpenAi | WireProtocol::Cohere => openai::parse_turn(exchange, &mut reply)?,
        WireProtocol::Anthropic => anthropic::parse_turn(exchange, &mut reply)?,
        WireProtocol::Gemini => gemini::parse_turn(exchange, &reply)?,
        WireProtocol::Ollama => ollama::parse_turn(exchange, &reply)?,
    };
    if let Some(rest) = turn.text.trim_start().strip_prefix(draft::THINK_OPEN_TAG) {
        let (thought, text) = rest.split_once(draft::THINK_CLOSE_TAG).unwrap_or((rest, ""));
        turn.thinking += thought.trim();
        turn.text = text.trim_start().to_owned();
    }
    // Half a call must not be run, and half a block cannot be sent back.
    if answer.finish != FinishReason::Complete {
        (turn.calls, turn.native) = Default::default();
    }
    assign_call_ids(&mut turn.calls, request);
    if !turn.calls.is_empty() || !turn.native.is_null() {
        turn.native = json!({"author": author_id(&exchange.remote.model), "reply": turn.native});
    }
    Ok((answer, turn))
}

/// Some servers give no ids, or one for all. Those made here differ from turn to turn.
fn assign_call_ids(calls: &mut [ToolCall], request: &str) {
    let mut seen = std::collections::HashSet::new();
    for (at, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            let digest = DigestBuilder::new().add_part(request).add_part(at.to_string()).finish();
            call.id = format!("{:09x}", u128::from_le_bytes(digest.0) >> 92);
        }
    }
}

fn parse_tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    ToolCall { id: str_or_empty(id).into(), name: str_or_empty(name).into(), arguments }
}

/// A tool's schema, in the form that the model's vendor takes.
fn tool_schema(model: &Model, tool: &ToolSpec) -> Value {
    let dialect = model.vendor.service().and_then(|service| service.dialect);
    let dialect = dialect.filter(|it| matches!(it, SchemaDialect::Gemini | SchemaDialect::Grammar));
    let reduced = dialect.and_then(|dialect| dialect.reduce_schema(&tool.parameters).ok());
    let mut schema = reduced.unwrap_or_else(|| tool.parameters.clone());
    // Vendors want both, even of a tool that takes nothing.
    ensure_object(&mut schema).entry("type").or_insert("object".into());
    ensure_object(&mut schema).entry("properties").or_insert(json!({}));
    schema
}

/// A tool as OpenAI and Ollama are told of it.
fn function_declaration(model: &Model, tool: &ToolSpec) -> Value {
    let (name, description) = (&tool.name, &tool.description);
    let function =
        json!({"name": name, "description": description, "parameters": tool_schema(model, tool)});
    json!({"type": "function", "function": function})
}

/// Each web page once, from pairs of an address and a title.
fn unique_sources<'a>(pages: impl Iterator<Item = (&'a Value, &'a Value)>) -> Vec<WebSource> {
    let mut seen = std::collections::HashSet::new();
    let is_page = |url: &str| url.starts_with("https://") || url.starts_with("http://");
    let pages = pages.map(|(url, title)| (str_or_empty(url), str_or_empty(title)));
    let pages = pages.filter(|(url, _)| is_page(url) && seen.insert(*url));
    pages.map(|(url, title)| WebSource { url: url.into(), title: title.into() }).collect()
}

// A server may put anything anywhere, and writing through an index panics on the wrong type.

fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn array_or_empty(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn ensure_object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut().expect("it was made one")
}

fn ensure_field<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    ensure_object(value).entry(key).or_insert(Value::Null)
}

fn ensure_array(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was made one")
}

/// Adds a piece to the text under `key`.
fn append_text(value: &mut Value, key: &str, piece: &str) {
    match ensure_field(value, key) {
        Value::String(text) => *text += piece,
        other => *other = piece.into(),
    }
}

/// Copies the fields that are set, but for those named.
fn copy_fields_except(value: &mut Value, from: &Value, but: &[&str]) {
    for (key, new) in from.as_object().into_iter().flatten() {
        if !new.is_null() && new != "" && !but.contains(&key.as_str()) {
            *ensure_field(value, key) = new.clone();
        }
    }
}
