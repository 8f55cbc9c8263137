//! Temporary folders and files that do not outlast their command.
//!
//! Each is removed when it is dropped, or by [`remove_own`] before a forced exit. Its process also
//! holds a lock on it, so a later command can tell what a killed process has left.

mod folder;
mod replacement;

use std::fs::File;
use std::path::Path;

pub use folder::{ScratchDir, remove_abandoned_dirs, remove_process_dirs};
pub use replacement::AtomicFile;

/// Locks a plain file, if there is one and its process has ended.
fn lock_if_abandoned(path: &Path) -> Option<File> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    file.try_lock_shared().ok()?;
    Some(file)
}
