//! Creates private folders, and replaces files without making them readable to anyone who could not
//! read them before.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// The read, write and execute bits of a file's mode, for the owner, the group and all others.
#[cfg(unix)]
const PERMISSION_BITS: u32 = 0o777;
#[cfg(unix)]
const GROUP_BITS: u32 = 0o070;
#[cfg(unix)]
const GROUP_AND_OTHER_BITS: u32 = 0o077;

/// Makes a folder that only its owner can enter, or closes an existing one to all others.
pub fn create_private_dir(folder: &Path) -> io::Result<()> {
    if let Some(parent) = folder.parent() {
        fs::create_dir_all(parent)?;
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(folder)?) & GROUP_AND_OTHER_BITS != 0 {
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    Ok(())
}

/// Creates `partial`, which is to be renamed to `file`. If `file` exists, `partial` has its
/// permissions before anything is written.
pub fn create_replacement(partial: &Path, file: &Path) -> io::Result<File> {
    let replaced = fs::metadata(file).ok();
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if replaced.is_some() {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let created = match options.open(partial) {
        // A run that was killed has left its partial file behind.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            fs::remove_file(partial)?;
            options.open(partial)?
        }
        created => created?,
    };
    if let Some(replaced) = replaced {
        copy_permissions(&replaced, &created)?;
    }
    Ok(created)
}

/// Writes `bytes` to `partial` and renames that to `file`, which keeps its permissions.
pub fn replace_atomically(file: &Path, partial: &Path, bytes: &[u8]) -> io::Result<()> {
    let written = create_replacement(partial, file).and_then(|mut out| out.write_all(bytes));
    let replaced = written.and_then(|()| fs::rename(partial, file));
    if replaced.is_err() {
        let _ = fs::remove_file(partial);
    }
    replaced
}

/// Gives `file` the owner, the group and the mode in `original`, as far as this user may.
#[cfg(unix)]
pub fn copy_permissions(original: &Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let current = file.metadata()?;
    let mut mode = original.mode() & PERMISSION_BITS;
    if current.gid() != original.gid() && fchown(file, None, Some(original.gid())).is_err() {
        // The rights of the old group must not pass to another group.
        mode &= !GROUP_BITS;
    }
    if current.mode() & PERMISSION_BITS != mode {
        file.set_permissions(fs::Permissions::from_mode(mode))?;
    }
    if current.uid() != original.uid() {
        // Only root may give a file away.
        let _ = fchown(file, Some(original.uid()), None);
    }
    Ok(())
}

#[cfg(not(unix))]
pub fn copy_permissions(original: &Metadata, file: &File) -> io::Result<()> {
    file.set_permissions(original.permissions())
}
