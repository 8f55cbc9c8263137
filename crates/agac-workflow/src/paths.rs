//! Path arithmetic that both `config` and `plan` need.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` without looking at the disk, where the path may not exist yet.
pub(crate) fn normalize_path(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
