//! The assistant's conversations, for the page and for `agac chat`. See `docs/assistant.md`.

mod attendance;
mod briefing;
mod entry;
mod feed;
mod files;
mod page_tools;
mod session;
mod work;

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::Result;
use serde::Deserialize;

pub(crate) use self::attendance::Response;
pub(crate) use self::entry::Attachment;
use self::files::Files;
pub(crate) use self::files::Summary;
pub(crate) use self::session::Session;
use crate::context::ProjectContext;
use crate::digest::Hasher;
use crate::error::UserError;
use crate::home::{Home, Role, is_id};

/// The assistant of one project.
pub(crate) struct Chat {
    context: ProjectContext,
    home: Home,
    /// The sessions in use, by their file.
    live: Mutex<HashMap<PathBuf, Weak<Session>>>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// The person at this machine, who is none of the accounts, whatever their names.
    pub(crate) is_local: bool,
    /// Another machine's assistant. It works in safe mode, is never asked, and cannot forward.
    pub(crate) is_remote: bool,
}

/// Who is there to be asked and shown things.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Surface {
    Browser,
    Terminal,
    Unattended,
}

/// A message to the assistant.
#[derive(Clone, Deserialize)]
pub(crate) struct Post {
    pub(crate) text: String,
    /// A message that comes again under the same id is taken once.
    pub(crate) id: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) soul: Option<String>,
    #[serde(default = "on")]
    pub(crate) safe_mode: bool,
    #[serde(default)]
    pub(crate) attachments: Vec<Attachment>,
}

fn on() -> bool {
    true
}

#[derive(Debug)]
pub(crate) enum Refusal {
    Disabled,
    Missing,
    Busy,
    Invalid(String),
    Broken(anyhow::Error),
}

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => UserError::conflict("the assistant is off")
                .with_hint("an admin turns it on at /agent-settings, or with `agac assistant config enable`")
                .fmt(f),
            Self::Missing => f.write_str("there is no such session"),
            Self::Busy => UserError::conflict("the session is still working").with_hint("wait, or stop it").fmt(f),
            Self::Invalid(message) => f.write_str(message),
            Self::Broken(error) => write!(f, "{error:#}"),
        }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

impl Refusal {
    fn invalid(error: anyhow::Error) -> Self {
        Self::Invalid(format!("{error:#}"))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caller {
    pub(crate) fn local() -> Self {
        Self { name: "local admin".into(), role: Role::Admin, is_local: true, is_remote: false }
    }
}

impl Chat {
    pub(crate) fn new(context: ProjectContext, home: Home) -> Arc<Self> {
        Arc::new(Self { context, home, live: Mutex::default() })
    }

    /// Each user has a folder for each project, so no id can lead to another's session.
    fn folder(&self, caller: &Caller) -> Result<PathBuf> {
        let user = Home::sessions_of(Some(&*caller.name).filter(|_| !caller.is_local));
        let project =
            Hasher::new().part(&*self.context.root().canonicalize()?.to_string_lossy()).finish();
        self.home.folder(&user.join(project.to_string()))
    }

    /// The latest first, without those of sub-agents.
    pub(crate) fn list(&self, caller: &Caller) -> Result<Vec<Summary>, Refusal> {
        let all = Files::all(&self.folder(caller)?).into_iter();
        let mut all: Vec<_> = all.filter(|summary| summary.parent.is_none()).collect();
        all.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
        Ok(all)
    }

    /// Creates the session, unless it exists.
    pub(crate) fn open(&self, caller: &Caller, id: &str) -> Result<Arc<Session>, Refusal> {
        if !self.home.config()?.is_enabled() {
            return Err(Refusal::Disabled);
        }
        self.files(caller, id)?.create(None)?;
        self.find(caller, id)
    }

    pub(crate) fn find(&self, caller: &Caller, id: &str) -> Result<Arc<Session>, Refusal> {
        let files = self.files(caller, id)?;
        if !files.exist() {
            return Err(Refusal::Missing);
        }
        let mut live = locked(&self.live);
        live.retain(|_, session| session.strong_count() > 0);
        if let Some(session) = live.get(files.stem()).and_then(Weak::upgrade) {
            return Ok(session);
        }
        let (stem, session) = (files.stem().to_owned(), Arc::new(Session::load(files)?));
        live.insert(stem, Arc::downgrade(&session));
        Ok(session)
    }

    /// Those of its sub-agents go with it.
    pub(crate) fn remove(&self, caller: &Caller, id: &str) -> Result<(), Refusal> {
        let files = self.files(caller, id)?;
        if !files.exist() {
            return Err(Refusal::Missing);
        }
        let _held = files.hold()?.ok_or(Refusal::Busy)?;
        let all = Files::all(&self.folder(caller)?).into_iter();
        for child in all.filter(|summary| summary.parent.as_deref() == Some(id)) {
            self.files(caller, &child.id)?.remove()?;
        }
        locked(&self.live).remove(files.stem());
        Ok(files.remove()?)
    }

    fn files(&self, caller: &Caller, id: &str) -> Result<Files, Refusal> {
        if !is_id(id) {
            let rule = "a session's id is up to 128 lowercase letters, digits and hyphens";
            return Err(Refusal::Invalid(rule.into()));
        }
        Ok(Files::new(&self.folder(caller)?, id))
    }
}

pub(crate) fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
