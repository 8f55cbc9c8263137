//! One row of a workflow's input, as it is read from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use agac_base::digest::Digest;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::LazyJson;

pub type RowId = i64;

/// The owner of the calls that belong to no single row, such as those that all rows share.
pub const NO_ROW: RowId = 0;

#[derive(Debug)]
pub struct InputRow {
    pub id: RowId,
    /// The row's place in the whole input.
    pub position: u64,
    pub guid: Uuid,
    /// The id of the first row with the same content, if this row repeats one.
    pub(crate) repeat_of: Option<Uuid>,
    pub file: Arc<str>,
    pub file_index: u64,
    pub data: LazyJson,
    /// A bit for each of the plan's input sources that the row came from.
    pub source_mask: u64,
    /// The namespaces that the row brings from another workflow.
    pub(crate) upstream_data: Option<LazyJson>,
    pub upstream_gaps: UpstreamGaps,
    /// A digest of `data`, `upstream_data` and the failures among `upstream_gaps`.
    pub digest: Digest,
}

impl InputRow {
    /// Whether another workflow has yet to finish or redo what this row brings from there.
    pub fn is_waiting_on_upstream(&self) -> bool {
        self.upstream_gaps.values().any(|gap| *gap == UpstreamGap::Waiting)
    }
}

/// The actions of another workflow that have no current result for a row, by name.
pub type UpstreamGaps = BTreeMap<String, UpstreamGap>;

/// Why an action of another workflow has no current result for a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamGap {
    Failed {
        workflow: String,
        /// The action that failed, which may be earlier than the one that is read.
        action: String,
        reason: String,
    },
    /// The record is unfinished or outdated in the other workflow.
    Waiting,
}
