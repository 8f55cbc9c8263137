//! Notes the input rows and the groups that leave a run, so that `agac diff` can list the outputs
//! that went with them.

use anyhow::Result;
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::Store;
use crate::record::{InvocationId, Outcome};

/// Selects the entries of a table with a `row` column whose row is neither in the input nor a group.
const IS_ABSENT_SQL: &str = "NOT EXISTS (SELECT 1 FROM staged WHERE staged.row = gone.row)
    AND NOT EXISTS (SELECT 1 FROM group_rows WHERE group_rows.row = gone.row)";

/// A set of rows that is about to be replaced.
pub(super) enum ReplacedRows<'a> {
    Input,
    /// The groups of this name.
    Groups(&'a str),
}

/// A stored task of a row that has left the run.
pub struct DepartedTask {
    pub row_guid: Uuid,
    pub action: String,
    pub outcome: Outcome,
}

/// Remembers the rows as they are, for [`note_departed_rows`].
pub(super) fn remember_rows(connection: &Connection, rows: ReplacedRows) -> Result<()> {
    connection.execute_batch(
        "CREATE TEMP TABLE IF NOT EXISTS rows_before (row INTEGER PRIMARY KEY);
         DELETE FROM rows_before",
    )?;
    match rows {
        ReplacedRows::Input => {
            connection.execute("INSERT INTO rows_before SELECT row FROM staged", [])?
        }
        ReplacedRows::Groups(name) => connection.execute(
            "INSERT INTO rows_before SELECT row FROM group_rows WHERE grouping = ?",
            [name],
        )?,
    };
    Ok(())
}

/// Notes those of the remembered rows that are gone now.
pub(super) fn note_departed_rows(connection: &Connection, invocation: InvocationId) -> Result<()> {
    let sql = format!(
        "INSERT OR REPLACE INTO departed_rows
         SELECT row, ? FROM rows_before AS gone WHERE {IS_ABSENT_SQL}"
    );
    connection.execute(&sql, [invocation])?;
    Ok(())
}

impl Store {
    /// Returns the tasks, from before the latest run, of the rows that have left since it began.
    pub fn departed_tasks(&self) -> Result<impl Iterator<Item = Result<DepartedTask>> + '_> {
        let sql = format!(
            "SELECT tasks.rowid FROM departed_rows AS gone JOIN tasks USING (row), runs
             WHERE runs.id = ? AND gone.invocation >= changes_since
                 AND tasks.invocation < changes_since AND {IS_ABSENT_SQL}
             ORDER BY gone.row, tasks.rowid"
        );
        let mut select = self.connection.prepare(&sql)?;
        let ids: Vec<i64> =
            select.query_map([self.run.id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(ids.into_iter().map(|id| self.load_departed_task(id)))
    }

    fn load_departed_task(&self, id: i64) -> Result<DepartedTask> {
        let mut select = self.connection.prepare_cached(
            "SELECT guid, action, outcome FROM tasks JOIN rows ON rows.id = row
             WHERE tasks.rowid = ?",
        )?;
        let (guid, action, outcome): (_, _, String) =
            select.query_row(params![id], |row| row.try_into())?;
        let outcome = serde_json::from_str(&outcome)?;
        Ok(DepartedTask { row_guid: Uuid::from_bytes(guid), action, outcome })
    }
}
