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

pub(crate) use agreement::DifferingFields;
pub(crate) use course::{RunState, RunTask};
pub(crate) use data::LazyJson;
pub(crate) use envelope::{RecordEnvelope, TargetEnvelope};
pub(crate) use failed_input::FailedInput;
pub(crate) use family::{InputRow, NO_ROW, RowId, RowTree, TasksByPath, UpstreamGap, UpstreamGaps};
pub(crate) use graph::{ActionNode, WorkflowGraph};
pub(crate) use identity::{RecordPath, repeat_guid, row_guid};
pub(crate) use join::JoinResult;
pub(crate) use lineage::{ActionInput, Record, RecordState};
pub(crate) use outdated::OutdatedReason;
pub(crate) use step::{Disposition, RecordStep};
pub(crate) use tally::DispositionCounts;
pub(crate) use task::{
    AUTO_APPROVED_PREFIX, CallId, InvocationId, Leniency, ModelOrigin, Outcome, RecordFailure,
    RepromptSummary, Task, TaskNotes, TaskOutput,
};
