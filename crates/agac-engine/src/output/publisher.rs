//! Writes each finished record's file in `target/` while the run goes on, on a thread of its own.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use agac_base::permissions;
use agac_store::record::{Record, TargetEnvelope};
use anyhow::{Context, Result, anyhow};

use super::target::{partial_path, record_file_name, write_error_message};
use crate::backlog;

/// The thread that writes the records which it is sent.
pub(crate) struct RecordPublisher(JoinHandle<Result<()>>);

impl RecordPublisher {
    /// Starts the thread, which ends when the sender is dropped or at its first error. With no
    /// `target`, it writes nothing.
    pub(crate) fn start(target: Option<PathBuf>) -> (Self, backlog::BacklogSender) {
        let (sender, mut receiver) = backlog::channel();
        let thread = thread::spawn(move || {
            let mut writer = target.map(RecordFileWriter::new);
            while let Some(finished) = receiver.blocking_recv() {
                let Some(writer) = &mut writer else { continue };
                for record in &finished.records {
                    writer.write(record)?;
                }
            }
            Ok(())
        });
        (Self(thread), sender)
    }

    /// Waits for the thread to end. The sender must have been dropped.
    pub(crate) fn finish(self) -> Result<()> {
        self.0.join().map_err(|_| anyhow!("writing to target/ broke off"))?
    }
}

struct RecordFileWriter {
    target: PathBuf,
    /// The ids of the actions whose folders have been created.
    actions_with_folder: HashSet<usize>,
    /// The text of one record. The buffer is reused for the next.
    buffer: Vec<u8>,
}

impl RecordFileWriter {
    fn new(target: PathBuf) -> Self {
        Self { target, actions_with_folder: HashSet::new(), buffer: Vec::new() }
    }

    fn write(&mut self, record: &Arc<Record>) -> Result<()> {
        let folder = self.target.join(&record.node.name);
        if self.actions_with_folder.insert(record.node.id) {
            fs::create_dir_all(&folder).with_context(|| write_error_message(&folder))?;
        }
        let file = folder.join(record_file_name(record.identity.guid));
        self.buffer.clear();
        serde_json::to_writer_pretty(&mut self.buffer, &TargetEnvelope(record.clone()))?;
        self.buffer.push(b'\n');
        write_if_changed(&file, &self.buffer).with_context(|| write_error_message(&file))
    }
}

/// Writes `bytes` unless the file already holds them. Comparing with the file itself also restores
/// files that were edited, deleted or lost in a power cut.
fn write_if_changed(file: &Path, bytes: &[u8]) -> io::Result<()> {
    // A file that is missing or cannot be read is written again.
    if has_contents(file, bytes).unwrap_or(false) {
        return Ok(());
    }
    permissions::replace_atomically(file, &partial_path(file), bytes)
}

fn has_contents(file: &Path, bytes: &[u8]) -> io::Result<bool> {
    let mut options = File::options();
    // A rerun reads every file, so avoid the cost of updating each access time.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOATIME);
    // The extra byte shows whether the file is longer.
    let mut old = vec![0; bytes.len() + 1];
    let length = options.read(true).open(file)?.read(&mut old)?;
    Ok(old[..length] == *bytes)
}
