//! Reads reviewers' decisions to approve or reject records, and hands them to a run's tasks.
//! `review_drafts.rs` has what reviewers write.

use std::collections::HashMap;

use agac_base::digest::{Digest, DigestBuilder};
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use uuid::Uuid;

use super::{CallReader, Store};
use crate::record::{InvocationId, LazyJson, Outcome, RecordPath, RecordStep, RowId};

// A decision's `stage` only increases. Only a draft can be changed, and a task reads only a taken
// decision, so no task ever depends on one that has been withdrawn.

/// The reviewer may still change the decision.
pub(super) const STAGE_DRAFT: u8 = 0;
/// The reviewer has finished the review.
pub(super) const STAGE_FINISHED: u8 = 1;
/// A run has handed the decision to its tasks.
const STAGE_TAKEN: u8 = 2;

/// The columns that [`decode_decision`] reads.
pub(super) const DECISION_COLUMNS: &str =
    "approved, comment, reason, decided_by, decided_at, stage > 0";

/// What a decision is about: one record, with exactly the fields that were shown.
pub struct ReviewSubject {
    pub row: RowId,
    pub path: RecordPath,
    pub key: Digest,
}

impl ReviewSubject {
    pub fn compute_key(guid: Uuid, shown: &LazyJson) -> Digest {
        DigestBuilder::new().add_part(guid).add_part(shown.text()).finish()
    }

    /// Returns what a review's step shows to a reviewer, if it has shown anything.
    fn from_step(step: &RecordStep) -> Option<Self> {
        let input = step.join_result.input()?;
        let shown = step.task.as_ref()?.notes.review_fields.as_ref()?;
        Some(Self {
            row: input.row.id,
            path: input.identity.path.clone(),
            key: Self::compute_key(input.storage_guid(), shown),
        })
    }

    /// Returns what a review's step shows to a reviewer, if the step waits for a decision.
    pub fn from_waiting_step(step: &RecordStep) -> Option<Self> {
        let is_parked = matches!(step.task.as_ref()?.outcome, Outcome::Parked { .. });
        if is_parked { Self::from_step(step) } else { None }
    }
}

pub struct ReviewDecision {
    pub approved: bool,
    pub comment: String,
    pub reason: Option<String>,
    pub decided_by: String,
    pub decided_at: String,
    /// Whether the decision is no longer a draft, and so cannot be changed.
    pub is_locked: bool,
}

impl ReviewDecision {
    pub fn status(&self) -> &'static str {
        if self.approved { "approved" } else { "rejected" }
    }

    /// Returns a text that tells this decision from any that replaces it. The records that were
    /// decided together share it.
    pub fn version(&self) -> String {
        let Self { approved: _, comment, reason, decided_by, decided_at, is_locked: _ } = self;
        let mut digest = DigestBuilder::new();
        digest.add_part(self.status()).add_part(comment);
        digest.add_part(reason.as_deref().unwrap_or_default());
        digest.add_part(decided_by).add_part(decided_at).finish().to_string()
    }
}

pub(super) fn decode_decision(row: &rusqlite::Row) -> rusqlite::Result<ReviewDecision> {
    let (approved, comment, reason, decided_by, decided_at, is_locked) = row.try_into()?;
    Ok(ReviewDecision { approved, comment, reason, decided_by, decided_at, is_locked })
}

pub(super) fn find_decision(
    connection: &Connection,
    row: RowId,
    action: &str,
    key: Digest,
    min_stage: u8,
) -> Result<Option<ReviewDecision>> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT {DECISION_COLUMNS} FROM decisions
         WHERE row = ? AND action = ? AND key = ? AND stage >= ?"
    ))?;
    let found = select.query_row(params![row, action, key.0, min_stage], decode_decision);
    Ok(found.optional()?)
}

