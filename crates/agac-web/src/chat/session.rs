//! One conversation: its entries, the reply in progress, and the right to add to it.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::entry::{SessionEntry, message_history};
use super::files::{SessionFiles, SessionLock, SessionSummary};
use super::{ChatError, PromptResponse, locked};
use agac_base::text::truncate_chars;
use agac_llm::{CallTotals, ChatMessage, ReplyDelta};

const MAX_TITLE_CHARS: usize = 60;
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct ChatSession {
    files: SessionFiles,
    state: Mutex<SessionState>,
    pub(super) changes: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct SessionState {
    pub(super) summary: SessionSummary,
    pub(super) entries: Vec<SessionEntry>,
    /// How much of the file `entries` covers.
    file_offset: u64,
    pub(super) draft: ReplyDraft,
    /// While this process works on it.
    active_work: Option<(SessionLock, CancellationToken)>,
    /// The prompt that waits for an answer.
    pub(super) pending_prompt: Option<(String, oneshot::Sender<PromptResponse>)>,
}

/// The reply in progress. Within one `epoch` it only grows.
#[derive(Default)]
pub(super) struct ReplyDraft {
    pub(super) epoch: u64,
    pub(super) text: String,
    pub(super) thinking: String,
}

impl ReplyDraft {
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

    /// With what other processes have added.
    pub(super) fn state(&self) -> MutexGuard<'_, SessionState> {
        let mut state = locked(&self.state);
        // What is known stays readable. The next message meets the error again.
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
            && let Some(_held) = self.files.try_lock()?
        {
            self.recover(state)?;
        }
        Ok(())
    }

    fn read_from_disk(&self, state: &mut SessionState) -> Result<()> {
        state.summary = self.files.read_summary()?;
        self.files.read_entries(&mut state.file_offset, &mut state.entries)
    }

    /// For the holder: ends the work that a dead process left.
    fn recover(&self, state: &mut SessionState) -> Result<()> {
        self.read_from_disk(state)?;
        if !state.is_unfinished() {
            return Ok(());
        }
        let error = Some("agac ended before the work was finished".into());
        self.append(state, SessionEntry::Done { stopped: true, error })
    }

    fn append(&self, state: &mut SessionState, entry: SessionEntry) -> Result<()> {
        self.files.append_entry(&mut state.file_offset, &entry)?;
        if matches!(entry, SessionEntry::Reply(_) | SessionEntry::Done { .. }) {
            state.draft.take();
        }
        state.entries.push(entry);
        self.changes.send_replace(());
        Ok(())
    }

    pub fn summary(&self) -> SessionSummary {
        self.state().summary.clone()
    }

    pub fn entries(&self) -> Vec<Value> {
        (1..).zip(&self.state().entries).map(|(seq, entry)| entry.to_client_json(seq)).collect()
    }

    /// Stops the work, whichever process is doing it.
    pub fn cancel(&self) -> Result<()> {
        match &*self.state() {
            SessionState { active_work: Some((_, stop)), .. } => stop.cancel(),
            SessionState { summary, .. } if summary.working => self.files.request_stop()?,
            _ => {}
        }
        Ok(())
    }

    /// Ends when another process asks for a stop.
    pub(super) async fn wait_for_stop_request(&self) {
        while !self.files.take_stop_request() {
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
    }

    pub(super) fn has_message(&self, id: &str) -> bool {
        let is_it = |it: &SessionEntry| matches!(it, SessionEntry::User { id: Some(known), .. } if known == id);
        self.state().entries.iter().any(is_it)
    }

    /// Takes the session for the work on `message`, until [`Self::end`].
    pub(super) fn begin_work(
        &self,
        message: SessionEntry,
        stop: CancellationToken,
    ) -> Result<Vec<ChatMessage>, ChatError> {
        let mut state = locked(&self.state);
        let held = self.files.try_lock()?.ok_or(ChatError::Busy)?;
        self.recover(&mut state)?;
        // One from before was meant for other work.
        self.files.take_stop_request();
        if let SessionEntry::User { text, .. } = &message
            && state.summary.title.is_empty()
        {
            let words: Vec<_> = text.split_whitespace().take(MAX_TITLE_CHARS).collect();
            state.summary.title = truncate_chars(&words.join(" "), MAX_TITLE_CHARS).into();
        }
        state.summary.working = true;
        self.files.save_summary(&mut state.summary)?;
        self.append(&mut state, message)?;
        state.active_work = Some((held, stop));
        Ok(message_history(&state.entries))
    }

    pub(super) fn add_entry(&self, entry: SessionEntry) -> Result<()> {
        self.append(&mut locked(&self.state), entry)
    }

    pub(super) fn apply_delta(&self, delta: ReplyDelta) {
        let draft = &mut locked(&self.state).draft;
        match delta {
            ReplyDelta::Text(text) => draft.text += text,
            ReplyDelta::Thinking(text) => draft.thinking += text,
            ReplyDelta::Restart => drop(draft.take()),
        }
        self.changes.send_replace(());
    }

    pub(super) fn take_draft(&self) -> ReplyDraft {
        locked(&self.state).draft.take()
    }

    pub(super) fn add_spending(&self, spent: CallTotals) -> Result<()> {
        let summary = &mut locked(&self.state).summary;
        summary.add_spending(spent);
        self.files.save_summary(summary)
    }

    pub(super) fn end_work(&self, stopped: bool, error: Option<String>) {
        let (mut state, done) = (locked(&self.state), SessionEntry::Done { stopped, error });
        // On a full disk, those who follow must still learn that it is over, and why.
        if self.append(&mut state, done.clone()).is_err() {
            state.entries.push(done);
        }
        state.summary.working = false;
        let _ = self.files.save_summary(&mut state.summary);
        (state.active_work, state.pending_prompt) = (None, None);
        self.changes.send_replace(());
    }
}

impl SessionState {
    fn is_unfinished(&self) -> bool {
        !matches!(self.entries.last(), None | Some(SessionEntry::Done { .. }))
    }
}
