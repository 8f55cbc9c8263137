//! Lets families through an action in input order, for actions where order matters.

use std::collections::HashMap;

use tokio::sync::oneshot;

use agac_workflow::plan::ActionId;

/// How many of its file's records have come to the action. `None` once an earlier record is still
/// undecided above, so that the count cannot be known yet.
pub(super) type FileRecordCount = Option<u64>;

pub(super) struct OrderingGate {
    /// For each ordered action, where the family admitted last will leave its count.
    last_receivers: HashMap<ActionId, Option<oneshot::Receiver<FileRecordCount>>>,
    current_file: Option<u64>,
}

pub(super) struct OrderingTurn {
    previous: Option<oneshot::Receiver<FileRecordCount>>,
    next: oneshot::Sender<FileRecordCount>,
    is_first_in_file: bool,
}

impl OrderingGate {
    pub(super) fn new(ordered: impl Iterator<Item = ActionId>) -> Self {
        Self { last_receivers: ordered.map(|action| (action, None)).collect(), current_file: None }
    }

    pub(super) fn issue_turns(&mut self, file: u64) -> HashMap<ActionId, OrderingTurn> {
        let opens_file = self.current_file.replace(file) != Some(file);
        let turns = self.last_receivers.iter_mut().map(|(&action, last)| {
            let (next, receiver) = oneshot::channel();
            (
                action,
                OrderingTurn {
                    previous: last.replace(receiver),
                    next,
                    is_first_in_file: opens_file,
                },
            )
        });
        turns.collect()
    }
}

impl OrderingTurn {
    pub(super) async fn wait(&mut self) -> FileRecordCount {
        let count = match self.previous.take() {
            Some(previous) => previous.await.unwrap_or(None),
            None => None,
        };
        if self.is_first_in_file { Some(0) } else { count }
    }

    pub(super) fn release(self, count: FileRecordCount) {
        // Nobody listens after the last family.
        let _ = self.next.send(count);
    }
}
