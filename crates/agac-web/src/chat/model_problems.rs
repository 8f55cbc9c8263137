//! Rewrites the messages on a model's errors and stalls for a chat. A chat's model is set up in the
//! assistant's settings, and not in a workflow's file.

use std::sync::Arc;

use agac_llm::{Notice, NoticeSink};

use super::session::ChatSession;

/// What an error says of a workflow's keys, and what that is among a model's settings.
const SETTING_NAMES: [(&str, &str); 5] = [
    ("set `api_key` to a variable that holds it", "give the model an API key in the settings"),
    ("`api_key`", "the model's API key"),
    ("`base_url`", "the model's base URL"),
    ("`model_name`", "the model's identifier"),
    ("`request_timeout`", "the model's timeout in the settings"),
];
/// Vendors use one of these phrases when a request is too long for the model.
const TOO_LONG_PHRASES: [&str; 9] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "prompt is too long",
    "input is too long",
    "too many tokens",
    "number of tokens",
    "token limit",
];
const TOO_LONG_HINT: &str = "hint: set the model's context window in the assistant's settings, and \
    older messages are left out to fit it; or send a shorter message, or start a new chat";
const STALL_ADVICE: &str =
    "You can stop the work. The model's timeout in the settings says how long it waits.";

/// Rewrites an error so that it names the assistant's settings.
pub(super) fn describe_error(error: &str) -> String {
    let mut described = error.to_owned();
    for (key, setting) in SETTING_NAMES {
        described = described.replace(key, setting);
    }
    let lower_case = error.to_lowercase();
    if TOO_LONG_PHRASES.iter().any(|phrase| lower_case.contains(phrase)) {
        described = format!("{described}\n{TOO_LONG_HINT}");
    }
    described
}

/// Returns a sink that shows in the session's status when its model stalls.
pub(super) fn report_stalls_to(session: Arc<ChatSession>) -> NoticeSink {
    Arc::new(move |notice| {
        let stall = match notice {
            Notice::Stalled { message, .. } => {
                let message = describe_error(&message);
                Some(format!("{}. {STALL_ADVICE}", message.trim_end_matches('.')))
            }
            Notice::Resumed { .. } => None,
            _ => return,
        };
        session.update_status(|summary| summary.stall = stall);
    })
}