/// Sets a decision aside for the invocation `redo`, so that its record can be decided again.
pub(super) fn reopen_decision(
    connection: &Connection,
    redo: InvocationId,
    row: RowId,
    action: &str,
    key: Digest,
) -> Result<()> {
    let sql = "INSERT INTO reopened_decisions
        SELECT ?, * FROM decisions WHERE row = ? AND action = ? AND key = ?";
    connection.prepare_cached(sql)?.execute(params![redo, row, action, key.0])?;
    delete_decision(connection, row, action, key)
}

/// Brings back the decisions that were set aside for `redo`, unless new ones have been made.
pub(super) fn restore_reopened(connection: &Connection, redo: InvocationId) -> Result<()> {
    connection.execute(
        "INSERT OR IGNORE INTO decisions
         SELECT row, action, key, path, run, stage, approved, comment, reason, decided_by, decided_at
         FROM reopened_decisions WHERE redo = ?",
        [redo],
    )?;
    Ok(())
}

pub(super) fn delete_decision(
    connection: &Connection,
    row: RowId,
    action: &str,
    key: Digest,
) -> Result<()> {
    let sql = "DELETE FROM decisions WHERE row = ? AND action = ? AND key = ?";
    connection.prepare_cached(sql)?.execute(params![row, action, key.0])?;
    Ok(())
}

impl CallReader {
    /// Returns the decision that a task may use, if a run has taken one.
    pub fn decision(
        &self,
        row: RowId,
        action: &str,
        key: Digest,
    ) -> Result<Option<ReviewDecision>> {
        find_decision(&self.connection, row, action, key, STAGE_TAKEN)
    }
}

impl Store {
    /// Returns the decision on `subject`, even if it is only a draft.
    pub fn decision(
        &self,
        action: &str,
        subject: &ReviewSubject,
    ) -> Result<Option<ReviewDecision>> {
        find_decision(&self.connection, subject.row, action, subject.key, STAGE_DRAFT)
    }

    /// Returns the decision on what `step` has shown to a reviewer, even if it is only a draft.
    pub fn decision_on_step(
        &self,
        action: &str,
        step: &RecordStep,
    ) -> Result<Option<ReviewDecision>> {
        let Some(subject) = ReviewSubject::from_step(step) else { return Ok(None) };
        self.decision(action, &subject)
    }

    /// Returns whether each decided subject is approved, by its key.
    pub fn approvals(&self, action: &str) -> Result<HashMap<Digest, bool>> {
        let sql = "SELECT key, approved FROM decisions WHERE run = ? AND action = ?";
        let mut select = self.connection.prepare(sql)?;
        let rows = select
            .query_map(params![self.run.id, action], |row| Ok((Digest(row.get(0)?), row.get(1)?)));
        Ok(rows?.collect::<Result<_, _>>()?)
    }

    /// Whether any stored task waits for a review or a batch. It need not be in use.
    pub fn has_parked_tasks(&self) -> Result<bool> {
        let sql = r#"SELECT 1 FROM tasks WHERE outcome LIKE '{"parked"%'"#;
        Ok(self.connection.prepare(sql)?.exists([])?)
    }

    /// Whether a reviewer has finished the review, and no run has taken its decisions yet.
    pub fn is_review_finished(&self, action: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM decisions WHERE run = ? AND action = ? AND stage = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        Ok(select.exists(params![self.run.id, action, STAGE_FINISHED])?)
    }

    /// Hands the decisions of a finished review to the action's tasks.
    pub fn release_finished_decisions(&self, action: &str) -> Result<()> {
        self.release_decisions(action, STAGE_FINISHED)
    }

    /// Hands the decisions made so far to the action's tasks, also if the review is not finished.
    pub fn release_all_decisions(&self, action: &str) -> Result<()> {
        self.release_decisions(action, STAGE_DRAFT)
    }

    fn release_decisions(&self, action: &str, min_stage: u8) -> Result<()> {
        let sql = "UPDATE decisions SET stage = ?4
            WHERE run = ?1 AND action = ?2 AND stage >= ?3 AND stage < ?4";
        self.connection.execute(sql, params![self.run.id, action, min_stage, STAGE_TAKEN])?;
        Ok(())
    }
}
