//! What an action passes to the actions that depend on it, for one record path of one input row.

use std::sync::Arc;

use super::{Record, RecordPath};

/// What an action holds for one path. An action's entries cover all that descends from the row,
/// with no gaps, which lets a join tell a filtered record from one that has not come yet.
#[derive(Clone, Debug)]
pub(crate) enum PathEntry {
    Record(Arc<Record>),
    Excluded(RecordPath, ExclusionReason),
    Waiting(RecordPath),
}

/// Why there is no record at a path. Where branches disagree, the variant that is declared first is
/// used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExclusionReason {
    /// The record took another branch.
    OtherBranch,
    Filtered,
    OverLimit,
    /// A `take` had enough records before this row.
    NotNeeded,
    /// The row did not come from the input source that this branch reads.
    OtherSource,
}

impl PathEntry {
    pub(super) fn path(&self) -> &RecordPath {
        match self {
            Self::Record(record) => &record.identity.path,
            Self::Excluded(path, _) | Self::Waiting(path) => path,
        }
    }
}
