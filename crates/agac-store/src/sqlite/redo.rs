//! Records the user's requests for new answers, as with `--fresh` and `--rerun`.
//!
//! A request marks tasks with the id of the next invocation (command). Calls from before that
//! invocation no longer answer those tasks, but nothing is deleted, so a request can be withdrawn.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::calls::IS_MODEL_CALL_SQL;
use super::{RenewedActions, Store, StoredSetting, TaskKey, decisions};
use crate::record::{InvocationId, RowId};

/// The last invocation that finished a redo. Any mark from it or before is on a task that no record
/// reaches, and does not count as pending.
#[derive(Default, Serialize, Deserialize)]
struct LastFinishedRedo(InvocationId);

impl StoredSetting for LastFinishedRedo {
    const NAME: &str = "finished_redo";
}

impl Store {
    /// Asks the next invocation for new answers at these actions, in `rows` or in all the input.
    pub fn request_redo_of_actions(&self, actions: &[&str], rows: Option<&[RowId]>) -> Result<()> {
        let invocation = self.next_invocation_id()?;
        let rows = rows.map(serde_json::to_string).transpose()?;
        self.connection.execute(
            "UPDATE tasks SET redo = ?1
             WHERE redo IS NULL AND action IN (SELECT value FROM json_each(?2))
                 AND row IN present_rows
                 AND (?3 IS NULL OR row IN (SELECT value FROM json_each(?3)))",
            params![invocation, serde_json::to_string(actions)?, rows],
        )?;
        let mut renewed: RenewedActions = self.load_setting()?;
        for action in actions {
            renewed.0.insert((*action).to_owned(), invocation);
        }
        self.save_setting(&renewed)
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

    /// Withdraws the redo requests of `invocation` that it has not fulfilled.
    pub fn withdraw_redo(&self, invocation: InvocationId) -> Result<()> {
        self.connection.execute("UPDATE tasks SET redo = NULL WHERE redo = ?", [invocation])?;
        let mut renewed: RenewedActions = self.load_setting()?;
        renewed.0.retain(|_, requested| *requested != invocation);
        self.save_setting(&renewed)?;
        decisions::restore_reopened(&self.connection, invocation)
    }

    /// Whether any task is still to get the new answers that were asked for.
    pub fn has_pending_redo(&self) -> Result<bool> {
        let LastFinishedRedo(finished) = self.load_setting()?;
        Ok(self.connection.prepare("SELECT 1 FROM tasks WHERE redo > ?")?.exists([finished])?)
    }

    /// Clears all requests but those at `kept_actions`. Call it after a run that left no work, when
    /// the marks that remain are on tasks that no record reaches.
    pub fn finish_redo(&self, invocation: InvocationId, kept_actions: &[&str]) -> Result<()> {
        self.connection.execute(
            "UPDATE tasks SET redo = NULL
             WHERE redo NOT NULL AND action NOT IN (SELECT value FROM json_each(?))",
            [serde_json::to_string(kept_actions)?],
        )?;
        self.connection.execute("DELETE FROM reopened_decisions", [])?;
        if self.has_pending_redo()? {
            self.save_setting(&LastFinishedRedo(invocation))?;
        }
        Ok(())
    }

    /// Whether a model answered in `invocation`.
    pub fn has_answers_from(&self, invocation: InvocationId) -> Result<bool> {
        let sql =
            format!("SELECT 1 FROM calls WHERE invocation = ? AND live AND {IS_MODEL_CALL_SQL}");
        Ok(self.connection.prepare(&sql)?.exists([invocation])?)
    }
}
