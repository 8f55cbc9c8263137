//! The store's list of what agac has written in `target/`, which may also hold a user's own files.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use agac_store::sqlite::{Store, StoredSetting};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::files::STATE_FILE;

/// Paths below `target/`, each of which is noted before it is written. Nothing else is ever
/// removed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TargetManifest {
    /// The folders that hold a file for each record.
    pub(super) folders: BTreeSet<String>,
    /// The bundles, which are the files that hold all of one input file's records.
    pub(super) files: BTreeSet<String>,
}

impl StoredSetting for TargetManifest {
    const NAME: &str = "target";
}

impl TargetManifest {
    /// Returns the paths of the bundles and of the state file, below the `target` folder.
    pub(super) fn bundle_and_state_files(&self, target: &Path) -> HashSet<PathBuf> {
        let names = self.files.iter().map(String::as_str).chain([STATE_FILE]);
        names.map(|name| target.join(name)).collect()
    }
}

/// Returns the files that agac may have written below `folder`, besides those of single records.
pub fn bundle_and_state_files(folder: &Path, store: &Store) -> Result<HashSet<PathBuf>> {
    Ok(store.load_setting::<TargetManifest>()?.bundle_and_state_files(folder))
}
