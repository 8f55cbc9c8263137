//! Looks at a project's files as they are now.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{FileAccess, FileState, WatchedFile};
use agac_base::digest::DigestBuilder;
use agac_workflow::config::is_run_data;
use agac_workflow::plan::Plan;

/// A file that changed more recently than this could change again within one tick of its clock.
const MAX_MTIME_GRANULARITY: Duration = Duration::from_secs(2);

/// The metadata that changes with any write to a file. Times are in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    size: u64,
    modified: i64,
    /// On Unix, the time of the last change of status, which no program can set back.
    changed: i64,
}

impl FileStamp {
    fn from_metadata(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(0, unix_nanos);
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let changed = modified;
        Self { size: metadata.len(), modified, changed }
    }

    fn is_reliable(&self) -> bool {
        self.changed < unix_nanos(SystemTime::now() - MAX_MTIME_GRANULARITY)
    }
}

fn unix_nanos(time: SystemTime) -> i64 {
    let count = |duration: Duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -count(before.duration()), count)
}

pub struct ProjectFiles {
    root: PathBuf,
    /// The workflow's `target/`, which follows its results and so cannot be what they rest on.
    target: PathBuf,
}

impl ProjectFiles {
    /// In a sandbox run, these are the files of the copy that its functions work in.
    pub fn from_plan(plan: &Plan) -> Self {
        let copy = plan.sandbox.as_ref().and_then(|sandbox| sandbox.copied_root.as_ref());
        let root = copy.unwrap_or(&plan.root).clone();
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
            let marks = ["pyvenv.cfg", "conda-meta"];
            folder.file_name().is_some()
                && marks.iter().any(|mark| self.root.join(folder).join(mark).exists())
        };
        path.split('/').any(|part| part == "__pycache__")
            || Path::new(path).ancestors().any(is_run_data)
            || self.root.join(path).starts_with(&self.target)
            || Path::new(path).ancestors().any(is_environment)
    }

    pub fn snapshot(&self, access: FileAccess, path: &str) -> WatchedFile {
        let file = self.root.join(path);
        let mut stamp = None;
        let found = match (access, fs::metadata(&file)) {
            (FileAccess::Listing, _) => FileState::Listing(entry_names(&file)),
            (FileAccess::Written | FileAccess::FormerlyWritten, _) | (_, Err(_)) => {
                FileState::Missing
            }
            (FileAccess::Content | FileAccess::Database | FileAccess::Assumed, Ok(metadata))
                if metadata.is_file() =>
            {
                let log = self.nonempty_wal_path(access, path);
                stamp = Some(FileStamp::from_metadata(&metadata))
                    .filter(|new| new.is_reliable() && log.is_none());
                hash_contents([file].into_iter().chain(log)).unwrap_or(FileState::Present)
            }
            (_, Ok(_)) => FileState::Present,
        };
        WatchedFile { access, path: path.to_owned(), state: found, stamp }
    }

    /// The file's size and time of modification, as the worker reports them.
    pub fn size_and_time(&self, path: &str) -> Option<(u64, i64)> {
        self.stamp(path).map(|stamp| (stamp.size, stamp.modified))
    }

    pub(super) fn has_same_stamp(&self, access: FileAccess, file: &WatchedFile) -> bool {
        file.stamp.is_some()
            && file.stamp == self.stamp(&file.path)
            && self.nonempty_wal_path(access, &file.path).is_none()
    }

    /// What to keep of a file that a function used on another machine. Later checks see only this
    /// machine's files, so the other's content counts only where both have the file.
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

    /// The write-ahead log of a database, if it holds anything.
    fn nonempty_wal_path(&self, access: FileAccess, path: &str) -> Option<PathBuf> {
        let log =
            (access == FileAccess::Database).then(|| self.root.join(format!("{path}-wal")))?;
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
