//! The audit log: a JSON line for each event, in files of a bounded size.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Home;
use super::file::appending;
use crate::text::clipped;

const LOG: &str = "audit.jsonl";
const LARGEST: u64 = 10 << 20;
/// `audit.1.jsonl` is the latest of these.
const OLDER_FILES: u32 = 4;
/// In characters, so that one event cannot push all the others out.
const LONGEST_DETAILS: usize = 32_000;

impl Home {
    /// The caller keeps secrets out of `details`.
    pub(crate) fn audit(&self, actor: &str, event: &str, details: Value) -> Result<()> {
        let text = details.to_string();
        let details = match text.chars().nth(LONGEST_DETAILS) {
            Some(_) => json!({"clipped": clipped(&text, LONGEST_DETAILS)}),
            None => details,
        };
        let lock = self.lock_on("audit.lock")?;
        let time = format!("{:.3}", jiff::Timestamp::now());
        let actor = clipped(actor, 200);
        let line =
            json!({"version": 1, "time": time, "actor": actor, "event": event, "details": details});
        append(&lock.folder, &format!("{line}\n"))
            .with_context(|| format!("cannot write {}", lock.folder.join(LOG).display()))
    }
}

fn append(folder: &Path, line: &str) -> io::Result<()> {
    let path = |age: u32| match age {
        0 => folder.join(LOG),
        _ => folder.join(format!("audit.{age}.jsonl")),
    };
    if fs::metadata(path(0)).is_ok_and(|file| file.len() + line.len() as u64 > LARGEST) {
        for age in (0..OLDER_FILES).rev() {
            match fs::rename(path(age), path(age + 1)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    appending(&path(0))?.write_all(line.as_bytes())
}
