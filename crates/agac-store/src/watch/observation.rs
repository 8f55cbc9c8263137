//! What the store keeps of a file that a function used: how it was used, what was found there, and
//! which action's results depend on it.

use std::collections::BTreeSet;

use agac_base::digest::Digest;
use agac_workflow::plan::Action;
use serde::{Deserialize, Serialize};

use super::stamp::FileStamp;
use crate::record::SPLITTERS_DEFINITION;

/// How a function used a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAccess {
    /// The function read the file.
    Content,
    /// The function opened a SQLite database, whose content includes its write-ahead log.
    Database,
    /// The function only asked whether the path exists.
    Presence,
    /// The function listed the folder.
    Listing,
    /// The function wrote, renamed or removed the file, whose changes therefore do not count. The
    /// exception is a database: its content is kept as a run left it, and a later difference
    /// counts.
    Written,
    /// The function wrote the file before it was last redone. Its removal does not count as a
    /// change, but an edit does.
    FormerlyWritten,
    /// The function's real reads are unknown, and it may have read the file.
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
    /// The path from the project's root, with `/` between its parts.
    pub path: String,
    #[serde(rename = "found")]
    pub state: FileState,
    /// While the file has this stamp, it need not be read again to be checked.
    pub stamp: Option<FileStamp>,
}

/// The results that depend on a set of files: those of one action, under one definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchOwner {
    pub action: String,
    pub definition: Digest,
}

impl WatchOwner {
    pub fn from_action(action: &Action) -> Self {
        Self { action: action.name.clone(), definition: action.definition }
    }

    /// Returns the owner of the input chunks that the project's own splitter functions made. No
    /// action has an empty name.
    pub fn for_splitters() -> Self {
        Self { action: String::new(), definition: SPLITTERS_DEFINITION }
    }
}

/// A file that a function used, with the results that depend on it.
pub struct FileObservation {
    pub owner: WatchOwner,
    pub file: WatchedFile,
}
