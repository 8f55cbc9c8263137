//! The helpers that all tests share: a temporary project that runs the real binary, and a scripted
//! HTTP server that stands in for a model vendor.

mod mock;
mod project;
mod wait;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use self::mock::{Mock, Reply, Request};
pub(crate) use self::project::{Output, Project};
#[cfg(unix)]
pub(crate) use self::wait::wait_for_process_to_end;
pub(crate) use self::wait::wait_until;

/// Returns the text of every file below `folder`, keyed by its relative path.
pub(crate) fn files(folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if entry.file_type().is_file() {
            let relative = entry.path().strip_prefix(folder).unwrap();
            let name = relative.to_string_lossy().replace('\\', "/");
            let bytes = std::fs::read(entry.path()).unwrap();
            files.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    files
}

/// Sends a signal, given as a flag of `kill` such as `-TERM`, to the child.
#[cfg(unix)]
pub(crate) fn signal(child: &std::process::Child, signal: &str) {
    let script = format!("kill {signal} {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
}
