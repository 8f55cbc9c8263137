//! Private folders among the system's temporary files.

use std::fs::{self, DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::lock_abandoned;
use super::replacement::is_part;

const PREFIX: &str = "agac-scratch-";
const LOCK: &str = "lock";
const CONTENT: &str = "files";
/// Holds the path of a half-written file elsewhere, which is removed with the folder.
const PART_NOTE: &str = "part";

/// The outer folder of each [`ScratchDir`] of this process.
static OWN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A temporary folder that only its owner can reach.
pub(crate) struct ScratchDir {
    /// Holds the lock file, and the folder that the caller uses.
    outer: PathBuf,
    content: PathBuf,
    _lock: File,
}

impl ScratchDir {
    pub(crate) fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    pub(crate) fn new_in(parent: &Path) -> io::Result<Self> {
        let mut own = own();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let outer = builder.prefix(PREFIX).tempdir_in(parent)?;
        // The file gets its name only once it is locked, so the folder never seems abandoned.
        let unnamed = outer.path().join("new-lock");
        let lock = File::create_new(&unnamed)?;
        if lock.lock().is_ok() {
            fs::rename(unnamed, outer.path().join(LOCK))?;
        }
        let content = outer.path().join(CONTENT);
        fs::create_dir(&content)?;
        let outer = outer.keep();
        own.push(outer.clone());
        Ok(Self { outer, content, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.content
    }

    /// Has whoever removes this folder remove `part` too.
    pub(super) fn note_part(&self, part: &Path) -> io::Result<()> {
        fs::write(self.outer.join(PART_NOTE), serde_json::to_vec(&std::path::absolute(part)?)?)
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        remove(&self.outer);
        own().retain(|folder| *folder != self.outer);
    }
}

fn own() -> MutexGuard<'static, Vec<PathBuf>> {
    OWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the folders of this process, which must then exit: no thread can make or drop another.
pub(crate) fn remove_own() {
    let own = own();
    for folder in own.iter() {
        remove(folder);
    }
    std::mem::forget(own);
}

/// Removes the folders that this user's killed commands have left.
pub(crate) fn remove_abandoned() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        if is_scratch
            && is_own_folder(&entry)
            && let Some(_lock) = lock_abandoned(&entry.path().join(LOCK))
        {
            remove(&entry.path());
        }
    }
}

/// Whether the entry is a folder of this user, and not a link to one.
fn is_own_folder(entry: &DirEntry) -> bool {
    let Ok(metadata) = entry.metadata() else { return false };
    #[cfg(unix)]
    // SAFETY: it takes no argument and cannot fail.
    if std::os::unix::fs::MetadataExt::uid(&metadata) != unsafe { libc::geteuid() } {
        return false;
    }
    metadata.is_dir()
}

/// The lock file goes last, so that a later command takes up a removal that broke off.
fn remove(outer: &Path) {
    let note = fs::read(outer.join(PART_NOTE)).unwrap_or_default();
    if let Ok(part) = serde_json::from_slice::<PathBuf>(&note)
        && is_part(&part)
    {
        // It is gone already if it was finished.
        let _ = fs::remove_file(part);
    }
    let content = outer.join(CONTENT);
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
