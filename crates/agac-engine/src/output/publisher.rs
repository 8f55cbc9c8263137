//! Writes each record's file while the run goes on, on a thread of its own.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::target::{partial_path, record_file_name};
use crate::backlog;
use agac_base::permissions;
use agac_store::record::TargetEnvelope;

pub(crate) struct RecordPublisher(JoinHandle<Result<()>>);

impl RecordPublisher {
    /// It ends when the sender is dropped, or at its first error. With no `target`, it writes nothing.
    pub(crate) fn start(target: Option<PathBuf>) -> (Self, backlog::BacklogSender) {
        let (sender, mut families) = backlog::channel();
        let thread = thread::spawn(move || {
            let mut folders = HashSet::new();
            let mut bytes = Vec::new();
            while let Some(family) = families.blocking_recv() {
                let Some(target) = &target else { continue };
                for record in &family.records {
                    let folder = target.join(&record.node.name);
                    if folders.insert(record.node.id) {
                        fs::create_dir_all(&folder)
                            .with_context(|| write_error_message(&folder))?;
                    }
                    let file = folder.join(record_file_name(record.identity.guid));
                    bytes.clear();
                    serde_json::to_writer_pretty(&mut bytes, &TargetEnvelope(record.clone()))?;
                    bytes.push(b'\n');
                    write_if_changed(&file, &bytes).with_context(|| write_error_message(&file))?;
                }
            }
            Ok(())
        });
        (Self(thread), sender)
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.0.join().map_err(|_| anyhow!("writing to target/ broke off"))?
    }
}

pub(super) fn write_error_message(path: &Path) -> String {
    format!("cannot write {}; the results are stored, and the next run writes them", path.display())
}

/// Comparing with the file itself, and not with a note of what was written, also mends files that
/// were edited, deleted or lost in a power cut.
fn write_if_changed(file: &Path, bytes: &[u8]) -> io::Result<()> {
    if has_contents(file, bytes).unwrap_or(false) {
        return Ok(());
    }
    permissions::replace_atomically(file, &partial_path(file), bytes)
}

fn has_contents(file: &Path, bytes: &[u8]) -> io::Result<bool> {
    let mut options = File::options();
    // A rerun reads every file, and would otherwise write each one's time of access.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOATIME);
    let mut old = vec![0; bytes.len() + 1];
    let length = options.read(true).open(file)?.read(&mut old)?;
    Ok(old[..length] == *bytes)
}
