//! Lets the process that runs a workflow tell others what it is waiting for, through a file beside
//! the store's lock. The file counts only while that lock is held.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use agac_base::permissions::replace_atomically;
use serde::{Deserialize, Serialize};

use super::{Store, StoreLocation};

/// What a run that is going on waits for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunActivity {
    /// A sentence on each model that leaves its calls unanswered, by the model's name and server.
    pub stalls: BTreeMap<String, String>,
    /// When the run will stop waiting for each review, by action. While there is one, the run does
    /// no other work.
    pub review_deadlines: BTreeMap<String, String>,
}

/// Publishes a run's activity until it is dropped.
pub struct ActivityFile {
    path: PathBuf,
    activity: Mutex<RunActivity>,
}

impl ActivityFile {
    pub fn update(&self, change: impl FnOnce(&mut RunActivity)) {
        let mut activity = self.activity.lock().unwrap_or_else(PoisonError::into_inner);
        let before = activity.clone();
        change(&mut activity);
        if *activity != before
            && let Ok(json) = serde_json::to_vec(&*activity)
        {
            // The file only informs, so a failure to write it must not end the run.
            let _ = replace_atomically(&self.path, &self.path.with_extension("partial"), &json);
        }
    }
}

impl Drop for ActivityFile {
    fn drop(&mut self) {
        // Usually the file does not exist. If removing it fails, the next run removes it.
        let _ = fs::remove_file(&self.path);
    }
}

impl StoreLocation {
    fn activity_file(&self) -> PathBuf {
        self.lock_file().with_extension("activity")
    }

    /// Returns what the process that holds the store waits for, or `None` if no process holds it.
    pub fn activity(&self) -> Option<RunActivity> {
        if !self.is_busy() {
            return None;
        }
        let json = fs::read(self.activity_file()).unwrap_or_default();
        Some(serde_json::from_slice(&json).unwrap_or_default())
    }
}

impl Store {
    pub fn publish_activity(&self) -> ActivityFile {
        let path = self.location.activity_file();
        // A process that was killed may have left its file.
        let _ = fs::remove_file(&path);
        ActivityFile { path, activity: Mutex::default() }
    }
}
