//! The runner's part in a stepped run: the same work as `run`, cut at the levels.

use anyhow::Result;

use super::listing::ApiCachePolicy;
use super::{FinishedRun, RetrySelection, WorkflowRunner};
use crate::scheduler::{self, EngineSettings};
use agac_store::sqlite::Store;

impl WorkflowRunner<'_> {
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Takes in the input and the state, and does no work. False if it was interrupted.
    pub(crate) fn prepare_stepped_run(&self) -> Result<bool> {
        let saved = ApiCachePolicy { may_resume: false, may_replace: false };
        if !self.stage_input(&EngineSettings::default(), saved)? {
            return Ok(false);
        }
        self.warn_of_failed_inputs()?;
        self.store.save_setting(&self.graph)?;
        self.init_run_state().map(|()| true)
    }

    /// `settings` name the level.
    pub(crate) fn run_step(&self, settings: &EngineSettings) -> Result<FinishedRun> {
        self.check_open_files(settings)?;
        self.run_invocation("next", settings)
    }

    pub(crate) fn is_level_idle(&self, level: usize) -> Result<bool> {
        scheduler::is_level_idle(self.plan, &self.graph, &self.store, level)
    }

    /// So that the next step does them again, with new calls.
    pub(crate) fn redo_failed_actions(&self, actions: &[&str]) -> Result<()> {
        let mut failed = self.failed_tasks(&RetrySelection::default())?;
        failed.retain(|failed| actions.contains(&failed.key.node.name.as_str()));
        self.redo_failures(&failed)
    }
}
