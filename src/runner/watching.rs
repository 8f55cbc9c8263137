//! Outdates the results of Python functions and MCP servers whose files have changed.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Runner;
use super::assumed_reads::assumed_reads;
use crate::actions::Stop;
use crate::config::show;
use crate::engine::Settings;
use crate::event::Event;
use crate::plan::{Action, Work};
use crate::record::Outdated;
use crate::store::{Store, UnknownReads};
use crate::text::printable;
use crate::watch::{Access, Check, Observation, Owner, ProjectFiles, WatchedFile};

pub(super) fn check(store: &Store, files: &ProjectFiles, owner: &Owner) -> Result<Check> {
    let mut watched = store.watched(owner)?;
    if watched.iter().any(|file| file.access == Access::Assumed) {
        let written = store.written_files()?;
        watched.retain(|file| file.access != Access::Assumed || !written.contains(&file.path));
    }
    Ok(files.check(&watched))
}

impl Runner<'_> {
    pub(super) fn outdate_changed_files(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        let has_functions = |action: &&Action| !action.functions().is_empty();
        let files = ProjectFiles::of(plan);
        for action in &plan.actions {
            let scripts = match &action.work {
                Work::Mcp(mcp) => mcp.tool.server.scripts(&plan.root),
                _ => Vec::new(),
            };
            if scripts.is_empty() && !has_functions(&action) {
                continue;
            }
            let owner = Owner::of(action);
            store.prune_watched(&owner)?;
            match check(store, &files, &owner)? {
                Check::Changed(path) => self.outdate_for_file(action, &path)?,
                Check::Unchanged(restamped) => self.watch(&owner, restamped)?,
            }
            let look = |script: &PathBuf| files.look(Access::Content, &show(&plan.root, script));
            self.watch(&owner, scripts.iter().map(look).collect())?;
        }
        self.assume_unknown_reads(&plan.actions.iter().filter(has_functions).collect::<Vec<_>>())
    }

    /// One tool may rewrite a file that another has read. The reader is then redone in the same
    /// run, but only once, since two tools could keep changing each other's files.
    pub(super) fn drive_until_files_settle(
        &self,
        settings: &Settings,
        drive: impl Fn() -> Result<Result<(), Stop>>,
    ) -> Result<Result<(), Stop>> {
        let files = ProjectFiles::of(self.plan);
        let mut redone = HashSet::new();
        loop {
            let result = drive()?;
            let written = self.store.written_files()?;
            if result.is_err() || written.is_empty() || !settings.is_whole() || self.plan.is_stepped
            {
                return Ok(result);
            }
            let mut changes = Vec::new();
            for action in self.plan.actions.iter().filter(|action| !redone.contains(&action.id)) {
                if let Check::Changed(path) = check(&self.store, &files, &Owner::of(action))?
                    && written.contains(&path)
                {
                    changes.push((action, path));
                }
            }
            if changes.is_empty() {
                return Ok(result);
            }
            // The workers hold what they have read, and report each file only once.
            self.runtime.block_on(self.python.close());
            self.python.unpin(&written);
            self.store_observations()?;
            for (action, path) in changes {
                self.outdate_for_file(action, &path)?;
                redone.insert(action.id);
            }
        }
    }

    fn outdate_for_file(&self, action: &Action, path: &str) -> Result<()> {
        self.outdate(action, Outdated::Files)?;
        // This comes last, so that the change is found again after a crash.
        self.store.forget_reads(&Owner::of(action))?;
        let note = format!("The results of {} are outdated: {path} has changed", action.name);
        (self.events)(Event::Note(printable(&note).into_owned()));
        Ok(())
    }

    fn assume_unknown_reads(&self, actions: &[&Action]) -> Result<()> {
        let Self { plan, store, .. } = self;
        if !store.get::<UnknownReads>()?.0 {
            return Ok(());
        }
        if !actions.is_empty() {
            let assumed = assumed_reads(plan, &store.working_times()?);
            for owner in actions.iter().map(|action| Owner::of(action)) {
                if store.has_tasks(&owner)? {
                    self.watch(&owner, assumed.clone())?;
                }
            }
        }
        store.set(&UnknownReads(false))
    }

    fn watch(&self, owner: &Owner, files: Vec<WatchedFile>) -> Result<()> {
        let observe = |file| Observation { owner: owner.clone(), file };
        self.store.watch(&files.into_iter().map(observe).collect::<Vec<_>>())
    }

    /// Whether the staged chunks rest on a file that has changed.
    pub(super) fn splitter_files_changed(&self) -> Result<bool> {
        let checked = check(&self.store, &ProjectFiles::of(self.plan), &Owner::splitters())?;
        Ok(matches!(checked, Check::Changed(_)))
    }

    /// Stores the files that functions have used outside the engine.
    pub(super) fn store_observations(&self) -> Result<()> {
        self.store.watch(&self.python.take_observations())
    }
}
