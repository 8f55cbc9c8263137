//! Keeps `run_results.json` true of the latest `run` or `retry`, from its start to its end.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;

use super::run::exit_code;
use super::{complain, describe, interrupt, tell, workflow};
use crate::config::Project;
use crate::event::Event;
use crate::output::{Results, Times, Work, format, log};
use crate::runner::Ending;
use crate::shutdown;

const USAGE_EXIT_CODE: u8 = 2;

/// A workflow whose file says `running`.
struct Unfinished {
    workflow: String,
    io_dir: PathBuf,
    started: Timestamp,
}

/// The thread that receives signals needs the list too, before a forced exit.
static UNFINISHED: Mutex<Vec<Unfinished>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<Unfinished>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does a command's `work` on these workflows, and leaves a result for each, however it ends.
pub(super) fn record(
    project: &Project,
    workflows: &[String],
    work: impl FnOnce() -> Result<Ending>,
) -> ExitCode {
    let listening = interrupt::listen(Arc::new(|event| {
        if let Event::Warning(text) = event {
            tell(format_args!("warning: {text}\n"));
        }
    }));
    for name in workflows {
        // A workflow that is not found fails its checks, and has no folder for a result.
        if let Ok(home) = workflow::home(project, name) {
            begin(name, &home.io_dir);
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
            let is_stopped = shutdown::is_requested() && unfinished().len() == workflows.len();
            let ending = if is_stopped { Ending::Interrupted } else { Ending::Failed };
            end_unfinished(ending, &message);
            complain(&message);
            exit_code(ending)
        }
    }
}

/// Replaces the result of the run before, so that it does not stand if this process is killed.
pub(super) fn begin(workflow: &str, io_dir: &Path) {
    let mut list = unfinished();
    let started = Timestamp::now();
    if let Some(known) = list.iter_mut().find(|known| known.workflow == workflow) {
        known.started = started;
        return;
    }
    // The result at the end would meet the same error, and reports it.
    let _ = Results::write_running(workflow, started, io_dir);
    list.push(Unfinished { workflow: workflow.to_owned(), io_dir: io_dir.to_owned(), started });
}

/// Writes the result of a workflow that has [begun](begin).
pub(super) fn end(workflow: &str, ending: Ending, error: Option<String>, work: Work) {
    for run in unfinished().extract_if(.., |run| run.workflow == workflow) {
        run.write(ending, ending as u8, error.clone(), work.clone());
    }
}

/// Writes a result for each workflow that has begun and not ended.
pub(super) fn end_unfinished(ending: Ending, error: &str) {
    for run in unfinished().drain(..) {
        run.write(ending, ending as u8, Some(error.to_owned()), Work::of(None, &[]));
    }
}

/// Leaves a result for a `run` or `retry` whose arguments do not parse, if they name a workflow.
pub(super) fn record_usage_error(error: &str) {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if !matches!(subcommand(&words), Some("run" | "retry")) || has("--dry-run") {
        return;
    }
    if let Some(folder) = value_of(&words, &["--workflows-dir"]) {
        workflow::use_shelf(folder.into());
    }
    if has("--sandbox") {
        workflow::use_sandbox();
    }
    let Some(written) = value_of(&words, &["-a", "-w", "--agent", "--workflow"]) else { return };
    let Ok(name) = workflow::name(written);
    if let Ok(home) = workflow::project().and_then(|project| workflow::home(&project, &name)) {
        let run = Unfinished { workflow: name, io_dir: home.io_dir, started: Timestamp::now() };
        run.write(Ending::Failed, USAGE_EXIT_CODE, Some(error.to_owned()), Work::of(None, &[]));
    }
}

fn subcommand(words: &[String]) -> Option<&str> {
    let mut names = words.iter().skip(1).map(String::as_str);
    names.find(|word| <super::Command as clap::Subcommand>::has_subcommand(word))
}

/// The value of an option that has one of these names, as in `-a NAME`, `-aNAME` or `--agent=NAME`.
fn value_of<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None if names.contains(&word.as_str()) => words.get(index + 1).map(String::as_str),
        None => {
            let mut short_names = names.iter().filter(|name| !name.starts_with("--"));
            short_names.find_map(|name| word.strip_prefix(name))
        }
    })
}

impl Unfinished {
    fn write(&self, ending: Ending, exit_code: u8, error: Option<String>, work: Work) {
        let results = Results {
            workflow: &self.workflow,
            status: ending.name(),
            exit_code,
            error,
            times: Times::since(self.started),
            work,
        };
        if let Err(error) = results.write(&self.io_dir, &workflow::environment()) {
            self.warn(&error);
        }
        if log::is_json() {
            let level = match ending {
                Ending::Done => "info",
                Ending::Failed => "error",
                _ => "warning",
            };
            log::entry(level, "finished", results);
        }
    }

    fn warn(&self, error: &io::Error) {
        let folder = format::path(&self.io_dir.join("logs"));
        tell(format_args!("warning: cannot write run_results.json in {folder}: {error}\n"));
    }
}
