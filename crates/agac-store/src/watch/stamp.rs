//! A file's size and times, which tell that it is unchanged without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A file that changed more recently than this could change again without getting a new timestamp.
const MAX_MTIME_GRANULARITY: Duration = Duration::from_secs(2);

/// The metadata that changes with any write to a file. Times are in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub(super) size: u64,
    pub(super) modified: i64,
    /// On Unix, the time of the last change of status, which no program can set back.
    changed: i64,
}

impl FileStamp {
    pub(super) fn from_metadata(metadata: &Metadata) -> Self {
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

    /// Whether the file is old enough that any further write would change its stamp.
    pub(super) fn is_reliable(&self) -> bool {
        self.changed < unix_nanos(SystemTime::now() - MAX_MTIME_GRANULARITY)
    }
}

fn unix_nanos(time: SystemTime) -> i64 {
    let count = |duration: Duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -count(before.duration()), count)
}
