//! Stages a run's input: replaces the list of its rows, in one transaction.
//!
//! A row's id comes from its content, so a row that was staged before keeps its results. Each row
//! has a `source_mask`, with a bit for each of the plan's input sources that it came from.

use std::collections::HashMap;

use agac_base::digest::{Digest, DigestBuilder};
use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Transaction, TransactionBehavior, params};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::failed_inputs::{PreviousInput, RowsToKeep};
use super::{Store, StoredSetting};
use crate::record::{FailedInput, RowId, UpstreamGaps, repeat_guid, row_guid};

/// A row's number of repeats is cached from this count on. Below it, the next free id is found by
/// trying each in turn, which takes no memory.
const MIN_CACHED_REPEATS: u64 = 4;

/// What the staged rows were read from.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StagedFiles {
    pub(super) names: Vec<String>,
    pub(super) rows: u64,
    /// The caller's digest of the input, which tells whether it must be staged again.
    signature: Digest,
}

impl StoredSetting for StagedFiles {
    const NAME: &str = "files";
}

/// The new input while it is being added. It takes effect only on [`Self::commit`].
pub struct StagingTransaction<'a> {
    store: &'a Store,
    transaction: Transaction<'a>,
    files: StagedFiles,
    /// The number of repeats by row id and source mask, for rows with at least
    /// [`MIN_CACHED_REPEATS`] repeats.
    repeats: HashMap<(Uuid, u64), u64>,
    /// The position of the current file's first row.
    file_start: u64,
    failed_inputs: Vec<FailedInput>,
    /// The input that is being replaced, which is opened when the first file fails.
    previous_input: Option<PreviousInput>,
}

impl Store {
    /// Whether the input with this signature is the one that is staged.
    pub fn is_staged(&self, signature: Digest) -> Result<bool> {
        Ok(self.load_setting::<StagedFiles>()?.signature == signature)
    }

    pub fn row_count(&self) -> Result<u64> {
        Ok(self.load_setting::<StagedFiles>()?.rows)
    }

    pub fn file_names(&self) -> Result<Vec<String>> {
        Ok(self.load_setting::<StagedFiles>()?.names)
    }

    pub fn begin_staging(&self, signature: Digest) -> Result<StagingTransaction<'_>> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        transaction.execute("DELETE FROM staged WHERE run = ?", [self.run.id])?;
        let files = StagedFiles { signature, ..StagedFiles::default() };
        Ok(StagingTransaction {
            store: self,
            transaction,
            files,
            repeats: HashMap::new(),
            file_start: 0,
            failed_inputs: Vec::new(),
            previous_input: None,
        })
    }
}

