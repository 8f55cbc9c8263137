//! Runs a `dedupe`, on all rows or on those of one wave of a `take`.

use std::ops::Range;

use agac_store::sqlite::TreeSelection;
use anyhow::Result;

use super::candidates::{Candidates, Collected};
use super::engine::Engine;
use super::passes::Pass;

impl Engine<'_> {
    pub(super) async fn run_dedupe_pass(&self, pass: &Pass) -> Result<()> {
        let plan = self.context.plan;
        let action = &plan.actions[pass.actions[0]];
        let mut candidates = Candidates::new(plan, action)?;
        if self.dedupe_rows(pass, TreeSelection::ALL_ROWS, &mut candidates).await? {
            self.finish_selection(action, candidates.skipped_rows)?;
        }
        Ok(())
    }

    /// Compares these rows with each other and with `candidates`. Returns false if some of them are
    /// not settled.
    pub(super) async fn dedupe_rows(
        &self,
        pass: &Pass,
        rows: Range<u64>,
        candidates: &mut Candidates,
    ) -> Result<bool> {
        let action = &self.context.plan.actions[pass.actions[0]];
        // An earlier version of the workflow may have had a `take` of this name.
        self.save_take_result(action, None)?;
        let collected = self.collect_candidates(pass, rows.clone(), candidates, |_| false).await?;
        if collected == Collected::Unsettled {
            self.leave_set_operator_waiting(action)?;
            return Ok(false);
        }
        self.store_selection(pass, rows, candidates).await?;
        Ok(true)
    }
}
