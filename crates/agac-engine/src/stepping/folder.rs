//! Finds and creates the folders of stepped runs, in a project's `.agac/runs/`. A stepped run is
//! one that a user advances a level at a time. This file also has the operations that need no
//! compiled workflow: reading a run's progress, editing its state and cancelling it.

use std::fs;
use std::path::{Path, PathBuf};

use agac_base::error::UserError;
use agac_store::record::RunState;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::config::is_valid_folder_name;
use agac_workflow::plan::StateValues;
use anyhow::{Context, Result};

use super::error::coded_error;
use super::mirror::{self, MirroredRun};
use super::progress::{SteppedRunProgress, SteppedRunStatus, SteppedTaskStatus, current_timestamp};

/// The number of hex digits that end a run's id.
const ID_DIGITS: usize = 8;
/// The file in `.agac/` that holds the id of the active run, on which commands work by default.
const ACTIVE_RUN_FILE: &str = ".current-run";

/// The stepped runs of one project.
pub struct SteppedRuns {
    /// The project's `.agac/`.
    folder: PathBuf,
}

#[derive(Clone)]
pub struct SteppedRun {
    /// The workflow's name, `@`, and eight hex digits.
    pub id: String,
    /// The run's folder, which takes the place of the workflow's `agent_io/`.
    pub folder: PathBuf,
}

/// How far a run is, and its state, at one moment.
pub struct SteppedRunSnapshot {
    pub progress: SteppedRunProgress,
    pub state: StateValues,
}

impl SteppedRuns {
    pub fn new(root: &Path) -> Self {
        Self { folder: root.join(".agac") }
    }

