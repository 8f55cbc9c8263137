//! Python workers: finding the interpreter, supplying `agent_actions`, and sharing out calls.

mod install;
mod report;
mod request;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::install::{MAIN_FILE, install, is_installed};
use self::report::Report;
pub(crate) use self::request::Convention;
use self::request::Request;
use super::isolation::Isolation;
use super::process::{Call, CallError, Fault, Process};
use crate::agent::ErrorMask;
use crate::config::ProjectLocation;
use crate::environment::Environment;
use crate::error::UserError;
use crate::event::Events;
use crate::plan::{ActionId, Function, Plan, Tool, Work};
use crate::watch::{Observation, Owner, ProjectFiles, WatchedFile};

/// For importing a file, which may load a model of its own.
const IMPORT_LIMIT: Duration = Duration::from_secs(1800);

/// Starts no process until the first call.
pub(crate) struct Python<'a> {
    plan: &'a Plan,
    isolation: &'a Isolation,
    /// One worker runs all functions, because they may share module state.
    shared: Pool,
    /// For tools that ask for several workers, and for those that are spread over machines.
    own: HashMap<ActionId, Pool>,
    events: Events,
    stop: CancellationToken,
    withheld: bool,
    pub(crate) mask: ErrorMask,
    /// The files that functions have used since [`Self::take_observations`].
    observations: Mutex<Vec<Observation>>,
    /// The source files that new workers take from the disk, and not from the plan.
    unpinned: Mutex<HashSet<PathBuf>>,
}

struct Worker {
    process: Process,
    report: Report,
}

struct Pool {
    permits: Semaphore,
    idle: Mutex<Vec<Worker>>,
    /// What each new worker imports, so that no call's `timeout` pays for that.
    functions: Vec<Function>,
}

impl Pool {
    fn new(size: usize, functions: Vec<Function>) -> Self {
        Self { permits: Semaphore::new(size), idle: Mutex::default(), functions }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Worker>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Python<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        isolation: &'a Isolation,
        events: Events,
        stop: CancellationToken,
    ) -> Self {
        let tools = plan.actions.iter().filter_map(|action| match &action.work {
            Work::Tool(tool) => Some((action, tool)),
            _ => None,
        });
        let own = tools.clone().filter(|(action, tool)| tool.workers > 1 || action.is_spread);
        let own =
            own.map(|(action, it)| (action.id, Pool::new(it.workers, vec![it.function.clone()])));
        // A tool that runs elsewhere may need packages that this machine lacks.
        let mut functions = plan.functions.clone();
        functions.retain(|function| {
            let mut users = tools.clone().filter(|(_, tool)| tool.function == *function).peekable();
            users.peek().is_none() || users.any(|(action, _)| !action.is_spread)
        });
        let (shared, own) = (Pool::new(1, functions), own.collect());
        let mask = ErrorMask::new(&ProjectLocation::new(&plan.root, &plan.environment));
        Self {
            plan,
            isolation,
            shared,
            own,
            events,
            stop,
            withheld: false,
            mask,
            observations: Mutex::default(),
            unpinned: Mutex::default(),
        }
    }

    /// No function runs from now on.
    pub(crate) fn withhold(&mut self) {
        self.withheld = true;
    }

