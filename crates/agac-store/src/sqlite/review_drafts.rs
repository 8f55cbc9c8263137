//! Stores, withdraws and finishes reviewers' decisions. Any process may do so, also while another
//! is running the workflow.
//!
//! These methods write through a connection of their own, so they also work on a store that was
//! opened for reading, whose snapshot does not change. Each changes all that it is given, or nothing.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::decisions::{
    DECISION_COLUMNS, STAGE_DRAFT, STAGE_FINISHED, decode_decision, delete_decision, find_decision,
};
use super::{ReviewDecision, ReviewSubject, Store};

/// A record to decide, with the decision that the reviewer saw on it.
pub struct SeenSubject<'a> {
    pub subject: &'a ReviewSubject,
    /// The version of that decision, or `None` if the record was undecided.
    pub decision_version: Option<&'a str>,
}

/// Why a reviewer's change was refused.
pub enum DecisionConflict {
    /// The review has been finished, or a run has used the decision.
    Locked,
    /// A record has this decision, which the reviewer has not seen.
    Decided(ReviewDecision),
    /// A record that the reviewer saw as decided is not.
    Undecided,
}

type DraftResult = Result<Result<(), DecisionConflict>>;

impl Store {
    /// Stores `decision` for all of `subjects`, or with `None` withdraws theirs.
    pub fn set_decisions(
        &self,
        action: &str,
        subjects: &[SeenSubject],
        decision: Option<&ReviewDecision>,
    ) -> DraftResult {
        self.write_drafts(|connection| {
            for seen in subjects {
                if let Err(conflict) = remove_seen(connection, action, seen, decision)? {
                    return Ok(Err(conflict));
                }
                if let Some(decision) = decision {
                    insert_draft(connection, self.run.id, action, seen.subject, decision)?;
                }
            }
            Ok(Ok(()))
        })
    }

    /// Withdraws the decisions on `subjects`, and brings back any that those had replaced.
    pub fn undo_decisions(&self, action: &str, subjects: &[SeenSubject]) -> DraftResult {
        self.write_drafts(|connection| {
            for seen in subjects {
                if let Err(conflict) = remove_seen(connection, action, seen, None)? {
                    return Ok(Err(conflict));
                }
                if let Some(replaced) = take_replaced(connection, action, seen)? {
                    insert_draft(connection, self.run.id, action, seen.subject, &replaced)?;
                }
            }
            Ok(Ok(()))
        })
    }

    /// Locks the decisions on `subjects`, which must all have one. A run then goes on with them.
    pub fn finish_review<'a>(
        &self,
        action: &str,
        subjects: impl IntoIterator<Item = &'a ReviewSubject>,
    ) -> DraftResult {
        self.write_drafts(|connection| {
            let mut lock = connection.prepare(
                "UPDATE decisions SET stage = max(stage, ?) WHERE row = ? AND action = ? AND key = ?",
            )?;
            for subject in subjects {
                if lock.execute(params![STAGE_FINISHED, subject.row, action, subject.key.0])? == 0 {
                    return Ok(Err(DecisionConflict::Undecided));
                }
            }
            Ok(Ok(()))
        })
    }

    /// Returns the decisions on `subject` that were replaced or withdrawn, oldest first.
    pub fn replaced_decisions(
        &self,
        action: &str,
        subject: &ReviewSubject,
    ) -> Result<Vec<ReviewDecision>> {
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT {DECISION_COLUMNS} FROM replaced_decisions
             WHERE row = ? AND action = ? AND key = ? ORDER BY rowid"
        ))?;
        let rows =
            select.query_map(params![subject.row, action, subject.key.0], decode_decision)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Commits `write` unless it meets a conflict. The commit is forced to the disk, since no run
    /// may be there to flush it.
    fn write_drafts(&self, write: impl FnOnce(&Connection) -> DraftResult) -> DraftResult {
        let mut connection = self.connect()?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let written = write(&transaction)?;
        if written.is_ok() {
            transaction.commit()?;
        }
        Ok(written)
    }
}

/// Sets a record's decision aside to make room for `successor`, if it is as the reviewer saw it.
fn remove_seen(
    connection: &Connection,
    action: &str,
    seen: &SeenSubject,
    successor: Option<&ReviewDecision>,
) -> DraftResult {
    let ReviewSubject { row, key, .. } = *seen.subject;
    let stored = find_decision(connection, row, action, key, STAGE_DRAFT)?;
    let stored_version = stored.as_ref().map(ReviewDecision::version);
    let is_as_seen = stored_version.as_deref() == seen.decision_version;
    match stored {
        Some(stored) if stored.is_locked => return Ok(Err(DecisionConflict::Locked)),
        Some(stored) if !is_as_seen => return Ok(Err(DecisionConflict::Decided(stored))),
        None if !is_as_seen => return Ok(Err(DecisionConflict::Undecided)),
        None => return Ok(Ok(())),
        Some(_) => {}
    }
    if keeps_replaced_decisions(connection)? {
        let sql = "INSERT INTO replaced_decisions
            SELECT *, ? FROM decisions WHERE row = ? AND action = ? AND key = ?";
        let replaced_by = successor.map(ReviewDecision::version);
        connection.prepare_cached(sql)?.execute(params![replaced_by, row, action, key.0])?;
    }
    delete_decision(connection, row, action, key).map(Ok)
}

/// Takes the decision that the seen one replaced out of those that were set aside.
fn take_replaced(
    connection: &Connection,
    action: &str,
    seen: &SeenSubject,
) -> Result<Option<ReviewDecision>> {
    if !keeps_replaced_decisions(connection)? {
        return Ok(None);
    }
    let mut delete = connection.prepare_cached(&format!(
        "DELETE FROM replaced_decisions WHERE row = ? AND action = ? AND key = ? AND replaced_by = ?
         RETURNING {DECISION_COLUMNS}"
    ))?;
    let values = params![seen.subject.row, action, seen.subject.key.0, seen.decision_version];
    Ok(delete.query_row(values, decode_decision).optional()?)
}

/// A version 1 store has no table for replaced decisions.
fn keeps_replaced_decisions(connection: &Connection) -> Result<bool> {
    Ok(connection.table_exists(Some("main"), "replaced_decisions")?)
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
