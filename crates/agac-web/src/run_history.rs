//! Lists the commands that have worked on a run, and how each ended. The store knows those that
//! began work. `logs/run_results.json` adds the latest command's error, also if that command was
//! refused before any work.

use agac_engine::output::LatestRunResult;
use agac_store::sqlite::{Store, StoreLocation, StoredInvocation};
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct HistoryEntry {
    /// The id of the invocation in the store, or `None` if the command was refused.
    pub(crate) id: Option<i64>,
    pub(crate) command: String,
    pub(crate) started: String,
    pub(crate) finished: Option<String>,
    pub(crate) ending: String,
    pub(crate) error: Option<String>,
}

impl From<StoredInvocation> for HistoryEntry {
    fn from(invocation: StoredInvocation) -> Self {
        Self {
            id: Some(invocation.id),
            command: invocation.command,
            started: invocation.started_at,
            finished: invocation.finished_at,
            ending: invocation.status.unwrap_or_else(|| "interrupted".into()),
            error: None,
        }
    }
}

/// Returns the commands, oldest first. `is_busy` says whether a process holds the run now.
pub(crate) fn load(
    location: &StoreLocation,
    store: Option<&Store>,
    is_busy: bool,
) -> Result<Vec<HistoryEntry>> {
    let invocations = store.map(Store::invocations).transpose()?.unwrap_or_default();
    let mut history: Vec<HistoryEntry> = invocations.into_iter().map(Into::into).collect();
    if is_busy {
        if let Some(latest) = history.last_mut().filter(|latest| latest.finished.is_none()) {
            latest.ending = "running".into();
        }
    } else if let Some(result) = LatestRunResult::read(location.io_dir()) {
        add_error(&mut history, result);
    }
    Ok(history)
}

fn add_error(history: &mut Vec<HistoryEntry>, result: LatestRunResult) {
    let LatestRunResult { status, error, started_at, finished_at } = result;
    if error.is_none() {
        return;
    }
    // The result's times have whole milliseconds.
    let ms = |time: &str| time.parse().ok().map(Timestamp::as_millisecond);
    match history.last_mut() {
        Some(latest) if ms(&latest.started) > ms(&finished_at) => {}
        Some(latest) if ms(&latest.started) >= ms(&started_at) => {
            latest.finished = Some(finished_at);
            latest.ending = status;
            latest.error = error;
        }
        _ => history.push(HistoryEntry {
            id: None,
            command: "run".into(),
            started: started_at,
            finished: Some(finished_at),
            ending: status,
            error,
        }),
    }
}
