//! The assistant's sessions, for the page and for another agac that holds a token.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{Kind, Library};
use crate::chat::{self, Session, Surface};
use crate::web::reply::{Asked, Refusal, Reply, data};
use crate::web::{Server, markdown, signin};

/// How often a stream's user is looked up again.
const RECHECK: Duration = Duration::from_secs(1);

impl From<chat::Refusal> for Refusal {
    fn from(refusal: chat::Refusal) -> Self {
        let status = match refusal {
            chat::Refusal::Disabled => StatusCode::FORBIDDEN,
            chat::Refusal::Missing => StatusCode::NOT_FOUND,
            chat::Refusal::Busy => StatusCode::CONFLICT,
            chat::Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            chat::Refusal::Broken(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal.to_string())
    }
}

#[derive(Deserialize)]
struct Since {
    #[serde(default)]
    after: u64,
}

fn find(server: &Server, asked: &Asked) -> Result<Arc<Session>, Refusal> {
    Ok(server.chat.find(asked.caller()?, &asked.id)?)
}

fn dressed(mut item: Value) -> Value {
    if item["type"] == "reply" {
        item["markdown"] = json!(markdown::parse(item["text"].as_str().unwrap_or_default()));
    }
    item
}

fn whole(session: &Session, after: u64) -> Reply {
    // First, so that a session that is said to rest lacks no entry.
    let mut answer = json!(session.summary());
    let entries = session.entries().into_iter().filter(|it| it["seq"].as_u64() > Some(after));
    answer["entries"] = entries.map(dressed).collect();
    data(answer)
}

/// What a message may be sent with.
pub(in crate::web) fn offer(server: &Arc<Server>, _: &Asked) -> Reply {
    let (config, models) = (server.home.config()?, server.home.models()?);
    let souls = Library::new(server.context.root()).list(Kind::Soul);
    let souls = souls.iter().filter(|it| it.problem.is_none());
    data(json!({
        "enabled": config.is_enabled(),
        "models": models.iter().map(|it| [&it.id, &it.name]).collect::<Vec<_>>(),
        "model": config.default_model_id,
        "souls": souls.map(|it| [&it.id, &it.name]).collect::<Vec<_>>(),
        "soul": config.selected_soul_id,
    }))
}

pub(in crate::web) fn list(server: &Arc<Server>, asked: &Asked) -> Reply {
    data(json!(server.chat.list(asked.caller()?)?))
}

pub(in crate::web) fn open(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }
    let session = server.chat.open(asked.caller()?, &asked.json::<Named>()?.id)?;
    whole(&session, 0)
}

pub(in crate::web) fn read(server: &Arc<Server>, asked: &Asked) -> Reply {
    let session = find(server, asked)?;
    whole(&session, asked.query::<Since>()?.after)
}

pub(in crate::web) fn events(server: &Arc<Server>, asked: &Asked) -> Reply {
    let resumed = asked.headers.get("last-event-id").and_then(|it| it.to_str().ok()?.parse().ok());
    let after = resumed.unwrap_or(asked.query::<Since>()?.after);
    let items = find(server, asked)?.follow(after);

    let (server, headers) = (server.clone(), asked.headers.clone());
    let holds = move || matches!(signin::caller(&server, &headers), Ok(Some(_)));
    let still_holds = holds.clone();
    let lapse = async move {
        while still_holds() {
            tokio::time::sleep(RECHECK).await;
        }
    };
    // The pieces of a reply are too many to look the user up for each.
    let items = items.take_while(move |it| std::future::ready(it["type"] == "delta" || holds()));
    let events = items.take_until(lapse).map(|item| {
        let event = match item["seq"].as_u64() {
            Some(seq) => Event::default().id(seq.to_string()),
            None => Event::default(),
        };
        event.json_data(dressed(item))
    });
    // Without the header, nginx would hold the events back.
    let stream = Sse::new(events).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

pub(in crate::web) fn send(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (caller, session) = (asked.caller()?, find(server, asked)?);
    let surface = if caller.is_remote { Surface::Unattended } else { Surface::Browser };
    server.chat.send(caller, &session, asked.json()?, surface)?;
    data(json!(session.summary()))
}

pub(in crate::web) fn respond(server: &Arc<Server>, asked: &Asked) -> Reply {
    let session = find(server, asked)?;
    // Its user may have begun the session in a browser.
    if asked.caller()?.is_remote && asked.json::<Value>()?["approved"] == true {
        return Err(Refusal::forbidden("a token cannot approve anything"));
    }
    session.respond(asked.json()?)?;
    data(json!({}))
}

pub(in crate::web) fn cancel(server: &Arc<Server>, asked: &Asked) -> Reply {
    find(server, asked)?.cancel()?;
    data(json!({}))
}

pub(in crate::web) fn delete(server: &Arc<Server>, asked: &Asked) -> Reply {
    server.chat.remove(asked.caller()?, &asked.id)?;
    data(json!({}))
}
