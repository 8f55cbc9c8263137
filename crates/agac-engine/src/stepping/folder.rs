//! The runs in a project's `.agac/`, and what can be done to one without its workflow.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::standing::current_timestamp;
use super::{SteppedRunProgress, SteppedRunStatus, SteppedTaskStatus, coded_error, mirror};
use agac_base::error::UserError;
use agac_store::record::RunState;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::config::is_valid_folder_name;
use agac_workflow::plan::StateValues;

pub struct SteppedRuns(PathBuf);

#[derive(Clone)]
pub struct SteppedRun {
    /// The workflow's name, `@`, and eight hex digits.
    pub id: String,
    /// Stands for the workflow's `agent_io`.
    pub folder: PathBuf,
}

pub struct SteppedRunSnapshot {
    pub progress: SteppedRunProgress,
    pub state: StateValues,
}

impl SteppedRuns {
    pub fn new(root: &Path) -> Self {
        Self(root.join(".agac"))
    }

    pub fn is_run_id(text: &str) -> bool {
        text.rsplit_once('@').is_some_and(|(name, digits)| {
            is_valid_folder_name(&name.replace('.', "_"))
                && digits.len() == 8
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }

    fn run_with_id(&self, id: String) -> SteppedRun {
        SteppedRun { folder: self.0.join("runs").join(&id), id }
    }

    /// Picks the id and the folder of a new run, without creating it.
    pub fn new_run(&self, workflow: &str) -> SteppedRun {
        self.run_with_id(format!("{workflow}@{:08x}", fastrand::u32(..)))
    }

    /// Makes the run's folder, private and empty.
    pub fn create(&self, run: &SteppedRun) -> Result<()> {
        let make = || {
            fs::create_dir_all(self.0.join("runs"))?;
            if !self.0.join(".gitignore").exists() {
                fs::write(self.0.join(".gitignore"), "/.gitignore\n/.current-run\n/runs/\n")?;
            }
            fs::create_dir(&run.folder)?;
            agac_base::permissions::create_private_dir(&run.folder)
        };
        make().with_context(|| format!("cannot create {}", run.folder.display()))
    }

    /// With no id, the active one.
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
        let entries = fs::read_dir(self.0.join("runs")).into_iter().flatten().flatten();
        let runs = entries
            .filter_map(|entry| Some(self.run_with_id(entry.file_name().into_string().ok()?)));
        runs.filter(SteppedRun::exists).collect()
    }

    pub fn active_id(&self) -> Option<String> {
        let text = agac_base::text::read_text_file(&self.0.join(".current-run")).ok()?;
        Some(text.trim().to_owned()).filter(|id| !id.is_empty())
    }

    pub fn activate(&self, run: &SteppedRun) -> Result<()> {
        let (draft, file) = (run.folder.join(".current-run"), self.0.join(".current-run"));
        let written = agac_base::permissions::replace_atomically(&file, &draft, run.id.as_bytes());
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

    /// `run.json` is written last, so a start that broke off leaves no run.
    fn exists(&self) -> bool {
        SteppedRuns::is_run_id(&self.id) && self.folder.join("run.json").is_file()
    }

    pub fn check_not_locked(&self) -> Result<()> {
        if !self.location().is_busy() {
            return Ok(());
        }
        let (id, hint) = (&self.id, "wait for it; `agac next --step` shows where it is");
        Err(coded_error(
            "run_locked",
            UserError::conflict(format!("another agac process holds the run {id}")).with_hint(hint),
        ))
    }

    /// Never waits for the process that holds it. What a crash has left is put right first.
    pub fn read_snapshot(&self) -> Result<SteppedRunSnapshot> {
        let store = Store::open_for_reading(&self.location())?;
        let (standing, course): (SteppedRunProgress, RunState) =
            (store.load_setting()?, store.load_setting()?);
        drop(store);
        if standing.has_task_with_status(SteppedTaskStatus::Running)
            && let Ok(recovered) = self.update(|_, _| Ok(()))
        {
            return Ok(recovered);
        }
        Ok(SteppedRunSnapshot { progress: standing, state: course.state })
    }

    pub fn edit_state(&self, patch: &StateValues) -> Result<SteppedRunSnapshot> {
        self.update(|standing, course| {
            self.check_not_finished(standing)?;
            course.apply_edit(patch);
            Ok(())
        })
    }

    pub fn cancel(&self) -> Result<SteppedRunSnapshot> {
        self.update(|standing, _| {
            if standing.status != SteppedRunStatus::Cancelled {
                self.check_not_finished(standing)?;
            }
            standing.status = SteppedRunStatus::Cancelled;
            Ok(())
        })
    }

    pub fn check_not_finished(&self, standing: &SteppedRunProgress) -> Result<()> {
        if !standing.status.is_finished() {
            return Ok(());
        }
        let (id, status, name) = (&self.id, standing.status.name(), self.workflow());
        let error = UserError::conflict(format!("the run {id} is {status}"))
            .with_hint(format!("`agac start {name}` starts another"));
        Err(coded_error("run_over", error))
    }

    fn update(
        &self,
        change: impl FnOnce(&mut SteppedRunProgress, &mut RunState) -> Result<()>,
    ) -> Result<SteppedRunSnapshot> {
        self.check_not_locked()?;
        let store = Store::open_for_writing(&self.location())?;
        let (mut standing, mut course) = (self.recover_progress(&store)?, store.load_setting()?);
        change(&mut standing, &mut course)?;
        store.save_setting(&course)?;
        self.save_progress(&store, &mut standing)?;
        Ok(SteppedRunSnapshot { progress: standing, state: course.state })
    }

    /// The standing of a run that this process has just come to hold.
    pub(super) fn recover_progress(&self, store: &Store) -> Result<SteppedRunProgress> {
        let mut standing: SteppedRunProgress = store.load_setting()?;
        if standing.has_task_with_status(SteppedTaskStatus::Running) {
            standing.resolve_interrupted_tasks(&store.load_setting()?, None);
            self.save_progress(store, &mut standing)?;
        }
        Ok(standing)
    }

    pub(super) fn save_progress(
        &self,
        store: &Store,
        standing: &mut SteppedRunProgress,
    ) -> Result<()> {
        standing.updated_at = current_timestamp();
        store.save_setting(standing)?;
        mirror::write(self, standing, &store.load_setting()?)
    }
}
