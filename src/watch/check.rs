//! Compares watched files with the project as it is now.

use std::collections::HashSet;

use super::{Access, Found, ProjectFiles, WatchedFile};

pub(crate) enum Check {
    /// With the path of one file that has changed.
    Changed(String),
    /// With the files that have a new stamp and the same content, as after a `touch` or a move.
    Unchanged(Vec<WatchedFile>),
}

impl ProjectFiles {
    /// `watched` holds all the files of one owner.
    pub(crate) fn check(&self, watched: &[WatchedFile]) -> Check {
        let written = watched.iter().filter(|file| file.access == Access::Written);
        let written: HashSet<_> = written.map(|file| file.path.as_str()).collect();
        let mut restamped = Vec::new();
        for before in watched {
            let is_own = before.access != Access::Listing && written.contains(before.path.as_str());
            if is_own || self.has_same_stamp(before) {
                continue;
            }
            let now = self.look(before.access, &before.path);
            if let Some(path) = self.difference(before, &now, &written) {
                return Check::Changed(path);
            }
            if now.stamp.is_some() {
                restamped.push(now);
            }
        }
        Check::Unchanged(restamped)
    }

    /// The path that makes `now` differ from `before` in a way that counts.
    fn difference(
        &self,
        before: &WatchedFile,
        now: &WatchedFile,
        written: &HashSet<&str>,
    ) -> Option<String> {
        match (&before.found, &now.found) {
            (Found::Names(old), Found::Names(new)) => {
                let path_of = |name: &String| match before.path.as_str() {
                    "." => name.clone(),
                    folder => format!("{folder}/{name}"),
                };
                let mut paths = old.symmetric_difference(new).map(path_of);
                paths.find(|path| !written.contains(path.as_str()) && !self.ignores(path))
            }
            // Tidying up a project is no reason to redo a function that may never have read the file.
            (_, Found::Nothing) if before.access == Access::Assumed => None,
            (old, new) => (old != new).then(|| before.path.clone()),
        }
    }
}
