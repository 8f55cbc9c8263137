//! Marks the results of Python functions and MCP servers as outdated when a project file that they
//! used has changed: before a run, and again after the run's work if a tool rewrote such a file.
//!
//! The store keeps a snapshot of each such "watched" file under its owner, which is an action or
//! the functions that split input into chunks.

use std::collections::HashSet;
use std::path::PathBuf;

use agac_base::text::escape_controls;
use agac_store::record::OutdatedReason;
use agac_store::sqlite::{Store, UnknownReads};
use agac_store::watch::{
    FileAccess, FileObservation, ProjectFiles, WatchOwner, WatchStatus, WatchedFile,
};
use agac_workflow::config::display_path;
use agac_workflow::plan::{Action, ActionWork};
use anyhow::Result;

use super::WorkflowRunner;
use super::assumed_reads::assumed_reads;
use crate::actions::RunStop;
use crate::event::Event;
use crate::scheduler::EngineSettings;

/// Compares the owner's watched files with the project.
///
/// For results from before files were watched, the owner is assumed to have read every file that it
/// could have. Such a file is ignored if some function writes it, since it is then likely an output.
pub(super) fn check_watched_files(
    store: &Store,
    files: &ProjectFiles,
    owner: &WatchOwner,
) -> Result<WatchStatus> {
    let mut watched = store.watched_files(owner)?;
    if watched.iter().any(|file| file.access == FileAccess::Assumed) {
        let written = store.written_files()?;
        watched.retain(|file| file.access != FileAccess::Assumed || !written.contains(&file.path));
    }
    Ok(files.check_for_changes(&watched))
}

impl WorkflowRunner<'_> {
    /// Before a run, marks each action whose watched files have changed as outdated, and starts to
    /// watch the scripts of its MCP server.
    pub(super) fn outdate_changed_files(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        let has_functions = |action: &&Action| !action.functions().is_empty();
        let files = ProjectFiles::from_plan(plan);
        for action in &plan.actions {
            let scripts = match &action.work {
                ActionWork::Mcp(mcp) => mcp.tool.server.scripts(&plan.root),
                _ => Vec::new(),
            };
            if scripts.is_empty() && !has_functions(&action) {
                continue;
            }
            let owner = WatchOwner::from_action(action);
            // The snapshots from earlier definitions of the action are no longer needed.
            store.prune_watched(&owner)?;
            match check_watched_files(store, &files, &owner)? {
                WatchStatus::Changed(path) => self.outdate_for_file(action, &path)?,
                // These files have a new modification time but the same content, so their snapshots
                // are renewed.
                WatchStatus::Unchanged(touched) => self.watch_files(&owner, touched)?,
            }
            let snapshot = |script: &PathBuf| {
                files.snapshot(FileAccess::Content, &display_path(&plan.root, script))
            };
            self.watch_files(&owner, scripts.iter().map(snapshot).collect())?;
        }
        self.assume_unknown_reads(&plan.actions.iter().filter(has_functions).collect::<Vec<_>>())
    }

    /// Calls `execute` until no action has read a file that a tool then rewrote. Such an action is
    /// redone in the same run, but only once, since two tools could keep changing each other's
    /// files. After a second change, the next run finds the action outdated.
    ///
    /// The outer error is a failure of agac or the store. The inner one is an orderly early stop.
    pub(super) fn execute_until_files_stable(
        &self,
        settings: &EngineSettings,
        execute: impl Fn() -> Result<Result<(), RunStop>>,
    ) -> Result<Result<(), RunStop>> {
        let files = ProjectFiles::from_plan(self.plan);
        let mut redone = HashSet::new();
        loop {
            let result = execute()?;
            let written = self.store.written_files()?;
            // A limited run covers only some records, and a stepped run keeps its finished work.
            let may_redo = settings.is_full_run() && !self.plan.is_stepped;
            if result.is_err() || written.is_empty() || !may_redo {
                return Ok(result);
            }
            let mut changes = Vec::new();
            for action in self.plan.actions.iter().filter(|action| !redone.contains(&action.id)) {
                if let WatchStatus::Changed(path) =
                    check_watched_files(&self.store, &files, &WatchOwner::from_action(action))?
                    && written.contains(&path)
                {
                    changes.push((action, path));
                }
            }
            if changes.is_empty() {
                return Ok(result);
            }
            // The Python workers are stopped, since they cache files and report each read only
            // once. The new workers must load the rewritten files, not the text that the run began
            // with.
            self.runtime.block_on(self.python.close());
            self.python.unpin_sources(&written);
            self.store_observations()?;
            for (action, path) in changes {
                self.outdate_for_file(action, &path)?;
                redone.insert(action.id);
            }
        }
    }

    fn outdate_for_file(&self, action: &Action, path: &str) -> Result<()> {
        self.outdate_action(action, OutdatedReason::Files)?;
        // The reads are forgotten only now, so that a crash in between finds the change again.
        self.store.forget_reads(&WatchOwner::from_action(action))?;
        let note = format!("The results of {} are outdated: {path} has changed", action.name);
        (self.events)(Event::Note(escape_controls(&note).into_owned()));
        Ok(())
    }

    /// Upgrades a store from before files were watched, by watching every file that `actions` may
    /// have read. It does nothing in any other store.
    fn assume_unknown_reads(&self, actions: &[&Action]) -> Result<()> {
        let Self { plan, store, .. } = self;
        let UnknownReads(predates_watching) = store.load_setting()?;
        if !predates_watching {
            return Ok(());
        }
        if !actions.is_empty() {
            let assumed = assumed_reads(plan, &store.invocation_time_ranges()?);
            for owner in actions.iter().map(|action| WatchOwner::from_action(action)) {
                if store.has_tasks(&owner)? {
                    self.watch_files(&owner, assumed.clone())?;
                }
            }
        }
        store.save_setting(&UnknownReads(false))
    }

    fn watch_files(&self, owner: &WatchOwner, files: Vec<WatchedFile>) -> Result<()> {
        let observe = |file| FileObservation { owner: owner.clone(), file };
        self.store.save_observations(&files.into_iter().map(observe).collect::<Vec<_>>())
    }

    /// Whether a file that a splitter read has changed since the input was split into chunks.
    pub(super) fn splitter_files_changed(&self) -> Result<bool> {
        let status = check_watched_files(
            &self.store,
            &ProjectFiles::from_plan(self.plan),
            &WatchOwner::for_splitters(),
        )?;
        Ok(matches!(status, WatchStatus::Changed(_)))
    }

    /// Stores the file accesses that the Python workers have reported and that are not saved yet.
    pub(super) fn store_observations(&self) -> Result<()> {
        self.store.save_observations(&self.python.take_observations())
    }
}
