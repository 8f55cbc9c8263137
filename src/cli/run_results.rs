//! Writes each workflow's `run_results.json`, which describes the latest `run` or `retry`. The file
//! says `running` from the start, and gets the result at the end, even after an error or a handled
//! signal.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use agac_base::diagnostic::{Finding, FindingSeverity, Findings};
use agac_base::environment::Environment;
use agac_engine::api::ApiNotice;
use agac_engine::output::{RunResultDetails, RunResults, RunTimes, format};
use agac_engine::runner::RunStatus;
use jiff::Timestamp;

use super::print::print_notice;
use crate::terminal::log;

const USAGE_EXIT_CODE: u8 = 2;

/// A workflow whose file says `running`.
struct UnfinishedRun {
    workflow: String,
    io_dir: PathBuf,
    environment: Environment,
    started_at: Timestamp,
    /// The errors that checks have reported, which the run's own error only refers to.
    check_errors: Vec<String>,
}

/// The list is global, because the thread that receives signals needs it before a forced exit.
static UNFINISHED_RUNS: Mutex<Vec<UnfinishedRun>> = Mutex::new(Vec::new());

fn unfinished_runs() -> MutexGuard<'static, Vec<UnfinishedRun>> {
    UNFINISHED_RUNS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of workflows that have a start on record and no end.
pub(super) fn unfinished_count() -> usize {
    unfinished_runs().len()
}

/// Marks the workflow as running. This replaces the previous result, which would otherwise look
/// current if this process were killed.
pub(super) fn record_start(workflow: &str, io_dir: &Path, environment: &Environment) {
    let mut runs = unfinished_runs();
    let run = UnfinishedRun::starting_now(workflow, io_dir, environment);
    if let Some(known) = runs.iter_mut().find(|known| known.workflow == workflow) {
        known.started_at = run.started_at;
        return;
    }
    // Ignore an error here: the write at the end of the run will hit it too, and report it.
    let _ = RunResults::write_running(workflow, run.started_at, io_dir);
    runs.push(run);
}

/// Keeps the errors among `findings` for the results of the runs that are under way.
pub(super) fn note_check_errors(findings: &Findings) {
    let errors = findings.as_slice().iter();
    for Finding { message, hint, .. } in errors.filter(|one| one.severity == FindingSeverity::Error)
    {
        let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        for run in unfinished_runs().iter_mut() {
            run.check_errors.push(format!("\nerror: {message}{hint}"));
        }
    }
}

/// Writes the result of a workflow whose start is on record.
pub(super) fn record_end(
    workflow: &str,
    status: RunStatus,
    error: Option<String>,
    details: RunResultDetails,
) {
    for run in unfinished_runs().extract_if(.., |run| run.workflow == workflow) {
        run.write(status, status as u8, error.clone(), details.clone());
    }
}

/// Writes a result for each workflow that has a start on record and no end.
pub(super) fn end_unfinished(status: RunStatus, error: &str) {
    for run in unfinished_runs().drain(..) {
        run.write(status, status as u8, Some(error.to_owned()), no_details());
    }
}

/// Writes the result of a command whose arguments do not parse.
pub(super) fn record_usage_error(
    workflow: &str,
    io_dir: &Path,
    environment: &Environment,
    error: &str,
) {
    let run = UnfinishedRun::starting_now(workflow, io_dir, environment);
    run.write(RunStatus::Failed, USAGE_EXIT_CODE, Some(error.to_owned()), no_details());
}

fn no_details() -> RunResultDetails {
    RunResultDetails::from_report(None, &[])
}

impl UnfinishedRun {
    fn starting_now(workflow: &str, io_dir: &Path, environment: &Environment) -> Self {
        Self {
            workflow: workflow.to_owned(),
            io_dir: io_dir.to_owned(),
            environment: environment.clone(),
            started_at: Timestamp::now(),
            check_errors: Vec::new(),
        }
    }

    /// Writes the file and, in a JSON log, the last entry.
    fn write(
        &self,
        status: RunStatus,
        exit_code: u8,
        error: Option<String>,
        details: RunResultDetails,
    ) {
        let results = RunResults {
            workflow: &self.workflow,
            status: status.name(),
            exit_code,
            error: error.map(|error| error + &self.check_errors.concat()),
            times: RunTimes::since(self.started_at),
            details,
        };
        if let Err(error) = results.write(&self.io_dir, &self.environment) {
            let folder = format::display_path(&self.io_dir.join("logs"));
            let warning = format!("cannot write run_results.json in {folder}: {error}");
            print_notice(ApiNotice::Warning(warning));
        }
        if log::is_json() {
            let level = match status {
                RunStatus::Done => "info",
                RunStatus::Failed => "error",
                _ => "warning",
            };
            log::write_entry(level, "finished", results);
        }
    }
}
