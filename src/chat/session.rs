//! One conversation: its entries, the reply in progress, and the right to add to it.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::entry::{Entry, history};
use super::files::{Files, Held, Summary};
use super::{Refusal, Response, locked};
use crate::text::clipped;
use crate::vendors::{Delta, Message, Spent};

const TITLE_CHARACTERS: usize = 60;
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct Session {
    files: Files,
    state: Mutex<State>,
    pub(super) changes: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) summary: Summary,
    pub(super) entries: Vec<Entry>,
    /// How much of the file `entries` covers.
    offset: u64,
    pub(super) draft: Draft,
    /// While this process works on it.
    work: Option<(Held, CancellationToken)>,
    /// The prompt that waits for an answer.
    pub(super) pending: Option<(String, oneshot::Sender<Response>)>,
}

/// The reply in progress. Within one `epoch` it only grows.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) epoch: u64,
    pub(super) text: String,
    pub(super) thinking: String,
}

impl Draft {
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self { epoch: self.epoch + 1, ..Self::default() })
    }
}

impl Session {
    pub(super) fn load(files: Files) -> Result<Self> {
        let session = Self { files, state: Mutex::default(), changes: watch::Sender::new(()) };
        session.refresh(&mut locked(&session.state))?;
        Ok(session)
    }

    /// With what other processes have added.
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        let mut state = locked(&self.state);
        // What is known stays readable. The next message meets the error again.
        let _ = self.refresh(&mut state);
        state
    }

    fn refresh(&self, state: &mut State) -> Result<()> {
        if state.work.is_some() {
            return Ok(());
        }
        self.read(state)?;
        if !state.summary.working
            && state.is_unfinished()
            && let Some(_held) = self.files.hold()?
        {
            self.recover(state)?;
        }
        Ok(())
    }

    fn read(&self, state: &mut State) -> Result<()> {
        state.summary = self.files.summary()?;
        self.files.read(&mut state.offset, &mut state.entries)
    }

    /// For the holder: ends the work that a dead process left.
    fn recover(&self, state: &mut State) -> Result<()> {
        self.read(state)?;
        if !state.is_unfinished() {
            return Ok(());
        }
        let error = Some("agac ended before the work was finished".into());
        self.append(state, Entry::Done { stopped: true, error })
    }

    fn append(&self, state: &mut State, entry: Entry) -> Result<()> {
        self.files.append(&mut state.offset, &entry)?;
        if matches!(entry, Entry::Reply(_) | Entry::Done { .. }) {
            state.draft.take();
        }
        state.entries.push(entry);
        self.changes.send_replace(());
        Ok(())
    }

    pub(crate) fn summary(&self) -> Summary {
        self.state().summary.clone()
    }

    pub(crate) fn entries(&self) -> Vec<Value> {
        (1..).zip(&self.state().entries).map(|(seq, entry)| entry.shown(seq)).collect()
    }

    /// Stops the work, whichever process is doing it.
    pub(crate) fn cancel(&self) -> Result<()> {
        match &*self.state() {
            State { work: Some((_, stop)), .. } => stop.cancel(),
            State { summary, .. } if summary.working => self.files.ask_to_stop()?,
            _ => {}
        }
        Ok(())
    }

    /// Ends when another process asks for a stop.
    pub(super) async fn stop_request(&self) {
        while !self.files.take_stop_request() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub(super) fn has_message(&self, id: &str) -> bool {
        let is_it = |it: &Entry| matches!(it, Entry::User { id: Some(known), .. } if known == id);
        self.state().entries.iter().any(is_it)
    }

    /// Takes the session for the work on `message`, until [`Self::end`].
    pub(super) fn begin(
        &self,
        message: Entry,
        stop: CancellationToken,
    ) -> Result<Vec<Message>, Refusal> {
        let mut state = locked(&self.state);
        let held = self.files.hold()?.ok_or(Refusal::Busy)?;
        self.recover(&mut state)?;
        // One from before was meant for other work.
        self.files.take_stop_request();
        if let Entry::User { text, .. } = &message
            && state.summary.title.is_empty()
        {
            let words: Vec<_> = text.split_whitespace().take(TITLE_CHARACTERS).collect();
            state.summary.title = clipped(&words.join(" "), TITLE_CHARACTERS).into();
        }
        state.summary.working = true;
        self.files.save(&mut state.summary)?;
        self.append(&mut state, message)?;
        state.work = Some((held, stop));
        Ok(history(&state.entries))
    }

    pub(super) fn add(&self, entry: Entry) -> Result<()> {
        self.append(&mut locked(&self.state), entry)
    }

    pub(super) fn stream(&self, delta: Delta) {
        let draft = &mut locked(&self.state).draft;
        match delta {
            Delta::Text(text) => draft.text += text,
            Delta::Thinking(text) => draft.thinking += text,
            Delta::Restart => drop(draft.take()),
        }
        self.changes.send_replace(());
    }

    pub(super) fn take_draft(&self) -> Draft {
        locked(&self.state).draft.take()
    }

    pub(super) fn charge(&self, spent: Spent) -> Result<()> {
        let summary = &mut locked(&self.state).summary;
        summary.charge(spent);
        self.files.save(summary)
    }

    pub(super) fn end(&self, stopped: bool, error: Option<String>) {
        let (mut state, done) = (locked(&self.state), Entry::Done { stopped, error });
        // On a full disk, those who follow must still learn that it is over, and why.
        if self.append(&mut state, done.clone()).is_err() {
            state.entries.push(done);
        }
        state.summary.working = false;
        let _ = self.files.save(&mut state.summary);
        (state.work, state.pending) = (None, None);
        self.changes.send_replace(());
    }
}

impl State {
    fn is_unfinished(&self) -> bool {
        !matches!(self.entries.last(), None | Some(Entry::Done { .. }))
    }
}
