//! A session on disk: `ID.json` sums it up, and `ID.jsonl` has a line for each entry. The process
//! that works on it holds a lock on `ID.lock`, and is the only one to write. Others ask it to
//! stop by making `ID.stop`.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::error::UserError;
use crate::vendors::{Spent, Usd};

const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    version: u32,
    pub(crate) id: String,
    pub(crate) title: String,
    /// For a sub-agent's.
    pub(crate) parent: Option<String>,
    pub(crate) created_at: String,
    pub(crate) updated_at: String,
    pub(crate) working: bool,
    /// In dollars, with its sub-agents'. `None` once any call has had no price.
    pub(crate) cost: Option<f64>,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
}

impl Summary {
    pub(super) fn charge(&mut self, spent: Spent) {
        let add = |(sum, cost)| (Usd::from_dollars(sum) + cost).dollars();
        self.cost = self.cost.zip(spent.known_cost()).map(add);
        self.input_tokens += spent.usage.input;
        self.output_tokens += spent.usage.output;
    }
}

pub(super) struct Files(PathBuf);

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

impl Files {
    pub(super) fn new(folder: &Path, id: &str) -> Self {
        Self(folder.join(id))
    }

    /// One that cannot be read is listed with the reason as its title.
    pub(super) fn all(folder: &Path) -> Vec<Summary> {
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
        let summary = |id: &str| {
            Self::new(folder, id).summary().unwrap_or_else(|error| Summary {
                id: id.into(),
                title: format!("{error:#}"),
                ..Summary::default()
            })
        };
        names.filter_map(|name| name.to_str()?.strip_suffix(".json").map(summary)).collect()
    }

    pub(super) fn stem(&self) -> &Path {
        &self.0
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.0.with_extension(extension)
    }

    fn trouble(&self, extension: &str) -> String {
        format!("cannot use {}", self.path(extension).display())
    }

    pub(super) fn exist(&self) -> bool {
        self.path("json").is_file()
    }

    /// Leaves one that exists as it is.
    pub(super) fn create(&self, parent: Option<&str>) -> Result<()> {
        let summary = Summary {
            version: VERSION,
            id: self.0.file_name().unwrap_or_default().to_string_lossy().into(),
            parent: parent.map(Into::into),
            created_at: now(),
            updated_at: now(),
            cost: Some(0.0),
            ..Summary::default()
        };
        match self.draft(&summary)?.persist_noclobber(self.path("json")) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                Err(failed.error).with_context(|| self.trouble("json"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn summary(&self) -> Result<Summary> {
        let read = || {
            let text = crate::text::read(&self.path("json"))?;
            let is_known = serde_json::from_str::<serde_json::Value>(&text)?["version"] == VERSION;
            ensure!(
                is_known,
                UserError::damaged("it was written by a later agac").with_hint("upgrade agac")
            );
            Ok(serde_json::from_str::<Summary>(&text)?)
        };
        let summary = read().with_context(|| self.trouble("json"))?;
        // A process that was killed could not say that it had finished.
        Ok(Summary { working: summary.working && self.hold()?.is_none(), ..summary })
    }

    pub(super) fn save(&self, summary: &mut Summary) -> Result<()> {
        summary.updated_at = now();
        let saved = self.draft(summary)?.persist(self.path("json"));
        saved.map(drop).with_context(|| self.trouble("json"))
    }

    fn draft(&self, summary: &Summary) -> Result<tempfile::NamedTempFile> {
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(self.0.parent().unwrap_or(&self.0))?;
            draft.write_all(&serde_json::to_vec(summary)?)?;
            draft.as_file().sync_data()?;
            anyhow::Ok(draft)
        };
        write().with_context(|| self.trouble("json"))
    }

    /// `None` if it is held already.
    pub(super) fn hold(&self) -> Result<Option<Held>> {
        let file = self.open("lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Held(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| self.trouble("lock")),
        }
    }

    pub(super) fn ask_to_stop(&self) -> Result<()> {
        self.open("stop").map(drop)
    }

    pub(super) fn take_stop_request(&self) -> bool {
        fs::remove_file(self.path("stop")).is_ok()
    }

    fn open(&self, extension: &str) -> Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(false).open(self.path(extension));
        file.with_context(|| self.trouble(extension))
    }

    /// Adds the whole lines after `offset`, and moves it past them.
    pub(super) fn read(&self, offset: &mut u64, entries: &mut Vec<Entry>) -> Result<()> {
        let mut read = || {
            let mut file = match File::open(self.path("jsonl")) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                file => file?,
            };
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(*offset))?;
            file.read_to_end(&mut bytes)?;
            for line in bytes.split_inclusive(|&it| it == b'\n').filter(|it| it.ends_with(b"\n")) {
                let entry = serde_json::from_slice(line);
                entries
                    .push(entry.with_context(|| format!("line {} is damaged", entries.len() + 1))?);
                *offset += line.len() as u64;
            }
            anyhow::Ok(())
        };
        read().with_context(|| self.trouble("jsonl"))
    }

    /// Writes at `offset`, over any part of a line that a crash has left.
    pub(super) fn append(&self, offset: &mut u64, entry: &Entry) -> Result<()> {
        let (mut file, line) = (self.open("jsonl")?, serde_json::to_string(entry)? + "\n");
        let mut write = || {
            file.set_len(*offset)?;
            file.seek(SeekFrom::Start(*offset))?;
            file.write_all(line.as_bytes())
        };
        write().with_context(|| self.trouble("jsonl"))?;
        *offset += line.len() as u64;
        Ok(())
    }

    pub(super) fn remove(&self) -> Result<()> {
        ["jsonl", "json", "stop", "lock"].into_iter().try_for_each(|end| {
            match fs::remove_file(self.path(end)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.with_context(|| self.trouble(end)),
            }
        })
    }
}

pub(super) struct Held(File);

/// Closing would not do, while a child that is being started has a copy of the file.
impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
