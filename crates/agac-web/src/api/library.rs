//! The routes that edit the assistant's library, for the settings page. The library is a set of
//! Markdown files in the project: souls (the assistant's personas), skills and memory.

use std::sync::Arc;

use agac_agent::{AgentLibrary, LibraryKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::setting_version::{check_seen, version_of};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, change_response, empty_response, json_response};
use crate::server::WebServer;

#[derive(Deserialize)]
struct LibraryItemRef {
    kind: LibraryKind,
    id: String,
}

#[derive(Deserialize)]
struct LibraryWriteRequest {
    kind: LibraryKind,
    id: String,
    text: String,
}

#[derive(Deserialize)]
struct SkillToggleRequest {
    id: String,
    enabled: bool,
}

/// Lists the entries of one kind, each with its version.
pub(super) fn list_entries(library: &AgentLibrary, kind: LibraryKind) -> Vec<Value> {
    let entries = library.list(kind).into_iter().map(|entry| {
        let mut shown = json!(entry);
        shown["version"] = entry_version(library, kind, &entry.id).into();
        shown
    });
    entries.collect()
}

fn entry_version(library: &AgentLibrary, kind: LibraryKind, id: &str) -> Option<String> {
    library.has_file(kind, id).then(|| version_of(&library.read_text(kind, id).ok()))
}

pub(crate) fn read(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let LibraryItemRef { kind, id } = request.query()?;
    let library = AgentLibrary::new(server.api.context().root());
    // The version is read first, so that it is never newer than the text.
    let version = entry_version(&library, kind, &id);
    let text = library.read_text(kind, &id).map_err(RouteError::bad_request)?;
    json_response(json!({"text": text, "version": version}))
}

pub(crate) fn write(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let LibraryWriteRequest { kind, id, text } = request.json()?;
    let library = AgentLibrary::new(server.api.context().root());
    let _guard = check_seen(server, request, || Ok(entry_version(&library, kind, &id)))?;
    library.write(kind, &id, &text).map_err(RouteError::bad_request)?;
    server.user_settings.audit(
        request.actor()?,
        "library_saved",
        json!({"kind": kind, "id": id}),
    )?;
    empty_response()
}

/// Removes a file of the library, and the settings that refer to it.
pub(crate) fn remove(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let LibraryItemRef { kind, id } = request.json()?;
    let library = AgentLibrary::new(server.api.context().root());
    let _guard = check_seen(server, request, || Ok(entry_version(&library, kind, &id)))?;
    library.remove(kind, &id).map_err(RouteError::bad_request)?;
    let actor = request.actor()?;
    server.user_settings.audit(actor, "library_removed", json!({"kind": kind, "id": id}))?;
    // A built-in item may have the same id, in which case the settings stay valid.
    let is_gone = library.read_text(kind, &id).is_err();
    change_response(server.user_settings.update_config(actor, |config| {
        if is_gone && kind == LibraryKind::Soul {
            config.selected_soul_id.take_if(|soul| *soul == id);
        }
        if is_gone && kind == LibraryKind::Skill {
            config.enabled_skills.retain(|skill| *skill != id);
        }
        Ok(())
    }))
}

pub(crate) fn set_skill_enabled(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let SkillToggleRequest { id, enabled } = request.json()?;
    change_response(server.user_settings.update_config(request.actor()?, |config| {
        config.enabled_skills.retain(|skill| *skill != id);
        if enabled {
            config.enabled_skills.push(id);
        }
        Ok(())
    }))
}
