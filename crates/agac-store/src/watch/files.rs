//! Takes snapshots of a project's files as they are now, to be stored or compared with stored ones.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use agac_base::digest::DigestBuilder;
use agac_workflow::config::is_run_data;
use agac_workflow::plan::Plan;

use super::stamp::FileStamp;
use super::{FileAccess, FileState, WatchedFile};

/// The files below a project's root, which are named by their paths from there.
pub struct ProjectFiles {
    root: PathBuf,
    /// The workflow's `target/`, which is written from the results and so cannot be one of their
    /// inputs.
    target: PathBuf,
}

impl ProjectFiles {
    /// Returns the files of the plan's project or, in a sandbox run, of the copy that its functions
    /// work in.
    pub fn from_plan(plan: &Plan) -> Self {
        let copied_root = plan.sandbox.as_ref().and_then(|sandbox| sandbox.copied_root.as_ref());
        let root = copied_root.unwrap_or(&plan.root).clone();
        let target = plan.io_dir.join("target");
        let target = match target.strip_prefix(&plan.root) {
            Ok(inside) => root.join(inside),
            Err(_) => target,
        };
        Self { root, target }
    }

    /// Whether the path belongs to agac or to Python, and is never watched.
    pub fn is_ignored(&self, path: &str) -> bool {
        let is_environment = |folder: &Path| {
            let markers = ["pyvenv.cfg", "conda-meta"];
            folder.file_name().is_some()
                && markers.iter().any(|marker| self.root.join(folder).join(marker).exists())
        };
        path.split('/').any(|part| part == "__pycache__")
            || Path::new(path).ancestors().any(is_run_data)
            || self.root.join(path).starts_with(&self.target)
            || Path::new(path).ancestors().any(is_environment)
    }

    /// Returns what this kind of access to `path` would find now.
    pub fn snapshot(&self, access: FileAccess, path: &str) -> WatchedFile {
        let file = self.root.join(path);
        let mut stamp = None;
        let state = match (access, fs::metadata(&file)) {
            (FileAccess::Listing, _) => FileState::Listing(entry_names(&file)),
            (FileAccess::Written | FileAccess::FormerlyWritten, _) | (_, Err(_)) => {
                FileState::Missing
            }
            (FileAccess::Content | FileAccess::Database | FileAccess::Assumed, Ok(metadata))
                if metadata.is_file() =>
            {
                let log = self.nonempty_wal_path(access, path);
                let current = FileStamp::from_metadata(&metadata);
                if current.is_reliable() && log.is_none() {
                    stamp = Some(current);
                }
                hash_contents([file].into_iter().chain(log)).unwrap_or(FileState::Present)
            }
            (_, Ok(_)) => FileState::Present,
        };
        WatchedFile { access, path: path.to_owned(), state, stamp }
    }

    /// Returns the file's size and time of modification, in the form that the worker reports.
    pub fn size_and_time(&self, path: &str) -> Option<(u64, i64)> {
        self.stamp(path).map(|stamp| (stamp.size, stamp.modified))
    }

    /// Whether the file's stamp shows that it is unchanged, so that it need not be read.
    pub(super) fn has_same_stamp(&self, access: FileAccess, file: &WatchedFile) -> bool {
        file.stamp.is_some()
            && file.stamp == self.stamp(&file.path)
            && self.nonempty_wal_path(access, &file.path).is_none()
    }

    /// Returns what to keep of a file that a function used on another machine. Later checks see
    /// only this machine's files, so the remote content is kept only if the file exists here too.
    pub fn snapshot_from_remote(&self, remote: WatchedFile) -> WatchedFile {
        match remote.state {
            FileState::Content(_) | FileState::Unstable
                if self.root.join(&remote.path).is_file() =>
            {
                WatchedFile { stamp: None, ..remote }
            }
            _ => self.snapshot(remote.access, &remote.path),
        }
    }

    fn stamp(&self, path: &str) -> Option<FileStamp> {
        fs::metadata(self.root.join(path)).ok().as_ref().map(FileStamp::from_metadata)
    }

    /// Returns the write-ahead log of a database, if it holds anything.
    fn nonempty_wal_path(&self, access: FileAccess, path: &str) -> Option<PathBuf> {
        if access != FileAccess::Database {
            return None;
        }
        let log = self.root.join(format!("{path}-wal"));
        fs::metadata(&log).is_ok_and(|metadata| metadata.len() > 0).then_some(log)
    }
}

fn entry_names(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

fn hash_contents(files: impl Iterator<Item = PathBuf>) -> io::Result<FileState> {
    let mut hasher = DigestBuilder::new();
    for file in files {
        hasher.add_part(
            blake3::Hasher::new().update_reader(File::open(file)?)?.finalize().as_bytes(),
        );
    }
    Ok(FileState::Content(hasher.finish()))
}
