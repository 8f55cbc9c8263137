//! Takes a user's message to the assistant: validates it, chooses the model, system prompt and
//! tools for it, and starts an agent on it in a thread of its own.

use std::sync::Arc;

use agac_agent::user_settings::{ModelEntry, TOOL_NAMES};
use agac_agent::{AgentLibrary, LibraryKind, SecretMask, Toolbox};
use agac_base::error::UserError;
use agac_llm::{ChatMessage, Transport};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::agent::{ChatAgent, ChatJob};
use super::caller::{Caller, ChatSurface};
use super::entry::{SessionEntry, WorkflowAttachment};
use super::error::ChatError;
use super::model_problems::report_stalls_to;
use super::prompter::UserPrompter;
use super::service::ChatService;
use super::session::{ChatSession, ChatWorkOutcome};
use super::system_prompt::{attachment_context, build_system_prompt};

/// The most calls to the model for one message.
const MAX_TURNS: u32 = 50;
const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// A message to the assistant.
#[derive(Clone, Deserialize)]
pub struct UserMessage {
    pub text: String,
    /// An idempotency key: a message whose id the session already has is ignored.
    pub id: Option<String>,
    /// The id of one of the assistant's models, in place of the session's or the default.
    pub model: Option<String>,
    /// The id of a soul (the assistant's persona), in place of the one selected in the settings.
    pub soul: Option<String>,
    /// Whether risky tool calls need the user's approval.
    #[serde(default = "default_true")]
    pub safe_mode: bool,
    #[serde(default)]
    pub attachments: Vec<WorkflowAttachment>,
}

fn default_true() -> bool {
    true
}

/// All that is needed to work on a message that has passed its checks.
struct PreparedMessage {
    job: ChatJob,
    toolbox: Toolbox,
    /// The message as the session stores it.
    entry: SessionEntry,
}

impl ChatService {
    /// Checks the message's model, soul and attachments without sending it. Its text is ignored.
    pub fn check_message(
        &self,
        caller: &Caller,
        session_id: Option<&str>,
        message: &UserMessage,
    ) -> Result<(), ChatError> {
        self.check_enabled()?;
        let project = self.context.project();
        let session = session_id.and_then(|id| self.find_session(caller, id).ok());
        self.choose_model(message.model.as_deref(), session.as_deref())?;
        AgentLibrary::new(self.context.root()).read_soul(message.soul.as_deref())?;
        attachment_context(&project, &message.attachments)?;
        Ok(())
    }

    /// Returns the model that is named, or else the one that the session last used. Only a session's
    /// first message gets the default, which may have become a more expensive one since.
    fn choose_model(
        &self,
        named: Option<&str>,
        session: Option<&ChatSession>,
    ) -> Result<ModelEntry> {
        let named = named.filter(|id| !id.is_empty());
        let last_used = session.filter(|_| named.is_none()).and_then(ChatSession::last_model);
        let Some(id) = last_used else { return self.user_settings.model(named) };
        let model = self.user_settings.models()?.into_iter().find(|model| model.id == id);
        model.with_context(|| {
            UserError::not_found(format!("this chat's model, `{id}`, has been removed"))
                .with_hint("choose another for the message")
        })
    }

    /// Returns once the message is stored. The agent then works on it in a new thread.
    pub fn send_message(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<ChatSession>,
        message: UserMessage,
        surface: ChatSurface,
    ) -> Result<(), ChatError> {
        self.check_enabled()?;
        if message.id.as_ref().is_some_and(|id| session.has_message(id)) {
            return Ok(());
        }
        let surface = if caller.is_remote { ChatSurface::Unattended } else { surface };
        let PreparedMessage { job, toolbox, entry } =
            self.prepare_message(caller, session, message, surface).map_err(ChatError::invalid)?;
        let history = session.begin_work(entry, toolbox.safe_mode, toolbox.stop.clone())?;
        std::thread::spawn(move || run_job(&job, toolbox, history));
        Ok(())
    }

