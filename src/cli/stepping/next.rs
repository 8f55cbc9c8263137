//! `agac next` executes the next level of a stepped run, and prints how far the run is. A level,
//! shown as a step, is a group of actions that depend only on earlier levels, and a task is one
//! action in one run.

use std::io::IsTerminal;
use std::process::ExitCode;

use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::api::runs::StepOutcome;
use agac_engine::output::format::pluralize;
use agac_engine::runner::{RunStatus, WorkflowRunner};
use agac_engine::stepping::{
    StepRequest, SteppedRun, SteppedRunProgress, SteppedRunSnapshot, SteppedRunStatus,
    SteppedTaskStatus,
};
use agac_llm::CallTotals;
use anyhow::Result;
use console::{StyledObject, style};
use serde_json::json;

use super::args::{RunIdArgs, findings_place};
use crate::cli::interrupt;
use crate::cli::print::{print, print_json};
use crate::cli::run_args::{ConcurrencyArgs, RunOptionsArgs};
use crate::cli::session::Session;
use crate::terminal::ProgressReporter;

/// The text output truncates each value of the state to this many characters.
const MAX_VALUE_CHARS: usize = 200;

/// Execute the next level of a stepped run
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac next
  agac next --retry --until-done

Exit codes: 0 fine, 1 error, 2 usage, 4 paused or waiting, 130 interrupted.")]
pub(crate) struct NextArgs {
    #[command(flatten)]
    run_id: RunIdArgs,
    /// Execute every task of the level, as without this flag
    #[arg(long)]
    all: bool,
    /// Only report the current level
    #[arg(long, conflicts_with_all = ["until_done", "retry", "skip"])]
    step: bool,
    /// Go on until the run completes, pauses or waits
    #[arg(long)]
    until_done: bool,
    /// Redo the failed records: those of the failed tasks, or else those of finished ones
    #[arg(long)]
    retry: bool,
    /// Give up a task, as a branch that is not taken (repeatable)
    #[arg(long, value_name = "NAME")]
    skip: Vec<String>,
    #[command(flatten)]
    concurrency: ConcurrencyArgs,
    #[command(flatten)]
    options: RunOptionsArgs,
}

/// What one `agac next` did.
struct NextOutcome {
    snapshot: SteppedRunSnapshot,
    /// The earliest step that the command dealt with.
    first_step: usize,
    executed: Vec<String>,
    spent: CallTotals,
}

pub(super) fn next(args: NextArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let run = args.run_id.find(session.api()?)?;
    if !args.step {
        run.check_not_locked()?;
    }
    let before = run.read_snapshot()?;
    let first_step = before.progress.current_step();
    let (StepOutcome { snapshot, executed_actions, is_interrupted }, spent) =
        if has_work(&args, &run, &before.progress)? {
            advance(&args, session, &run, &before.progress, as_json)?
        } else {
            (StepOutcome::unchanged(before), CallTotals::default())
        };
    // A retry may have gone back to an earlier step.
    let executed_steps = executed_actions.iter().map(|name| snapshot.progress.tasks[name].step);
    let first_step = executed_steps.fold(first_step, usize::min);
    let outcome = NextOutcome { snapshot, first_step, executed: executed_actions, spent };
    let printed = if as_json {
        print_json(&outcome.to_json(&run, args.step))
    } else {
        print(outcome.to_text(&run))
    };
    if is_interrupted {
        return Ok(ExitCode::from(RunStatus::Interrupted as u8));
    }
    match outcome.snapshot.progress.status {
        SteppedRunStatus::PausedForIntervention | SteppedRunStatus::Waiting => {
            Ok(ExitCode::from(RunStatus::Waiting as u8))
        }
        _ => printed,
    }
}

/// Whether the command is to execute anything. It is an error to step a cancelled run.
fn has_work(args: &NextArgs, run: &SteppedRun, progress: &SteppedRunProgress) -> Result<bool> {
    if args.step {
        return Ok(false);
    }
    Ok(match progress.status {
        SteppedRunStatus::Cancelled => {
            run.check_not_finished(progress)?;
            false
        }
        SteppedRunStatus::Completed => args.retry && progress.has_failed_records(),
        SteppedRunStatus::PausedForIntervention => args.retry || !args.skip.is_empty(),
        SteppedRunStatus::Running | SteppedRunStatus::Waiting => true,
    })
}

/// Executes the run's next level, or more with `--until-done`, and returns the outcome with what it
/// cost.
fn advance(
    args: &NextArgs,
    session: &Session,
    run: &SteppedRun,
    progress: &SteppedRunProgress,
    as_json: bool,
) -> Result<(StepOutcome, CallTotals)> {
    let api = session.api()?;
    let plan = api.compile_stepped_run(run, progress, findings_place(as_json))?;
    let shows_progress =
        !session.is_quiet && !as_json && std::io::stderr().is_terminal() && plan.needs_input();
    let reporter = ProgressReporter::new(&plan, !shows_progress);
    let mut options = args.options.to_run_options(api, std::slice::from_ref(&plan))?;
    // Serve no review page: at a review, the command exits and leaves the run waiting.
    options.review_host = None;
    let stop = interrupt::listen(reporter.event_sink())?;
    let opened = WorkflowRunner::open(api.context(), &plan, &options, reporter.event_sink(), stop);
    if opened.is_err() {
        // If another process has locked the run meanwhile, report that with its specific error
        // code.
        run.check_not_locked()?;
    }
    let runner = opened?;
    let request = StepRequest { retry: args.retry, skip: &args.skip, until_done: args.until_done };
    let outcome = runner.advance_stepped_run(run, &plan, &request, args.concurrency.settings());
    let spent = reporter.finish().into_iter().sum();
    Ok((outcome?, spent))
}

