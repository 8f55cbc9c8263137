//! The project files that an action's Python functions used, and whether they have changed since.
//!
//! The worker reports each access (`workers/python/agac_reads.py`), and the store keeps what was
//! found, by action.

mod check;
mod files;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::check::WatchStatus;
pub(crate) use self::files::FileStamp;
pub use self::files::ProjectFiles;
use agac_base::digest::Digest;
use agac_workflow::plan::Action;

/// How a function used a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAccess {
    Content,
    /// As `Content`, together with the log that SQLite keeps beside a database.
    Database,
    /// It only asked whether the path exists.
    Presence,
    Listing,
    /// It wrote, renamed or removed the file, whose changes therefore do not count. The exception
    /// is a database: its content is kept as a run left it, and a later difference counts.
    Written,
    /// It wrote the file before it was last redone. Only the file's removal does not count.
    FormerlyWritten,
    /// As `Content`, for a function whose real reads are unknown.
    Assumed,
}

/// What an access found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    #[serde(rename = "nothing")]
    Missing,
    /// Something is there, and its content does not count or cannot be read.
    #[serde(rename = "something")]
    Present,
    Content(Digest),
    #[serde(rename = "names")]
    Listing(BTreeSet<String>),
    /// The file changed while it was in use, so no later state of it matches.
    Unstable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchedFile {
    pub access: FileAccess,
    /// Relative to the project's root, with `/` between its parts.
    pub path: String,
    #[serde(rename = "found")]
    pub state: FileState,
    /// While the file has this stamp, it need not be read again to be checked.
    pub stamp: Option<FileStamp>,
}

/// The results that rest on a set of files: those of one action, under one definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchOwner {
    pub action: String,
    pub definition: Digest,
}

impl WatchOwner {
    pub fn from_action(action: &Action) -> Self {
        Self { action: action.name.clone(), definition: action.definition }
    }

    /// Stands for the chunks that the project's own splitters made. No action has an empty name.
    pub fn for_splitters() -> Self {
        Self { action: String::new(), definition: Digest::default() }
    }
}

/// A file that a function used.
pub struct FileObservation {
    pub owner: WatchOwner,
    pub file: WatchedFile,
}
