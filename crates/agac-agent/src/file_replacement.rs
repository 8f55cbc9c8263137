//! Writes a project's file atomically, so that no reader sees a partly written file.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use agac_base::permissions::copy_permissions;

/// Replaces or creates `file` in one step. An existing file keeps its permissions.
pub(crate) fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut temp = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(metadata) = file.metadata() {
        copy_permissions(&metadata, temp.as_file())?;
    }
    temp.write_all(text.as_bytes())?;
    temp.as_file().sync_all()?;
    temp.persist(file)?;
    Ok(())
}
