//! The reasons that readers are shown for a stored result that is no longer what a run would give.
//! The `freshness` module decides which one applies.

use serde::{Deserialize, Serialize};

/// Why a result is outdated. The variants' names are part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutdatedReason {
    /// The action's definition has changed.
    Edited,
    /// The environment sends the action's calls to another server.
    Server,
    /// A file that the action's agent or one of its Python functions read has changed.
    Files,
    /// The run's state, a seed file that records choose, or the way that input is read has changed.
    SharedData,
    /// A review approved the record automatically, and now asks a person.
    AutoApproved,
    /// The present rules for what counts as a success would not give this outcome.
    Rules,
    /// The result depends on other records, which are outdated or have changed.
    Input,
    /// The record was gone, and its answer went to another that made the same request.
    AnswerMoved,
}

impl OutdatedReason {
    /// Whether the store must keep the reason, because it cannot be worked out again when the task
    /// is read.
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
            Self::AnswerMoved => "its answer now serves another record",
        }
    }
}
