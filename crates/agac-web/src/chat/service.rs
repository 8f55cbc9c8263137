//! The assistant's conversations, for the page and for `agac chat`. See `docs/reference/assistant.md`.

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

pub use self::attendance::PromptResponse;
pub use self::entry::WorkflowAttachment;
use self::files::SessionFiles;
pub use self::files::SessionSummary;
pub use self::session::ChatSession;
use agac_agent::user_settings::{UserRole, UserSettings, is_valid_id};
use agac_base::digest::DigestBuilder;
use agac_base::error::UserError;
use agac_engine::context::ProjectContext;

/// The assistant of one project.
pub struct ChatService {
    context: ProjectContext,
    user_settings: UserSettings,
    /// The sessions in use, by their file.
    live_sessions: Mutex<HashMap<PathBuf, Weak<ChatSession>>>,
}

#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: UserRole,
    /// The person at this machine, who is none of the accounts, whatever their names.
    pub(crate) is_local: bool,
    /// Another machine's assistant. It works in safe mode, is never asked, and cannot forward.
    pub(crate) is_remote: bool,
}

/// Who is there to be asked and shown things.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChatSurface {
    Browser,
    Terminal,
    Unattended,
}

/// A message to the assistant.
#[derive(Clone, Deserialize)]
pub struct UserMessage {
    pub text: String,
    /// A message that comes again under the same id is taken once.
    pub id: Option<String>,
    pub model: Option<String>,
    pub soul: Option<String>,
    #[serde(default = "default_true")]
    pub safe_mode: bool,
    #[serde(default)]
    pub attachments: Vec<WorkflowAttachment>,
}

fn default_true() -> bool {
    true
}

#[derive(Debug)]
pub enum ChatError {
    Disabled,
    NotFound,
    Busy,
    Invalid(String),
    Internal(anyhow::Error),
}

impl Display for ChatError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => UserError::conflict("the assistant is off")
                .with_hint("an admin turns it on at /agent-settings, or with `agac assistant config enable`")
                .fmt(f),
            Self::NotFound => f.write_str("there is no such session"),
            Self::Busy => UserError::conflict("the session is still working").with_hint("wait, or stop it").fmt(f),
            Self::Invalid(message) => f.write_str(message),
            Self::Internal(error) => write!(f, "{error:#}"),
        }
    }
}

impl From<anyhow::Error> for ChatError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl ChatError {
    fn invalid(error: anyhow::Error) -> Self {
        Self::Invalid(format!("{error:#}"))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caller {
    pub fn local() -> Self {
        Self { name: "local admin".into(), role: UserRole::Admin, is_local: true, is_remote: false }
    }
}

impl ChatService {
    pub fn new(context: ProjectContext, home: UserSettings) -> Arc<Self> {
        Arc::new(Self { context, user_settings: home, live_sessions: Mutex::default() })
    }

    /// Each user has a folder for each project, so no id can lead to another's session.
    fn sessions_dir(&self, caller: &Caller) -> Result<PathBuf> {
        let user = UserSettings::sessions_dir(Some(&*caller.name).filter(|_| !caller.is_local));
        let project = DigestBuilder::new()
            .add_part(&*self.context.root().canonicalize()?.to_string_lossy())
            .finish();
        self.user_settings.create_private_dir(&user.join(project.to_string()))
    }

    /// The latest first, without those of sub-agents.
    pub fn list_sessions(&self, caller: &Caller) -> Result<Vec<SessionSummary>, ChatError> {
        let all = SessionFiles::list_summaries(&self.sessions_dir(caller)?).into_iter();
        let mut all: Vec<_> = all.filter(|summary| summary.parent.is_none()).collect();
        all.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
        Ok(all)
    }

    /// Creates the session, unless it exists.
    pub fn open_session(&self, caller: &Caller, id: &str) -> Result<Arc<ChatSession>, ChatError> {
        if !self.user_settings.config()?.is_enabled() {
            return Err(ChatError::Disabled);
        }
        self.session_files(caller, id)?.create(None)?;
        self.find_session(caller, id)
    }

    pub fn find_session(&self, caller: &Caller, id: &str) -> Result<Arc<ChatSession>, ChatError> {
        let files = self.session_files(caller, id)?;
        if !files.exist() {
            return Err(ChatError::NotFound);
        }
        let mut live = locked(&self.live_sessions);
        live.retain(|_, session| session.strong_count() > 0);
        if let Some(session) = live.get(files.stem()).and_then(Weak::upgrade) {
            return Ok(session);
        }
        let (stem, session) = (files.stem().to_owned(), Arc::new(ChatSession::load(files)?));
        live.insert(stem, Arc::downgrade(&session));
        Ok(session)
    }

    /// Those of its sub-agents go with it.
    pub(crate) fn remove_session(&self, caller: &Caller, id: &str) -> Result<(), ChatError> {
        let files = self.session_files(caller, id)?;
        if !files.exist() {
            return Err(ChatError::NotFound);
        }
        let _held = files.try_lock()?.ok_or(ChatError::Busy)?;
        let all = SessionFiles::list_summaries(&self.sessions_dir(caller)?).into_iter();
        for child in all.filter(|summary| summary.parent.as_deref() == Some(id)) {
            self.session_files(caller, &child.id)?.remove()?;
        }
        locked(&self.live_sessions).remove(files.stem());
        Ok(files.remove()?)
    }

    fn session_files(&self, caller: &Caller, id: &str) -> Result<SessionFiles, ChatError> {
        if !is_valid_id(id) {
            let rule = "a session's id is up to 128 lowercase letters, digits and hyphens";
            return Err(ChatError::Invalid(rule.into()));
        }
        Ok(SessionFiles::new(&self.sessions_dir(caller)?, id))
    }
}

pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