impl StagingTransaction<'_> {
    pub fn has_file(&self, name: &str) -> bool {
        self.files.names.iter().any(|known| known == name)
    }

    /// Starts the next file. The rows that follow belong to it.
    pub fn begin_file(&mut self, name: &str) {
        self.files.names.push(name.to_owned());
        self.file_start = self.files.rows;
    }

    /// Notes a failed input that has no rows of its own here.
    pub fn add_failed_input(&mut self, input: FailedInput) {
        self.failed_inputs.push(input);
    }

    /// Notes that the current file was not read whole, and keeps the rows that it had before, so
    /// that their results stay. `source_mask` has a bit for each input source that reads files.
    pub fn mark_file_failed(&mut self, mut input: FailedInput, source_mask: u64) -> Result<()> {
        let run = self.store.run.id;
        let start = self.file_start as i64;
        let read_now: Vec<RowId> = self
            .transaction
            .prepare_cached("SELECT row FROM staged WHERE run = ? AND position >= ?")?
            .query_map([run, start], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let previous_input = match &self.previous_input {
            Some(previous_input) => previous_input,
            None => self.previous_input.insert(PreviousInput::open(self.store)?),
        };
        let kept = match previous_input.rows_to_keep(&input, &read_now)? {
            RowsToKeep::AfterNew(rows) => rows,
            RowsToKeep::InPlaceOfNew(rows) => {
                let sql = "DELETE FROM staged WHERE run = ? AND position >= ?";
                self.transaction.execute(sql, [run, start])?;
                self.files.rows = self.file_start;
                self.repeats.clear();
                input.is_last_good_reading = true;
                rows
            }
        };
        for row in kept {
            // The workflow's input sources may have changed since.
            let shared = row.source_mask & source_mask;
            if self.append(row.id, if shared == 0 { source_mask } else { shared })? {
                self.files.rows += 1;
                input.kept_rows += 1;
            }
        }
        self.failed_inputs.push(input);
        Ok(())
    }

    pub fn failed_inputs(&self) -> &[FailedInput] {
        &self.failed_inputs
    }

    /// Adds a row of the current file. Equal rows from different input sources are one row, while a
    /// repeat from the same source gets an id of its own.
    pub fn add_row(&mut self, row: &Value, source_mask: u64) -> Result<()> {
        let first = row_guid(row);
        let mut repeats = self.repeats.get(&(first, source_mask)).copied().unwrap_or(0);
        let mut is_staged = repeats == 0 && self.try_stage_row(first, None, row, source_mask)?;
        while !is_staged {
            repeats += 1;
            is_staged =
                self.try_stage_row(repeat_guid(first, repeats), Some(first), row, source_mask)?;
        }
        if repeats >= MIN_CACHED_REPEATS {
            self.repeats.insert((first, source_mask), repeats);
        }
        Ok(())
    }

    /// Adds a record of another workflow, with the namespaces that it has besides `source`.
    pub fn add_upstream_record(
        &mut self,
        guid: Uuid,
        source: &Value,
        source_mask: u64,
        mut upstream_data: Map<String, Value>,
        mut gaps: UpstreamGaps,
    ) -> Result<()> {
        self.try_stage_row(guid, None, source, source_mask)?;
        let (id, earlier_data, earlier_gaps): (RowId, Option<String>, Option<String>) = self
            .transaction
            .prepare_cached(
                "SELECT id, carried, gaps FROM rows JOIN staged ON row = id
                 WHERE rows.run = ? AND guid = ?",
            )?
            .query_row(params![self.store.run.id, guid.as_bytes()], |row| row.try_into())?;
        if let Some(earlier_data) = earlier_data {
            let mut all: Map<String, Value> = serde_json::from_str(&earlier_data)?;
            all.append(&mut upstream_data);
            upstream_data = all;
        }
        if let Some(earlier_gaps) = earlier_gaps {
            gaps.append(&mut serde_json::from_str(&earlier_gaps)?);
        }
        let gaps = if gaps.is_empty() { None } else { Some(serde_json::to_string(&gaps)?) };
        self.transaction
            .prepare_cached("UPDATE staged SET carried = ?, gaps = ? WHERE row = ?")?
            .execute(params![serde_json::to_string(&upstream_data)?, gaps, id])?;
        Ok(())
    }

    /// Stages a row under `guid`. Returns false if these input sources have already staged that id.
    fn try_stage_row(
        &mut self,
        guid: Uuid,
        repeat_of: Option<Uuid>,
        row: &Value,
        source_mask: u64,
    ) -> Result<bool> {
        let run = self.store.run.id;
        let text = serde_json::to_string(row)?;
        let digest = DigestBuilder::new().add_part(&text).finish();
        let known: Option<(RowId, [u8; 16])> = self
            .transaction
            .prepare_cached("SELECT id, digest FROM rows WHERE run = ? AND guid = ?")?
            .query_row(params![run, guid.as_bytes()], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        let id = match known {
            Some((id, _)) => id,
            None => self
                .transaction
                .prepare_cached("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?)")?
                .insert(params![
                    run,
                    guid.as_bytes(),
                    repeat_of.map(Uuid::into_bytes),
                    digest.0,
                    text
                ])?,
        };
        if !self.append(id, source_mask)? {
            let sql = "UPDATE staged SET feeds = feeds | ?1 WHERE row = ?2 AND feeds & ?1 = 0";
            return Ok(
                self.transaction.prepare_cached(sql)?.execute([source_mask as i64, id])? == 1
            );
        }
        if known.is_some_and(|(_, stored)| stored != digest.0) {
            self.update_row_if_changed(id, row, &text, digest)?;
        }
        self.files.rows += 1;
        Ok(true)
    }

    /// Puts a row at the next position. Returns false if the row is in the input already.
    fn append(&self, id: RowId, source_mask: u64) -> Result<bool> {
        let position = self.files.rows as i64;
        let file = self.files.names.len() as i64 - 1;
        let inserted = self
            .transaction
            .prepare_cached("INSERT OR IGNORE INTO staged VALUES (?, ?, ?, ?, ?, NULL, NULL)")?
            .execute(params![self.store.run.id, position, file, id, source_mask as i64])?;
        Ok(inserted == 1)
    }

    /// Replaces a row's stored data if its value differs. Rows with one id can differ in the order
    /// of their keys, which does not count as a change, and in digits beyond a float's precision,
    /// which does.
    fn update_row_if_changed(
        &self,
        id: RowId,
        row: &Value,
        text: &str,
        digest: Digest,
    ) -> Result<()> {
        let stored: String = self
            .transaction
            .prepare_cached("SELECT data FROM rows WHERE id = ?")?
            .query_row([id], |row| row.get(0))?;
        if serde_json::from_str::<Value>(&stored)? != *row {
            self.transaction
                .prepare_cached("UPDATE rows SET digest = ?, data = ? WHERE id = ?")?
                .execute(params![digest.0, text, id])?;
        }
        Ok(())
    }

    pub fn row_count(&self) -> u64 {
        self.files.rows
    }

    /// Commits the new input if `accept` succeeds, and otherwise leaves the old. `accept` reads the
    /// store as if the new input were there.
    pub fn commit(mut self, accept: impl FnOnce() -> Result<()>) -> Result<()> {
        self.previous_input = None;
        self.failed_inputs.sort_by(|left, right| left.file.cmp(&right.file));
        self.store.save_setting(&self.failed_inputs).context("cannot store the input")?;
        self.store.save_setting(&self.files).context("cannot store the input")?;
        accept()?;
        self.transaction.commit().context("cannot store the input")
    }
}
