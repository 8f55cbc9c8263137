//! Asks the person at a session, and takes the answer.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::entry::SessionEntry;
use super::{ChatError, ChatSession, new_id};
use agac_agent::{ApprovalRequest, Approver, SecretMask};

const APPROVAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// So that a question left open does not hold its session for ever.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default, Deserialize)]
pub struct PromptResponse {
    /// The id of the prompt that it answers.
    #[serde(rename = "prompt")]
    pub prompt_id: String,
    #[serde(default)]
    pub approved: bool,
    #[serde(default)]
    pub choices: Vec<String>,
    pub text: Option<String>,
}

impl PromptResponse {
    fn answer_text(&self) -> String {
        let words = self.choices.iter().chain(&self.text).map(|it| it.trim());
        words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

impl ChatSession {
    pub fn respond(&self, response: PromptResponse) -> Result<(), ChatError> {
        let pending =
            self.state().pending_prompt.take_if(|(prompt, _)| *prompt == response.prompt_id);
        pending.and_then(|(_, waiter)| waiter.send(response).ok()).ok_or_else(|| {
            let why =
                "that prompt is not waiting here: it is over, or another agac process asked it";
            ChatError::Invalid(why.into())
        })
    }
}

/// Shared by an agent and its sub-agents, whose prompts all come up in the one session.
pub(super) struct UserPrompter {
    session: Arc<ChatSession>,
    mask: Arc<SecretMask>,
    is_attended: bool,
    stop: CancellationToken,
    /// One prompt is shown at a time.
    prompt_lock: Mutex<()>,
}

impl UserPrompter {
    pub(super) fn new(
        session: Arc<ChatSession>,
        mask: Arc<SecretMask>,
        is_attended: bool,
        stop: CancellationToken,
    ) -> Self {
        Self { session, mask, is_attended, stop, prompt_lock: Mutex::new(()) }
    }

    pub(super) async fn ask_question(&self, question: Value) -> Result<String, &'static str> {
        Ok(self.ask(SessionEntry::Question, question, QUESTION_TIMEOUT).await?.answer_text())
    }

    async fn ask(
        &self,
        entry: fn(Map<String, Value>) -> SessionEntry,
        mut fields: Value,
        limit: Duration,
    ) -> Result<PromptResponse, &'static str> {
        const UNSAVED: &str = "the session cannot be saved";
        const STOPPED: &str = "the user stopped the work";
        let _turn = self.stop.run_until_cancelled(self.prompt_lock.lock()).await.ok_or(STOPPED)?;
        let (prompt, (sender, receiver)) = (new_id(), oneshot::channel());
        self.mask.apply_to_json(&mut fields);
        fields["prompt"] = json!(prompt);
        self.session.state().pending_prompt = self.is_attended.then(|| (prompt.clone(), sender));
        self.session
            .add_entry(entry(fields.as_object().cloned().unwrap_or_default()))
            .or(Err(UNSAVED))?;
        let response = tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(STOPPED),
            response = receiver => response.or(Err("it needs approval, and nobody is there to ask")),
            () = tokio::time::sleep(limit) => Err("nobody answered in time"),
        };
        self.session.state().pending_prompt = None;
        let approved = response.as_ref().is_ok_and(|response| response.approved);
        let text = response
            .as_ref()
            .map_or_else(|&why| why.into(), |it| self.mask.apply(&it.answer_text()));
        self.session
            .add_entry(SessionEntry::Answered { prompt, approved, text })
            .or(Err(UNSAVED))?;
        response
    }
}

impl Approver for UserPrompter {
    async fn approve(&self, approval: &ApprovalRequest) -> Result<(), &'static str> {
        let response = self.ask(SessionEntry::Approval, json!(approval), APPROVAL_TIMEOUT).await?;
        response.approved.then_some(()).ok_or("the user rejected it")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::files::SessionFiles;
    use agac_agent::user_settings::UserSettings;

    #[tokio::test(start_paused = true)]
    async fn five_minutes_of_silence_reject_and_a_late_answer_counts_for_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let files = SessionFiles::new(folder.path(), "a");
        files.create(None).unwrap();
        let (session, stop) =
            (Arc::new(ChatSession::load(files).unwrap()), CancellationToken::new());
        session.begin_work(SessionEntry::Navigate { path: String::new() }, stop.clone()).unwrap();
        let mask = SecretMask::new(
            &UserSettings::from_dir(folder.path()),
            &agac_workflow::config::ProjectLocation::discover(folder.path(), None),
        )
        .unwrap();
        let (desk, start) = (
            UserPrompter::new(session.clone(), mask.into(), true, stop),
            tokio::time::Instant::now(),
        );
        assert_eq!(desk.approve(&ApprovalRequest::default()).await, Err("nobody answered in time"));
        assert_eq!(start.elapsed().as_secs(), 300);
        let prompt = session.entries()[1]["prompt"].as_str().unwrap().into();
        assert!(
            session
                .respond(PromptResponse {
                    prompt_id: prompt,
                    approved: true,
                    ..PromptResponse::default()
                })
                .is_err()
        );
    }
}
