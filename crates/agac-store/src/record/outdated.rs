//! Why a stored result is no longer what a run would give.

use serde::{Deserialize, Serialize};

use super::{ActionNode, Outcome, Task};

/// The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutdatedReason {
    Edited,
    /// The environment sends the action's calls to another server.
    Server,
    /// A file that the action's agent or one of its Python functions read has changed.
    Files,
    /// The run's state, a seed file that records choose, or the way that input is read has changed.
    SharedData,
    AutoApproved,
    /// Today's rules for what counts as a success would not give this outcome.
    Rules,
    /// The result rests on other records, which are outdated or have changed.
    Input,
}

impl OutdatedReason {
    /// Why `task` no longer holds for the action that `node` describes.
    pub(crate) fn for_task(task: &Task, node: &ActionNode) -> Option<Self> {
        if node.keeps_results() || matches!(task.outcome, Outcome::Dismissed { .. }) {
            return None;
        }
        let has_other_scope =
            task.notes.sent_context.is_some_and(|sent| sent != node.sends_context);
        if task.definition != node.definition || has_other_scope {
            return Some(Self::Edited);
        }
        let auto_approves = node.review.as_ref().is_some_and(|review| review.auto_approves);
        if task.notes.is_auto_approved() && !auto_approves {
            return Some(Self::AutoApproved);
        }
        task.outdated
    }

    /// Whether the store must keep the reason, because [`Self::of`] cannot work it out again.
    pub(crate) fn is_stored(self) -> bool {
        !matches!(self, Self::Edited | Self::AutoApproved)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Edited => "the action or its seed data has been edited since",
            Self::Server => "the action's calls now go to another server",
            Self::Files => "a file that the action read has changed",
            Self::SharedData => "the state, a seed file or an input setting has changed",
            Self::AutoApproved => "it was approved automatically, and no person has seen it",
            Self::Rules => "the rules for what counts as a success have changed",
            Self::Input => "the records that it rests on are outdated or have changed",
        }
    }
}
