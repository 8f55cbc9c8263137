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

pub(in crate::vendors) use self::draft::Draft;
use self::history::author;
use super::{Ask, Dialect, Exchange, Protocol, Shape, no_answer, overlaid, tree};
use crate::digest::Hasher;
use crate::vendors::delivery::Failure;
use crate::vendors::remote::Remote;
use crate::vendors::{
    Answer, Finish, Format, Model, Question, Source, Talk, ToolCall, ToolSpec, Turn,
};

pub(in crate::vendors) fn body(remote: &Remote, talk: &Talk) -> String {
    let (model, protocol) = (&*remote.model, remote.service.protocol);
    // The model's settings go as they do with a single question.
    let question = &Question::plain("", Format::Text);
    let ask = Ask { model, question, prompt: "".into(), shape: Shape::Text };
    let mut body = tree(&ask, protocol, &remote.server);
    let talk = &Talk { search: talk.search.filter(|search| search.enabled), ..*talk };
    match protocol {
        Protocol::OpenAi | Protocol::Cohere => openai::write(model, talk, &mut body),
        Protocol::Anthropic => anthropic::write(model, talk, &mut body),
        Protocol::Gemini => gemini::write(model, talk, &mut body),
        Protocol::Ollama => ollama::write(model, talk, &mut body),
    }
    overlaid(body, model, protocol)
}

/// Reads a whole reply. `request` is the body that it answers.
pub(in crate::vendors) fn read(
    exchange: &Exchange,
    request: &str,
    mut reply: Value,
) -> Result<(Answer, Turn), Failure> {
    if !reply.is_object() {
        return Err(no_answer());
    }
    if !reply["error"].is_null() {
        return Err(exchange.classify(&reply["error"]));
    }
    let (answer, mut turn) = match exchange.remote.service.protocol {
        Protocol::OpenAi | Protocol::Cohere => openai::read(exchange, &mut reply)?,
        Protocol::Anthropic => anthropic::read(exchange, &mut reply)?,
        Protocol::Gemini => gemini::read(exchange, &reply)?,
        Protocol::Ollama => ollama::read(exchange, &reply)?,
    };
    if let Some(rest) = turn.text.trim_start().strip_prefix(draft::THINK) {
        let (thought, text) = rest.split_once(draft::THOUGHT).unwrap_or((rest, ""));
        turn.thinking += thought.trim();
        turn.text = text.trim_start().to_owned();
    }
    // Half a call must not be run, and half a block cannot be sent back.
    if answer.finish != Finish::Complete {
        (turn.calls, turn.native) = Default::default();
    }
    name_calls(&mut turn.calls, request);
    if !turn.calls.is_empty() || !turn.native.is_null() {
        turn.native = json!({"author": author(&exchange.remote.model), "reply": turn.native});
    }
    Ok((answer, turn))
}

/// Some servers give no ids, or one for all. Those made here differ from turn to turn.
fn name_calls(calls: &mut [ToolCall], request: &str) {
    let mut seen = std::collections::HashSet::new();
    for (at, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            let digest = Hasher::new().part(request).part(at.to_string()).finish();
            call.id = format!("{:09x}", u128::from_le_bytes(digest.0) >> 92);
        }
    }
}

fn call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    ToolCall { id: text(id).into(), name: text(name).into(), arguments }
}

/// A tool's schema, in the form that the model's vendor takes.
fn parameters(model: &Model, tool: &ToolSpec) -> Value {
    let dialect = model.vendor.service().and_then(|service| service.dialect);
    let dialect = dialect.filter(|it| matches!(it, Dialect::Gemini | Dialect::Grammar));
    let reduced = dialect.and_then(|dialect| dialect.reduce(&tool.parameters).ok());
    let mut schema = reduced.unwrap_or_else(|| tool.parameters.clone());
    // Vendors want both, even of a tool that takes nothing.
    object(&mut schema).entry("type").or_insert("object".into());
    object(&mut schema).entry("properties").or_insert(json!({}));
    schema
}

/// A tool as OpenAI and Ollama are told of it.
fn function(model: &Model, tool: &ToolSpec) -> Value {
    let (name, description) = (&tool.name, &tool.description);
    let function =
        json!({"name": name, "description": description, "parameters": parameters(model, tool)});
    json!({"type": "function", "function": function})
}

/// Each web page once, from pairs of an address and a title.
fn sources<'a>(pages: impl Iterator<Item = (&'a Value, &'a Value)>) -> Vec<Source> {
    let mut seen = std::collections::HashSet::new();
    let is_page = |url: &str| url.starts_with("https://") || url.starts_with("http://");
    let pages = pages.map(|(url, title)| (text(url), text(title)));
    let pages = pages.filter(|(url, _)| is_page(url) && seen.insert(*url));
    pages.map(|(url, title)| Source { url: url.into(), title: title.into() }).collect()
}

// A server may put anything anywhere, and writing through an index panics on the wrong type.

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut().expect("it was made one")
}

fn field<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    object(value).entry(key).or_insert(Value::Null)
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was made one")
}

/// Adds a piece to the text under `key`.
fn append(value: &mut Value, key: &str, piece: &str) {
    match field(value, key) {
        Value::String(text) => *text += piece,
        other => *other = piece.into(),
    }
}

/// Copies the fields that are set, but for those named.
fn update(value: &mut Value, from: &Value, but: &[&str]) {
    for (key, new) in from.as_object().into_iter().flatten() {
        if !new.is_null() && new != "" && !but.contains(&key.as_str()) {
            *field(value, key) = new.clone();
        }
    }
}
