//! The admin routes that read and change the assistant's settings, its models, its remote nodes
//! (other agac servers), and the users with their API tokens. `UserSettings` validates and audits
//! each change.

use std::sync::Arc;

use agac_agent::user_settings::{ModelEntry, RemoteNode, TOOL_NAMES, UserAccount, UserRole};
use agac_agent::{AgentLibrary, LibraryKind};
use agac_lang::bash_policy::{BashPolicy, DenialKind};
use agac_llm::{Model, Vendor};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, change_response, json_response};
use crate::server::WebServer;

/// Responds with all that the settings page shows, without any secret.
pub(crate) fn read(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let settings = &server.user_settings;
    let library = AgentLibrary::new(server.api.context().root());
    let config = settings.config()?;
    let models: Value = settings.models()?.iter().map(ModelEntry::to_redacted_json).collect();
    let presets: Value = ModelEntry::presets().iter().map(ModelEntry::to_redacted_json).collect();
    let nodes: Value = settings.nodes()?.iter().map(RemoteNode::to_redacted_json).collect();
    let accounts = settings.accounts().load_all()?;
    let users: Value = accounts.iter().map(|(name, account)| user_json(name, account)).collect();
    json_response(json!({
        "is_enabled": config.is_enabled(),
        "config": config,
        "models": models,
        "presets": presets,
        "providers": chat_vendor_names(),
        "tools": TOOL_NAMES,
        "starter": BashPolicy::with_default_rules(),
        "library": {
            "soul": library.list(LibraryKind::Soul),
            "skill": library.list(LibraryKind::Skill),
            "memory": library.list(LibraryKind::Memory),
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
    json!({"name": name, "role": account.role, "tokens": tokens.collect::<Value>()})
}

/// Merges the body into the config. The body holds only the keys that change, so that one admin
/// does not undo another's work.
pub(crate) fn update_config(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let changes: Map<String, Value> = request.json()?;
    change_response(server.user_settings.update_config(request.actor()?, |config| {
        let mut merged = json!(config);
        merge_json(&mut merged, changes.into());
        *config = serde_json::from_value(merged)?;
        Ok(())
    }))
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
    change_response(server.user_settings.save_model(request.actor()?, request.json()?))
}

pub(crate) fn remove_model(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    change_response(server.user_settings.remove_model(request.actor()?, &id))
}

pub(crate) fn put_node(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    change_response(server.user_settings.save_node(request.actor()?, request.json()?))
}

pub(crate) fn remove_node(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    change_response(server.user_settings.remove_node(request.actor()?, &id))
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
    change_response(server.user_settings.accounts().add(request.actor()?, &name, role, &password))
}

pub(crate) fn remove_user(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let RemovalRequest { id } = request.json()?;
    change_response(server.user_settings.accounts().remove(request.actor()?, &id))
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
