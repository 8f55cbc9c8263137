//! `agac next` executes the next level of a stepped run, and prints where the run stands.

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
use console::style;
use serde_json::json;

use super::args::{RunIdArgs, findings_place};
use crate::cli::interrupt;
use crate::cli::print::{print, print_json};
use crate::cli::run_args::{ConcurrencyArgs, RunOptionsArgs};
use crate::cli::session::Session;
use crate::terminal::ProgressReporter;

/// The most characters of one value of the state that text shows.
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
    /// Redo the failed tasks, and of them only the failed records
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

/// What one command did.
struct NextOutcome {
    snapshot: SteppedRunSnapshot,
    /// The step at which it found the run.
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
        SteppedRunStatus::Completed => false,
        SteppedRunStatus::PausedForIntervention => args.retry || !args.skip.is_empty(),
        SteppedRunStatus::Running | SteppedRunStatus::Waiting => true,
    })
}

/// Executes the run's next level, and returns the outcome with what it cost.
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
    // A review makes the run wait, and holds no terminal.
    options.review_host = None;
    let stop = interrupt::listen(reporter.event_sink())?;
    let opened = WorkflowRunner::open(api.context(), &plan, &options, reporter.event_sink(), stop);
    if opened.is_err() {
        // If another process took the run meanwhile, this error has the code that says so.
        run.check_not_locked()?;
    }
    let runner = opened?;
    let request = StepRequest { retry: args.retry, skip: &args.skip, until_done: args.until_done };
    let outcome = runner.advance_stepped_run(run, &plan, &request, args.concurrency.settings());
    let spent = reporter.finish().into_iter().sum();
    Ok((outcome?, spent))
}

impl NextOutcome {
    /// The last step that did work. With none, or at the run's end, the one that the run is at.
    fn reported_step(&self) -> usize {
        let standing = &self.snapshot.progress;
        let last = self.executed.last().filter(|_| standing.status != SteppedRunStatus::Completed);
        last.map_or(standing.current_step(), |name| standing.tasks[name].step)
    }

    fn to_json(&self, run: &SteppedRun, only_current: bool) -> serde_json::Value {
        let (standing, step) = (&self.snapshot.progress, self.reported_step());
        let tasks = standing.tasks.values().filter(|task| match only_current {
            true => task.step == step,
            false => task.step <= step || task.status != SteppedTaskStatus::Ready,
        });
        json!({
            "id": run.id,
            "status": standing.status,
            "completed": standing.status == SteppedRunStatus::Completed,
            "step": step,
            "totalSteps": standing.total_steps(),
            "executed": self.executed,
            "workflow": {"name": run.workflow(), "version": standing.version},
            "state": self.snapshot.state,
            "tasks": tasks.collect::<Vec<_>>(),
        })
    }

    fn to_text(&self, run: &SteppedRun) -> String {
        let SteppedRunSnapshot { progress: standing, state } = &self.snapshot;
        let version = standing.version.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        let mut text =
            escape_controls(&format!("{}{version}, run {}\n", run.workflow(), run.id)).into_owned();
        let (total, mut step) = (standing.total_steps(), 0);
        let shown = standing.tasks.values().filter(|task| {
            task.step >= self.first_step
                && (task.step <= self.reported_step() || task.status != SteppedTaskStatus::Ready)
        });
        for task in shown {
            if std::mem::replace(&mut step, task.step) != step {
                text += &format!("\nStep {step}/{total}\n");
            }
            let status = style(format!("{:7}", json!(task.status).as_str().unwrap_or_default()));
            let status = match task.status {
                SteppedTaskStatus::Success => status.green(),
                SteppedTaskStatus::Failed => status.red().bold(),
                SteppedTaskStatus::Skipped | SteppedTaskStatus::Ready => status.dim(),
                SteppedTaskStatus::Running | SteppedTaskStatus::Waiting => status.yellow(),
            };
            text += &format!("  {status}  {}\n", escape_controls(&task.node_id));
            for line in task.error.iter().flat_map(|error| error.lines()) {
                text += &format!("{:11}{}\n", "", escape_controls(line));
            }
        }
        if !state.is_empty() {
            text += "\nState\n";
        }
        for (key, value) in state {
            text += &escape_controls(&format!(
                "  {key}: {}\n",
                truncate_chars(&value.to_string(), MAX_VALUE_CHARS)
            ));
        }
        text += &format!(
            "\nRun status: {} (step {}/{total})",
            standing.status.name(),
            self.reported_step()
        );
        if self.spent.calls > 0 {
            text += &format!("; {}", pluralize(self.spent.calls, "model call"));
            text.extend(self.spent.known_cost().map(|_| format!(", {}", self.spent.cost_text())));
        }
        let advice = match standing.status {
            SteppedRunStatus::Running => "agac next".to_owned(),
            SteppedRunStatus::Waiting => {
                "agac next, once the batch or the review is finished".to_owned()
            }
            SteppedRunStatus::PausedForIntervention => {
                "mend the cause and run `agac next --retry`, or give the task up with `--skip NAME`"
                    .to_owned()
            }
            SteppedRunStatus::Completed | SteppedRunStatus::Cancelled => {
                format!("agac preview -w {}", escape_controls(&run.id))
            }
        };
        text + &format!("\nNext: {advice}\n")
    }
}