    pub fn is_run_id(text: &str) -> bool {
        text.rsplit_once('@').is_some_and(|(name, digits)| {
            is_valid_folder_name(&name.replace('.', "_"))
                && digits.len() == ID_DIGITS
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }

    fn run_with_id(&self, id: String) -> SteppedRun {
        SteppedRun { folder: self.folder.join("runs").join(&id), id }
    }

    /// Picks the id and the folder of a new run, without creating it.
    pub(crate) fn new_run(&self, workflow: &str) -> SteppedRun {
        self.run_with_id(format!("{workflow}@{:0ID_DIGITS$x}", fastrand::u32(..)))
    }

    /// Makes the run's folder, private and empty.
    pub fn create(&self, run: &SteppedRun) -> Result<()> {
        let create_folders = || {
            fs::create_dir_all(self.folder.join("runs"))?;
            if !self.folder.join(".gitignore").exists() {
                fs::write(self.folder.join(".gitignore"), "/.gitignore\n/.current-run\n/runs/\n")?;
            }
            fs::create_dir(&run.folder)?;
            agac_base::permissions::create_private_dir(&run.folder)
        };
        create_folders().with_context(|| format!("cannot create {}", run.folder.display()))
    }

    /// Finds the run with this id, or with no id the active one.
    pub fn find(&self, id: Option<&str>) -> Result<SteppedRun> {
        let id = id.map(str::to_owned).or_else(|| self.active_id()).ok_or_else(|| {
            let hint = "`agac start WORKFLOW` starts one, and `agac use ID` picks one";
            coded_error(
                "no_active_run",
                UserError::not_found("there is no active run").with_hint(hint),
            )
        })?;
        let run = self.run_with_id(id);
        if !run.exists() {
            let error = UserError::not_found(format!("there is no run `{}`", run.id));
            return Err(coded_error(
                "run_not_found",
                error.with_hint("`agac ps -a` lists the runs"),
            ));
        }
        Ok(run)
    }

    pub fn all(&self) -> Vec<SteppedRun> {
        let entries = fs::read_dir(self.folder.join("runs")).into_iter().flatten().flatten();
        let runs = entries
            .filter_map(|entry| Some(self.run_with_id(entry.file_name().into_string().ok()?)));
        runs.filter(SteppedRun::exists).collect()
    }

    pub(crate) fn active_id(&self) -> Option<String> {
        let text = agac_base::text::read_text_file(&self.folder.join(ACTIVE_RUN_FILE)).ok()?;
        Some(text.trim().to_owned()).filter(|id| !id.is_empty())
    }

    pub fn activate(&self, run: &SteppedRun) -> Result<()> {
        let file = self.folder.join(ACTIVE_RUN_FILE);
        let partial = run.folder.join(ACTIVE_RUN_FILE);
        let written =
            agac_base::permissions::replace_atomically(&file, &partial, run.id.as_bytes());
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}

impl SteppedRun {
    pub fn workflow(&self) -> &str {
        self.id.rsplit_once('@').map_or(&self.id, |(name, _)| name)
    }

    pub fn location(&self) -> StoreLocation {
        StoreLocation::new(&self.folder, self.workflow()).with_stepped(true)
    }

    /// Whether the run exists. `run.json` is written last, so a start that was cut short leaves no
    /// run.
    fn exists(&self) -> bool {
        SteppedRuns::is_run_id(&self.id) && self.folder.join("run.json").is_file()
    }

    pub fn check_not_locked(&self) -> Result<()> {
        if !self.location().is_busy() {
            return Ok(());
        }
        let error = UserError::conflict(format!("another agac process holds the run {}", self.id));
        let hint = "wait for it; `agac next --step` shows where it is";
        Err(coded_error("run_locked", error.with_hint(hint)))
    }

    /// Reads the run, and never waits for a process that has locked it. If tasks are marked as
    /// running but no process holds the lock, agac crashed, and those tasks first get a new status.
    /// If that update fails, the progress is returned as stored.
    pub fn read_snapshot(&self) -> Result<SteppedRunSnapshot> {
        let store = Store::open_for_reading(&self.location())?;
        let progress: SteppedRunProgress = store.load_setting()?;
        let run_state: RunState = store.load_setting()?;
        drop(store);
        if progress.has_task_with_status(SteppedTaskStatus::Running)
            && let Ok(recovered) = self.update(|_, _| Ok(()))
        {
            return Ok(recovered);
        }
        Ok(SteppedRunSnapshot { progress, state: run_state.state })
    }

    pub fn edit_state(&self, patch: &StateValues) -> Result<SteppedRunSnapshot> {
        self.update(|progress, run_state| {
            self.check_not_finished(progress)?;
            run_state.apply_edit(patch);
            Ok(())
        })
    }

    pub fn cancel(&self) -> Result<SteppedRunSnapshot> {
        self.update(|progress, _| {
            if progress.status != SteppedRunStatus::Cancelled {
                self.check_not_finished(progress)?;
            }
            progress.status = SteppedRunStatus::Cancelled;
            Ok(())
        })
    }

    pub fn check_not_finished(&self, progress: &SteppedRunProgress) -> Result<()> {
        if !progress.status.is_finished() {
            return Ok(());
        }
        let error =
            UserError::conflict(format!("the run {} is {}", self.id, progress.status.name()))
                .with_hint(format!("`agac start {}` starts another", self.workflow()));
        Err(coded_error("run_over", error))
    }

    /// Locks the run, applies `change`, and saves the result.
    fn update(
        &self,
        change: impl FnOnce(&mut SteppedRunProgress, &mut RunState) -> Result<()>,
    ) -> Result<SteppedRunSnapshot> {
        self.check_not_locked()?;
        let store = Store::open_for_writing(&self.location())?;
        let mut progress = self.recover_progress(&store)?;
        let mut run_state = store.load_setting()?;
        change(&mut progress, &mut run_state)?;
        store.save_setting(&run_state)?;
        self.save_progress(&store, &mut progress)?;
        Ok(SteppedRunSnapshot { progress, state: run_state.state })
    }

    /// Loads the progress of a run that this process has just locked. A task that is still marked
    /// as running was cut off by a crash, and gets a new status.
    pub(super) fn recover_progress(&self, store: &Store) -> Result<SteppedRunProgress> {
        let mut progress: SteppedRunProgress = store.load_setting()?;
        if progress.has_task_with_status(SteppedTaskStatus::Running) {
            progress.resolve_interrupted_tasks(&store.load_setting()?, None);
            self.save_progress(store, &mut progress)?;
        }
        Ok(progress)
    }

    pub(super) fn save_progress(
        &self,
        store: &Store,
        progress: &mut SteppedRunProgress,
    ) -> Result<()> {
        progress.updated_at = current_timestamp();
        store.save_setting(progress)?;
        let run_state = &store.load_setting()?;
        mirror::write(
            &self.folder,
            &MirroredRun { id: &self.id, workflow: self.workflow(), progress, run_state },
        )
    }
}
