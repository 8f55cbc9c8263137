//! The admin routes that read and change the assistant's settings, its models, its remote nodes
//! (other agac servers), and the users with their API tokens. `UserSettings` validates and audits
//! each change.

use std::sync::Arc;

use agac_agent::user_settings::{
    AssistantConfig, ModelEntry, RemoteNode, TOOL_NAMES, UserAccount, UserRole, UserSettings,
};
use agac_agent::{AgentLibrary, LibraryKind};
use agac_lang::bash_policy::{BashPolicy, DenialKind};
use agac_llm::{Model, Vendor};
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::library::list_entries;
use super::setting_version::{check_seen, version_of, with_version};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, change_response, json_response};
use crate::server::WebServer;

/// The parts of the config that a form saves as a whole, as JSON pointers.
const BASH_SECTION: &str = "/toolPolicy/bash";
const WEB_SEARCH_SECTION: &str = "/webSearch";

/// Responds with all that the settings page shows, without any secret.
pub(crate) fn read(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let settings = &server.user_settings;
    let library = AgentLibrary::new(server.api.context().root());
    let config = settings.config()?;
    let models = settings.models()?;
    let models: Value = models.iter().map(|model| with_version(model.to_redacted_json())).collect();
    let presets: Value = ModelEntry::presets().iter().map(ModelEntry::to_redacted_json).collect();
    let nodes = settings.nodes()?;
    let nodes: Value = nodes.iter().map(|node| with_version(node.to_redacted_json())).collect();
    let accounts = settings.accounts().load_all()?;
    let users: Value = accounts.iter().map(|(name, account)| user_json(name, account)).collect();
    json_response(json!({
        "is_enabled": config.is_enabled(),
        "versions": {
            "bash": section_version(&config, BASH_SECTION),
            "webSearch": section_version(&config, WEB_SEARCH_SECTION),
        },
        "config": config,
        "models": models,
        "presets": presets,
        "providers": chat_vendor_names(),
        "tools": TOOL_NAMES,
        "starter": BashPolicy::with_default_rules(),
        "library": {
            "soul": list_entries(&library, LibraryKind::Soul),
            "skill": list_entries(&library, LibraryKind::Skill),
            "memory": list_entries(&library, LibraryKind::Memory),
        },
        "nodes": nodes,
        "users": users,
    }))
}

/// Lists the real vendors whose models can be given tools, without their aliases.
fn chat_vendor_names() -> Vec<&'static str> {
    let is_real_and_no_alias =
        |name| Vendor::parse(name).is_some_and(|vendor| vendor.name() == name && !vendor.is_fake());
    let supports_chat = |name| {
        Model::from_settings(name, "", None, None, None)
            .is_ok_and(|model| model.check_chat_support(None).is_ok())
    };
    Vendor::names().filter(|name| is_real_and_no_alias(*name) && supports_chat(*name)).collect()
}

fn user_json(name: &str, account: &UserAccount) -> Value {
    let tokens =
        account.tokens.iter().map(|token| json!({"id": token.id, "created_at": token.created_at}));
    json!({
        "name": name,
        "role": account.role,
        "tokens": tokens.collect::<Value>(),
        "version": version_of(account),
    })
}

fn section_version(config: &AssistantConfig, section: &str) -> Option<String> {
    let value = json!(config).pointer(section).cloned();
    let is_default = value.as_ref() == json!(AssistantConfig::default()).pointer(section);
    (!is_default).then(|| version_of(&value))
}

fn model_version(settings: &UserSettings, id: &str) -> Result<Option<String>> {
    let model = settings.models()?.into_iter().find(|model| model.id == id);
    Ok(model.map(|model| version_of(&model.to_redacted_json())))
}

fn node_version(settings: &UserSettings, name: &str) -> Result<Option<String>> {
    let node = settings.nodes()?.into_iter().find(|node| node.name == name);
    Ok(node.map(|node| version_of(&node.to_redacted_json())))
}

fn user_version(settings: &UserSettings, name: &str) -> Result<Option<String>> {
    Ok(settings.accounts().load_all()?.get(name).map(version_of))
}

