//! What a record is: its identity, its ancestry, and how branches join.
//!
//! All of this is pure. The engine and every reader of the store derive records through the same
//! functions, so they cannot disagree.

mod agreement;
mod ancestry;
mod course;
mod data;
mod envelope;
mod failed_input;
mod family;
mod graph;
mod identity;
mod join;
mod lineage;
mod outdated;
mod step;
mod tally;
mod task;
#[cfg(test)]
mod tests;

pub use agreement::DifferingFields;
pub use course::{RunState, RunTask};
pub use data::LazyJson;
pub use envelope::{RecordEnvelope, TargetEnvelope};
pub use failed_input::FailedInput;
pub use family::{InputRow, NO_ROW, RowId, RowTree, TasksByPath, UpstreamGap, UpstreamGaps};
pub use graph::{ActionNode, WorkflowGraph};
pub use identity::RecordPath;
pub(crate) use identity::{repeat_guid, row_guid};
pub use join::JoinResult;
pub use lineage::{ActionInput, Record, RecordState};
pub use outdated::OutdatedReason;
pub use step::{Disposition, RecordStep};
pub use tally::DispositionCounts;
pub use task::{
    AUTO_APPROVED_PREFIX, CallId, InvocationId, Leniency, ModelOrigin, Outcome, RecordFailure,
    RepromptSummary, Task, TaskNotes, TaskOutput,
};
