//! Streams a chat session to a client: its entries, its status, and the reply in progress.
//!
//! Each client has a position in the session and no queue, so a slow client misses no entry and
//! does not block the writer.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::session::{ChatSession, ReplyDraft, SessionState};

/// How often the session is checked for what another process has added.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What one client has been sent so far.
#[derive(Default)]
struct SessionCursor {
    entries_sent: usize,
    draft_sent: DraftPosition,
    last_status: Value,
}

/// A position in the reply in progress. The `epoch` changes whenever the draft is cleared.
#[derive(Clone, Copy, Default, PartialEq)]
struct DraftPosition {
    epoch: u64,
    text_bytes: usize,
    thinking_bytes: usize,
}

impl ChatSession {
    /// Skips the first `after` entries, and streams the rest and then every later change. The
    /// stream never ends.
    pub fn follow(self: Arc<Self>, after: u64) -> impl Stream<Item = Value> + Send + 'static {
        let cursor = SessionCursor { entries_sent: after as usize, ..SessionCursor::default() };
        let start = (self.changes.subscribe(), self, cursor);
        let batches = stream::unfold(start, async |(mut changes, session, mut cursor)| {
            loop {
                changes.mark_unchanged();
                let events = cursor.advance(&session.state());
                if !events.is_empty() {
                    return Some((stream::iter(events), (changes, session, cursor)));
                }
                // On a timeout, look again anyway: another process's writes send no signal.
                let _ = tokio::time::timeout(POLL_INTERVAL, changes.changed()).await;
            }
        });
        batches.flatten()
    }
}

impl SessionCursor {
    /// Returns the events that bring the client up to `state`.
    fn advance(&mut self, state: &SessionState) -> Vec<Value> {
        let unsent = (1..).zip(&state.entries).skip(self.entries_sent);
        let mut events: Vec<_> = unsent.map(|(seq, entry)| entry.to_client_json(seq)).collect();
        self.entries_sent = state.entries.len();
        let mut status = json!(state.summary);
        status["type"] = "status".into();
        if status != self.last_status || !events.is_empty() {
            events.push(status.clone());
            self.last_status = status;
        }
        events.extend(self.advance_draft(&state.draft));
        events
    }

    /// Returns a `delta` that extends the draft which the client has, or else the whole `draft`.
    fn advance_draft(&mut self, draft: &ReplyDraft) -> Option<Value> {
        let current = DraftPosition {
            epoch: draft.epoch,
            text_bytes: draft.text.len(),
            thinking_bytes: draft.thinking.len(),
        };
        let sent = std::mem::replace(&mut self.draft_sent, current);
        if sent == current {
            return None;
        }
        if sent.epoch == draft.epoch && sent.text_bytes + sent.thinking_bytes > 0 {
            let text = &draft.text[sent.text_bytes..];
            let thinking = &draft.thinking[sent.thinking_bytes..];
            return Some(json!({"type": "delta", "text": text, "thinking": thinking}));
        }
        Some(json!({"type": "draft", "text": draft.text, "thinking": draft.thinking}))
    }
}
