//! Souls, skills and memory, as the settings page edits them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use crate::WebServer;
use crate::reply::{RouteError, RouteRequest, RouteResult, empty_response, json_response};
use agac_agent::{AgentLibrary, LibraryKind};

#[derive(Deserialize)]
struct LibraryItemRef {
    kind: LibraryKind,
    id: String,
}

pub(crate) fn read(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let LibraryItemRef { kind, id } = asked.query()?;
    let text = AgentLibrary::new(server.context.root())
        .read_text(kind, &id)
        .map_err(RouteError::bad_request)?;
    json_response(json!({"text": text}))
}

pub(crate) fn write(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Written {
        text: String,
    }
    let (LibraryItemRef { kind, id }, Written { text }) = (asked.json()?, asked.json()?);
    AgentLibrary::new(server.context.root())
        .write(kind, &id, &text)
        .map_err(RouteError::bad_request)?;
    server.user_settings.audit(asked.actor()?, "library_saved", json!({"kind": kind, "id": id}))?;
    json_response(json!({}))
}

pub(crate) fn remove(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (LibraryItemRef { kind, id }, library) =
        (asked.json()?, AgentLibrary::new(server.context.root()));
    library.remove(kind, &id).map_err(RouteError::bad_request)?;
    server.user_settings.audit(
        asked.actor()?,
        "library_removed",
        json!({"kind": kind, "id": id}),
    )?;
    // No setting may name what is gone. A built-in one may have taken its place.
    let is_gone = library.read_text(kind, &id).is_err();
    empty_response(server.user_settings.update_config(asked.actor()?, |config| {
        config.selected_soul_id.take_if(|it| is_gone && kind == LibraryKind::Soul && *it == id);
        config.enabled_skills.retain(|it| !(is_gone && kind == LibraryKind::Skill && *it == id));
        Ok(())
    }))
}

pub(crate) fn set_skill_enabled(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Switch {
        id: String,
        enabled: bool,
    }
    let Switch { id, enabled } = asked.json()?;
    empty_response(server.user_settings.update_config(asked.actor()?, |config| {
        config.enabled_skills.retain(|it| *it != id);
        config.enabled_skills.extend(enabled.then_some(id));
        Ok(())
    }))
}
