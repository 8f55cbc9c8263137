//! The routes of the assistant's chat sessions, for the web page and for other agac servers that
//! send an API token. A session is a list of entries, numbered by `seq`, which a client polls or
//! streams.

use std::sync::Arc;
use std::time::Duration;

use agac_agent::{AgentLibrary, LibraryKind};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chat::{ChatError, ChatSession, ChatSurface};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, empty_response, json_response};
use crate::server::WebServer;
use crate::{markdown, sign_in};

/// How often an open stream checks that its user is still signed in.
const AUTH_RECHECK_INTERVAL: Duration = Duration::from_secs(1);

impl From<ChatError> for RouteError {
    fn from(error: ChatError) -> Self {
        let status = match error {
            ChatError::Disabled => StatusCode::FORBIDDEN,
            ChatError::NotFound => StatusCode::NOT_FOUND,
            ChatError::Busy => StatusCode::CONFLICT,
            ChatError::Invalid(_) => StatusCode::BAD_REQUEST,
            ChatError::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

#[derive(Deserialize)]
struct EntriesQuery {
    /// The `seq` of the last entry that the client has.
    #[serde(default)]
    after: u64,
}

#[derive(Deserialize)]
struct OpenSessionRequest {
    id: String,
}

/// Lists the models and the souls (personas) that a message may be sent with, and the defaults.
pub(crate) fn message_options(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let config = server.user_settings.config()?;
    let models = server.user_settings.models()?;
    let souls = AgentLibrary::new(server.api.context().root()).list(LibraryKind::Soul);
    let readable_souls = souls.iter().filter(|soul| soul.error.is_none());
    json_response(json!({
        "enabled": config.is_enabled(),
        "models": models.iter().map(|model| [&model.id, &model.name]).collect::<Vec<_>>(),
        "model": config.default_model_id,
        "souls": readable_souls.map(|soul| [&soul.id, &soul.name]).collect::<Vec<_>>(),
        "soul": config.selected_soul_id,
    }))
}

pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    json_response(json!(server.chat.list_sessions(request.caller()?)?))
}

/// Responds with a whole session, and first creates it if it does not exist.
pub(crate) fn open(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let OpenSessionRequest { id } = request.json()?;
    let session = server.chat.open_session(request.caller()?, &id)?;
    session_response(&session, 0)
}

pub(crate) fn read(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let session = find_session(server, request)?;
    let EntriesQuery { after } = request.query()?;
    session_response(&session, after)
}

/// Streams a session as server-sent events, for as long as the user stays signed in.
pub(crate) fn stream_events(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let EntriesQuery { after } = request.query()?;
    let last_event_id =
        request.headers.get("last-event-id").and_then(|value| value.to_str().ok()?.parse().ok());
    let items = find_session(server, request)?.follow(last_event_id.unwrap_or(after));

    let server = server.clone();
    let headers = request.headers.clone();
    let is_signed_in = move || matches!(sign_in::authenticate(&server, &headers), Ok(Some(_)));
    let signed_out = wait_until_signed_out(is_signed_in.clone());
    let events = items
        // Skip the sign-in check for deltas (pieces of a streaming reply), which are too frequent.
        .take_while(move |item| std::future::ready(item["type"] == "delta" || is_signed_in()))
        .take_until(signed_out)
        .map(sse_event);
    let stream = Sse::new(events).keep_alive(KeepAlive::default());
    // Without this header, nginx would hold the events back.
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

async fn wait_until_signed_out(is_signed_in: impl Fn() -> bool) {
    while is_signed_in() {
        tokio::time::sleep(AUTH_RECHECK_INTERVAL).await;
    }
}

fn sse_event(item: Value) -> Result<Event, axum::Error> {
    let event = match item["seq"].as_u64() {
        Some(seq) => Event::default().id(seq.to_string()),
        None => Event::default(),
    };
    event.json_data(with_markdown(item))
}

pub(crate) fn send(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let caller = request.caller()?;
    let session = find_session(server, request)?;
    let surface = if caller.is_remote { ChatSurface::Unattended } else { ChatSurface::Browser };
    server.chat.send_message(caller, &session, request.json()?, surface)?;
    json_response(json!(session.summary()))
}

/// Takes the user's answer to a question or to a request for approval.
pub(crate) fn respond(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let session = find_session(server, request)?;
    // A message sent with a token never waits for approval, but the same user may have sent one
    // from a browser. The token must not be able to approve that message's tool calls.
    if request.caller()?.is_remote && request.json::<Value>()?["approved"] == true {
        return Err(RouteError::forbidden("a token cannot approve anything"));
    }
    session.respond(request.json()?)?;
    empty_response()
}

/// Makes the work that is under way ask for approval from its next tool call on.
pub(crate) fn turn_on_safe_mode(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let session = find_session(server, request)?;
    if session.summary().parent.is_some() {
        return Err(RouteError::bad_request("a sub-agent has the safe mode of its parent's chat"));
    }
    session.turn_on_safe_mode()?;
    empty_response()
}

pub(crate) fn cancel(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    find_session(server, request)?.cancel()?;
    empty_response()
}

pub(crate) fn delete(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    server.chat.remove_session(request.caller()?, &request.path_id)?;
    empty_response()
}

fn find_session(
    server: &WebServer,
    request: &RouteRequest,
) -> Result<Arc<ChatSession>, RouteError> {
    Ok(server.chat.find_session(request.caller()?, &request.path_id)?)
}

/// Responds with a session's summary and its entries whose `seq` is above `after`.
fn session_response(session: &ChatSession, after: u64) -> RouteResult {
    // The summary is read first, so that if it says that the work is over, no entry is missing.
    let mut body = json!(session.summary());
    let entries = session.entries().into_iter().filter(|entry| entry["seq"].as_u64() > Some(after));
    body["entries"] = entries.map(with_markdown).collect();
    json_response(body)
}

/// Adds the parsed Markdown to a reply, and leaves any other item as it is.
fn with_markdown(mut item: Value) -> Value {
    if item["type"] == "reply" {
        item["markdown"] = json!(markdown::parse(item["text"].as_str().unwrap_or_default()));
    }
    item
}
