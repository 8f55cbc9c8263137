//! Notes the input rows and the groups that leave a run or come back to it, so that `agac diff` can
//! list the outputs that went with them. Their tasks stay in the store either way.

use std::collections::HashSet;

use agac_base::digest::Digest;
use anyhow::Result;
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::Store;
use crate::record::{GROUPS_FILE, InputRow, InvocationId, LazyJson, RowId, RowTree, WorkflowGraph};

/// Selects each row's first change since the latest run began. The parameter is the run.
const SELECT_FIRST_CHANGES: &str = "
    SELECT row, was_present, grouping, feeds, min(invocation) FROM presence_changes, runs
    WHERE runs.id = ? AND invocation >= changes_since GROUP BY row";
/// Selects the groups of the name `?1`, or the input's rows if that is null.
const SELECT_PRESENT_ROWS: &str = "
    SELECT row, feeds FROM staged WHERE ?1 IS NULL
    UNION ALL SELECT row, 0 FROM group_rows WHERE grouping = ?1";

/// A row that was in the run before the latest one, and is gone.
struct DepartedRow {
    id: RowId,
    grouping: Option<String>,
    source_mask: i64,
}

/// Copies the groups of this name, or else the input's rows, to the temporary table `rows_before`.
pub(super) fn remember_rows(connection: &Connection, grouping: Option<&str>) -> Result<()> {
    connection.execute_batch(
        "CREATE TEMP TABLE IF NOT EXISTS rows_before (row INTEGER PRIMARY KEY, feeds INTEGER);
         DELETE FROM rows_before",
    )?;
    connection.execute(&format!("INSERT INTO rows_before {SELECT_PRESENT_ROWS}"), [grouping])?;
    Ok(())
}

/// Notes the rows that have left since [`remember_rows`], and those that have come back.
pub(super) fn note_changes(
    connection: &Connection,
    grouping: Option<&str>,
    invocation: InvocationId,
) -> Result<()> {
    let sql = format!(
        "INSERT OR IGNORE INTO presence_changes
         SELECT row, ?2, true, ?1, feeds FROM rows_before
         WHERE NOT EXISTS (SELECT 1 FROM present_rows WHERE present_rows.row = rows_before.row)
         UNION ALL
         SELECT row, ?2, false, ?1, feeds FROM ({SELECT_PRESENT_ROWS}) AS present
         WHERE row NOT IN (SELECT row FROM rows_before)
             AND EXISTS (SELECT 1 FROM tasks WHERE tasks.row = present.row)"
    );
    connection.execute(&sql, params![grouping, invocation])?;
    Ok(())
}

impl Store {
    /// Returns the rows that were absent when the latest run began, and have tasks from before.
    pub fn returned_rows(&self) -> Result<HashSet<RowId>> {
        let sql = format!("SELECT row FROM ({SELECT_FIRST_CHANGES}) WHERE NOT was_present");
        let mut select = self.connection.prepare(&sql)?;
        Ok(select.query_map([self.run.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the trees of the rows that have left since the latest run began, with their stored
    /// tasks and no action resolved.
    pub fn departed_row_trees<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
    ) -> Result<impl Iterator<Item = Result<RowTree>> + 'a> {
        let mut select = self.connection.prepare(&format!(
            "SELECT row, grouping, feeds FROM ({SELECT_FIRST_CHANGES}) AS first WHERE was_present
             AND NOT EXISTS (SELECT 1 FROM present_rows WHERE present_rows.row = first.row)"
        ))?;
        let rows = select.query_map([self.run.id], |row| {
            let (id, grouping, source_mask) = row.try_into()?;
            Ok(DepartedRow { id, grouping, source_mask })
        })?;
        let rows: Vec<_> = rows.collect::<Result<_, _>>()?;
        let reader = self.row_trees(graph)?;
        let rows =
            rows.into_iter().filter_map(|row| self.load_departed_row(graph, row).transpose());
        Ok(rows.map(move |row| reader.read_tree_of(row?)))
    }

    /// Returns `None` for a group whose action is no longer in the workflow.
    fn load_departed_row(
        &self,
        graph: &WorkflowGraph,
        row: DepartedRow,
    ) -> Result<Option<InputRow>> {
        let (row_set, file) = match &row.grouping {
            None => (None, ""),
            Some(name) => match graph.groupings().find(|node| node.name == *name) {
                Some(node) => (node.row_set, GROUPS_FILE),
                None => return Ok(None),
            },
        };
        let mut select =
            self.connection.prepare_cached("SELECT guid, data FROM rows WHERE id = ?")?;
        let (guid, data) = select.query_row([row.id], |found| found.try_into())?;
        Ok(Some(InputRow {
            id: row.id,
            guid: Uuid::from_bytes(guid),
            data: LazyJson::from_text(data)?,
            source_mask: row.source_mask as u64,
            ..InputRow::empty(InputRow::position_of(row_set, 0), file, Digest::default())
        }))
    }
}
