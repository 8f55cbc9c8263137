//! One row, as it is read from the store: a row of the workflow's input, or a group that a
//! `group_by` made.

use std::collections::BTreeMap;
use std::sync::Arc;

use agac_base::digest::Digest;
use agac_workflow::plan::{ActionId, GROUP_NAMESPACE};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::LazyJson;

pub type RowId = i64;

/// The owner of the calls that belong to no single row, such as those that all rows share.
pub const NO_ROW: RowId = 0;

/// The name that groups have in place of an input file's.
pub const GROUPS_FILE: &str = "groups";

/// A position holds the row's number in these low bits, and its row set above them.
const ROW_NUMBER_BITS: u32 = 40;

#[derive(Debug)]
pub struct InputRow {
    pub id: RowId,
    /// The row's place among all rows. The input comes first, and then each set of groups.
    pub position: u64,
    pub guid: Uuid,
    /// The id that the row was first stored under. Its calls and decisions are stored under it.
    pub(crate) first_guid: Uuid,
    /// Whether the row keeps its id when its content changes, as a keyed row and a group do.
    pub has_mutable_content: bool,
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
    /// The `origin` namespace, if the workflow reads it.
    pub(crate) origin: Option<LazyJson>,
    /// A digest of `data`, `origin`, `upstream_data` and the failures among `upstream_gaps`.
    pub digest: Digest,
}

impl InputRow {
    /// Returns a row with no content, which is not stored.
    pub(crate) fn empty(position: u64, file: &str, digest: Digest) -> Self {
        Self {
            id: NO_ROW,
            position,
            guid: Uuid::nil(),
            first_guid: Uuid::nil(),
            has_mutable_content: false,
            repeat_of: None,
            file: file.into(),
            file_index: 0,
            data: serde_json::json!({}).into(),
            source_mask: 0,
            upstream_data: None,
            upstream_gaps: UpstreamGaps::new(),
            origin: None,
            digest,
        }
    }

    /// Returns the position of the row that has this number, from 0, in its row set.
    pub(crate) fn position_of(row_set: Option<ActionId>, number: u64) -> u64 {
        row_set.map_or(0, |action| action as u64 + 1) << ROW_NUMBER_BITS | number
    }

    /// Does the reverse of [`Self::position_of`].
    pub(crate) fn split_position(position: u64) -> (Option<ActionId>, u64) {
        let row_set = ((position >> ROW_NUMBER_BITS) as usize).checked_sub(1);
        (row_set, position & ((1 << ROW_NUMBER_BITS) - 1))
    }

    /// Returns the action whose groups this row is one of, or `None` for a row of the input.
    pub fn row_set(&self) -> Option<ActionId> {
        Self::split_position(self.position).0
    }

    /// Returns the row's number in its row set, from 0.
    pub fn number(&self) -> u64 {
        Self::split_position(self.position).1
    }

    /// Whether the row stands in for groups that no run has worked out yet.
    pub fn is_placeholder(&self) -> bool {
        self.id == NO_ROW && self.row_set().is_some()
    }

    pub fn has_origin(&self) -> bool {
        self.origin.is_some()
    }

    /// Returns the namespace that holds the row's own data.
    pub fn namespace(&self) -> &'static str {
        if self.row_set().is_some() { GROUP_NAMESPACE } else { "source" }
    }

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
