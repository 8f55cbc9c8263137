//! Reads a worker's report of the files that its functions use. `agac_reads.py` writes it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::workers::isolation::Isolation;
use agac_base::scratch::ScratchDir;
use agac_store::watch::{FileAccess, FileState, ProjectFiles, WatchedFile};

/// A file, and not a part of each reply, so that it also covers a call that crashes or hangs.
pub(super) struct FileAccessLog {
    file: File,
    path: PathBuf,
    folder: Option<ScratchDir>,
    /// The start of a line that a thread or a child process has not finished writing.
    partial_line: Vec<u8>,
}

#[derive(Deserialize)]
pub(super) struct FileAccessEntry {
    /// The file and the name of the function.
    #[serde(rename = "file")]
    pub(super) function_file: PathBuf,
    #[serde(rename = "name")]
    pub(super) function_name: String,
    access: FileAccess,
    path: String,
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

    /// Call it once the worker has opened the file. Without a name, the file is gone even after
    /// `kill -9`. Windows cannot remove an open file.
    pub(super) fn unlink(&mut self) {
        self.folder.take_if(|_| cfg!(unix));
    }

    pub(super) fn read_new_entries(
        &mut self,
        isolation: &Isolation,
    ) -> io::Result<Vec<FileAccessEntry>> {
        self.file.read_to_end(&mut self.partial_line)?;
        let end =
            self.partial_line.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole: Vec<_> = self.partial_line.drain(..end).collect();
        // A path that is not Unicode cannot be stored, and its line does not parse.
        let lines = whole.split(|&byte| byte == b'\n');
        let lines = lines.filter_map(|line| serde_json::from_slice::<FileAccessEntry>(line).ok());
        Ok(lines
            .map(|line| FileAccessEntry {
                function_file: isolation.real_path(&line.function_file),
                ..line
            })
            .collect())
    }
}

impl FileAccessEntry {
    /// What the function found. `None` for a path that is never watched.
    pub(super) fn to_watched_file(&self, files: &ProjectFiles) -> Option<WatchedFile> {
        if files.is_ignored(&self.path) {
            return None;
        }
        let found = match (self.access, &self.file_state) {
            (FileAccess::Listing, names) => {
                FileState::Listing(BTreeSet::deserialize(names).unwrap_or_default())
            }
            (_, Value::Null) => FileState::Missing,
            (_, Value::Bool(_)) => FileState::Present,
            (_, size_and_time) => {
                let now = files.snapshot(self.access, &self.path);
                // The digest stands for what the function read only if the file is still the same.
                if files.size_and_time(&self.path) == Deserialize::deserialize(size_and_time).ok() {
                    return Some(now);
                }
                FileState::Unstable
            }
        };
        Some(WatchedFile {
            access: self.access,
            path: self.path.clone(),
            state: found,
            stamp: None,
        })
    }
}
