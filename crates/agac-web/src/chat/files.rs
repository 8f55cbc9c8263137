//! A session on disk: `ID.json` sums it up, and `ID.jsonl` has a line for each entry. The process
//! that works on it holds a lock on `ID.lock`, and is the only one to write. Others ask it to
//! stop by making `ID.stop`.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::SessionEntry;
use agac_base::error::UserError;
use agac_llm::{CallTotals, Usd};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionSummary {
    version: u32,
    pub id: String,
    pub title: String,
    /// For a sub-agent's.
    pub parent: Option<String>,
    pub created_at: String,
    pub updated_at: String,
    pub working: bool,
    /// In dollars, with its sub-agents'. `None` once any call has had no price.
    pub cost: Option<f64>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl SessionSummary {
    pub(super) fn add_spending(&mut self, spent: CallTotals) {
        let add = |(sum, cost)| (Usd::from_dollars(sum) + cost).dollars();
        self.cost = self.cost.zip(spent.known_cost()).map(add);
        self.input_tokens += spent.usage.input;
        self.output_tokens += spent.usage.output;
    }
}

pub(super) struct SessionFiles(PathBuf);

fn timestamp_now() -> String {
    format!("{:.3}", Timestamp::now())
}

impl SessionFiles {
    pub(super) fn new(folder: &Path, id: &str) -> Self {
        Self(folder.join(id))
    }

    /// One that cannot be read is listed with the reason as its title.
    pub(super) fn list_summaries(folder: &Path) -> Vec<SessionSummary> {
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
        let summary = |id: &str| {
            Self::new(folder, id).read_summary().unwrap_or_else(|error| SessionSummary {
                id: id.into(),
                title: format!("{error:#}"),
                ..SessionSummary::default()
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

    fn error_context(&self, extension: &str) -> String {
        format!("cannot use {}", self.path(extension).display())
    }

    pub(super) fn exist(&self) -> bool {
        self.path("json").is_file()
    }

    /// Leaves one that exists as it is.
    pub(super) fn create(&self, parent: Option<&str>) -> Result<()> {
        let summary = SessionSummary {
            version: FORMAT_VERSION,
            id: self.0.file_name().unwrap_or_default().to_string_lossy().into(),
            parent: parent.map(Into::into),
            created_at: timestamp_now(),
            updated_at: timestamp_now(),
            cost: Some(0.0),
            ..SessionSummary::default()
        };
        match self.write_temp_summary(&summary)?.persist_noclobber(self.path("json")) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                Err(failed.error).with_context(|| self.error_context("json"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn read_summary(&self) -> Result<SessionSummary> {
        let read = || {
            let text = agac_base::text::read_text_file(&self.path("json"))?;
            let is_known =
                serde_json::from_str::<serde_json::Value>(&text)?["version"] == FORMAT_VERSION;
            ensure!(
                is_known,
                UserError::damaged("it was written by a later agac").with_hint("upgrade agac")
            );
            Ok(serde_json::from_str::<SessionSummary>(&text)?)
        };
        let summary = read().with_context(|| self.error_context("json"))?;
        // A process that was killed could not say that it had finished.
        Ok(SessionSummary { working: summary.working && self.try_lock()?.is_none(), ..summary })
    }

    pub(super) fn save_summary(&self, summary: &mut SessionSummary) -> Result<()> {
        summary.updated_at = timestamp_now();
        let saved = self.write_temp_summary(summary)?.persist(self.path("json"));
        saved.map(drop).with_context(|| self.error_context("json"))
    }

    fn write_temp_summary(&self, summary: &SessionSummary) -> Result<tempfile::NamedTempFile> {
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(self.0.parent().unwrap_or(&self.0))?;
            draft.write_all(&serde_json::to_vec(summary)?)?;
            draft.as_file().sync_data()?;
            anyhow::Ok(draft)
        };
        write().with_context(|| self.error_context("json"))
    }

    /// `None` if it is held already.
    pub(super) fn try_lock(&self) -> Result<Option<SessionLock>> {
        let file = self.open("lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Some(SessionLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| self.error_context("lock"))
            }
        }
    }

    pub(super) fn request_stop(&self) -> Result<()> {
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
        file.with_context(|| self.error_context(extension))
    }

    /// Adds the whole lines after `offset`, and moves it past them.
    pub(super) fn read_entries(
        &self,
        offset: &mut u64,
        entries: &mut Vec<SessionEntry>,
    ) -> Result<()> {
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
        read().with_context(|| self.error_context("jsonl"))
    }

    /// Writes at `offset`, over any part of a line that a crash has left.
    pub(super) fn append_entry(&self, offset: &mut u64, entry: &SessionEntry) -> Result<()> {
        let (mut file, line) = (self.open("jsonl")?, serde_json::to_string(entry)? + "\n");
        let mut write = || {
            file.set_len(*offset)?;
            file.seek(SeekFrom::Start(*offset))?;
            file.write_all(line.as_bytes())
        };
        write().with_context(|| self.error_context("jsonl"))?;
        *offset += line.len() as u64;
        Ok(())
    }

    pub(super) fn remove(&self) -> Result<()> {
        ["jsonl", "json", "stop", "lock"].into_iter().try_for_each(|end| {
            match fs::remove_file(self.path(end)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.with_context(|| self.error_context(end)),
            }
        })
    }
}

pub(super) struct SessionLock(File);

/// Closing would not do, while a child that is being started has a copy of the file.
impl Drop for SessionLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
