//! The Node worker. A command has at most one, which first builds a workflow and then runs its
//! functions, so it lives on a runtime of its own.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::runtime::Runtime;
use tokio::sync::Mutex;

use super::process::{Call, CallError, Fault, Process};
use super::result_size::ResultSize;
use super::transpile::Source;
use super::{ErrorMask, isolation};
use crate::event::{Event, Events};
use crate::plan::{Callback, State};
use crate::scratch::ScratchDir;
use crate::shutdown;
use crate::text::printable;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("node/", $name)))),*] };
}

const FILES: [(&str, &str); 7] = files![
    "worker.mjs",
    "api.mjs",
    "builder.mjs",
    "faults.mjs",
    "hooks.mjs",
    "json.mjs",
    "load.mjs"
];

/// The declarations of `agac/api`, for editors.
pub(crate) const TYPES: &str = include_str!("node/agac.d.ts");
pub(crate) const REMEDY: &str =
    "install Node 18.19, 20.6 or later, or set AGAC_NODE to where it is";
const IMPORT_LIMIT: Duration = Duration::from_secs(600);

static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
static WORKER: LazyLock<Mutex<Worker>> = LazyLock::new(Mutex::default);
static PRINTER: RwLock<Option<Events>> = RwLock::new(None);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Node,
    Route,
}

#[derive(Default)]
struct Worker {
    root: PathBuf,
    home: Option<ScratchDir>,
    process: Option<Process>,
    /// By file, the request that imports it. A worker that replaces a dead one needs it again.
    imports: HashMap<PathBuf, Vec<u8>>,
}

pub(crate) fn program() -> OsString {
    env::var_os("AGAC_NODE").filter(|it| !it.is_empty()).unwrap_or_else(|| "node".into())
}

/// Where its console output goes from now on, in place of standard error.
pub(crate) fn print_to(events: Events) {
    *PRINTER.write().unwrap_or_else(PoisonError::into_inner) = Some(events);
}

fn print(event: Event) {
    match (&*PRINTER.read().unwrap_or_else(PoisonError::into_inner), event) {
        (Some(events), event) => events(event),
        (None, Event::Printed(line)) => drop(writeln!(std::io::stderr(), "{}", printable(&line))),
        (None, _) => {}
    }
}

fn runtime() -> Result<&'static Runtime> {
    let build =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    RUNTIME.get_or_init(build).as_ref().map_err(|error| anyhow!("cannot start a thread: {error}"))
}

fn line(request: &Value) -> Vec<u8> {
    format!("{request}\n").into_bytes()
}

/// Imports a workflow, whose own file is the first of `sources`. `node/worker.mjs` has the answer.
pub(crate) fn load(root: &Path, sources: &[Source]) -> Result<Value> {
    let file = &sources[0].path;
    let request = line(&json!({"convention": "load", "file": file, "args": [sources]}));
    runtime()?.block_on(async {
        let mut worker = WORKER.lock().await;
        root.clone_into(&mut worker.root);
        worker.imports.insert(file.clone(), request);
        worker.import(file).await
    })
}

pub(crate) async fn call(
    callback: &Callback,
    role: Role,
    state: &State,
    limit: Duration,
) -> Result<Value, Fault> {
    let Callback { file, name, .. } = callback.clone();
    let request = line(&json!({"convention": role, "file": file, "name": name, "args": [state]}));
    let calling = runtime().map_err(Fault::Unavailable)?.spawn(async move {
        let mut worker = WORKER.lock().await;
        let result_limit = ResultSize::file_limit(&request);
        let call = Call { request: &request, label: &name, time_limit: Some(limit), result_limit };
        let result = match worker.call(&file, &call).await? {
            // The worker died while it was idle, and a new one takes its place.
            Err(CallError::Unread(_)) => worker.call(&file, &call).await?,
            result => result,
        };
        Ok(result?)
    });
    calling.await.map_err(|error| Fault::Unavailable(error.into()))?
}

/// Ends the worker, if there is one. A later import sees the files as they are then.
pub(crate) fn close() {
    if let Some(Ok(runtime)) = RUNTIME.get() {
        runtime.block_on(async {
            let Worker { process, home: _home, .. } = std::mem::take(&mut *WORKER.lock().await);
            if let Some(process) = process {
                process.close().await;
            }
        });
    }
}

impl Worker {
    /// The outer error means that there is no worker to call.
    async fn call(
        &mut self,
        file: &Path,
        call: &Call<'_>,
    ) -> Result<Result<Value, CallError>, Fault> {
        if self.process.is_none()
            && let Err(error) = self.import(file).await
        {
            let is_stopping = shutdown::is_requested();
            return Err(if is_stopping { Fault::Stopped } else { Fault::Unavailable(error) });
        }
        let gone = || Fault::Unavailable(anyhow!("the Node worker has ended"));
        let (process, result) = self.process.take().ok_or_else(gone)?.call(call).await;
        self.process = process;
        Ok(result)
    }

    async fn import(&mut self, file: &Path) -> Result<Value> {
        let process = match self.process.take() {
            Some(process) => process,
            None => self.start()?,
        };
        let request = self.imports.get(file).context("the workflow was never imported")?;
        let label = &crate::config::show(&self.root, &isolation::real_path(file));
        let result_limit = ResultSize::file_limit(request);
        let call = Call { request, label, time_limit: Some(IMPORT_LIMIT), result_limit };
        let (process, result) = process.call(&call).await;
        self.process = process;
        let mut loaded = result.map_err(|error| match error {
            CallError::Failed(failure) | CallError::Unread(failure) => anyhow!(failure.reason()),
            CallError::Stopped => anyhow!("the import was stopped"),
        })?;
        ErrorMask::new(&self.root).apply_to_report(&mut loaded);
        Ok(loaded)
    }

    fn start(&mut self) -> Result<Process> {
        let program = program();
        let is_there = |folder: PathBuf| {
            let path = folder.join(&program);
            path.is_file() || path.with_extension(env::consts::EXE_EXTENSION).is_file()
        };
        let folders = env::var_os("PATH").unwrap_or_default();
        if !env::split_paths(&folders).chain([PathBuf::new()]).any(is_there) {
            return Err(anyhow!("`{}` was not found", program.display()));
        }
        let home = ScratchDir::new_in(&isolation::temp_dir())?;
        FILES.iter().try_for_each(|(name, text)| fs::write(home.path().join(name), text))?;
        // The pipes are moved aside, so that nothing which a function runs can write into them.
        let (mut command, pipes) = if cfg!(unix) {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).arg(&program);
            (shell, ["3", "4"])
        } else {
            (Command::new(&program), ["0", "1"])
        };
        command.arg("--enable-source-maps").arg(home.path().join(FILES[0].0));
        command.arg(env::current_exe()?).arg(isolation::worker_path(&self.root)).args(pipes);
        self.home = Some(home);
        Ok(Process::spawn(&mut command, ErrorMask::new(&self.root), Arc::new(print))?.watched()?)
    }
}
