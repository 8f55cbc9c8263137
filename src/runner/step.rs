//! The runner's part in a stepped run: the same work as `run`, cut at the levels.

use anyhow::Result;

use super::listing::SavedAnswer;
use super::{Finished, Runner, Selection};
use crate::engine::{self, Settings};
use crate::store::Store;

impl Runner<'_> {
    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// Takes in the input and the state, and does no work. False if it was interrupted.
    pub(crate) fn prepare(&self) -> Result<bool> {
        let saved = SavedAnswer { may_resume: false, may_replace: false };
        if !self.stage(&Settings::default(), saved)? {
            return Ok(false);
        }
        self.warn_of_failed_inputs()?;
        self.store.set(&self.graph)?;
        self.begin_course().map(|()| true)
    }

    /// `settings` name the level.
    pub(crate) fn step(&self, settings: &Settings) -> Result<Finished> {
        self.check_open_files(settings)?;
        self.work("next", settings)
    }

    pub(crate) fn is_idle(&self, level: usize) -> Result<bool> {
        engine::is_idle(self.plan, &self.graph, &self.store, level)
    }

    /// So that the next step does them again, with new calls.
    pub(crate) fn redo_failed(&self, actions: &[&str]) -> Result<()> {
        let mut failed = self.failed(&Selection::default())?;
        failed.retain(|failed| actions.contains(&failed.key.node.name.as_str()));
        self.redo_failures(&failed)
    }
}
