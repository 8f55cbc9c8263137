//! Asks the process that is running a workflow to stop, by creating a file beside the store's lock.
//! Unlike a signal, this needs no process id, and works between containers and on Windows.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use super::{Store, StoreLocation};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The content of the file for a request to exit at once. For a request to stop, it is empty.
const EXIT_REQUEST: &[u8] = b"exit";

/// Why the process that holds a run should stop.
pub enum StopReason {
    /// Another process has called [`StoreLocation::request_stop`].
    Requested,
    /// Another process has called [`StoreLocation::request_exit`].
    ExitRequested,
    /// The store's files are gone. See [`Store::recover_if_deleted`].
    StoreDeleted,
}

/// Listens for a request to stop, until it is dropped.
pub struct StopListener {
    file: PathBuf,
    _alive: mpsc::Sender<()>,
}

impl Drop for StopListener {
    fn drop(&mut self) {
        // Usually the file does not exist. If removing it fails, the next run removes it.
        let _ = fs::remove_file(&self.file);
    }
}

impl StoreLocation {
    fn stop_file(&self) -> PathBuf {
        self.lock_file().with_extension("stop")
    }

    pub fn request_stop(&self) -> io::Result<()> {
        // Appending leaves a request to exit as it is.
        fs::File::options().create(true).append(true).open(self.stop_file()).map(drop)
    }

    /// Asks the process to exit without waiting for its calls in flight.
    pub fn request_exit(&self) -> io::Result<()> {
        fs::write(self.stop_file(), EXIT_REQUEST)
    }

    /// Whether a process has been asked to stop, and still holds the store.
    pub fn is_stopping(&self) -> bool {
        self.stop_file().exists() && self.is_busy()
    }
}

impl Store {
    /// Calls `stop` once for each kind of request, or when the store's files are gone.
    pub fn watch_for_stop(&self, stop: impl Fn(StopReason) + Send + 'static) -> StopListener {
        let file = self.location.stop_file();
        let (alive, ended) = mpsc::channel();
        // A leftover request was meant for an earlier process. Usually there is none to remove.
        let _ = fs::remove_file(&file);
        let listener = StopListener { file: file.clone(), _alive: alive };
        let open_files = self.open_files.clone();
        thread::spawn(move || {
            let mut is_stopping = false;
            while ended.recv_timeout(STOP_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match fs::read(&file) {
                    Ok(request) if request == EXIT_REQUEST => {
                        return stop(StopReason::ExitRequested);
                    }
                    Ok(_) if !is_stopping => {
                        is_stopping = true;
                        stop(StopReason::Requested);
                    }
                    _ => {}
                }
                if !open_files.are_in_place() {
                    return stop(StopReason::StoreDeleted);
                }
            }
        });
        listener
    }
}
