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

use self::install::{MAIN_FILE, are_modules_installed, install_modules};
use self::report::FileAccessLog;
pub(crate) use self::request::CallConvention;
use self::request::PythonRequest;
use super::isolation::Isolation;
use super::process::{FunctionCallError, WorkerCall, WorkerProcess, WorkerProcessError};
use crate::event::EventSink;
use agac_agent::ErrorMask;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_store::watch::{FileObservation, ProjectFiles, WatchOwner, WatchedFile};
use agac_workflow::config::ProjectLocation;
use agac_workflow::plan::{ActionId, ActionWork, Plan, PythonFunction, ToolAction};

/// For importing a file, which may load a model of its own.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(1800);

/// Starts no process until the first call.
pub struct PythonWorkers<'a> {
    plan: &'a Plan,
    isolation: &'a Isolation,
    /// One worker runs all functions, because they may share module state.
    shared_pool: PythonWorkerPool,
    /// For tools that ask for several workers, and for those that are spread over machines.
    action_pools: HashMap<ActionId, PythonWorkerPool>,
    events: EventSink,
    stop: CancellationToken,
    is_dry_run: bool,
    pub mask: ErrorMask,
    /// The files that functions have used since [`Self::take_observations`].
    observations: Mutex<Vec<FileObservation>>,
    /// The source files that new workers take from the disk, and not from the plan.
    unpinned_sources: Mutex<HashSet<PathBuf>>,
}

struct PythonWorker {
    process: WorkerProcess,
    access_log: FileAccessLog,
}

struct PythonWorkerPool {
    permits: Semaphore,
    idle: Mutex<Vec<PythonWorker>>,
    /// What each new worker imports, so that no call's `timeout` pays for that.
    functions: Vec<PythonFunction>,
}

impl PythonWorkerPool {
    fn new(size: usize, functions: Vec<PythonFunction>) -> Self {
        Self { permits: Semaphore::new(size), idle: Mutex::default(), functions }
    }

