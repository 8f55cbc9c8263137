//! Asks a chat's user a question, or for approval of a tool call, and waits for the answer.
//!
//! Either is a "prompt": an entry in the session that the client shows, and that it answers through
//! [`ChatSession::respond`].

use std::sync::Arc;
use std::time::Duration;

use agac_agent::{ApprovalRequest, Approver, SecretMask};
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::caller::ChatSurface;
use super::entry::SessionEntry;
use super::session::{ChatSession, PendingPrompt, PromptResponse, new_id};

const APPROVAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// This limit keeps an unanswered question from blocking its session forever.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

const SAVE_FAILED: &str = "the session cannot be saved";
const STOPPED: &str = "the user stopped the work";
const UNATTENDED: &str = "it needs approval, and nobody is there to ask";

/// Shows the prompts of an agent and of its sub-agents, all in the user's own session.
pub(super) struct UserPrompter {
    session: Arc<ChatSession>,
    mask: Arc<SecretMask>,
    surface: ChatSurface,
    stop: CancellationToken,
    /// This is held while a prompt is open, so that one is shown at a time.
    prompt_lock: Mutex<()>,
}

impl UserPrompter {
    pub(super) fn new(
        session: Arc<ChatSession>,
        mask: Arc<SecretMask>,
        surface: ChatSurface,
        stop: CancellationToken,
    ) -> Self {
        Self { session, mask, surface, stop, prompt_lock: Mutex::new(()) }
    }

    pub(super) async fn ask_question(&self, question: Value) -> Result<String, &'static str> {
        Ok(self.ask(SessionEntry::Question, question, QUESTION_TIMEOUT).await?.answer_text())
    }

    /// Adds a prompt with these `fields` to the session, waits for the response, and adds the
    /// response too. The error tells the model why there was no response.
    async fn ask(
        &self,
        to_entry: fn(Map<String, Value>) -> SessionEntry,
        mut fields: Value,
        time_limit: Duration,
    ) -> Result<PromptResponse, &'static str> {
        let _lock = self.stop.run_until_cancelled(self.prompt_lock.lock()).await.ok_or(STOPPED)?;
        let id = new_id();
        self.mask.apply_to_json(&mut fields);
        fields["prompt"] = json!(id);
        let (sender, receiver) = oneshot::channel();
        self.session.state().pending_prompt = match self.surface {
            ChatSurface::Browser | ChatSurface::Terminal => {
                Some(PendingPrompt { id: id.clone(), sender })
            }
            ChatSurface::Unattended => {
                // Without its sender, the receiver fails at once.
                drop(sender);
                None
            }
        };
        let entry = to_entry(fields.as_object().cloned().unwrap_or_default());
        self.session.add_entry(entry).or(Err(SAVE_FAILED))?;
        self.session.update_status(|summary| summary.awaits_user = true);
        let response = tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(STOPPED),
            response = receiver => response.or(Err(UNATTENDED)),
            () = tokio::time::sleep(time_limit) => Err("nobody answered in time"),
        };
        self.session.state().pending_prompt = None;
        self.session.update_status(|summary| summary.awaits_user = false);
        let approved = response.as_ref().is_ok_and(|response| response.approved);
        let text = match &response {
            Ok(response) => self.mask.apply(&response.answer_text()),
            Err(reason) => (*reason).to_owned(),
        };
        let answered = SessionEntry::Answered { prompt: id, approved, text };
        self.session.add_entry(answered).or(Err(SAVE_FAILED))?;
        response
    }
}

impl Approver for UserPrompter {
    async fn approve(&self, approval: &ApprovalRequest) -> Result<(), &'static str> {
        let response = self.ask(SessionEntry::Approval, json!(approval), APPROVAL_TIMEOUT).await?;
        if response.approved { Ok(()) } else { Err("the user rejected it") }
    }
}

#[cfg(test)]
mod tests {
    use agac_agent::user_settings::UserSettings;
    use agac_workflow::config::ProjectLocation;

    use super::*;
    use crate::chat::files::SessionFiles;

    #[tokio::test(start_paused = true)]
    async fn an_approval_times_out_after_five_minutes_and_a_late_answer_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let files = SessionFiles::new(folder.path(), "a");
        files.create(None).unwrap();
        let session = Arc::new(ChatSession::load(files).unwrap());
        let stop = CancellationToken::new();
        let entry = SessionEntry::Navigate { path: String::new() };
        session.begin_work(entry, true, stop.clone()).unwrap();
        let settings = UserSettings::from_dir(folder.path());
        let location = ProjectLocation::discover(folder.path(), None);
        let mask = SecretMask::new(&settings, &location).unwrap();
        let prompter = UserPrompter::new(session.clone(), mask.into(), ChatSurface::Browser, stop);

        let start = tokio::time::Instant::now();
        let verdict = prompter.approve(&ApprovalRequest::default()).await;
        assert_eq!(verdict, Err("nobody answered in time"));
        assert_eq!(start.elapsed().as_secs(), 300);

        let prompt_id = session.entries()[1]["prompt"].as_str().unwrap().into();
        let late = PromptResponse { prompt_id, approved: true, ..PromptResponse::default() };
        assert!(session.respond(late).is_err());
    }
}
