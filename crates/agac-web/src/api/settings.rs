//! What the settings page reads and changes. `Home` checks and audits each change.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::WebServer;
use crate::reply::{RouteError, RouteRequest, RouteResult, empty_response, json_response};
use agac_agent::user_settings::{ModelEntry, RemoteNode, TOOL_NAMES, UserAccount, UserRole};
use agac_agent::{AgentLibrary, LibraryKind};
use agac_lang::bash_policy::{BashPolicy, DenialKind};
use agac_llm::{Model, Vendor};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdRequest {
    id: String,
}

/// The vendors that can be given tools, each by its usual name.
fn providers() -> Vec<&'static str> {
    let is_usual = |name| Vendor::parse(name).is_some_and(|it| it.name() == name && !it.is_fake());
    let talks = |name| Model::from_settings(name, "", None, None, None)?.check_chat_support(None);
    Vendor::names().filter(|name| is_usual(*name) && talks(*name).is_ok()).collect()
}

fn user_json((name, account): (String, UserAccount)) -> Value {
    let tokens = account.tokens.iter().map(|it| json!({"id": it.id, "created_at": it.created_at}));
    json!({"name": name, "role": account.role, "tokens": tokens.collect::<Value>()})
}

pub(crate) fn read(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let (home, library) = (&server.user_settings, AgentLibrary::new(server.context.root()));
    let config = home.config()?;
    json_response(json!({
        "is_enabled": config.is_enabled(),
        "config": config,
        "models": home.models()?.iter().map(ModelEntry::to_redacted_json).collect::<Value>(),
        "presets": ModelEntry::presets().iter().map(ModelEntry::to_redacted_json).collect::<Value>(),
        "providers": providers(),
        "tools": TOOL_NAMES,
        "starter": BashPolicy::with_default_rules(),
        "library": {
            "soul": library.list(LibraryKind::Soul),
            "skill": library.list(LibraryKind::Skill),
            "memory": library.list(LibraryKind::Memory),
        },
        "nodes": home.nodes()?.iter().map(RemoteNode::to_redacted_json).collect::<Value>(),
        "users": home.accounts().load_all()?.into_iter().map(user_json).collect::<Value>(),
    }))
}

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

/// Takes only the keys that change, so that one admin does not undo another's work.
pub(crate) fn update_config(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let changes = asked.json::<Map<String, Value>>()?;
    empty_response(server.user_settings.update_config(asked.actor()?, |config| {
        let mut merged = json!(config);
        merge_json(&mut merged, changes.into());
        *config = serde_json::from_value(merged)?;
        Ok(())
    }))
}

/// Tries a policy, saved or not, on a command. Nothing is run.
pub(crate) fn test_bash_policy(_: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Trial {
        policy: BashPolicy,
        command: String,
    }
    let Trial { policy, command } = asked.json()?;
    policy.validate().map_err(RouteError::bad_request)?;
    let denial = policy.evaluate(&command);
    let is_unmatched = denial.as_ref().is_some_and(|denial| denial.kind == DenialKind::Unmatched);
    json_response(
        json!({"denial": denial.map(|denial| denial.reason), "is_unmatched": is_unmatched}),
    )
}

pub(crate) fn put_model(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    empty_response(server.user_settings.save_model(asked.actor()?, asked.json()?))
}

pub(crate) fn remove_model(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    empty_response(
        server.user_settings.remove_model(asked.actor()?, &asked.json::<IdRequest>()?.id),
    )
}

pub(crate) fn put_node(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    empty_response(server.user_settings.save_node(asked.actor()?, asked.json()?))
}

pub(crate) fn remove_node(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    empty_response(server.user_settings.remove_node(asked.actor()?, &asked.json::<IdRequest>()?.id))
}

pub(crate) fn put_user(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct User {
        name: String,
        role: UserRole,
        password: String,
    }
    let User { name, role, password } = asked.json()?;
    empty_response(server.user_settings.accounts().add(asked.actor()?, &name, role, &password))
}

pub(crate) fn remove_user(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    empty_response(
        server.user_settings.accounts().remove(asked.actor()?, &asked.json::<IdRequest>()?.id),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApiTokenRequest {
    user: String,
    /// Without it, a removal ends all the user's tokens.
    id: Option<String>,
}

pub(crate) fn add_token(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let token = server
        .user_settings
        .accounts()
        .add_token(asked.actor()?, &asked.json::<ApiTokenRequest>()?.user);
    json_response(json!({"token": token.map_err(RouteError::bad_request)?}))
}

pub(crate) fn remove_token(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let ApiTokenRequest { user, id } = asked.json()?;
    empty_response(server.user_settings.accounts().revoke_tokens(
        asked.actor()?,
        &user,
        id.as_deref(),
    ))
}
