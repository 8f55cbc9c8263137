//! Lists the files that a Python function may have read, if it last ran in a version of agac that
//! did not watch files.
//!
//! The function's results stay valid until one of these files changes. It then runs again, and the
//! files that it really reads are recorded.

use std::ops::Range;
use std::path::Path;

use agac_store::watch::{FileAccess, ProjectFiles, WatchedFile};
use agac_workflow::config::{display_path, is_non_source_dir};
use agac_workflow::plan::Plan;
use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

/// This limit and [`MAX_FILE_BYTES`] bound the work in a project with many unrelated files.
const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The folders in which a project defines its workflows, with the extensions of the definitions.
const DEFINITION_FOLDERS: [(&str, &[&str]); 5] = [
    ("agent_config", &["yml", "yaml"]),
    ("prompt_store", &["md"]),
    ("schema", &["yml", "yaml", "json"]),
    ("schemas", &["yml", "yaml", "json"]),
    ("templates", &["j2", "jinja", "jinja2"]),
];
const IGNORED_FILE_NAMES: [&str; 4] =
    ["agent_actions.yml", "agent_actions.yaml", "README.md", "CHANGELOG.md"];

/// Returns a snapshot of each data file in the project. A file that was last modified during one of
/// `working_times`, when agac was running, is assumed to be a function's own output, and is left
/// out.
pub(crate) fn assumed_reads(plan: &Plan, working_times: &[Range<Timestamp>]) -> Vec<WatchedFile> {
    let may_hold_data = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_ignored = name.starts_with('.')
            || IGNORED_FILE_NAMES.contains(&&*name)
            || entry.file_type().is_dir() && is_non_source_dir(entry.path());
        entry.depth() == 0 || !is_ignored
    };
    let walk = WalkDir::new(&plan.root).follow_links(true).sort_by_file_name();
    // The list is only a guess, so entries that cannot be read are skipped.
    let entries = walk.into_iter().filter_entry(may_hold_data).flatten();
    let files = ProjectFiles::from_plan(plan);
    entries
        .filter(|entry| is_data_file(entry.path(), plan, working_times))
        .take(MAX_FILES)
        .map(|entry| files.snapshot(FileAccess::Assumed, &display_path(&plan.root, entry.path())))
        .collect()
}

fn is_data_file(path: &Path, plan: &Plan, working_times: &[Range<Timestamp>]) -> bool {
    let Ok(metadata) = path.metadata() else { return false };
    let modified = metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
    let is_output =
        modified.is_some_and(|time| working_times.iter().any(|times| times.contains(&time)));
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let in_project = path.strip_prefix(&plan.root).unwrap_or(path);
    let is_definition = DEFINITION_FOLDERS.iter().any(|(folder, extensions)| {
        extensions.contains(&&*extension) && in_project.iter().any(|part| part == *folder)
    });
    metadata.is_file()
        && metadata.len() <= MAX_FILE_BYTES
        && !is_output
        && !is_definition
        && extension != "log"
        && plan.functions.iter().all(|function| function.file != path)
}
