//! Compares the stored snapshots of the files that a function used with the project as it is now.

use std::collections::HashSet;

use super::{FileAccess, FileState, ProjectFiles, WatchedFile};

pub enum WatchStatus {
    /// The file at this path has changed, and others may have too.
    Changed(String),
    /// No file has changed. These have a new stamp (size and times) but the same content, as after
    /// a `touch` or a move.
    Unchanged(Vec<WatchedFile>),
}

impl ProjectFiles {
    /// Looks for a change in `watched`, which must hold all the files of one owner (an action under
    /// one definition). A file that the owner wrote itself is ignored, unless it is a database
    /// whose content was stored.
    pub fn check_for_changes(&self, watched: &[WatchedFile]) -> WatchStatus {
        let paths_with = |access: FileAccess| -> HashSet<&str> {
            let files = watched.iter().filter(|file| file.access == access);
            files.map(|file| file.path.as_str()).collect()
        };
        let written = paths_with(FileAccess::Written);
        let formerly_written = paths_with(FileAccess::FormerlyWritten);
        let mut restamped = Vec::new();
        for before in watched {
            let path = before.path.as_str();
            let access = match (before.access, &before.state) {
                (FileAccess::Listing, _) => FileAccess::Listing,
                (FileAccess::Written, FileState::Content(_)) => FileAccess::Database,
                (FileAccess::FormerlyWritten, _) => continue,
                _ if written.contains(path) => continue,
                (access, _) => access,
            };
            if self.has_same_stamp(access, before) {
                continue;
            }
            let now = WatchedFile { access: before.access, ..self.snapshot(access, path) };
            let is_own = |path: &str| written.contains(path) || formerly_written.contains(path);
            // A missing file that the tool wrote itself, such as a cache, can be written again.
            if now.state == FileState::Missing && is_own(path) {
                continue;
            }
            if let Some(path) = self.changed_path(before, &now, is_own) {
                return WatchStatus::Changed(path);
            }
            if now.stamp.is_some() {
                restamped.push(now);
            }
        }
        WatchStatus::Unchanged(restamped)
    }

    /// Returns the path that makes `now` differ from `before` in a way that counts.
    fn changed_path(
        &self,
        before: &WatchedFile,
        now: &WatchedFile,
        is_own: impl Fn(&str) -> bool,
    ) -> Option<String> {
        match (&before.state, &now.state) {
            (FileState::Listing(old), FileState::Listing(new)) => {
                let path_of = |name: &String| match before.path.as_str() {
                    "." => name.clone(),
                    folder => format!("{folder}/{name}"),
                };
                let mut paths = old.symmetric_difference(new).map(path_of);
                paths.find(|path| !is_own(path) && !self.is_ignored(path))
            }
            // Deleting a file is no reason to redo a function that may never have read it.
            (_, FileState::Missing) if before.access == FileAccess::Assumed => None,
            (old, new) => (old != new).then(|| before.path.clone()),
        }
    }
}