    /// Imports every function that the plan names, so that a broken one costs no model call.
    pub(crate) async fn check(&self) -> Result<(), Fault> {
        match self.shared.functions.first().filter(|_| !self.withheld) {
            Some(first) => {
                self.call(first, Convention::Load, [(); 0], IMPORT_LIMIT).await.map(drop)
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn load(
        &self,
        action: ActionId,
        Tool { function, .. }: &Tool,
    ) -> Result<(), Fault> {
        self.call_tool(action, function, Convention::Load, [(); 0], Some(IMPORT_LIMIT))
            .await
            .map(drop)
    }

    /// `args` must serialize as an array.
    pub(crate) async fn call(
        &self,
        function: &Function,
        convention: Convention,
        args: impl Serialize,
        limit: Duration,
    ) -> Result<Value, Fault> {
        let request = Request::new(function, self.isolation, convention, args)?;
        let mut value = self.call_in(&self.shared, &request.within(Some(limit))).await?;
        if matches!(convention, Convention::Validation | Convention::Check) {
            self.mask.apply_to_report(&mut value);
        }
        Ok(value)
    }

    /// Calls the function of a tool action, on that action's own workers if it has any.
    pub(crate) async fn call_tool(
        &self,
        action: ActionId,
        function: &Function,
        convention: Convention,
        args: impl Serialize,
        limit: Option<Duration>,
    ) -> Result<Value, Fault> {
        let pool = self.own.get(&action).unwrap_or(&self.shared);
        let request = Request::new(function, self.isolation, convention, args)?;
        self.call_in(pool, &request.within(limit)).await
    }

    async fn call_in(&self, pool: &Pool, call: &Call<'_>) -> Result<Value, Fault> {
        if self.withheld {
            return Err(Fault::Withheld);
        }
        let permit = self.stop.run_until_cancelled(pool.permits.acquire()).await;
        let _permit = permit.filter(|_| !self.stop.is_cancelled()).ok_or(Fault::Stopped)?;
        loop {
            let idle = pool.idle().pop();
            let is_new = idle.is_none();
            let Worker { process, mut report } = match idle {
                Some(worker) => worker,
                None => Box::pin(self.start(&pool.functions)).await?,
            };
            let (process, result) = process.call(call).await;
            self.observe(&mut report).await.map_err(Fault::Unavailable)?;
            pool.idle().extend(process.map(|process| Worker { process, report }));
            match result {
                // The worker died while it was idle, and another takes its place.
                Err(CallError::Unread(_)) if !is_new => {}
                Err(CallError::Failed(_)) if !is_installed(&self.home()) => {
                    return Err(Fault::Unavailable(anyhow!(
                        UserError::environment(format!(
                            "{} was deleted during the run",
                            self.home().display()
                        ))
                        .with_hint("run again to go on")
                    )));
                }
                result => return Ok(result?),
            }
        }
    }

    /// The folder of the worker's own modules.
    fn home(&self) -> PathBuf {
        self.plan.io_dir.join("store").join("python")
    }

    /// Has new workers read these files from the disk, since the run's own functions write them.
    /// The paths start at the project's root.
    pub(crate) fn unpin(&self, paths: &HashSet<String>) {
        self.unpinned().extend(paths.iter().map(|path| self.plan.root.join(path)));
    }

    fn unpinned(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.unpinned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The source files as the plan has them, by path and in Base64.
    fn pinned_sources(&self) -> HashMap<String, String> {
        let unpinned = self.unpinned();
        let sources = self.plan.function_sources.iter();
        sources
            .filter(|(path, _)| !unpinned.contains(*path))
            .map(|(path, text)| {
                (
                    self.isolation.worker_path(path).display().to_string(),
                    BASE64_STANDARD.encode(text),
                )
            })
            .collect()
    }

    /// Notes the files that a worker has reported, for each action that names their function.
    async fn observe(&self, report: &mut Report) -> anyhow::Result<()> {
        let lines =
            report.new_lines(self.isolation).context("cannot read which files a function used")?;
        if lines.is_empty() {
            return Ok(());
        }
        let files = ProjectFiles::of(self.plan);
        let look = move || -> Vec<_> {
            lines.into_iter().filter_map(|line| Some((line.watched(&files)?, line))).collect()
        };
        let watched = tokio::task::spawn_blocking(look).await?;
        for action in &self.plan.actions {
            let functions = action.functions();
            for (file, line) in &watched {
                if functions.iter().any(|own| own.file == line.file && own.name == line.name) {
                    self.note(Owner::of(action), file.clone());
                }
            }
        }
        for (file, line) in watched {
            if self.plan.splits_with(&line.file, &line.name) {
                self.note(Owner::splitters(), file);
            }
        }
        Ok(())
    }

    /// Notes the files that a call of the action's tool used on another machine.
    pub(crate) fn observe_remote(&self, owner: &Owner, watched: Vec<WatchedFile>) {
        let files = ProjectFiles::of(self.plan);
        for file in watched {
            self.note(owner.clone(), files.adopt(file));
        }
    }

    fn note(&self, owner: Owner, file: WatchedFile) {
        self.observations().push(Observation { owner, file });
    }

    fn observations(&self) -> MutexGuard<'_, Vec<Observation>> {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The files that calls have used since the last time. Store them no later than the results.
    pub(crate) fn take_observations(&self) -> Vec<Observation> {
        std::mem::take(&mut self.observations())
    }

    async fn start(&self, functions: &[Function]) -> Result<Worker, Fault> {
        let Plan { root, tool_folders, .. } = self.plan;
        let home = self.home();
        install(&home)
            .with_context(|| format!("cannot write {}", home.display()))
            .map_err(Fault::Unavailable)?;
        let interpreter = interpreter(root, &self.plan.environment);
        let shown = Path::new(&interpreter).display();
        let mut report = Report::new(&self.isolation.temp_dir())
            .context("cannot make a temporary file")
            .map_err(Fault::Unavailable)?;
        let mut command = Command::new(&interpreter);
        command
            .arg("-u")
            .arg(home.join(MAIN_FILE))
            .arg(report.path())
            .arg(self.isolation.worker_path(root));
        command.args(tool_folders.iter().map(|folder| self.isolation.worker_path(folder)));
        command.env("PYTHONIOENCODING", "utf-8:replace");
        let mut process = Process::spawn(
            &mut command,
            self.isolation,
            self.mask.clone(),
            self.events.clone(),
        )
        .map_err(|error| {
            Fault::Unavailable(anyhow!(
                UserError::environment(format!(
                    "the workflow has Python functions, and `{shown}` cannot be started: {error}"
                ))
                .with_hint("install Python 3.9 or later, or set AGAC_PYTHON to an interpreter")
            ))
        })?;
        let mut sources = Some(self.pinned_sources());
        for function in functions {
            let request = Request::new(
                function,
                self.isolation,
                Convention::Load,
                sources.take().as_slice(),
            )?;
            process = match process.call(&request.within(Some(IMPORT_LIMIT))).await {
                (Some(process), Ok(_)) => process,
                (_, Ok(_) | Err(CallError::Stopped)) => return Err(Fault::Stopped),
                (_, Err(CallError::Failed(failure) | CallError::Unread(failure))) => {
                    let file = function.file.strip_prefix(root).unwrap_or(&function.file).display();
                    return Err(Fault::Unavailable(anyhow!(
                        UserError::environment(format!("cannot import {file} with `{shown}`\n{}", failure.detail.unwrap_or(failure.cause))).with_hint("fix the file, or set AGAC_PYTHON to an interpreter that has the packages \
                 it needs"))));
                }
            };
            report.unlink();
        }
        Ok(Worker { process, report })
    }

    /// Lets the workers run their exit handlers, and waits for them.
    pub(crate) async fn close(&self) {
        let pools = self.own.values().chain([&self.shared]);
        let workers: Vec<_> = pools.flat_map(|pool| std::mem::take(&mut *pool.idle())).collect();
        let close = async |Worker { process, mut report }| {
            process.close().await;
            // This only adds what exit handlers wrote. Without it, a tool may be redone needlessly.
            let _ = self.observe(&mut report).await;
        };
        futures::future::join_all(workers.into_iter().map(close)).await;
    }
}

/// `AGAC_PYTHON`, else the active environment, else the project's, else the one on the path.
pub(crate) fn interpreter(root: &Path, environment: &Environment) -> OsString {
    let set = |name| environment.non_empty(name);
    let programs: &[&str] =
        if cfg!(windows) { &["Scripts/python.exe", "python.exe"] } else { &["bin/python"] };
    let homes =
        [set("VIRTUAL_ENV").map(PathBuf::from), Some(root.join(".venv")), Some(root.join("venv"))];
    let mut found =
        homes.iter().flatten().flat_map(|home| programs.iter().map(|name| home.join(name)));
    set("AGAC_PYTHON")
        .or_else(|| found.find(|program| program.is_file()).map(Into::into))
        .unwrap_or_else(|| if cfg!(windows) { "python" } else { "python3" }.into())
}
