//! Souls, skills and memory, as the settings page edits them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use crate::agent::{Kind, Library};
use crate::web::Server;
use crate::web::reply::{Asked, Refusal, Reply, data, done};

#[derive(Deserialize)]
struct Named {
    kind: Kind,
    id: String,
}

pub(in crate::web) fn read(server: &Arc<Server>, asked: &Asked) -> Reply {
    let Named { kind, id } = asked.query()?;
    let text = Library::new(server.context.root()).text(kind, &id).map_err(Refusal::invalid)?;
    data(json!({"text": text}))
}

pub(in crate::web) fn write(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Written {
        text: String,
    }
    let (Named { kind, id }, Written { text }) = (asked.json()?, asked.json()?);
    Library::new(server.context.root()).write(kind, &id, &text).map_err(Refusal::invalid)?;
    server.home.audit(asked.actor()?, "library_saved", json!({"kind": kind, "id": id}))?;
    data(json!({}))
}

pub(in crate::web) fn remove(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (Named { kind, id }, library) = (asked.json()?, Library::new(server.context.root()));
    library.remove(kind, &id).map_err(Refusal::invalid)?;
    server.home.audit(asked.actor()?, "library_removed", json!({"kind": kind, "id": id}))?;
    // No setting may name what is gone. A built-in one may have taken its place.
    let is_gone = library.text(kind, &id).is_err();
    done(server.home.change_config(asked.actor()?, |config| {
        config.selected_soul_id.take_if(|it| is_gone && kind == Kind::Soul && *it == id);
        config.enabled_skills.retain(|it| !(is_gone && kind == Kind::Skill && *it == id));
        Ok(())
    }))
}

pub(in crate::web) fn switch_skill(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Switch {
        id: String,
        enabled: bool,
    }
    let Switch { id, enabled } = asked.json()?;
    done(server.home.change_config(asked.actor()?, |config| {
        config.enabled_skills.retain(|it| *it != id);
        config.enabled_skills.extend(enabled.then_some(id));
        Ok(())
    }))
}
