//! Lets input rows through an action in input order, for the actions where order matters, such as
//! those with a `record_limit`. Each row waits for the one before it, which hands on the count of
//! its file's records so far.

use std::collections::HashMap;

use agac_workflow::plan::ActionId;
use tokio::sync::oneshot;

/// How many of the current file's records have reached the action. It is `None` if an earlier
/// record is still waiting at an action above, so that the count cannot be known yet.
pub(super) type FileRecordCount = Option<u64>;

/// Puts the rows of one pass in line, at each ordered action.
pub(super) struct OrderingGate {
    /// For each ordered action, the channel on which the most recently admitted row will send its
    /// count.
    last_receivers: HashMap<ActionId, Option<oneshot::Receiver<FileRecordCount>>>,
    current_file: Option<u64>,
}

/// One row's place in the line at one action.
pub(super) struct OrderingTurn {
    previous: Option<oneshot::Receiver<FileRecordCount>>,
    next: oneshot::Sender<FileRecordCount>,
    is_first_in_file: bool,
}

impl OrderingGate {
    pub(super) fn new(ordered: impl Iterator<Item = ActionId>) -> Self {
        Self { last_receivers: ordered.map(|action| (action, None)).collect(), current_file: None }
    }

    /// Puts the next row, which belongs to `file`, at the end of each action's line.
    pub(super) fn issue_turns(&mut self, file: u64) -> HashMap<ActionId, OrderingTurn> {
        let is_first_in_file = self.current_file.replace(file) != Some(file);
        let mut turns = HashMap::with_capacity(self.last_receivers.len());
        for (&action, last_receiver) in &mut self.last_receivers {
            let (next, receiver) = oneshot::channel();
            let previous = last_receiver.replace(receiver);
            turns.insert(action, OrderingTurn { previous, next, is_first_in_file });
        }
        turns
    }
}

impl OrderingTurn {
    /// Waits until the row before this one has released its turn, and returns the count so far.
    pub(super) async fn wait(&mut self) -> FileRecordCount {
        let count = match self.previous.take() {
            // If the previous row dropped its turn without releasing it, the count is unknown.
            Some(previous) => previous.await.unwrap_or(None),
            None => None,
        };
        if self.is_first_in_file { Some(0) } else { count }
    }

    /// Lets the next row go on.
    pub(super) fn release(self, count: FileRecordCount) {
        // Nobody listens after the last row.
        let _ = self.next.send(count);
    }
}
