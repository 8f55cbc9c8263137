//! What the settings page reads and changes. `Home` checks and audits each change.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::agent::{Kind, Library};
use crate::home::{Account, ModelEntry, Node, Role, TOOLS};
use crate::policy::{BashPolicy, DenialKind};
use crate::vendors::{Model, Vendor};
use crate::web::Server;
use crate::web::reply::{Asked, Refusal, Reply, data, done};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    id: String,
}

/// The vendors that can be given tools, each by its usual name.
fn providers() -> Vec<&'static str> {
    let is_usual = |name| Vendor::parse(name).is_some_and(|it| it.name() == name && !it.is_fake());
    let talks = |name| Model::described(name, "", None, None, None)?.check_talk(None);
    Vendor::names().filter(|name| is_usual(*name) && talks(*name).is_ok()).collect()
}

fn user((name, account): (String, Account)) -> Value {
    let tokens = account.tokens.iter().map(|it| json!({"id": it.id, "created_at": it.created_at}));
    json!({"name": name, "role": account.role, "tokens": tokens.collect::<Value>()})
}

pub(in crate::web) fn all(server: &Arc<Server>, _: &Asked) -> Reply {
    let (home, library) = (&server.home, Library::new(server.context.root()));
    let config = home.config()?;
    data(json!({
        "is_enabled": config.is_enabled(),
        "config": config,
        "models": home.models()?.iter().map(ModelEntry::shown).collect::<Value>(),
        "presets": ModelEntry::presets().iter().map(ModelEntry::shown).collect::<Value>(),
        "providers": providers(),
        "tools": TOOLS,
        "starter": BashPolicy::starter(),
        "library": {
            "soul": library.list(Kind::Soul),
            "skill": library.list(Kind::Skill),
            "memory": library.list(Kind::Memory),
        },
        "nodes": home.nodes()?.iter().map(Node::shown).collect::<Value>(),
        "users": home.accounts().all()?.into_iter().map(user).collect::<Value>(),
    }))
}

fn merge(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                merge(old.entry(key).or_insert(Value::Null), value);
            }
        }
        (old, new) => *old = new,
    }
}

/// Takes only the keys that change, so that one admin does not undo another's work.
pub(in crate::web) fn configure(server: &Arc<Server>, asked: &Asked) -> Reply {
    let changes = asked.json::<Map<String, Value>>()?;
    done(server.home.change_config(asked.actor()?, |config| {
        let mut merged = json!(config);
        merge(&mut merged, changes.into());
        *config = serde_json::from_value(merged)?;
        Ok(())
    }))
}

/// Tries a policy, saved or not, on a command. Nothing is run.
pub(in crate::web) fn judge(_: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Trial {
        policy: BashPolicy,
        command: String,
    }
    let Trial { policy, command } = asked.json()?;
    policy.check().map_err(Refusal::invalid)?;
    let denial = policy.judge(&command);
    let is_unmatched = denial.as_ref().is_some_and(|denial| denial.kind == DenialKind::Unmatched);
    data(json!({"denial": denial.map(|denial| denial.reason), "is_unmatched": is_unmatched}))
}

pub(in crate::web) fn put_model(server: &Arc<Server>, asked: &Asked) -> Reply {
    done(server.home.put_model(asked.actor()?, asked.json()?))
}

pub(in crate::web) fn remove_model(server: &Arc<Server>, asked: &Asked) -> Reply {
    done(server.home.remove_model(asked.actor()?, &asked.json::<Named>()?.id))
}

pub(in crate::web) fn put_node(server: &Arc<Server>, asked: &Asked) -> Reply {
    done(server.home.put_node(asked.actor()?, asked.json()?))
}

pub(in crate::web) fn remove_node(server: &Arc<Server>, asked: &Asked) -> Reply {
    done(server.home.remove_node(asked.actor()?, &asked.json::<Named>()?.id))
}

pub(in crate::web) fn put_user(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct User {
        name: String,
        role: Role,
        password: String,
    }
    let User { name, role, password } = asked.json()?;
    done(server.home.accounts().add(asked.actor()?, &name, role, &password))
}

pub(in crate::web) fn remove_user(server: &Arc<Server>, asked: &Asked) -> Reply {
    done(server.home.accounts().remove(asked.actor()?, &asked.json::<Named>()?.id))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Token {
    user: String,
    /// Without it, a removal ends all the user's tokens.
    id: Option<String>,
}

pub(in crate::web) fn add_token(server: &Arc<Server>, asked: &Asked) -> Reply {
    let token = server.home.accounts().add_token(asked.actor()?, &asked.json::<Token>()?.user);
    data(json!({"token": token.map_err(Refusal::invalid)?}))
}

pub(in crate::web) fn remove_token(server: &Arc<Server>, asked: &Asked) -> Reply {
    let Token { user, id } = asked.json()?;
    done(server.home.accounts().revoke_tokens(asked.actor()?, &user, id.as_deref()))
}
