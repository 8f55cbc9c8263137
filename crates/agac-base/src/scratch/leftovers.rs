//! Recognises the temporary files that a killed process has left behind. A running process holds a
//! lock on each of its temporary files.

use std::fs::File;
use std::path::Path;

/// The extension of a file that is still being written.
pub(super) const PARTIAL_EXTENSION: &str = "agac-part";

/// Locks the regular file at `path`. Returns `None` if there is no such file, or if a running
/// process still holds its lock.
pub(super) fn lock_if_abandoned(path: &Path) -> Option<File> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    file.try_lock_shared().ok()?;
    Some(file)
}

pub(super) fn is_partial_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == PARTIAL_EXTENSION)
}
