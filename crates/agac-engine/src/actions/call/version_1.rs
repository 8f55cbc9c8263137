//! Rebuilds a request as it was in version 1 of the store's format, so that its stored answer can
//! still be found.
//!
//! Version 1 sent the fields that a prompt reads twice: in the prompt, and again as context. The
//! old request is built only for its key, and is never sent.

use agac_llm::{ChatMessage, ChatRequest, ModelQuery, ModelRequest};

use super::model_call::{ModelCall, agent_user_message};

/// Returns the request for `call` with the `context` that version 1 sent, or `None` for a
/// conversation that does not begin with a user's message.
pub(super) fn build_request(call: &ModelCall, context: &str) -> Option<ModelRequest> {
    let Some(chat) = call.chat else {
        return Some(call.client.build_request(&ModelQuery { context, ..call.query() }));
    };
    let [ChatMessage::User(prompt), later @ ..] = chat.request.messages else { return None };
    let messages = [&[agent_user_message(prompt, context)], later].concat();
    Some(call.client.build_chat_request(&ChatRequest { messages: &messages, ..*chat.request }))
}
