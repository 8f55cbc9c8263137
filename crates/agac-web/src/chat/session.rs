//! One chat session in memory: its entries, the reply in progress, and the prompt that waits for
//! the user. Several processes may have a session open. The process that works on a message holds
//! the session's lock and writes to its files. The others read new entries from those files.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_llm::{CallTotals, ChatMessage, ModelTurn, ReplyDelta};
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::entry::{SessionEntry, message_history};
use super::error::ChatError;
use super::files::{SessionFiles, SessionLock, SessionSummary};
use crate::mutex::locked;

const MAX_TITLE_CHARS: usize = 60;
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct ChatSession {
    files: SessionFiles,
    state: Mutex<SessionState>,
    /// This signals each change that this process makes, to wake the streams that follow the
    /// session.
    pub(super) changes: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct SessionState {
    pub(super) summary: SessionSummary,
    pub(super) entries: Vec<SessionEntry>,
    /// How many bytes of the entries file have been loaded into `entries`.
    file_offset: u64,
    pub(super) draft: ReplyDraft,
    /// This is set while this process works on a message.
    active_work: Option<ActiveChatWork>,
    pub(super) pending_prompt: Option<PendingPrompt>,
}

struct ActiveChatWork {
    _lock: SessionLock,
    stop: CancellationToken,
}

/// How the work on a message ended.
pub(super) enum ChatWorkOutcome {
    Finished,
    Stopped,
    Failed(String),
}

/// A question or a request for approval that waits for the user's response.
pub(super) struct PendingPrompt {
    pub(super) id: String,
    pub(super) sender: oneshot::Sender<PromptResponse>,
}

/// The user's response to a question or to a request for approval.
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
    /// Returns the choices and the free text, each on a line.
    pub(super) fn answer_text(&self) -> String {
        let parts = self.choices.iter().chain(&self.text).map(|part| part.trim());
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// The reply in progress. Within one `epoch` it only grows.
#[derive(Default)]
pub(super) struct ReplyDraft {
    pub(super) epoch: u64,
    pub(super) text: String,
    pub(super) thinking: String,
}

impl ReplyDraft {
    /// Returns the draft, and leaves an empty one of the next epoch.
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self { epoch: self.epoch + 1, ..Self::default() })
    }
}

impl ChatSession {
    pub(super) fn load(files: SessionFiles) -> Result<Self> {
        let session = Self { files, state: Mutex::default(), changes: watch::Sender::new(()) };
        session.refresh(&mut locked(&session.state))?;
        Ok(session)
    }

