//! Runs the commands that the page starts, such as a run or a retry. Each job is an ordinary agac
//! process, which outlives the server.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use agac_engine::runner::RunStatus;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use crate::mutex::locked;
use crate::response::RouteError;
use crate::run_history::HistoryEntry;

/// How much of the end of a job's standard error is kept.
const MAX_OUTPUT_BYTES: u64 = 8 << 10;
/// The exit code reported for a job that ended without one, for example on a signal.
const UNKNOWN_EXIT_CODE: i32 = -1;
/// After these exit codes, the run's own status says what happened.
const EXPECTED_EXIT_CODES: [i32; 4] = [
    RunStatus::Done as i32,
    RunStatus::FailedRecords as i32,
    RunStatus::Waiting as i32,
    RunStatus::Interrupted as i32,
];

/// The latest job of each run, by the run's name.
#[derive(Default)]
pub(crate) struct BackgroundJobs(Arc<Mutex<HashMap<String, BackgroundJob>>>);

#[derive(Clone, Serialize)]
pub(crate) struct BackgroundJob {
    exit_code: Option<i32>,
    /// The end of the job's standard error, once it has exited.
    #[serde(skip)]
    output: String,
    #[serde(skip)]
    started_at: Timestamp,
    #[serde(skip)]
    ended_at: Option<Timestamp>,
}

impl BackgroundJob {
    pub(crate) fn is_running(&self) -> bool {
        self.exit_code.is_none()
    }

    /// Returns the output of a job that failed, unless `latest`, the newest entry of the run's
    /// history, tells how the job ended or is a later command.
    pub(crate) fn unreported_error(&self, latest: Option<&HistoryEntry>) -> Option<&str> {
        let (exit_code, ended_at) = self.exit_code.zip(self.ended_at)?;
        if EXPECTED_EXIT_CODES.contains(&exit_code) {
            return None;
        }
        if let Some(latest) = latest
            && let Ok(command_start) = latest.started.parse::<Timestamp>()
        {
            let is_later_command = command_start > ended_at;
            let tells_the_end = command_start >= self.started_at && latest.finished.is_some();
            if is_later_command || tells_the_end {
                return None;
            }
        }
        Some(&self.output)
    }
}

impl BackgroundJobs {
    pub(crate) fn latest_for_run(&self, run: &str) -> Option<BackgroundJob> {
        locked(&self.0).get(run).cloned()
    }

    /// Starts a job for `run`, unless it has one that is still running.
    pub(crate) fn launch(
        &self,
        run: &str,
        build_command: impl FnOnce() -> Result<Command>,
    ) -> Result<(), RouteError> {
        let mut jobs = locked(&self.0);
        if jobs.get(run).is_some_and(BackgroundJob::is_running) {
            return Err(RouteError::conflict("it is running already"));
        }
        let started_at = Timestamp::now();
        let (mut child, log) =
            build_command().and_then(spawn_logged).context("cannot start agac")?;
        let job =
            BackgroundJob { exit_code: None, output: String::new(), started_at, ended_at: None };
        jobs.insert(run.to_owned(), job);

        let shared_jobs = self.0.clone();
        let run = run.to_owned();
        std::thread::spawn(move || {
            let exit_code = child.wait().ok().and_then(|status| status.code());
            let job = BackgroundJob {
                exit_code: Some(exit_code.unwrap_or(UNKNOWN_EXIT_CODE)),
                // An unreadable log must not keep the job from being marked as ended.
                output: read_tail(log).unwrap_or_default(),
                started_at,
                ended_at: Some(Timestamp::now()),
            };
            locked(&shared_jobs).insert(run, job);
        });
        Ok(())
    }
}

/// Starts a process, and returns it with the temporary file that takes its standard error.
fn spawn_logged(mut command: Command) -> Result<(Child, File)> {
    let log = tempfile::tempfile()?;
    let child = command.stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?;
    Ok((child, log))
}

fn read_tail(mut log: File) -> Result<String> {
    let start = log.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES);
    log.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
