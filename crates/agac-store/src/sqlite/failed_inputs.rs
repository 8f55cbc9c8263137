//! Keeps track of the input files that could not be read whole, and decides which of their earlier
//! rows stay in the input, so that a file's results are not lost when it is damaged.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rusqlite::{Connection, params};

use super::{Store, StoredSetting};
use crate::record::{FailedInput, RowId};

impl StoredSetting for Vec<FailedInput> {
    const NAME: &str = "failed_inputs";
}

impl Store {
    /// Returns the input files that the last run could not read whole, in order of name.
    pub fn failed_inputs(&self) -> Result<Vec<FailedInput>> {
        self.load_setting()
    }
}

/// A row of the input, with a bit for each input source that it came from.
pub(super) struct StagedRow {
    pub(super) id: RowId,
    pub(super) source_mask: u64,
    pub(super) origin: Option<String>,
}

/// The input that is being replaced.
pub(super) struct PreviousInput {
    /// A second connection, which does not see the open transaction.
    connection: Connection,
    run: i64,
    /// The first and the last position of each file's rows, by its name.
    positions: HashMap<String, (i64, i64)>,
    failed_inputs: HashMap<String, FailedInput>,
}

impl PreviousInput {
    /// Reads the range of row positions of each file in the old input. Call it before the new
    /// input's settings are stored.
    pub(super) fn open(store: &Store) -> Result<Self> {
        let connection = store.connect()?;
        let names = store.file_names()?;
        let mut positions = HashMap::new();
        let mut select = connection.prepare(
            "SELECT file, min(position), max(position) FROM staged
             WHERE run = ? AND carried IS NULL GROUP BY file",
        )?;
        for result in select.query_map([store.run.id], |row| row.try_into())? {
            let (file, first, last): (i64, i64, i64) = result?;
            if let Some(name) = names.get(file as usize) {
                positions.insert(name.clone(), (first, last));
            }
        }
        drop(select);
        let failed = store.failed_inputs()?.into_iter().map(|input| (input.file.clone(), input));
        Ok(Self { connection, run: store.run.id, positions, failed_inputs: failed.collect() })
    }

    /// Decides which of a failed input's earlier rows to keep. `read_now` has the rows that this
    /// run could read from the file.
    pub(super) fn rows_to_keep(
        &self,
        input: &FailedInput,
        read_now: &[RowId],
    ) -> Result<RowsToKeep> {
        let mut earlier = self.rows(&input.file)?;
        let last_failure = self.failed_inputs.get(&input.file);
        let was_good =
            !earlier.is_empty() && last_failure.is_none_or(|input| input.is_last_good_reading);
        let known: HashSet<_> = earlier.iter().map(|row| row.id).collect();
        if was_good && read_now.iter().all(|id| known.contains(id)) {
            return Ok(RowsToKeep::InPlaceOfNew(earlier));
        }
        // The last run had the same errors, so the same parts were unread. A row that it did read,
        // and that is missing now, was really removed. Keep only the rows that the last run also
        // kept.
        if let Some(last_failure) =
            last_failure.filter(|last_failure| last_failure.errors == input.errors)
        {
            earlier.drain(..earlier.len().saturating_sub(last_failure.kept_rows as usize));
        }
        Ok(RowsToKeep::AfterNew(earlier))
    }

    fn rows(&self, file: &str) -> Result<Vec<StagedRow>> {
        let Some((first, last)) = self.positions.get(file) else { return Ok(Vec::new()) };
        let mut select = self.connection.prepare_cached(
            "SELECT row, feeds, origin FROM staged
             WHERE run = ? AND position BETWEEN ? AND ? ORDER BY position",
        )?;
        let rows = select.query_map(params![self.run, first, last], |row| {
            Ok(StagedRow {
                id: row.get(0)?,
                source_mask: row.get::<_, i64>(1)? as u64,
                origin: row.get(2)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

/// The earlier rows of a failed input that stay.
pub(super) enum RowsToKeep {
    /// The file gave nothing new, so its last good reading stays, in its order.
    InPlaceOfNew(Vec<StagedRow>),
    /// These rows follow the new ones. Those that the file did not give again may be in its unread
    /// parts.
    AfterNew(Vec<StagedRow>),
}