    fn prepare_message(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<ChatSession>,
        message: UserMessage,
        surface: ChatSurface,
    ) -> Result<PreparedMessage> {
        let UserMessage { text, id, model: model_id, soul, safe_mode, attachments } = message;
        check_text(&text)?;
        ensure!(session.summary().parent.is_none(), "a sub-agent's session takes no messages");

        let config = self.user_settings.config()?;
        let model_entry = self.choose_model(model_id.as_deref(), Some(session))?;
        let model = model_entry.to_model(self.context.root(), self.context.environment())?;
        let web_search = Some(config.web_search).filter(|search| search.enabled);
        model.check_chat_support(web_search.as_ref())?;

        let project = self.context.project();
        let mask = Arc::new(SecretMask::new(&self.user_settings, self.context.location())?);
        // The user's settings are shared by all projects, so this project may lack the soul that
        // they select.
        let library = AgentLibrary::new(self.context.root());
        let selected = config.selected_soul_id.filter(|id| library.has_file(LibraryKind::Soul, id));
        let soul = soul.filter(|id| !id.is_empty()).or(selected);
        let context = attachment_context(&project, &attachments)?;
        let stop = CancellationToken::new();
        let client =
            Transport::new(report_stalls_to(session.clone()), stop.clone()).client(&model)?;
        if let Some(timeout) = model.timeout {
            client.set_max_rate_limited_time(timeout);
        }
        let system_prompt = build_system_prompt(&project, soul.as_deref(), &attachments)?;

        let entry = SessionEntry::User {
            text: mask.apply(&text),
            id,
            model: model_entry.id.clone(),
            soul,
            attachments,
            context,
        };
        let job = ChatJob {
            service: self.clone(),
            caller: caller.clone(),
            session: session.clone(),
            model: model_entry,
            client,
            web_search,
            system_prompt: mask.apply(&system_prompt),
            prompter: UserPrompter::new(session.clone(), mask.clone(), surface, stop.clone()),
        };
        let toolbox = Toolbox {
            location: self.context.location().clone(),
            commands: Arc::new(self.context.clone()),
            user_settings: self.user_settings.clone(),
            mask,
            actor: caller.name.clone(),
            role: caller.role,
            safe_mode: safe_mode || caller.is_remote,
            tools: offered_tools(caller, surface),
            skills: None,
            bash_policy: None,
            read_scope: None,
            write_paths: Vec::new(),
            stop,
        };
        Ok(PreparedMessage { job, toolbox, entry })
    }
}

fn check_text(text: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), "the message is empty");
    ensure!(
        text.len() <= MAX_MESSAGE_BYTES,
        UserError::limit(format!("the message is larger than {} KB", MAX_MESSAGE_BYTES >> 10))
            .with_hint("put the text in a file, and name that")
    );
    Ok(())
}

/// Returns the names of the tools that suit the caller and the surface.
fn offered_tools(caller: &Caller, surface: ChatSurface) -> Vec<String> {
    let is_offered = |tool: &&str| match *tool {
        "navigate" => surface == ChatSurface::Browser,
        "ask_user" => surface != ChatSurface::Unattended,
        "list_remote_nodes" | "remote_agent" => !caller.is_remote,
        _ => true,
    };
    TOOL_NAMES.into_iter().filter(is_offered).map(Into::into).collect()
}

/// Runs the agent to its end, and blocks the thread meanwhile.
fn run_job(job: &ChatJob, toolbox: Toolbox, history: Vec<ChatMessage>) {
    let agent = ChatAgent { job, session: &job.session, toolbox };
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            // The session already holds the answer or the error.
            let _ = runtime.block_on(agent.run_to_end(&job.system_prompt, MAX_TURNS, history));
        }
        Err(error) => {
            job.session.end_work(ChatWorkOutcome::Failed(format!("cannot start work: {error}")));
        }
    }
}
