//! The assistant's sessions, for the page and for another agac that holds a token.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chat::{self, ChatSession, ChatSurface};
use crate::reply::{RouteError, RouteRequest, RouteResult, json_response};
use crate::{WebServer, markdown, signin};
use agac_agent::{AgentLibrary, LibraryKind};

/// How often a stream's user is looked up again.
const AUTH_RECHECK_INTERVAL: Duration = Duration::from_secs(1);

impl From<chat::ChatError> for RouteError {
    fn from(refusal: chat::ChatError) -> Self {
        let status = match refusal {
            chat::ChatError::Disabled => StatusCode::FORBIDDEN,
            chat::ChatError::NotFound => StatusCode::NOT_FOUND,
            chat::ChatError::Busy => StatusCode::CONFLICT,
            chat::ChatError::Invalid(_) => StatusCode::BAD_REQUEST,
            chat::ChatError::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal.to_string())
    }
}

#[derive(Deserialize)]
struct EntriesQuery {
    #[serde(default)]
    after: u64,
}

fn find_session(server: &WebServer, asked: &RouteRequest) -> Result<Arc<ChatSession>, RouteError> {
    Ok(server.chat.find_session(asked.caller()?, &asked.path_id)?)
}

fn with_markdown(mut item: Value) -> Value {
    if item["type"] == "reply" {
        item["markdown"] = json!(markdown::parse(item["text"].as_str().unwrap_or_default()));
    }
    item
}

fn session_response(session: &ChatSession, after: u64) -> RouteResult {
    // First, so that a session that is said to rest lacks no entry.
    let mut answer = json!(session.summary());
    let entries = session.entries().into_iter().filter(|it| it["seq"].as_u64() > Some(after));
    answer["entries"] = entries.map(with_markdown).collect();
    json_response(answer)
}

/// What a message may be sent with.
pub(crate) fn message_options(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let (config, models) = (server.user_settings.config()?, server.user_settings.models()?);
    let souls = AgentLibrary::new(server.context.root()).list(LibraryKind::Soul);
    let souls = souls.iter().filter(|it| it.error.is_none());
    json_response(json!({
        "enabled": config.is_enabled(),
        "models": models.iter().map(|it| [&it.id, &it.name]).collect::<Vec<_>>(),
        "model": config.default_model_id,
        "souls": souls.map(|it| [&it.id, &it.name]).collect::<Vec<_>>(),
        "soul": config.selected_soul_id,
    }))
}

pub(crate) fn list(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    json_response(json!(server.chat.list_sessions(asked.caller()?)?))
}

pub(crate) fn open(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }
    let session = server.chat.open_session(asked.caller()?, &asked.json::<Named>()?.id)?;
    session_response(&session, 0)
}

pub(crate) fn read(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let session = find_session(server, asked)?;
    session_response(&session, asked.query::<EntriesQuery>()?.after)
}

pub(crate) fn stream_events(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let resumed = asked.headers.get("last-event-id").and_then(|it| it.to_str().ok()?.parse().ok());
    let after = resumed.unwrap_or(asked.query::<EntriesQuery>()?.after);
    let items = find_session(server, asked)?.follow(after);

    let (server, headers) = (server.clone(), asked.headers.clone());
    let holds = move || matches!(signin::authenticate(&server, &headers), Ok(Some(_)));
    let still_holds = holds.clone();
    let lapse = async move {
        while still_holds() {
            tokio::time::sleep(AUTH_RECHECK_INTERVAL).await;
        }
    };
    // The pieces of a reply are too many to look the user up for each.
    let items = items.take_while(move |it| std::future::ready(it["type"] == "delta" || holds()));
    let events = items.take_until(lapse).map(|item| {
        let event = match item["seq"].as_u64() {
            Some(seq) => Event::default().id(seq.to_string()),
            None => Event::default(),
        };
        event.json_data(with_markdown(item))
    });
    // Without the header, nginx would hold the events back.
    let stream = Sse::new(events).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

pub(crate) fn send(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (caller, session) = (asked.caller()?, find_session(server, asked)?);
    let surface = if caller.is_remote { ChatSurface::Unattended } else { ChatSurface::Browser };
    server.chat.send_message(caller, &session, asked.json()?, surface)?;
    json_response(json!(session.summary()))
}

pub(crate) fn respond(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let session = find_session(server, asked)?;
    // Its user may have begun the session in a browser.
    if asked.caller()?.is_remote && asked.json::<Value>()?["approved"] == true {
        return Err(RouteError::forbidden("a token cannot approve anything"));
    }
    session.respond(asked.json()?)?;
    json_response(json!({}))
}

pub(crate) fn cancel(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    find_session(server, asked)?.cancel()?;
    json_response(json!({}))
}

pub(crate) fn delete(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    server.chat.remove_session(asked.caller()?, &asked.path_id)?;
    json_response(json!({}))
}
