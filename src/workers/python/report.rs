//! Reads a worker's report of the files that its functions use. `agac_reads.py` writes it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::scratch::ScratchDir;
use crate::watch::{Access, Found, ProjectFiles, WatchedFile};
use crate::workers::isolation::Isolation;

/// A file, and not a part of each reply, so that it also covers a call that crashes or hangs.
pub(super) struct Report {
    file: File,
    path: PathBuf,
    folder: Option<ScratchDir>,
    /// The start of a line that a thread or a child process has not finished writing.
    unread: Vec<u8>,
}

#[derive(Deserialize)]
pub(super) struct Line {
    /// The file and the name of the function.
    pub(super) file: PathBuf,
    pub(super) name: String,
    access: Access,
    path: String,
    found: Value,
}

impl Report {
    pub(super) fn new(temp_dir: &Path) -> io::Result<Self> {
        let folder = ScratchDir::new_in(temp_dir)?;
        let path = folder.path().join("reads");
        let file = File::create_new(&path)?;
        Ok(Self { file, path, folder: Some(folder), unread: Vec::new() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Call it once the worker has opened the file. Without a name, the file is gone even after
    /// `kill -9`. Windows cannot remove an open file.
    pub(super) fn unlink(&mut self) {
        self.folder.take_if(|_| cfg!(unix));
    }

    pub(super) fn new_lines(&mut self, isolation: &Isolation) -> io::Result<Vec<Line>> {
        self.file.read_to_end(&mut self.unread)?;
        let end = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole: Vec<_> = self.unread.drain(..end).collect();
        // A path that is not Unicode cannot be stored, and its line does not parse.
        let lines = whole.split(|&byte| byte == b'\n');
        let lines = lines.filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        Ok(lines.map(|line| Line { file: isolation.real_path(&line.file), ..line }).collect())
    }
}

impl Line {
    /// What the function found. `None` for a path that is never watched.
    pub(super) fn watched(&self, files: &ProjectFiles) -> Option<WatchedFile> {
        if files.ignores(&self.path) {
            return None;
        }
        let found = match (self.access, &self.found) {
            (Access::Listing, names) => {
                Found::Names(BTreeSet::deserialize(names).unwrap_or_default())
            }
            (_, Value::Null) => Found::Nothing,
            (_, Value::Bool(_)) => Found::Something,
            (_, size_and_time) => {
                let now = files.look(self.access, &self.path);
                // The digest stands for what the function read only if the file is still the same.
                if files.size_and_time(&self.path) == Deserialize::deserialize(size_and_time).ok() {
                    return Some(now);
                }
                Found::Unstable
            }
        };
        Some(WatchedFile { access: self.access, path: self.path.clone(), found, stamp: None })
    }
}
