//! Applies `--record-limit` and `--file-limit`. A limited run works and reports on the start of its
//! input only, and leaves the stored results of all other rows as they are.

use std::collections::HashSet;

use agac_store::record::RowId;
use agac_store::sqlite::{Store, StoredSetting};
use agac_workflow::plan::Action;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::WorkflowRunner;
use crate::output::RunReport;
use crate::scheduler::{EngineSettings, InputLimits};

/// How much of the input a run reads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct InputExtent {
    #[serde(rename = "files")]
    pub(super) max_files: u64,
    #[serde(rename = "rows")]
    pub(super) max_rows_per_file: u64,
}

impl Default for InputExtent {
    fn default() -> Self {
        Self { max_files: u64::MAX, max_rows_per_file: u64::MAX }
    }
}

impl InputExtent {
    pub fn is_limited(self) -> bool {
        self.max_files.min(self.max_rows_per_file) < u64::MAX
    }
}

impl StoredSetting for InputExtent {
    const NAME: &str = "extent";
}

/// Whether a limit from the command line has kept every run so far from reading all the input.
/// A file that ends exactly at the limit counts too, since nothing was read past it.
pub fn has_only_limited_runs(store: &Store) -> Result<bool> {
    let limits: InputLimits = store.load_setting()?;
    let extent: InputExtent = store.load_setting()?;
    if !limits.is_set() || !extent.is_limited() {
        return Ok(false);
    }
    let rows_below_limit = store.first_rows(u64::MAX, extent.max_rows_per_file - 1)?.len() as u64;
    Ok(rows_below_limit < store.row_count()?
        || store.file_names()?.len() as u64 >= extent.max_files)
}

impl WorkflowRunner<'_> {
    /// Returns how much of the input to read: the most that any action needs. A limited run reads
    /// no less than the run before it did, since a row that is not read counts as removed.
    pub(super) fn input_extent(&self, settings: &EngineSettings) -> Result<InputExtent> {
        let max_files = self.max_limit(|action| settings.file_limit(action));
        let max_rows = self.max_limit(|action| settings.record_limit(action));
        if !settings.is_limited() || self.store.row_count()? == 0 {
            return Ok(InputExtent { max_files, max_rows_per_file: max_rows });
        }
        let earlier: InputExtent = self.store.load_setting()?;
        Ok(InputExtent {
            max_files: max_files.max(earlier.max_files),
            max_rows_per_file: max_rows.max(earlier.max_rows_per_file),
        })
    }

    /// Returns the highest limit among the actions that read the input, or `u64::MAX` if one has
    /// none.
    fn max_limit(&self, limit: impl Fn(&Action) -> Option<u64>) -> u64 {
        let limits = self.root_actions().map(|action| limit(action).unwrap_or(u64::MAX));
        limits.max().unwrap_or(u64::MAX)
    }

    /// Returns the rows that a limited run works on, or `None` if that is every staged row.
    pub(super) fn rows_within_limits(
        &self,
        settings: &EngineSettings,
    ) -> Result<Option<HashSet<RowId>>> {
        if !settings.is_limited() {
            return Ok(None);
        }
        let max_files = settings.limits.files.unwrap_or(u64::MAX);
        let max_rows = settings.limits.records.unwrap_or(u64::MAX);
        let within = self.store.first_rows(max_files, max_rows)?;
        let leaves_some_out = (within.len() as u64) < self.store.row_count()?;
        Ok(leaves_some_out.then_some(within))
    }

    /// Returns the report on the rows that a limited run works on, or `None` if that is every
    /// staged row.
    pub(super) fn report_within_limits(
        &self,
        settings: &EngineSettings,
    ) -> Result<Option<RunReport>> {
        let Some(row_ids) = self.rows_within_limits(settings)? else { return Ok(None) };
        let mut report = RunReport::new(&self.graph);
        for tree in self.store.resolved_row_trees_without_source(&self.graph)? {
            let tree = tree?;
            if row_ids.contains(&tree.row.id) || tree.row.row_set().is_some() {
                report.add_row_tree(&tree);
            }
        }
        Ok(Some(report))
    }

    /// Narrows the report on the whole store to what a limited run was asked to do.
    pub(super) fn narrow_report_to_limits(
        &self,
        full_report: RunReport,
        settings: &EngineSettings,
    ) -> Result<RunReport> {
        let mut report = match self.report_within_limits(settings)? {
            Some(limited) => RunReport { unwritten_files: full_report.unwritten_files, ..limited },
            None => full_report,
        };
        // Some tasks within these rows may be left undone on purpose: the limit also applies to the
        // records split from one row, and a file tool (which takes a whole file at once) may not be
        // rerun.
        if settings.is_limited() && !self.stop.is_cancelled() {
            report.exclude_pending_with_results();
        }
        report.failed_inputs = self.store.failed_inputs()?;
        let names = self.store.file_names()?;
        let last_index =
            settings.limits.files.map(|max_files| max_files.saturating_sub(1) as usize);
        if let Some(last) = last_index.and_then(|index| names.get(index)) {
            report.failed_inputs.retain(|input| input.file <= *last);
        }
        Ok(report)
    }
}
