//! Forces commits to the disk from a thread of its own, so that no commit waits for the disk.

use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::{Store, database};

/// The most that a power cut can take.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// Opening a store reads all of a log that was kept.
const MAX_KEPT_WAL_BYTES: u64 = 512 << 10;

/// Runs from a store's first writer until the store is closed.
pub(super) struct StoreFlusher {
    alive: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl StoreFlusher {
    pub(super) fn start(store: &Store) -> Self {
        let file = store.location.file.clone();
        let open_files = store.open_files.clone();
        let (alive, ended) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut connection = None;
            while ended.recv_timeout(FLUSH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if connection.is_none() && open_files.are_in_place() {
                    connection = database::connect(&file).ok();
                }
                connection.iter().for_each(flush);
            }
        });
        Self { alive, thread }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let has_written = self.flusher.take().map(|StoreFlusher { alive, thread }| {
            drop(alive);
            let _ = thread.join();
        });
        // A run has reported the deletion already. This covers the commands that do not look.
        if self.recover_if_deleted().is_err() {
            return;
        }
        // Closing would flush too, but not while a reader has the store open.
        if self.keep_wal_on_close().is_none() && has_written.is_some() {
            flush(&self.connection);
        }
    }
}

impl Store {
    /// Leaves a short log for the next step to add to. Folding it into the store and starting
    /// another would wait for the disk four times, and this waits once.
    fn keep_wal_on_close(&self) -> Option<()> {
        let log = self.location.is_stepped.then(|| self.location.file.with_extension("db-wal"))?;
        let log = File::options().append(true).open(log).ok()?;
        (log.metadata().ok()?.len() < MAX_KEPT_WAL_BYTES).then_some(())?;
        if self._lock.is_some() {
            log.sync_data().ok()?;
        }
        self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).ok().map(drop)
    }
}

/// A checkpoint syncs the log first.
fn flush(connection: &Connection) {
    // A failed checkpoint loses nothing, and a lasting cause will fail the next commit.
    let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
}
