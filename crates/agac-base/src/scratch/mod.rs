//! Temporary folders and files that do not outlast their command.
//!
//! Each is removed when it is dropped, or by [`remove_process_dirs`] before a forced exit. The
//! process that created it also holds a lock on it, so a later command can recognise and remove
//! what a killed process left behind.

mod atomic_file;
mod folder;
mod leftovers;

pub use self::atomic_file::AtomicFile;
pub use self::folder::{ScratchDir, remove_abandoned_dirs, remove_process_dirs};