    /// Locks the state, after bringing it up to date with what other processes have added.
    pub(super) fn state(&self) -> MutexGuard<'_, SessionState> {
        let mut state = locked(&self.state);
        // After an error, the known entries stay readable. The next message reports the error.
        let _ = self.refresh(&mut state);
        state
    }

    fn refresh(&self, state: &mut SessionState) -> Result<()> {
        if state.active_work.is_some() {
            return Ok(());
        }
        self.read_from_disk(state)?;
        if !state.summary.working
            && state.is_unfinished()
            && let Some(_lock) = self.files.try_lock()?
        {
            self.recover(state)?;
        }
        Ok(())
    }

    fn read_from_disk(&self, state: &mut SessionState) -> Result<()> {
        state.summary = self.files.read_summary()?;
        self.files.read_entries(&mut state.file_offset, &mut state.entries)
    }

    /// Reads the files, and ends any work that a dead process left unfinished. The caller must hold
    /// the session's lock.
    fn recover(&self, state: &mut SessionState) -> Result<()> {
        self.read_from_disk(state)?;
        if !state.is_unfinished() {
            return Ok(());
        }
        if let Some(text) = self.files.read_draft(state.file_offset) {
            self.append(state, SessionEntry::Reply(ModelTurn { text, ..ModelTurn::default() }))?;
        }
        let error = Some("agac ended before the work was finished".into());
        self.append(state, SessionEntry::Done { stopped: true, error })
    }

    fn append(&self, state: &mut SessionState, entry: SessionEntry) -> Result<()> {
        self.files.append_entry(&mut state.file_offset, &entry)?;
        if matches!(entry, SessionEntry::Reply(_) | SessionEntry::Done { .. }) {
            self.clear_draft(state);
        }
        state.entries.push(entry);
        self.changes.send_replace(());
        Ok(())
    }

    fn clear_draft(&self, state: &mut SessionState) -> ReplyDraft {
        // A file that stays names an earlier entry, and is ignored.
        let _ = self.files.remove_draft();
        state.draft.take()
    }

    pub fn summary(&self) -> SessionSummary {
        self.state().summary.clone()
    }

    /// Returns the entries in the form that clients get.
    pub fn entries(&self) -> Vec<Value> {
        (1..).zip(&self.state().entries).map(|(seq, entry)| entry.to_client_json(seq)).collect()
    }

    /// Stops the work, whichever process is doing it.
    pub fn cancel(&self) -> Result<()> {
        let state = self.state();
        if let Some(work) = &state.active_work {
            work.stop.cancel();
        } else if state.summary.working {
            self.files.request_stop()?;
        }
        Ok(())
    }

    /// Turns on safe mode for the work that is under way, whichever process is doing it.
    pub fn turn_on_safe_mode(&self) -> Result<()> {
        let mut state = self.state();
        if state.summary.skips_approval {
            self.files.request_safe_mode()?;
            state.summary.skips_approval = false;
            self.changes.send_replace(());
        }
        Ok(())
    }

    /// Whether the work of this process must have risky tool calls approved now.
    pub(super) fn is_in_safe_mode(&self) -> bool {
        !self.state().summary.skips_approval || self.files.has_safe_mode_request()
    }

    /// Changes what the summary says of the work of this process, for clients and other processes.
    pub(super) fn update_status(&self, change: impl FnOnce(&mut SessionSummary)) {
        let summary = &mut locked(&self.state).summary;
        change(summary);
        // The status only informs, so the work goes on if it cannot be saved.
        let _ = self.files.save_summary(summary);
        self.changes.send_replace(());
    }

    /// Returns the id of the model that got the latest message.
    pub(super) fn last_model(&self) -> Option<String> {
        self.state().entries.iter().rev().find_map(|entry| match entry {
            SessionEntry::User { model, .. } => Some(model.clone()),
            _ => None,
        })
    }

    /// Hands the user's response to the agent that waits for it in this process.
    pub fn respond(&self, response: PromptResponse) -> Result<(), ChatError> {
        let pending = self.state().pending_prompt.take_if(|prompt| prompt.id == response.prompt_id);
        if let Some(prompt) = pending
            && prompt.sender.send(response).is_ok()
        {
            return Ok(());
        }
        let reason =
            "that prompt is not waiting here: it is over, or another agac process asked it";
        Err(ChatError::Invalid(UserError::invalid(reason)))
    }

    /// Returns when another process asks for a stop.
    pub(super) async fn wait_for_stop_request(&self) {
        while !self.files.take_stop_request() {
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
    }

    pub(super) fn has_message(&self, id: &str) -> bool {
        self.state().entries.iter().any(|entry| match entry {
            SessionEntry::User { id: stored_id, .. } => stored_id.as_deref() == Some(id),
            _ => false,
        })
    }

    /// Stores `message`, and locks the session until [`Self::end_work`]. Returns the conversation
    /// so far, for the model.
    pub(super) fn begin_work(
        &self,
        message: SessionEntry,
        safe_mode: bool,
        stop: CancellationToken,
    ) -> Result<Vec<ChatMessage>, ChatError> {
        let mut state = locked(&self.state);
        let lock = self.files.try_lock()?.ok_or(ChatError::Busy)?;
        self.recover(&mut state)?;
        self.files.clear_requests()?;
        if let SessionEntry::User { text, .. } = &message
            && state.summary.title.is_empty()
        {
            let words: Vec<_> = text.split_whitespace().take(MAX_TITLE_CHARS).collect();
            state.summary.title = truncate_chars(&words.join(" "), MAX_TITLE_CHARS).into();
        }
        state.summary.working = true;
        state.summary.skips_approval = !safe_mode;
        self.files.save_summary(&mut state.summary)?;
        self.append(&mut state, message)?;
        state.active_work = Some(ActiveChatWork { _lock: lock, stop });
        Ok(message_history(&state.entries))
    }

    pub(super) fn add_entry(&self, entry: SessionEntry) -> Result<()> {
        self.append(&mut locked(&self.state), entry)
    }

    /// Adds a piece of a streaming reply to the draft.
    pub(super) fn apply_delta(&self, delta: ReplyDelta) {
        let mut state = locked(&self.state);
        match delta {
            ReplyDelta::Text(text) => {
                state.draft.text += text;
                // The file serves only after a crash, so the reply goes on without it.
                let _ = self.files.append_draft(state.file_offset, text);
            }
            ReplyDelta::Thinking(text) => state.draft.thinking += text,
            ReplyDelta::Restart => {
                self.clear_draft(&mut state);
            }
        }
        self.changes.send_replace(());
    }

    pub(super) fn take_draft(&self) -> ReplyDraft {
        self.clear_draft(&mut locked(&self.state))
    }

    pub(super) fn add_spending(&self, spent: CallTotals) -> Result<()> {
        let summary = &mut locked(&self.state).summary;
        summary.add_spending(spent);
        self.files.save_summary(summary)
    }

    /// Records how the work ended, and releases the session's lock.
    pub(super) fn end_work(&self, outcome: ChatWorkOutcome) {
        let done = match outcome {
            ChatWorkOutcome::Finished => SessionEntry::Done { stopped: false, error: None },
            ChatWorkOutcome::Stopped => SessionEntry::Done { stopped: true, error: None },
            ChatWorkOutcome::Failed(error) => {
                SessionEntry::Done { stopped: false, error: Some(error) }
            }
        };
        let mut state = locked(&self.state);
        // On a full disk, clients must still learn that the work is over, and why.
        if self.append(&mut state, done.clone()).is_err() {
            state.entries.push(done);
        }
        state.summary.end_work();
        // If this fails, readers still see from the released lock that the work is over.
        let _ = self.files.save_summary(&mut state.summary);
        state.active_work = None;
        state.pending_prompt = None;
        self.changes.send_replace(());
    }
}

impl SessionState {
    /// Whether the last message has no `Done` entry yet.
    fn is_unfinished(&self) -> bool {
        !matches!(self.entries.last(), None | Some(SessionEntry::Done { .. }))
    }
}

/// Returns a random id of twelve hexadecimal digits, for a session or a prompt.
pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
