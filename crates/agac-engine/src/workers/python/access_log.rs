//! Reads the log in which a Python worker notes the project's files that each function uses, so
//! that an action can be redone when one of them changes. `python/agac_reads.py` writes it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agac_base::scratch::ScratchDir;
use agac_store::watch::{FileAccess, FileState, ProjectFiles, WatchedFile};
use serde::Deserialize;
use serde_json::Value;

use crate::workers::isolation::Isolation;

/// One worker's log. It is a file, and not a part of each reply, so that it also covers a call that
/// crashes or hangs.
pub(super) struct FileAccessLog {
    file: File,
    path: PathBuf,
    folder: Option<ScratchDir>,
    /// The start of a line that a thread or a child process has not finished writing.
    partial_line: Vec<u8>,
}

/// One line of the log: a function has used a path.
#[derive(Deserialize)]
pub(super) struct FileAccessEntry {
    /// The file that defines the function.
    #[serde(rename = "file")]
    pub(super) function_file: PathBuf,
    #[serde(rename = "name")]
    pub(super) function_name: String,
    access: FileAccess,
    /// The path that was used, relative to the project's root.
    path: String,
    /// What the function found there: null if the path was missing, `true` if it merely existed,
    /// the names in a folder, or a file's size and modification time.
    #[serde(rename = "found")]
    file_state: Value,
}

impl FileAccessLog {
    pub(super) fn new(temp_dir: &Path) -> io::Result<Self> {
        let folder = ScratchDir::new_in(temp_dir)?;
        let path = folder.path().join("reads");
        let file = File::create_new(&path)?;
        Ok(Self { file, path, folder: Some(folder), partial_line: Vec::new() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the log's name, so that it is gone even after `kill -9`. Call this once the worker
    /// has opened the file. It does nothing on Windows, which cannot remove an open file.
    pub(super) fn unlink(&mut self) {
        if cfg!(unix) {
            self.folder = None;
        }
    }

    /// Returns the whole lines that have been written since the last call.
    pub(super) fn read_new_entries(
        &mut self,
        isolation: &Isolation,
    ) -> io::Result<Vec<FileAccessEntry>> {
        self.file.read_to_end(&mut self.partial_line)?;
        let end =
            self.partial_line.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole_lines: Vec<_> = self.partial_line.drain(..end).collect();
        let mut entries = Vec::new();
        for line in whole_lines.split(|&byte| byte == b'\n') {
            // A path that is not Unicode cannot be stored, and its line does not parse.
            let Ok(mut entry) = serde_json::from_slice::<FileAccessEntry>(line) else { continue };
            entry.function_file = isolation.real_path(&entry.function_file);
            entries.push(entry);
        }
        Ok(entries)
    }
}

impl FileAccessEntry {
    /// Returns the file in the state in which the function found it, or `None` for a path that is
    /// never watched.
    pub(super) fn to_watched_file(&self, files: &ProjectFiles) -> Option<WatchedFile> {
        if files.is_ignored(&self.path) {
            return None;
        }
        let state = match (self.access, &self.file_state) {
            (FileAccess::Listing, names) => {
                FileState::Listing(BTreeSet::deserialize(names).unwrap_or_default())
            }
            (_, Value::Null) => FileState::Missing,
            (_, Value::Bool(_)) => FileState::Present,
            (_, size_and_time) => {
                let snapshot = files.snapshot(self.access, &self.path);
                // The snapshot matches what the function read only if the file has not changed
                // since.
                if files.size_and_time(&self.path) == Deserialize::deserialize(size_and_time).ok() {
                    return Some(snapshot);
                }
                FileState::Unstable
            }
        };
        Some(WatchedFile { access: self.access, path: self.path.clone(), state, stamp: None })
    }
}
