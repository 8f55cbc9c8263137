//! Stores reviewers' decisions to approve or reject records. Any process may store one, also while
//! another is running the workflow.

use std::collections::HashMap;

use agac_base::digest::{Digest, DigestBuilder};
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use uuid::Uuid;

use super::{CallReader, Store};
use crate::record::{InvocationId, LazyJson, RecordPath, RowId};

// A decision's `stage` only increases. Only a draft can be changed, and a task reads only a taken
// decision, so no task ever depends on one that has been withdrawn.

/// The reviewer may still change the decision.
const STAGE_DRAFT: u8 = 0;
/// The reviewer has finished the review.
const STAGE_FINISHED: u8 = 1;
/// A run has handed the decision to its tasks.
const STAGE_TAKEN: u8 = 2;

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
}

fn find_decision(
    connection: &Connection,
    row: RowId,
    action: &str,
    key: Digest,
    min_stage: u8,
) -> Result<Option<ReviewDecision>> {
    let mut select = connection.prepare_cached(
        "SELECT approved, comment, reason, decided_by, decided_at, stage > 0 FROM decisions
         WHERE row = ? AND action = ? AND key = ? AND stage >= ?",
    )?;
    let found = select.query_row(params![row, action, key.0, min_stage], |row| {
        let (approved, comment, reason, decided_by, decided_at, is_locked) = row.try_into()?;
        Ok(ReviewDecision { approved, comment, reason, decided_by, decided_at, is_locked })
    });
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

fn insert_draft(
    connection: &Connection,
    run: i64,
    action: &str,
    subject: &ReviewSubject,
    decision: &ReviewDecision,
) -> Result<()> {
    let ReviewDecision { approved, comment, reason, decided_by, decided_at, is_locked: _ } =
        decision;
    let sql = "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    connection.prepare_cached(sql)?.execute(params![
        subject.row,
        action,
        subject.key.0,
        subject.path.as_str(),
        run,
        STAGE_DRAFT,
        approved,
        comment,
        reason,
        decided_by,
        decided_at
    ])?;
    Ok(())
}

fn delete_decision(connection: &Connection, row: RowId, action: &str, key: Digest) -> Result<()> {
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

    /// Returns whether each decided subject is approved, by its key.
    pub fn approvals(&self, action: &str) -> Result<HashMap<Digest, bool>> {
        let sql = "SELECT key, approved FROM decisions WHERE run = ? AND action = ?";
        let mut select = self.connection.prepare(sql)?;
        let rows = select
            .query_map(params![self.run.id, action], |row| Ok((Digest(row.get(0)?), row.get(1)?)));
        Ok(rows?.collect::<Result<_, _>>()?)
    }

    /// Stores `decision` for all of `subjects`, or with `None` withdraws theirs. If one of them is
    /// locked, it changes nothing and returns false. It writes through its own connection, so it
    /// also works on a store that was opened for reading, whose snapshot does not change.
    pub fn set_decisions(
        &self,
        action: &str,
        subjects: &[&ReviewSubject],
        decision: Option<&ReviewDecision>,
    ) -> Result<bool> {
        let mut connection = self.durable_connection()?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for subject in subjects {
            let ReviewSubject { row, key, .. } = subject;
            if find_decision(&transaction, *row, action, *key, STAGE_FINISHED)?.is_some() {
                return Ok(false);
            }
            delete_decision(&transaction, *row, action, *key)?;
            if let Some(decision) = decision {
                insert_draft(&transaction, self.run.id, action, subject, decision)?;
            }
        }
        transaction.commit()?;
        Ok(true)
    }

    /// Tells a run that waits for this review to go on.
    pub fn finish_review(&self, action: &str) -> Result<()> {
        self.advance_decision_stage(&self.durable_connection()?, action, STAGE_FINISHED)
    }

    pub fn is_review_finished(&self, action: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM decisions WHERE run = ? AND action = ? AND stage = ?";
        Ok(self.connection.prepare_cached(sql)?.exists(params![
            self.run.id,
            action,
            STAGE_FINISHED
        ])?)
    }

    /// Hands the decisions made so far to the action's tasks.
    pub fn release_decisions_to_tasks(&self, action: &str) -> Result<()> {
        self.advance_decision_stage(&self.connection, action, STAGE_TAKEN)
    }

    fn advance_decision_stage(
        &self,
        connection: &Connection,
        action: &str,
        stage: u8,
    ) -> Result<()> {
        let sql = "UPDATE decisions SET stage = ?3 WHERE run = ?1 AND action = ?2 AND stage < ?3";
        connection.execute(sql, params![self.run.id, action, stage])?;
        Ok(())
    }

    /// Opens a connection that forces each commit to the disk, since no run may be there to flush
    /// it.
    fn durable_connection(&self) -> Result<Connection> {
        let connection = self.connect()?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(connection)
    }
}
