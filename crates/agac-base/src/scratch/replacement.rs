//! A file that appears only once it is whole, in a folder that other commands write to as well.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{ScratchDir, lock_if_abandoned};
use crate::permissions::create_replacement;

const PARTIAL_EXTENSION: &str = "agac-part";

/// The new content of a file. Dropping it unfinished leaves the file as it was.
pub struct AtomicFile {
    file: File,
    partial_path: PathBuf,
    destination: PathBuf,
    _tracking_dir: Option<ScratchDir>,
}

impl AtomicFile {
    /// Also removes the parts that killed commands have left beside `destination`.
    pub fn create(destination: &Path) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        remove_abandoned_partial_files(destination.parent().unwrap_or(&destination));
        loop {
            let name = format!(".{:016x}.{PARTIAL_EXTENSION}", fastrand::u64(..));
            let part = destination.with_file_name(name);
            let file = create_replacement(&part, &destination)?;
            // Where a file system has no locks, no command takes the part for abandoned.
            let _ = file.lock();
            // Another command may have removed it before it was locked.
            if part.try_exists()? {
                return Ok(Self { file, partial_path: part, destination, _tracking_dir: None });
            }
        }
    }

    /// As [`Self::create`], for a file that takes long to write. Its part is also removed before a
    /// forced exit, and after a kill by the next command of any kind.
    pub fn create_tracked(destination: &Path) -> io::Result<Self> {
        // An export must work without a temporary folder too.
        let note = ScratchDir::new().ok();
        let mut replacement = Self::create(destination)?;
        replacement._tracking_dir =
            note.filter(|note| note.track_partial_file(&replacement.partial_path).is_ok());
        Ok(replacement)
    }

    /// A handle to write the content to.
    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn finish(self) -> io::Result<()> {
        fs::rename(&self.partial_path, &self.destination)
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        // It is gone already if it was finished.
        let _ = fs::remove_file(&self.partial_path);
    }
}

pub(super) fn is_partial_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == PARTIAL_EXTENSION)
}

fn remove_abandoned_partial_files(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if is_partial_file(&path)
            && let Some(_lock) = lock_if_abandoned(&path)
        {
            // Another user's part may not be ours to remove.
            let _ = fs::remove_file(path);
        }
    }
}
