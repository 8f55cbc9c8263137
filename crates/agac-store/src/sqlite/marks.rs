//! Marks on stored tasks that are outdated, or for which new answers were asked.
//!
//! A mark deletes nothing. The task and its calls stay until a run has replaced them.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::calls::IS_MODEL_CALL_SQL;
use super::{Store, StoredSetting, TaskKey, decisions};
use crate::record::{ActionInput, ActionNode, InvocationId, OutdatedReason, RowId, Task};

/// The actions whose results may have been outdated by a change that no digest of theirs shows.
/// Readers take those results as outdated until a run has looked at them again.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct UncheckedActions(pub(super) BTreeMap<String, UncheckedMark>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct UncheckedMark {
    pub(super) reason: OutdatedReason,
    /// Tasks that this invocation or a later one wrote have seen the change.
    pub(super) invocation: InvocationId,
}

impl StoredSetting for UncheckedActions {
    const NAME: &str = "unchecked";
}

/// A reader's test of each stored task, for what only the present workflow can tell.
pub struct OutdatedCheck {
    pub test: Box<OutdatedTestFn>,
    /// Whether `outdated` reads the record's `source`.
    pub reads_source: bool,
}

type OutdatedTestFn = dyn Fn(&ActionNode, &ActionInput, &Task) -> Option<OutdatedReason> + Send;

impl Store {
    /// Has this reader take each task that fails `check` as outdated. It writes nothing.
    pub fn set_outdated_check(&mut self, check: OutdatedCheck) {
        self.outdated_check = Some(check);
    }

    /// Has the next run do all of the action's tasks again, from the stored calls that still fit.
    pub fn mark_outdated(&self, action: &str, reason: OutdatedReason) -> Result<()> {
        self.connection.execute(
            "UPDATE tasks SET outdated = ? WHERE action = ? AND outdated IS NULL",
            params![serde_json::to_string(&reason)?, action],
        )?;
        Ok(())
    }

    /// Has this reader take all of the action's results as outdated. It writes nothing.
    pub fn assume_outdated(&mut self, action: &str, reason: OutdatedReason) {
        let change = UncheckedMark { reason, invocation: InvocationId::MAX };
        self.assumed_outdated.0.insert(action.to_owned(), change);
    }

    /// Has readers take the results from before `invocation` as outdated, until
    /// [`Self::mark_checked`]. Unlike [`Self::outdate`], it makes no run do a task again.
    pub fn mark_unchecked(
        &self,
        action: &str,
        reason: OutdatedReason,
        invocation: InvocationId,
    ) -> Result<()> {
        self.mark_all_unchecked(&[(action, reason)], invocation)
    }

    /// As [`Self::mark_unchecked`], for each of these actions.
    pub fn mark_all_unchecked(
        &self,
        marks: &[(&str, OutdatedReason)],
        invocation: InvocationId,
    ) -> Result<()> {
        if marks.is_empty() {
            return Ok(());
        }
        let mut unchecked: UncheckedActions = self.load_setting()?;
        for &(action, reason) in marks {
            unchecked.0.insert(action.to_owned(), UncheckedMark { reason, invocation });
        }
        self.save_setting(&unchecked)
    }

    pub fn mark_checked(&self, action: &str) -> Result<()> {
        let mut unchecked: UncheckedActions = self.load_setting()?;
        if unchecked.0.remove(action).is_some() {
            self.save_setting(&unchecked)?;
        }
        Ok(())
    }

    /// Asks the next invocation for new answers at these actions, in `rows` or in all the input.
    pub fn request_redo_of_actions(&self, actions: &[&str], rows: Option<&[RowId]>) -> Result<()> {
        let rows = rows.map(serde_json::to_string).transpose()?;
        self.connection.execute(
            "UPDATE tasks SET redo = ?1
             WHERE redo IS NULL AND action IN (SELECT value FROM json_each(?2))
                 AND row IN (SELECT row FROM staged)
                 AND (?3 IS NULL OR row IN (SELECT value FROM json_each(?3)))",
            params![self.next_invocation_id()?, serde_json::to_string(actions)?, rows],
        )?;
        Ok(())
    }

    /// Asks the next invocation for new answers to these tasks.
    pub fn request_redo<'a>(&self, tasks: impl IntoIterator<Item = &'a TaskKey>) -> Result<()> {
        let invocation = self.next_invocation_id()?;
        let transaction = self.connection.unchecked_transaction()?;
        for key in tasks {
            transaction
                .prepare_cached(
                    "UPDATE tasks SET redo = ?
                     WHERE redo IS NULL AND row = ? AND action = ? AND path = ?",
                )?
                .execute(params![invocation, key.row, key.node.name, key.path.as_str()])?;
        }
        Ok(transaction.commit()?)
    }

    /// Takes back the requests of `invocation` that it has not met.
    pub fn withdraw_redo(&self, invocation: InvocationId) -> Result<()> {
        self.connection.execute("UPDATE tasks SET redo = NULL WHERE redo = ?", [invocation])?;
        decisions::restore_reopened(&self.connection, invocation)
    }

    /// Whether any task is still to get the new answers that were asked for.
    pub fn has_pending_redo(&self) -> Result<bool> {
        Ok(self.connection.prepare("SELECT 1 FROM tasks WHERE redo NOT NULL")?.exists([])?)
    }

    /// Call it after a run that left no work. The marks that remain are on tasks that no record
    /// reaches.
    pub fn finish_redo(&self) -> Result<()> {
        let sql =
            "UPDATE tasks SET redo = NULL WHERE redo NOT NULL; DELETE FROM reopened_decisions";
        Ok(self.connection.execute_batch(sql)?)
    }

    /// Whether a model answered in `invocation`.
    pub fn has_answers_from(&self, invocation: InvocationId) -> Result<bool> {
        let sql =
            format!("SELECT 1 FROM calls WHERE invocation = ? AND live AND {IS_MODEL_CALL_SQL}");
        Ok(self.connection.prepare(&sql)?.exists([invocation])?)
    }
}
