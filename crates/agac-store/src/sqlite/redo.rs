//! Records the user's requests for new answers, as with `--fresh` and `--rerun`.
//!
//! A request marks tasks with the id of the next invocation (command). Calls from before that
//! invocation no longer answer those tasks, but nothing is deleted, so a request can be withdrawn.

use anyhow::Result;
use rusqlite::params;

use super::calls::IS_MODEL_CALL_SQL;
use super::{Store, TaskKey, decisions};
use crate::record::{InvocationId, RowId};

impl Store {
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

    /// Withdraws the redo requests of `invocation` that it has not fulfilled.
    pub fn withdraw_redo(&self, invocation: InvocationId) -> Result<()> {
        self.connection.execute("UPDATE tasks SET redo = NULL WHERE redo = ?", [invocation])?;
        decisions::restore_reopened(&self.connection, invocation)
    }

    /// Whether any task is still to get the new answers that were asked for.
    pub fn has_pending_redo(&self) -> Result<bool> {
        Ok(self.connection.prepare("SELECT 1 FROM tasks WHERE redo NOT NULL")?.exists([])?)
    }

    /// Clears all requests. Call it after a run that left no work, when the marks that remain are
    /// on tasks that no record reaches.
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
