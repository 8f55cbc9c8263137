//! The runs in a project's `.agac/`, and what can be done to one without its workflow.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::standing::now;
use super::{RunStatus, Standing, TaskStatus, mirror, refusal};
use crate::config::is_fit_for_a_folder;
use crate::error::UserError;
use crate::plan::State;
use crate::record::Course;
use crate::store::{Location, Store};

pub(crate) struct Runs(PathBuf);

#[derive(Clone)]
pub(crate) struct Run {
    /// The workflow's name, `@`, and eight hex digits.
    pub(crate) id: String,
    /// Stands for the workflow's `agent_io`.
    pub(crate) folder: PathBuf,
}

pub(crate) struct Snapshot {
    pub(crate) standing: Standing,
    pub(crate) state: State,
}

impl Runs {
    pub(crate) fn of(root: &Path) -> Self {
        Self(root.join(".agac"))
    }

    pub(crate) fn is_id(text: &str) -> bool {
        text.rsplit_once('@').is_some_and(|(name, digits)| {
            is_fit_for_a_folder(&name.replace('.', "_"))
                && digits.len() == 8
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }

    fn at(&self, id: String) -> Run {
        Run { folder: self.0.join("runs").join(&id), id }
    }

    /// Its folder is made, private and empty.
    pub(crate) fn create(&self, workflow: &str) -> Result<Run> {
        let run = self.at(format!("{workflow}@{:08x}", fastrand::u32(..)));
        let make = || {
            fs::create_dir_all(self.0.join("runs"))?;
            if !self.0.join(".gitignore").exists() {
                fs::write(self.0.join(".gitignore"), "/.gitignore\n/.current-run\n/runs/\n")?;
            }
            fs::create_dir(&run.folder)?;
            crate::permissions::create_private_dir(&run.folder)
        };
        make().with_context(|| format!("cannot create {}", run.folder.display()))?;
        Ok(run)
    }

    /// With no id, the active one.
    pub(crate) fn find(&self, id: Option<&str>) -> Result<Run> {
        let id = id.map(str::to_owned).or_else(|| self.active()).ok_or_else(|| {
            let hint = "`agac start WORKFLOW` starts one, and `agac use ID` picks one";
            refusal("no_active_run", UserError::not_found("there is no active run").with_hint(hint))
        })?;
        let run = self.at(id);
        if !run.exists() {
            let error = UserError::not_found(format!("there is no run `{}`", run.id));
            return Err(refusal("run_not_found", error.with_hint("`agac ps -a` lists the runs")));
        }
        Ok(run)
    }

    pub(crate) fn all(&self) -> Vec<Run> {
        let entries = fs::read_dir(self.0.join("runs")).into_iter().flatten().flatten();
        let runs = entries.filter_map(|entry| Some(self.at(entry.file_name().into_string().ok()?)));
        runs.filter(Run::exists).collect()
    }

    pub(crate) fn active(&self) -> Option<String> {
        let text = crate::text::read(&self.0.join(".current-run")).ok()?;
        Some(text.trim().to_owned()).filter(|id| !id.is_empty())
    }

    pub(crate) fn activate(&self, run: &Run) -> Result<()> {
        let (draft, file) = (run.folder.join(".current-run"), self.0.join(".current-run"));
        let written = crate::permissions::replace(&file, &draft, run.id.as_bytes());
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}

impl Run {
    pub(crate) fn workflow(&self) -> &str {
        self.id.rsplit_once('@').map_or(&self.id, |(name, _)| name)
    }

    pub(crate) fn location(&self) -> Location {
        Location::new(&self.folder, self.workflow()).stepped(true)
    }

    /// `run.json` is written last, so a start that broke off leaves no run.
    fn exists(&self) -> bool {
        Runs::is_id(&self.id) && self.folder.join("run.json").is_file()
    }

    pub(crate) fn check_free(&self) -> Result<()> {
        if !self.location().is_busy() {
            return Ok(());
        }
        let (id, hint) = (&self.id, "wait for it; `agac next --step` shows where it is");
        Err(refusal(
            "run_locked",
            UserError::conflict(format!("another agac process holds the run {id}")).with_hint(hint),
        ))
    }

    /// Never waits for the process that holds it. What a crash has left is put right first.
    pub(crate) fn read(&self) -> Result<Snapshot> {
        let store = Store::read(&self.location())?;
        let (standing, course): (Standing, Course) = (store.get()?, store.get()?);
        drop(store);
        if standing.has(TaskStatus::Running)
            && let Ok(recovered) = self.change(|_, _| Ok(()))
        {
            return Ok(recovered);
        }
        Ok(Snapshot { standing, state: course.state })
    }

    pub(crate) fn edit(&self, patch: &State) -> Result<Snapshot> {
        self.change(|standing, course| {
            self.check_open(standing)?;
            course.edit(patch);
            Ok(())
        })
    }

    pub(crate) fn cancel(&self) -> Result<Snapshot> {
        self.change(|standing, _| {
            if standing.status != RunStatus::Cancelled {
                self.check_open(standing)?;
            }
            standing.status = RunStatus::Cancelled;
            Ok(())
        })
    }

    pub(crate) fn check_open(&self, standing: &Standing) -> Result<()> {
        if !standing.status.is_over() {
            return Ok(());
        }
        let (id, status, name) = (&self.id, standing.status.name(), self.workflow());
        let error = UserError::conflict(format!("the run {id} is {status}"))
            .with_hint(format!("`agac start {name}` starts another"));
        Err(refusal("run_over", error))
    }

    fn change(
        &self,
        change: impl FnOnce(&mut Standing, &mut Course) -> Result<()>,
    ) -> Result<Snapshot> {
        self.check_free()?;
        let store = Store::claim(&self.location())?;
        let (mut standing, mut course) = (self.take_up(&store)?, store.get()?);
        change(&mut standing, &mut course)?;
        store.set(&course)?;
        self.save(&store, &mut standing)?;
        Ok(Snapshot { standing, state: course.state })
    }

    /// The standing of a run that this process has just come to hold.
    pub(super) fn take_up(&self, store: &Store) -> Result<Standing> {
        let mut standing: Standing = store.get()?;
        if standing.has(TaskStatus::Running) {
            standing.break_off(&store.get()?, None);
            self.save(store, &mut standing)?;
        }
        Ok(standing)
    }

    pub(super) fn save(&self, store: &Store, standing: &mut Standing) -> Result<()> {
        standing.updated_at = now();
        store.set(standing)?;
        mirror::write(self, standing, &store.get()?)
    }
}
