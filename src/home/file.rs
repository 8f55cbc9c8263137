//! The JSON files of the home: versioned, private, and replaced whole.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Home;
use crate::error::UserError;

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Head {
    #[serde(default)]
    version: u32,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// Keeps other threads and processes from changing the files between a read and a write.
pub(super) struct Lock {
    _file: File,
    pub(super) folder: PathBuf,
}

impl Home {
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.base()?.join("assistant").join(name))
    }

    /// The default if there is no such file.
    pub(super) fn read<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let Some(path) = self.path(name) else { return Ok(T::default()) };
        let text = match crate::text::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = |error: serde_json::Error| {
            anyhow!(
                UserError::damaged(format!("cannot read {}: {error}", path.display()))
                    .with_hint("correct the file, or delete it")
            )
        };
        let Head { version } = serde_json::from_str(&text).map_err(damaged)?;
        ensure!(
            version <= VERSION,
            UserError::damaged(format!("{} was written by a later agac", path.display()))
                .with_hint("upgrade agac")
        );
        serde_json::from_str(&text).map_err(damaged)
    }

    /// Names the file in which a mistake was found.
    pub(super) fn within(&self, name: &str) -> String {
        format!("in {}", self.path(name).unwrap_or_else(|| name.into()).display())
    }

    pub(super) fn lock(&self) -> Result<Lock> {
        self.lock_on("settings.lock")
    }

    pub(super) fn lock_on(&self, name: &str) -> Result<Lock> {
        let folder = self.folder(Path::new(""))?;
        let file = appending(&folder.join(name)).and_then(|file| file.lock().map(|()| file));
        let file = file.with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Lock { _file: file, folder })
    }
}

impl Lock {
    pub(super) fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let path = self.folder.join(name);
        let write = || {
            let text = serde_json::to_string_pretty(&Versioned { version: VERSION, content })?;
            // Only its owner can read a temporary file.
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            writeln!(draft, "{text}")?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

pub(super) fn appending(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).read(true).append(true).open(path)
}
