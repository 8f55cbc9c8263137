//! Temporary folders and files that do not outlast their command.
//!
//! Each is removed when it is dropped, or by [`remove_process_dirs`] before a forced exit. Its
//! process also holds a lock on it, so a later command can tell what a killed process has left.

mod atomic_file;
mod folder;
mod leftovers;

pub use self::atomic_file::AtomicFile;
pub use self::folder::{ScratchDir, remove_abandoned_dirs, remove_process_dirs};
