//! Keeps stored rows across a change of `data_source.key`, and notes which keyed rows a run added,
//! changed and removed, for `agac diff`.

use anyhow::Result;
use rusqlite::{Connection, params};
use serde_json::Value;
use uuid::Uuid;

use super::Store;
use crate::record::{InvocationId, RowId, keyed_row_guid, row_guid};

/// An input row that differs from what it was when the latest run began.
pub struct InputRowChange {
    pub guid: Uuid,
    /// The row's data then, or `None` for a new row.
    pub before: Option<Value>,
    /// The row's file and data now, or `None` for a removed row.
    pub after: Option<(String, Value)>,
}

/// Gives the rows that are staged the ids that they have with these key columns, so that they keep
/// their results. A row remembers its first id, under which its calls and decisions are stored.
pub(super) fn reidentify_rows(connection: &Connection, run: i64, columns: &[String]) -> Result<()> {
    let mut select = connection.prepare(
        "SELECT id, data FROM staged CROSS JOIN rows ON id = row
         WHERE staged.run = ? AND carried IS NULL ORDER BY position",
    )?;
    // Of several rows with one key, the first gets the id.
    let mut update = connection.prepare(
        "UPDATE OR IGNORE rows SET first_guid = coalesce(first_guid, guid), guid = ?,
             repeat_of = NULL
         WHERE id = ?",
    )?;
    let mut rows = select.query([run])?;
    while let Some(row) = rows.next()? {
        let data: Value = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
        let guid = match columns {
            [] => Some(row_guid(&data)),
            columns => keyed_row_guid(&data, columns).ok(),
        };
        if let Some(guid) = guid {
            update.execute(params![guid.as_bytes(), row.get::<_, RowId>(0)?])?;
        }
    }
    Ok(())
}

/// Keeps a row's data, which is about to be replaced, if the row was in the last input.
pub(super) fn note_changing_row(
    connection: &Connection,
    invocation: InvocationId,
    row: RowId,
) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO earlier_rows
        SELECT id, ?1, data FROM rows JOIN rows_before ON row = id WHERE id = ?2";
    connection.prepare_cached(sql)?.execute([invocation, row])?;
    Ok(())
}

/// Compares the input with `rows_before`, which `presence_changes::remember_rows` has filled.
pub(super) fn note_added_and_removed_rows(
    connection: &Connection,
    invocation: InvocationId,
) -> Result<()> {
    connection.execute(
        "INSERT OR IGNORE INTO earlier_rows
         SELECT row, ?1, NULL FROM staged WHERE row NOT IN (SELECT row FROM rows_before)
         UNION ALL
         SELECT id, ?1, data FROM rows_before JOIN rows ON id = row
         WHERE row NOT IN (SELECT row FROM staged)",
        [invocation],
    )?;
    Ok(())
}

impl Store {
    /// Returns the keyed rows that have changed since the latest run began, in input order and with
    /// the removed ones last.
    pub fn input_row_changes(&self) -> Result<impl Iterator<Item = Result<InputRowChange>> + '_> {
        let file_names = self.file_names()?;
        let mut select = self.connection.prepare(
            "SELECT row, min(invocation) FROM earlier_rows LEFT JOIN staged USING (row)
             WHERE invocation >= (SELECT changes_since FROM runs WHERE id = ?)
             GROUP BY row ORDER BY position NULLS LAST, row",
        )?;
        let changed: Vec<(RowId, InvocationId)> =
            select.query_map([self.run.id], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(changed.into_iter().filter_map(move |(row, invocation)| {
            self.load_row_change(row, invocation, &file_names).transpose()
        }))
    }

    /// Returns `None` if the row has changed back.
    fn load_row_change(
        &self,
        row: RowId,
        invocation: InvocationId,
        file_names: &[String],
    ) -> Result<Option<InputRowChange>> {
        let mut select = self.connection.prepare_cached(
            "SELECT guid, earlier_rows.data, rows.data, file
             FROM earlier_rows JOIN rows ON id = earlier_rows.row
             LEFT JOIN staged ON staged.row = id WHERE id = ? AND invocation = ?",
        )?;
        let (guid, before, data, file): (_, Option<String>, String, Option<u32>) =
            select.query_row([row, invocation], |row| row.try_into())?;
        let before: Option<Value> = before.as_deref().map(serde_json::from_str).transpose()?;
        let data: Value = serde_json::from_str(&data)?;
        let file = file.and_then(|index| file_names.get(index as usize));
        let after = file.map(|file| (file.clone(), data));
        let has_changed = before.as_ref() != after.as_ref().map(|(_, data)| data);
        Ok(has_changed.then(|| InputRowChange { guid: Uuid::from_bytes(guid), before, after }))
    }
}
