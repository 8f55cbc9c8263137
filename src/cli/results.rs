//! Keeps `run_results.json` true of the latest `run` or `retry`, from its start to its end.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;

use super::run::exit_code;
use super::{describe, interrupt, print_error, print_stderr, workflow};
use crate::terminal::log;
use agac_base::shutdown;
use agac_engine::event::Event;
use agac_engine::output::{RunResultDetails, RunResults, RunTimes, format};
use agac_engine::runner::RunStatus;
use agac_workflow::config::Project;

const USAGE_EXIT_CODE: u8 = 2;

/// A workflow whose file says `running`.
struct UnfinishedRun {
    workflow: String,
    io_dir: PathBuf,
    started_at: Timestamp,
}

/// The thread that receives signals needs the list too, before a forced exit.
static UNFINISHED_RUNS: Mutex<Vec<UnfinishedRun>> = Mutex::new(Vec::new());

fn lock_unfinished_runs() -> MutexGuard<'static, Vec<UnfinishedRun>> {
    UNFINISHED_RUNS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does a command's `work` on these workflows, and leaves a result for each, however it ends.
pub(super) fn run_and_record(
    project: &Project,
    workflows: &[String],
    work: impl FnOnce() -> Result<RunStatus>,
) -> ExitCode {
    let listening = interrupt::listen(Arc::new(|event| {
        if let Event::Warning(text) = event {
            print_stderr(format_args!("warning: {text}\n"));
        }
    }));
    for name in workflows {
        // A workflow that is not found fails its checks, and has no folder for a result.
        if let Ok(home) = workflow::resolve_dir(project, name) {
            record_start(name, &home.io_dir);
        }
    }
    match listening.map_err(Into::into).and_then(|_| work()) {
        Ok(ending) => {
            end_unfinished(ending, "it was not run, because a workflow before it did not finish");
            exit_code(ending)
        }
        Err(error) => {
            let message = describe(&error);
            // The signal may have ended a process that the checks needed.
            let is_stopped =
                shutdown::is_requested() && lock_unfinished_runs().len() == workflows.len();
            let ending = if is_stopped { RunStatus::Interrupted } else { RunStatus::Failed };
            end_unfinished(ending, &message);
            print_error(&message);
            exit_code(ending)
        }
    }
}

/// Replaces the result of the run before, so that it does not stand if this process is killed.
pub(super) fn record_start(workflow: &str, io_dir: &Path) {
    let mut list = lock_unfinished_runs();
    let started = Timestamp::now();
    if let Some(known) = list.iter_mut().find(|known| known.workflow == workflow) {
        known.started_at = started;
        return;
    }
    // The result at the end would meet the same error, and reports it.
    let _ = RunResults::write_running(workflow, started, io_dir);
    list.push(UnfinishedRun {
        workflow: workflow.to_owned(),
        io_dir: io_dir.to_owned(),
        started_at: started,
    });
}

/// Writes the result of a workflow that has [begun](begin).
pub(super) fn record_end(
    workflow: &str,
    ending: RunStatus,
    error: Option<String>,
    work: RunResultDetails,
) {
    for run in lock_unfinished_runs().extract_if(.., |run| run.workflow == workflow) {
        run.write_results(ending, ending as u8, error.clone(), work.clone());
    }
}

/// Writes a result for each workflow that has begun and not ended.
pub(super) fn end_unfinished(ending: RunStatus, error: &str) {
    for run in lock_unfinished_runs().drain(..) {
        run.write_results(
            ending,
            ending as u8,
            Some(error.to_owned()),
            RunResultDetails::from_report(None, &[]),
        );
    }
}

/// Leaves a result for a `run` or `retry` whose arguments do not parse, if they name a workflow.
pub(super) fn record_usage_error(error: &str) {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if !matches!(find_subcommand(&words), Some("run" | "retry")) || has("--dry-run") {
        return;
    }
    if let Some(folder) = option_value(&words, &["--workflows-dir"]) {
        workflow::set_workflows_dir(folder.into());
    }
    if has("--sandbox") {
        workflow::enable_sandbox();
    }
    let Some(written) = option_value(&words, &["-a", "-w", "--agent", "--workflow"]) else {
        return;
    };
    let Ok(name) = workflow::parse_name(written);
    if let Ok(home) =
        workflow::find_project().and_then(|project| workflow::resolve_dir(&project, &name))
    {
        let run =
            UnfinishedRun { workflow: name, io_dir: home.io_dir, started_at: Timestamp::now() };
        run.write_results(
            RunStatus::Failed,
            USAGE_EXIT_CODE,
            Some(error.to_owned()),
            RunResultDetails::from_report(None, &[]),
        );
    }
}

fn find_subcommand(words: &[String]) -> Option<&str> {
    let mut names = words.iter().skip(1).map(String::as_str);
    names.find(|word| <super::CliCommand as clap::Subcommand>::has_subcommand(word))
}

/// The value of an option that has one of these names, as in `-a NAME`, `-aNAME` or `--agent=NAME`.
fn option_value<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None if names.contains(&word.as_str()) => words.get(index + 1).map(String::as_str),
        None => {
            let mut short_names = names.iter().filter(|name| !name.starts_with("--"));
            short_names.find_map(|name| word.strip_prefix(name))
        }
    })
}

impl UnfinishedRun {
    fn write_results(
        &self,
        ending: RunStatus,
        exit_code: u8,
        error: Option<String>,
        work: RunResultDetails,
    ) {
        let results = RunResults {
            workflow: &self.workflow,
            status: ending.name(),
            exit_code,
            error,
            times: RunTimes::since(self.started_at),
            details: work,
        };
        if let Err(error) = results.write(&self.io_dir, &workflow::environment()) {
            self.warn_write_failed(&error);
        }
        if log::is_json() {
            let level = match ending {
                RunStatus::Done => "info",
                RunStatus::Failed => "error",
                _ => "warning",
            };
            log::write_entry(level, "finished", results);
        }
    }

    fn warn_write_failed(&self, error: &io::Error) {
        let folder = format::display_path(&self.io_dir.join("logs"));
        print_stderr(format_args!("warning: cannot write run_results.json in {folder}: {error}\n"));
    }
}
