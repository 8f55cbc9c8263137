//! Temporary projects and a scripted model server.

mod mock;
mod project;

pub(crate) use mock::{Mock, Reply, Request};
pub(crate) use project::{Output, Project};

/// Every file below `folder`, by its relative path.
pub(crate) fn files(folder: &std::path::Path) -> std::collections::BTreeMap<String, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
        let name = entry.path().strip_prefix(folder).unwrap().to_string_lossy().replace('\\', "/");
        (name, String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned())
    });
    entries.collect()
}

#[cfg(unix)]
pub(crate) fn signal(child: &std::process::Child, signal: &str) {
    let script = format!("kill {signal} {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
}
