//! The records that wait at one review action, with what has been decided of them.
//!
//! A "subject" identifies what is being decided: one record, with the field values under review.

use std::collections::HashMap;

use agac_base::digest::Digest;
use agac_store::record::{ActionNode, RecordStep, RowTree};
use agac_store::sqlite::ReviewSubject;
use agac_workflow::plan::Review;
use anyhow::Result;
use serde::Deserialize;

use super::requested_run::IndexedRun;
use crate::record_index::RecordIndexEntry;
use crate::response::RouteError;

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(super) enum DecisionStatus {
    Approved,
    Rejected,
    Undecided,
}

pub(super) type WaitingRecord<'a> = (&'a RecordIndexEntry, &'a ReviewSubject);

pub(super) struct ReviewQueue<'a> {
    run: &'a IndexedRun,
    pub(super) node: &'a ActionNode,
    pub(super) review: &'a Review,
    pub(super) waiting: Vec<WaitingRecord<'a>>,
    /// Whether each decided record is approved, by the key of its subject.
    approvals: HashMap<Digest, bool>,
}

impl<'a> ReviewQueue<'a> {
    pub(super) fn load(run: &'a IndexedRun, action: &str) -> Result<Self, RouteError> {
        let node = run.find_node(action)?;
        let Some(review) = &node.review else {
            return Err(RouteError::not_found("that action is no review"));
        };
        let waiting = run.index.actions[node.id].awaiting_review().collect();
        Ok(Self { run, node, review, waiting, approvals: run.store.approvals(action)? })
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &'a ReviewSubject> {
        self.waiting.iter().map(|(_, subject)| *subject)
    }

    pub(super) fn subjects_with_status(
        &self,
        status: DecisionStatus,
    ) -> impl Iterator<Item = &'a ReviewSubject> {
        self.subjects().filter(move |subject| self.status_of(subject) == status)
    }

    pub(super) fn status_of(&self, subject: &ReviewSubject) -> DecisionStatus {
        match self.approvals.get(&subject.key) {
            Some(true) => DecisionStatus::Approved,
            Some(false) => DecisionStatus::Rejected,
            None => DecisionStatus::Undecided,
        }
    }

    /// Returns a text that changes whenever the undecided records or their values do.
    pub(super) fn edition(&self) -> String {
        let undecided = self.subjects_with_status(DecisionStatus::Undecided);
        let keys = undecided.map(|subject| u128::from_le_bytes(subject.key.0));
        format!("{:x}", keys.fold(0, u128::wrapping_add))
    }

    pub(super) fn position_of(&self, key: &str) -> Option<usize> {
        let key = u128::from_str_radix(key, 16).ok()?.to_be_bytes();
        self.subjects().position(|subject| subject.key.0 == key)
    }

    /// Returns the first undecided record from `start` on, or else the first before it.
    pub(super) fn first_undecided_from(&self, start: usize) -> Option<usize> {
        let is_undecided = |&position: &usize| {
            self.status_of(self.waiting[position].1) == DecisionStatus::Undecided
        };
        (start..self.waiting.len()).chain(0..start).find(is_undecided)
    }

    /// Reads each of `records` from the store, and calls `read` with those that still wait with the
    /// same values. The index that they come from may be stale.
    pub(super) fn read_current<T>(
        &self,
        records: &[WaitingRecord<'a>],
        read: impl Fn(WaitingRecord<'a>, &RowTree, &RecordStep) -> Result<T>,
    ) -> Result<Vec<T>> {
        let graph = &self.run.index.graph;
        let mut trees = self.run.store.row_trees(graph)?;
        let mut results = Vec::new();
        for &(entry, subject) in records {
            let Some(tree) = trees.read_at(graph, entry.row_position)? else { continue };
            let Some(step) = entry.find_step(&tree, self.node) else { continue };
            if ReviewSubject::from_waiting_step(step).is_some_and(|now| now.key == subject.key) {
                results.push(read((entry, subject), &tree, step)?);
            }
        }
        Ok(results)
    }
}
