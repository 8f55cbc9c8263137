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
pub(crate) use course::{Course, Deed};
pub(crate) use data::Data;
pub(crate) use envelope::{Envelope, Published};
pub(crate) use failed_input::FailedInput;
pub(crate) use family::{Family, Gap, Gaps, NO_ROW, Row, RowId, Tasks};
pub(crate) use graph::{Graph, Node};
pub(crate) use identity::{RecordPath, repeat_guid, row_guid};
pub(crate) use join::Arrival;
pub(crate) use lineage::{Input, Record, State};
pub(crate) use outdated::Outdated;
pub(crate) use step::{Disposition, Step};
pub(crate) use tally::Tally;
pub(crate) use task::{
    AUTO_APPROVED, CallId, Failure, InvocationId, Leniency, Notes, Origin, Outcome, Output,
    Recovery, Task,
};
