//! Follows a session. A follower has a position and no queue, so a slow one loses nothing and
//! holds nothing up.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::ChatSession;
use super::session::SessionState;

/// How often it looks for what another process has added.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct FeedCursor {
    entries_sent: usize,
    /// The epoch of the draft, and how much of its text and its thinking has been sent.
    draft_sent: (u64, usize, usize),
    last_status: Value,
}

impl ChatSession {
    /// The entries after the `after`th, then all that happens, for ever.
    pub fn follow(self: Arc<Self>, after: u64) -> impl Stream<Item = Value> + Send + 'static {
        let position = FeedCursor { entries_sent: after as usize, ..FeedCursor::default() };
        let start = (self.changes.subscribe(), self, position);
        let batches = stream::unfold(start, async |(mut changes, session, mut position)| {
            loop {
                changes.mark_unchanged();
                let items = position.advance(&session.state());
                if !items.is_empty() {
                    return Some((stream::iter(items), (changes, session, position)));
                }
                let _ = tokio::time::timeout(POLL_INTERVAL, changes.changed()).await;
            }
        });
        batches.flatten()
    }
}

impl FeedCursor {
    fn advance(
        &mut self,
        SessionState { entries, draft, summary, .. }: &SessionState,
    ) -> Vec<Value> {
        let new = (1..).zip(entries).skip(self.entries_sent);
        let mut items: Vec<_> = new.map(|(seq, entry)| entry.to_client_json(seq)).collect();
        self.entries_sent = entries.len();
        let mut status = json!(summary);
        status["type"] = "status".into();
        if status != self.last_status || !items.is_empty() {
            items.push(status.clone());
            self.last_status = status;
        }
        let now = (draft.epoch, draft.text.len(), draft.thinking.len());
        match std::mem::replace(&mut self.draft_sent, now) {
            before if before == now => {}
            (epoch, text, thinking) if epoch == draft.epoch && text + thinking > 0 => {
                let (text, thinking) = (&draft.text[text..], &draft.thinking[thinking..]);
                items.push(json!({"type": "delta", "text": text, "thinking": thinking}));
            }
            _ => {
                items.push(json!({"type": "draft", "text": draft.text, "thinking": draft.thinking}))
            }
        }
        items
    }
}
