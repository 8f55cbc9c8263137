//! Writes the audit log, `audit.jsonl`: a line of JSON for each call of a tool and each change of a
//! setting. A file that grows too large is rotated.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use agac_base::text::truncate_chars;
use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::file::open_for_append;
use super::folder::UserSettings;

const AUDIT_FILE: &str = "audit.jsonl";
const MAX_FILE_BYTES: u64 = 10 << 20;
/// How many older files are kept. `audit.1.jsonl` is the latest of them.
const MAX_ROTATED_FILES: u32 = 4;
/// Longer details are cut, so that one event cannot rotate all the others out of the log.
const MAX_DETAILS_CHARS: usize = 32_000;
const MAX_ACTOR_CHARS: usize = 200;

impl UserSettings {
    /// Records that `actor` caused `event`. The caller must keep secrets out of `details`.
    pub fn audit(&self, actor: &str, event: &str, details: Value) -> Result<()> {
        let text = details.to_string();
        let details = if text.chars().count() > MAX_DETAILS_CHARS {
            json!({"clipped": truncate_chars(&text, MAX_DETAILS_CHARS)})
        } else {
            details
        };
        let lock = self.lock_file("audit.lock")?;
        let time = format!("{:.3}", jiff::Timestamp::now());
        let actor = truncate_chars(actor, MAX_ACTOR_CHARS);
        let line =
            json!({"version": 1, "time": time, "actor": actor, "event": event, "details": details});
        append_and_rotate(&lock.folder, &format!("{line}\n"))
            .with_context(|| format!("cannot write {}", lock.folder.join(AUDIT_FILE).display()))
    }
}

fn append_and_rotate(folder: &Path, line: &str) -> io::Result<()> {
    let path = |age: u32| match age {
        0 => folder.join(AUDIT_FILE),
        _ => folder.join(format!("audit.{age}.jsonl")),
    };
    if fs::metadata(path(0)).is_ok_and(|file| file.len() + line.len() as u64 > MAX_FILE_BYTES) {
        for age in (0..MAX_ROTATED_FILES).rev() {
            match fs::rename(path(age), path(age + 1)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    open_for_append(&path(0))?.write_all(line.as_bytes())
}