/// Merges the body into the config. The body holds only the keys that change, so that one admin
/// does not undo another's work.
pub(crate) fn update_config(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let changes: Value = request.json::<Map<String, Value>>()?.into();
    let settings = &server.user_settings;
    let is_changed = |section: &&str| changes.pointer(section).is_some();
    let mut sections = [BASH_SECTION, WEB_SEARCH_SECTION].into_iter().filter(is_changed);
    let section = sections.next();
    if sections.next().is_some() {
        return Err(RouteError::bad_request("save the bash policy and web search one at a time"));
    }
    let read_version = || match section {
        Some(section) => Ok(section_version(&settings.config()?, section)),
        None => anyhow::Ok(None),
    };
    let _guard = check_seen(server, request, read_version)?;
    let saved = settings.update_config(request.actor()?, |config| {
        let mut merged = json!(config);
        merge_json(&mut merged, changes);
        *config = serde_json::from_value(merged)?;
        Ok(())
    });
    saved.map_err(|error| RouteError::bad_request(without_file_keys(&error)))?;
    json_response(json!({"version": read_version()?}))
}

/// Formats an error without the keys of the settings file that lead to it, which the page lacks.
fn without_file_keys(error: &anyhow::Error) -> String {
    let is_key = |part: &String| part.starts_with('`') && !part.contains(' ');
    let parts = error.chain().map(ToString::to_string).filter(|part| !is_key(part));
    parts.collect::<Vec<_>>().join(": ")
}

/// Merges objects key by key, and replaces any other value.
fn merge_json(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                merge_json(old.entry(key).or_insert(Value::Null), value);
            }
        }
        (old, new) => *old = new,
    }
}

#[derive(Deserialize)]
struct PolicyTestRequest {
    policy: BashPolicy,
    command: String,
}

/// Says what a policy, saved or not, would decide about a command. Nothing is run.
pub(crate) fn test_bash_policy(_: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let PolicyTestRequest { policy, command } = request.json()?;
    policy.validate().map_err(RouteError::bad_request)?;
    let denial = policy.evaluate(&command);
    let is_unmatched = denial.as_ref().is_some_and(|denial| denial.kind == DenialKind::Unmatched);
    let reason = denial.map(|denial| denial.reason);
    json_response(json!({"denial": reason, "is_unmatched": is_unmatched}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RemovalRequest {
    id: String,
}

pub(crate) fn put_model(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let model: ModelEntry = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || model_version(settings, &model.id))?;
    change_response(settings.save_model(request.actor()?, model))
}

pub(crate) fn remove_model(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || model_version(settings, &id))?;
    change_response(settings.remove_model(request.actor()?, &id))
}

pub(crate) fn put_node(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let node: RemoteNode = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || node_version(settings, &node.name))?;
    change_response(settings.save_node(request.actor()?, node))
}

pub(crate) fn remove_node(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || node_version(settings, &id))?;
    change_response(settings.remove_node(request.actor()?, &id))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PutUserRequest {
    name: String,
    role: UserRole,
    password: String,
}

pub(crate) fn put_user(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let PutUserRequest { name, role, password } = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || user_version(settings, &name))?;
    if role < UserRole::Admin {
        check_other_admin_exists(settings, request, &name)?;
    }
    change_response(settings.accounts().add(request.actor()?, &name, role, &password))
}

pub(crate) fn remove_user(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    let settings = &server.user_settings;
    let _guard = check_seen(server, request, || user_version(settings, &id))?;
    check_other_admin_exists(settings, request, &id)?;
    change_response(settings.accounts().remove(request.actor()?, &id))
}

/// Keeps the last admin from giving up the role. The person at this machine needs no account.
fn check_other_admin_exists(
    settings: &UserSettings,
    request: &RouteRequest,
    name: &str,
) -> Result<(), RouteError> {
    let mut others = settings.accounts().load_all()?;
    others.remove(name);
    if request.caller()?.is_local || others.values().any(|other| other.role == UserRole::Admin) {
        return Ok(());
    }
    Err(RouteError::bad_request("you are the last admin; first make another user one"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApiTokenRequest {
    user: String,
    /// The token to remove. If this is absent, all of the user's tokens are revoked.
    id: Option<String>,
}

pub(crate) fn add_token(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let ApiTokenRequest { user, .. } = request.json()?;
    let accounts = server.user_settings.accounts();
    let token = accounts.add_token(request.actor()?, &user).map_err(RouteError::bad_request)?;
    json_response(json!({"token": token}))
}

pub(crate) fn remove_token(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let ApiTokenRequest { user, id } = request.json()?;
    let accounts = server.user_settings.accounts();
    change_response(accounts.revoke_tokens(request.actor()?, &user, id.as_deref()))
}
