//! Keeps the project's own code from changing real files in a sandbox run.
//!
//! Workers run in a private copy of the project, which is deleted when the command ends. Where the
//! system can, it also refuses their writes to any other place.

mod project_copy;
mod write_barrier;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, io};

use tokio::process::{Child, Command};

use crate::scratch::ScratchDir;

/// A builder workflow's code runs before there is a plan, so the choice holds for the process.
static IS_ENABLED: AtomicBool = AtomicBool::new(false);
static WORKSPACE: Mutex<Option<Workspace>> = Mutex::new(None);

/// The only folder that isolated workers may write to.
struct Workspace {
    _folder: ScratchDir,
    path: PathBuf,
    real_root: PathBuf,
    copied_root: PathBuf,
}

impl Workspace {
    fn create(root: &Path) -> io::Result<Self> {
        let folder = ScratchDir::new()?;
        let path = folder.path().canonicalize()?;
        // The barrier lets programs write below /dev, where /dev/shm can hold a project.
        let is_write_protected = write_barrier::is_available() && !root.starts_with("/dev");
        let copies = path.join("copy");
        let copied_root = match root.canonicalize()?.strip_prefix("/") {
            Ok(whole_path) if is_write_protected => copies.join(whole_path),
            _ => copies.join(root.file_name().unwrap_or_default()),
        };
        let workspace = Self { _folder: folder, path, real_root: root.to_owned(), copied_root };
        fs::create_dir(workspace.temp_dir())?;
        project_copy::copy(root, &copies, &workspace.copied_root, is_write_protected)?;
        if is_write_protected {
            project_copy::link_surroundings(root, &workspace.copied_root)?;
        }
        Ok(workspace)
    }

    fn temp_dir(&self) -> PathBuf {
        self.path.join("tmp")
    }
}

fn workspace() -> MutexGuard<'static, Option<Workspace>> {
    WORKSPACE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(inside) => to.iter().chain(inside).collect(),
        Err(_) => path.to_owned(),
    }
}

/// Isolates every worker that this process starts from now on.
pub(crate) fn enable() {
    IS_ENABLED.store(true, Relaxed);
}

pub(super) fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// Copies the project if workers are isolated and there is no copy yet.
pub(crate) fn prepare(root: &Path) -> Result<(), String> {
    let mut workspace = workspace();
    if is_enabled() && workspace.is_none() {
        let created = Workspace::create(root).map_err(|error| {
            format!("cannot copy the project to {}: {error}", env::temp_dir().display())
        })?;
        *workspace = Some(created);
    }
    Ok(())
}

/// The hint for an error of [`prepare`].
pub(crate) const REMEDY: &str =
    "a sandbox run's functions work in a copy; set TMPDIR to a folder that has room for it";

/// Where workers find a path of the project.
pub(crate) fn worker_path(path: &Path) -> PathBuf {
    match &*workspace() {
        Some(workspace) => rebase(path, &workspace.real_root, &workspace.copied_root),
        None => path.to_owned(),
    }
}

/// The inverse of [`worker_path`].
pub(crate) fn real_path(path: &Path) -> PathBuf {
    match &*workspace() {
        Some(workspace) => rebase(path, &workspace.copied_root, &workspace.real_root),
        None => path.to_owned(),
    }
}

/// Where workers may keep temporary files.
pub(super) fn temp_dir() -> PathBuf {
    workspace().as_ref().map_or_else(env::temp_dir, Workspace::temp_dir)
}

/// Starts a worker, isolated if that is enabled.
pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
    if !is_enabled() {
        return command.spawn();
    }
    let workspace = workspace();
    let workspace =
        workspace.as_ref().ok_or_else(|| io::Error::other("the project has not been copied"))?;
    let here = rebase(&env::current_dir()?, &workspace.real_root, &workspace.copied_root);
    command.current_dir(&here).env("PWD", &here);
    for name in ["TMPDIR", "TEMP", "TMP"] {
        command.env(name, workspace.temp_dir());
    }
    write_barrier::spawn(command, &workspace.path)
}

/// Deletes the copy. Call it once the workers have ended.
pub(crate) fn close() {
    workspace().take();
}