impl NextOutcome {
    /// Returns the last step that did work. If none did, or the run is complete, it is the current
    /// step.
    fn reported_step(&self) -> usize {
        let progress = &self.snapshot.progress;
        match self.executed.last() {
            Some(action) if progress.status != SteppedRunStatus::Completed => {
                progress.tasks[action].step
            }
            _ => progress.current_step(),
        }
    }

    fn to_json(&self, run: &SteppedRun, only_current: bool) -> serde_json::Value {
        let progress = &self.snapshot.progress;
        let step = self.reported_step();
        let tasks = progress.tasks.values().filter(|task| {
            if only_current {
                task.step == step
            } else {
                task.step <= step || task.status != SteppedTaskStatus::Ready
            }
        });
        json!({
            "id": run.id,
            "status": progress.status,
            "completed": progress.status == SteppedRunStatus::Completed,
            "step": step,
            "totalSteps": progress.total_steps(),
            "executed": self.executed,
            "workflow": {"name": run.workflow(), "version": progress.version},
            "state": self.snapshot.state,
            "tasks": tasks.collect::<Vec<_>>(),
        })
    }

    fn to_text(&self, run: &SteppedRun) -> String {
        let SteppedRunSnapshot { progress, state } = &self.snapshot;
        let title = match &progress.version {
            Some(version) => format!("{} {version}, run {}\n", run.workflow(), run.id),
            None => format!("{}, run {}\n", run.workflow(), run.id),
        };
        let mut text = escape_controls(&title).into_owned();
        text += &self.format_tasks();
        if !state.is_empty() {
            text += "\nState\n";
        }
        for (key, value) in state {
            let value = value.to_string();
            let line = format!("  {key}: {}\n", truncate_chars(&value, MAX_VALUE_CHARS));
            text += &escape_controls(&line);
        }
        text + &format!("\n{}\nNext: {}\n", self.format_status(), next_advice(run, progress.status))
    }

    /// Lists the tasks that this command reached, under a heading for each step.
    fn format_tasks(&self) -> String {
        let progress = &self.snapshot.progress;
        let shown = progress.tasks.values().filter(|task| {
            task.step >= self.first_step
                && (task.step <= self.reported_step() || task.status != SteppedTaskStatus::Ready)
        });
        let mut text = String::new();
        let mut previous_step = None;
        for task in shown {
            if previous_step != Some(task.step) {
                previous_step = Some(task.step);
                text += &format!("\nStep {}/{}\n", task.step, progress.total_steps());
            }
            text +=
                &format!("  {}  {}\n", styled_status(task.status), escape_controls(&task.node_id));
            // An error starts under the task's name.
            for line in task.error.iter().flat_map(|error| error.lines()) {
                text += &format!("{:11}{}\n", "", escape_controls(line));
            }
        }
        text
    }

    fn format_status(&self) -> String {
        let progress = &self.snapshot.progress;
        let status = progress.status.name();
        let mut text = format!(
            "Run status: {status} (step {}/{})",
            self.reported_step(),
            progress.total_steps()
        );
        if self.spent.calls > 0 {
            text += &format!("; {}", pluralize(self.spent.calls, "model call"));
            if self.spent.known_cost().is_some() {
                text += &format!(", {}", self.spent.cost_text());
            }
        }
        text
    }
}

fn styled_status(status: SteppedTaskStatus) -> StyledObject<String> {
    let name = style(format!("{:7}", json!(status).as_str().unwrap_or_default()));
    match status {
        SteppedTaskStatus::Success => name.green(),
        SteppedTaskStatus::Failed => name.red().bold(),
        SteppedTaskStatus::Skipped | SteppedTaskStatus::Ready => name.dim(),
        SteppedTaskStatus::Running | SteppedTaskStatus::Waiting => name.yellow(),
    }
}

/// Says what the user can do next with a run that has this status.
fn next_advice(run: &SteppedRun, status: SteppedRunStatus) -> String {
    match status {
        SteppedRunStatus::Running => "agac next".to_owned(),
        SteppedRunStatus::Waiting => {
            "agac next, once the batch or the review is finished".to_owned()
        }
        SteppedRunStatus::PausedForIntervention => {
            "fix the cause and run `agac next --retry`, or give the task up with `--skip NAME`"
                .to_owned()
        }
        SteppedRunStatus::Completed | SteppedRunStatus::Cancelled => {
            format!("agac preview -w {}", escape_controls(&run.id))
        }
    }
}
