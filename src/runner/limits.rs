//! Keeps a run with `--record-limit` or `--file-limit` away from all other results.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Runner;
use crate::engine::{Limits, Settings};
use crate::output::Report;
use crate::plan::Action;
use crate::record::RowId;
use crate::store::{Setting, Store};

/// How much of the input a run reads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(super) files: u64,
    /// Of each file.
    pub(super) rows: u64,
}

impl Default for Extent {
    fn default() -> Self {
        Self { files: u64::MAX, rows: u64::MAX }
    }
}

impl Extent {
    pub(crate) fn is_limited(self) -> bool {
        self.files.min(self.rows) < u64::MAX
    }
}

impl Setting for Extent {
    const NAME: &str = "extent";
}

/// Whether a limit from the command line has kept every run so far from reading all the input.
/// A file that ends exactly at the limit counts too, since nothing was read past it.
pub(crate) fn is_trial(store: &Store) -> Result<bool> {
    let limits: Limits = store.get()?;
    let extent: Extent = store.get()?;
    if !limits.is_set() || !extent.is_limited() {
        return Ok(false);
    }
    let short_of_the_limit = store.first_rows(u64::MAX, extent.rows - 1)?.len() as u64;
    Ok(short_of_the_limit < store.row_count()? || store.file_names()?.len() as u64 >= extent.files)
}

impl Runner<'_> {
    /// The most that any action takes of the input. A limited run reads no less than the run
    /// before it did, since a row that is not read counts as removed.
    pub(super) fn extent(&self, settings: &Settings) -> Result<Extent> {
        let files = self.widest(|action| settings.file_limit(action));
        let rows = self.widest(|action| settings.record_limit(action));
        if !settings.is_limited() || self.store.row_count()? == 0 {
            return Ok(Extent { files, rows });
        }
        let earlier: Extent = self.store.get()?;
        Ok(Extent { files: files.max(earlier.files), rows: rows.max(earlier.rows) })
    }

    fn widest(&self, limit: impl Fn(&Action) -> Option<u64>) -> u64 {
        let limits = self.first_actions().map(|action| limit(action).unwrap_or(u64::MAX));
        limits.max().unwrap_or(u64::MAX)
    }

    /// The rows that a limited run works on. `None` if that is every staged row.
    pub(super) fn trial_rows(&self, settings: &Settings) -> Result<Option<HashSet<RowId>>> {
        if !settings.is_limited() {
            return Ok(None);
        }
        let files = settings.limits.files.unwrap_or(u64::MAX);
        let rows = settings.limits.records.unwrap_or(u64::MAX);
        let within = self.store.first_rows(files, rows)?;
        let leaves_some_out = (within.len() as u64) < self.store.row_count()?;
        Ok(leaves_some_out.then_some(within))
    }

    /// The report on the rows that a limited run works on. `None` if that is every staged row.
    pub(super) fn trial_report(&self, settings: &Settings) -> Result<Option<Report>> {
        let Some(rows) = self.trial_rows(settings)? else { return Ok(None) };
        let mut report = Report::new(&self.graph);
        for family in self.store.outline(&self.graph)? {
            let family = family?;
            if rows.contains(&family.row.id) {
                report.add(&family);
            }
        }
        Ok(Some(report))
    }

    /// Narrows the report on the whole store to what a limited run was asked to do.
    pub(super) fn within_limits(&self, whole: Report, settings: &Settings) -> Result<Report> {
        let mut report = match self.trial_report(settings)? {
            Some(trial) => Report { unwritten_files: whole.unwritten_files, ..trial },
            None => whole,
        };
        // The limit also holds among the pieces of a split row, and a file tool may be left alone.
        if settings.is_limited() && !self.stop.is_cancelled() {
            report.leave_out_due_results();
        }
        report.failed_inputs = self.store.failed_inputs()?;
        let names = self.store.file_names()?;
        let last_index = settings.limits.files.map(|files| files.saturating_sub(1) as usize);
        if let Some(last) = last_index.and_then(|index| names.get(index)) {
            report.failed_inputs.retain(|input| input.file <= *last);
        }
        Ok(report)
    }
}
