//! Translates a conversation into the body of a request, and a whole reply into the model's turn,
//! by dispatching to the vendor's protocol.

use agac_base::digest::DigestBuilder;
use serde_json::{Value, json};

use super::delta_sink::{THINK_CLOSE_TAG, THINK_OPEN_TAG};
use super::history::author_id;
use super::{anthropic, gemini, ollama, openai};
use crate::attempt_error::AttemptError;
use crate::call::{FinishReason, ModelAnswer, ModelQuery, RequestedFormat};
use crate::chat::{ChatRequest, ModelTurn, ToolCall};
use crate::hosted_model::HostedModel;
use crate::protocol::query::{PreparedQuery, ReplyConstraint};
use crate::protocol::request::{request_fields, serialize_with_vendor_params};
use crate::protocol::response::{ResponseParser, no_answer_error};
use crate::vendor::WireProtocol;

pub(crate) fn request_body(hosted: &HostedModel, chat: &ChatRequest) -> String {
    let model = &*hosted.model;
    let protocol = hosted.service.protocol;
    // An empty query yields the fields for the model's settings, which a conversation shares.
    let query = &ModelQuery::from_prompt("", RequestedFormat::Text);
    let prepared =
        PreparedQuery { model, query, prompt: "".into(), constraint: ReplyConstraint::Text };
    let mut body = request_fields(&prepared, protocol, &hosted.server);
    let chat = &ChatRequest { search: chat.search.filter(|search| search.enabled), ..*chat };
    match protocol {
        WireProtocol::OpenAi | WireProtocol::Cohere => {
            openai::add_chat_fields(model, chat, &mut body);
        }
        WireProtocol::Anthropic => anthropic::add_chat_fields(model, chat, &mut body),
        WireProtocol::Gemini => gemini::add_chat_fields(model, chat, &mut body),
        WireProtocol::Ollama => ollama::add_chat_fields(model, chat, &mut body),
    }
    serialize_with_vendor_params(body, model, protocol)
}

/// Reads a whole reply. `request` is the body that it answers.
pub(crate) fn parse_turn(
    parser: &ResponseParser,
    request: &str,
    mut reply: Value,
) -> Result<(ModelAnswer, ModelTurn), AttemptError> {
    if !reply.is_object() {
        return Err(no_answer_error());
    }
    if !reply["error"].is_null() {
        return Err(parser.classify_error(&reply["error"]));
    }
    let (answer, mut turn) = match parser.hosted.service.protocol {
        WireProtocol::OpenAi | WireProtocol::Cohere => openai::parse_turn(parser, &mut reply)?,
        WireProtocol::Anthropic => anthropic::parse_turn(parser, &mut reply)?,
        WireProtocol::Gemini => gemini::parse_turn(parser, &reply)?,
        WireProtocol::Ollama => ollama::parse_turn(parser, &reply)?,
    };
    if let Some(rest) = turn.text.trim_start().strip_prefix(THINK_OPEN_TAG) {
        let (thought, text) = rest.split_once(THINK_CLOSE_TAG).unwrap_or((rest, ""));
        turn.thinking += thought.trim();
        turn.text = text.trim_start().to_owned();
    }
    // Half a call must not be run, and half a block cannot be sent back.
    if answer.finish != FinishReason::Complete {
        turn.calls.clear();
        turn.native = Value::Null;
    }
    assign_call_ids(&mut turn.calls, request);
    if !turn.calls.is_empty() || !turn.native.is_null() {
        turn.native = json!({"author": author_id(&parser.hosted.model), "reply": turn.native});
    }
    Ok((answer, turn))
}

/// Gives each call a unique id, since some servers give none, or the same one to all. The new ids
/// depend on the request, so they differ from turn to turn.
fn assign_call_ids(calls: &mut [ToolCall], request: &str) {
    let mut seen = std::collections::HashSet::new();
    for (index, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            let digest =
                DigestBuilder::new().add_part(request).add_part(index.to_string()).finish();
            // The top 36 bits make nine hex digits, which is the length that Mistral requires.
            call.id = format!("{:09x}", u128::from_le_bytes(digest.0) >> 92);
        }
    }
}
