//! The answer to the question whether a stored result is current.

use crate::record::OutdatedReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Freshness {
    /// None of the given facts makes the result stale.
    Current,
    Stale(StaleReason),
}

/// Why a stored result cannot be reused as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaleReason {
    /// The result is outdated for a reason that readers are shown.
    Outdated(OutdatedReason),
    /// The task was done on another record than the one that is now at its path.
    OtherRecord,
    /// The user asked for new answers, as with `--fresh` or `--rerun`.
    RedoRequested,
    /// The work has no result yet. It is parked until an answer comes, or, for a run task, it
    /// failed or was cut short.
    Unfinished,
    /// The record was past a limit, so the action never worked on it.
    NeverRun,
    /// The action has a result for the record, which is now past a limit, or may be.
    NotWithinLimit,
    /// The action depends on the run's state, which the task's digests do not cover.
    DependsOnRunState,
    /// The store was upgraded, and guards and `drop` lists must be applied once more.
    GuardsRetested,
    /// The action sees more than the record, so only a comparison of its view can tell.
    ViewMayDiffer,
    /// The part of the record that the action sees has changed.
    ViewChanged,
    /// The definition, the state or the records behind a run task have changed.
    RunInputChanged,
}

impl Freshness {
    pub fn is_current(self) -> bool {
        self == Self::Current
    }

    /// Returns the reason to show to a reader, if the result is outdated.
    pub fn outdated_reason(self) -> Option<OutdatedReason> {
        match self {
            Self::Stale(StaleReason::Outdated(reason)) => Some(reason),
            Self::Stale(_) | Self::Current => None,
        }
    }
}
