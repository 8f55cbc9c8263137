//! Private folders among the system's temporary files.

use std::fs::{self, DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::lock_if_abandoned;
use super::replacement::is_partial_file;

const DIR_PREFIX: &str = "agac-scratch-";
const LOCK_FILE: &str = "lock";
const CONTENT_DIR: &str = "files";
/// Holds the path of a half-written file elsewhere, which is removed with the folder.
const PARTIAL_PATH_FILE: &str = "part";

/// The outer folder of each [`ScratchDir`] of this process.
static PROCESS_DIRS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A temporary folder that only its owner can reach.
pub struct ScratchDir {
    /// Holds the lock file, and the folder that the caller uses.
    outer_dir: PathBuf,
    content_dir: PathBuf,
    _lock: File,
}

impl ScratchDir {
    pub fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let mut own = lock_process_dirs();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let outer = builder.prefix(DIR_PREFIX).tempdir_in(parent)?;
        // The file gets its name only once it is locked, so the folder never seems abandoned.
        let unnamed = outer.path().join("new-lock");
        let lock = File::create_new(&unnamed)?;
        if lock.lock().is_ok() {
            fs::rename(unnamed, outer.path().join(LOCK_FILE))?;
        }
        let content = outer.path().join(CONTENT_DIR);
        fs::create_dir(&content)?;
        let outer = outer.keep();
        own.push(outer.clone());
        Ok(Self { outer_dir: outer, content_dir: content, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.content_dir
    }

    /// Has whoever removes this folder remove `part` too.
    pub(super) fn track_partial_file(&self, part: &Path) -> io::Result<()> {
        fs::write(
            self.outer_dir.join(PARTIAL_PATH_FILE),
            serde_json::to_vec(&std::path::absolute(part)?)?,
        )
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        remove_scratch_dir(&self.outer_dir);
        lock_process_dirs().retain(|folder| *folder != self.outer_dir);
    }
}

fn lock_process_dirs() -> MutexGuard<'static, Vec<PathBuf>> {
    PROCESS_DIRS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the folders of this process, which must then exit: no thread can make or drop another.
pub fn remove_process_dirs() {
    let own = lock_process_dirs();
    for folder in own.iter() {
        remove_scratch_dir(folder);
    }
    std::mem::forget(own);
}

/// Removes the folders that this user's killed commands have left.
pub fn remove_abandoned_dirs() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().as_encoded_bytes().starts_with(DIR_PREFIX.as_bytes());
        if is_scratch
            && is_current_users_dir(&entry)
            && let Some(_lock) = lock_if_abandoned(&entry.path().join(LOCK_FILE))
        {
            remove_scratch_dir(&entry.path());
        }
    }
}

/// Whether the entry is a folder of this user, and not a link to one.
fn is_current_users_dir(entry: &DirEntry) -> bool {
    let Ok(metadata) = entry.metadata() else { return false };
    #[cfg(unix)]
    // SAFETY: it takes no argument and cannot fail.
    if std::os::unix::fs::MetadataExt::uid(&metadata) != unsafe { libc::geteuid() } {
        return false;
    }
    metadata.is_dir()
}

/// The lock file goes last, so that a later command takes up a removal that broke off.
fn remove_scratch_dir(outer: &Path) {
    let note = fs::read(outer.join(PARTIAL_PATH_FILE)).unwrap_or_default();
    if let Ok(part) = serde_json::from_slice::<PathBuf>(&note)
        && is_partial_file(&part)
    {
        // It is gone already if it was finished.
        let _ = fs::remove_file(part);
    }
    let content = outer.join(CONTENT_DIR);
    if fs::remove_dir_all(&content).is_err() && content.exists() {
        make_writable(&content);
        if fs::remove_dir_all(&content).is_err() {
            return;
        }
    }
    let _ = fs::remove_dir_all(outer);
}

/// A function in a sandbox may have made folders read-only. Links are not followed.
#[cfg(unix)]
fn make_writable(folder: &Path) {
    for entry in walkdir::WalkDir::new(folder).follow_root_links(false).into_iter().flatten() {
        if entry.file_type().is_dir() {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let _ = fs::set_permissions(entry.path(), private);
        }
    }
}

#[cfg(not(unix))]
fn make_writable(_: &Path) {}
