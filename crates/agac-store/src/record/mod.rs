//! What a record is: its identity, its ancestry, how branches join, and whether it is current.
//!
//! The store holds only input rows and tasks (one action's work on one record). The engine and
//! every reader derive records from those through the pure functions here, so they cannot disagree.

mod ancestry;
mod carry_over;
mod differing_fields;
mod disposition;
mod envelope;
mod failed_input;
mod field_comparison;
pub mod freshness;
mod graph;
mod identity;
mod input_row;
mod join;
mod key;
mod lazy_json;
mod lineage;
mod outdated;
mod path_entry;
mod row_key;
mod row_tree;
mod run_state;
mod special_digests;
mod step;
mod task;
#[cfg(test)]
mod tests;

pub use self::differing_fields::DifferingFields;
pub use self::disposition::{Disposition, DispositionCounts};
pub use self::envelope::{RecordEnvelope, TargetEnvelope};
pub use self::failed_input::FailedInput;
pub use self::graph::{ActionNode, WorkflowGraph};
pub use self::identity::RecordPath;
pub(crate) use self::identity::{repeat_guid, row_guid};
pub use self::input_row::{GROUPS_FILE, InputRow, NO_ROW, RowId, UpstreamGap, UpstreamGaps};
pub use self::join::JoinResult;
pub use self::key::{Key, comparable_text};
pub use self::lazy_json::LazyJson;
pub use self::lineage::{ActionInput, Record, RecordState};
pub use self::outdated::OutdatedReason;
pub use self::row_key::{RowKeyError, keyed_row_guid};
pub use self::row_tree::{RowTree, TasksByPath};
pub use self::run_state::{RunState, RunTask};
pub use self::special_digests::NOT_OBSERVED;
pub(crate) use self::special_digests::SPLITTERS_DEFINITION;
pub use self::step::RecordStep;
pub use self::task::{
    AUTO_APPROVED_PREFIX, CallId, InvocationId, Leniency, ModelOrigin, Outcome, RecordFailure,
    RepromptSummary, Task, TaskNotes, TaskOutput,
};