    fn lock_idle(&self) -> MutexGuard<'_, Vec<PythonWorker>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> PythonWorkers<'a> {
    pub fn new(
        plan: &'a Plan,
        isolation: &'a Isolation,
        events: EventSink,
        stop: CancellationToken,
    ) -> Self {
        let tools = plan.actions.iter().filter_map(|action| match &action.work {
            ActionWork::Tool(tool) => Some((action, tool)),
            _ => None,
        });
        let own = tools.clone().filter(|(action, tool)| tool.workers > 1 || action.is_remote);
        let own = own.map(|(action, it)| {
            (action.id, PythonWorkerPool::new(it.workers, vec![it.function.clone()]))
        });
        // A tool that runs elsewhere may need packages that this machine lacks.
        let mut functions = plan.functions.clone();
        functions.retain(|function| {
            let mut users = tools.clone().filter(|(_, tool)| tool.function == *function).peekable();
            users.peek().is_none() || users.any(|(action, _)| !action.is_remote)
        });
        let (shared, own) = (PythonWorkerPool::new(1, functions), own.collect());
        let mask = ErrorMask::new(&ProjectLocation::new(&plan.root, &plan.environment));
        Self {
            plan,
            isolation,
            shared_pool: shared,
            action_pools: own,
            events,
            stop,
            is_dry_run: false,
            mask,
            observations: Mutex::default(),
            unpinned_sources: Mutex::default(),
        }
    }

    /// No function runs from now on.
    pub(crate) fn enable_dry_run(&mut self) {
        self.is_dry_run = true;
    }

    /// Imports every function that the plan names, so that a broken one costs no model call.
    pub async fn check_imports(&self) -> Result<(), FunctionCallError> {
        match self.shared_pool.functions.first().filter(|_| !self.is_dry_run) {
            Some(first) => {
                self.call(first, CallConvention::Load, [(); 0], IMPORT_TIMEOUT).await.map(drop)
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn load_tool(
        &self,
        action: ActionId,
        ToolAction { function, .. }: &ToolAction,
    ) -> Result<(), FunctionCallError> {
        self.call_tool(action, function, CallConvention::Load, [(); 0], Some(IMPORT_TIMEOUT))
            .await
            .map(drop)
    }

    /// `args` must serialize as an array.
    pub async fn call(
        &self,
        function: &PythonFunction,
        convention: CallConvention,
        args: impl Serialize,
        limit: Duration,
    ) -> Result<Value, FunctionCallError> {
        let request = PythonRequest::new(function, self.isolation, convention, args)?;
        let mut value = self.call_in_pool(&self.shared_pool, &request.to_call(Some(limit))).await?;
        if matches!(convention, CallConvention::Validation | CallConvention::Check) {
            self.mask.apply_to_report(&mut value);
        }
        Ok(value)
    }

    /// Calls the function of a tool action, on that action's own workers if it has any.
    pub async fn call_tool(
        &self,
        action: ActionId,
        function: &PythonFunction,
        convention: CallConvention,
        args: impl Serialize,
        limit: Option<Duration>,
    ) -> Result<Value, FunctionCallError> {
        let pool = self.action_pools.get(&action).unwrap_or(&self.shared_pool);
        let request = PythonRequest::new(function, self.isolation, convention, args)?;
        self.call_in_pool(pool, &request.to_call(limit)).await
    }

    async fn call_in_pool(
        &self,
        pool: &PythonWorkerPool,
        call: &WorkerCall<'_>,
    ) -> Result<Value, FunctionCallError> {
        if self.is_dry_run {
            return Err(FunctionCallError::DryRun);
        }
        let permit = self.stop.run_until_cancelled(pool.permits.acquire()).await;
        let _permit =
            permit.filter(|_| !self.stop.is_cancelled()).ok_or(FunctionCallError::Stopped)?;
        loop {
            let idle = pool.lock_idle().pop();
            let is_new = idle.is_none();
            let PythonWorker { process, access_log: mut report } = match idle {
                Some(worker) => worker,
                None => Box::pin(self.start_worker(&pool.functions)).await?,
            };
            let (process, result) = process.call(call).await;
            self.collect_file_accesses(&mut report)
                .await
                .map_err(FunctionCallError::Unavailable)?;
            pool.lock_idle()
                .extend(process.map(|process| PythonWorker { process, access_log: report }));
            match result {
                // The worker died while it was idle, and another takes its place.
                Err(WorkerProcessError::RequestUnread(_)) if !is_new => {}
                Err(WorkerProcessError::Failed(_))
                    if !are_modules_installed(&self.modules_dir()) =>
                {
                    return Err(FunctionCallError::Unavailable(anyhow!(
                        UserError::environment(format!(
                            "{} was deleted during the run",
                            self.modules_dir().display()
                        ))
                        .with_hint("run again to go on")
                    )));
                }
                result => return Ok(result?),
            }
        }
    }

    /// The folder of the worker's own modules.
    fn modules_dir(&self) -> PathBuf {
        self.plan.io_dir.join("store").join("python")
    }

    /// Has new workers read these files from the disk, since the run's own functions write them.
    /// The paths start at the project's root.
    pub(crate) fn unpin_sources(&self, paths: &HashSet<String>) {
        self.lock_unpinned_sources().extend(paths.iter().map(|path| self.plan.root.join(path)));
    }

    fn lock_unpinned_sources(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.unpinned_sources.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The source files as the plan has them, by path and in Base64.
    fn pinned_sources(&self) -> HashMap<String, String> {
        let unpinned = self.lock_unpinned_sources();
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
    async fn collect_file_accesses(&self, report: &mut FileAccessLog) -> anyhow::Result<()> {
        let lines = report
            .read_new_entries(self.isolation)
            .context("cannot read which files a function used")?;
        if lines.is_empty() {
            return Ok(());
        }
        let files = ProjectFiles::from_plan(self.plan);
        let look = move || -> Vec<_> {
            lines
                .into_iter()
                .filter_map(|line| Some((line.to_watched_file(&files)?, line)))
                .collect()
        };
        let watched = tokio::task::spawn_blocking(look).await?;
        for action in &self.plan.actions {
            let functions = action.functions();
            for (file, line) in &watched {
                if functions
                    .iter()
                    .any(|own| own.file == line.function_file && own.name == line.function_name)
                {
                    self.add_observation(WatchOwner::from_action(action), file.clone());
                }
            }
        }
        for (file, line) in watched {
            if self.plan.uses_chunk_function(&line.function_file, &line.function_name) {
                self.add_observation(WatchOwner::for_splitters(), file);
            }
        }
        Ok(())
    }

    /// Notes the files that a call of the action's tool used on another machine.
    pub(crate) fn add_remote_file_accesses(&self, owner: &WatchOwner, watched: Vec<WatchedFile>) {
        let files = ProjectFiles::from_plan(self.plan);
        for file in watched {
            self.add_observation(owner.clone(), files.snapshot_from_remote(file));
        }
    }

    fn add_observation(&self, owner: WatchOwner, file: WatchedFile) {
        self.lock_observations().push(FileObservation { owner, file });
    }

    fn lock_observations(&self) -> MutexGuard<'_, Vec<FileObservation>> {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The files that calls have used since the last time. Store them no later than the results.
    pub(crate) fn take_observations(&self) -> Vec<FileObservation> {
        std::mem::take(&mut self.lock_observations())
    }

    async fn start_worker(
        &self,
        functions: &[PythonFunction],
    ) -> Result<PythonWorker, FunctionCallError> {
        let Plan { root, tool_folders, .. } = self.plan;
        let home = self.modules_dir();
        install_modules(&home)
            .with_context(|| format!("cannot write {}", home.display()))
            .map_err(FunctionCallError::Unavailable)?;
        let interpreter = find_interpreter(root, &self.plan.environment);
        let shown = Path::new(&interpreter).display();
        let mut report = FileAccessLog::new(&self.isolation.temp_dir())
            .context("cannot make a temporary file")
            .map_err(FunctionCallError::Unavailable)?;
        let mut command = Command::new(&interpreter);
        command
            .arg("-u")
            .arg(home.join(MAIN_FILE))
            .arg(report.path())
            .arg(self.isolation.worker_path(root));
        command.args(tool_folders.iter().map(|folder| self.isolation.worker_path(folder)));
        command.env("PYTHONIOENCODING", "utf-8:replace");
        let mut process = WorkerProcess::spawn(
            &mut command,
            self.isolation,
            self.mask.clone(),
            self.events.clone(),
        )
        .map_err(|error| {
            FunctionCallError::Unavailable(anyhow!(
                UserError::environment(format!(
                    "the workflow has Python functions, and `{shown}` cannot be started: {error}"
                ))
                .with_hint("install Python 3.9 or later, or set AGAC_PYTHON to an interpreter")
            ))
        })?;
        let mut sources = Some(self.pinned_sources());
        for function in functions {
            let request = PythonRequest::new(
                function,
                self.isolation,
                CallConvention::Load,
                sources.take().as_slice(),
            )?;
            process = match process.call(&request.to_call(Some(IMPORT_TIMEOUT))).await {
                (Some(process), Ok(_)) => process,
                (_, Ok(_) | Err(WorkerProcessError::Stopped)) => {
                    return Err(FunctionCallError::Stopped);
                }
                (
                    _,
                    Err(
                        WorkerProcessError::Failed(failure)
                        | WorkerProcessError::RequestUnread(failure),
                    ),
                ) => {
                    let file = function.file.strip_prefix(root).unwrap_or(&function.file).display();
                    return Err(FunctionCallError::Unavailable(anyhow!(
                        UserError::environment(format!("cannot import {file} with `{shown}`\n{}", failure.detail.unwrap_or(failure.cause))).with_hint("fix the file, or set AGAC_PYTHON to an interpreter that has the packages \
                 it needs"))));
                }
            };
            report.unlink();
        }
        Ok(PythonWorker { process, access_log: report })
    }

    /// Lets the workers run their exit handlers, and waits for them.
    pub async fn close(&self) {
        let pools = self.action_pools.values().chain([&self.shared_pool]);
        let workers: Vec<_> =
            pools.flat_map(|pool| std::mem::take(&mut *pool.lock_idle())).collect();
        let close = async |PythonWorker { process, access_log: mut report }| {
            process.close().await;
            // This only adds what exit handlers wrote. Without it, a tool may be redone needlessly.
            let _ = self.collect_file_accesses(&mut report).await;
        };
        futures::future::join_all(workers.into_iter().map(close)).await;
    }
}

/// `AGAC_PYTHON`, else the active environment, else the project's, else the one on the path.
pub fn find_interpreter(root: &Path, environment: &Environment) -> OsString {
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
