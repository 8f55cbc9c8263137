//! `agac next`

use agac_workflow::compile::CompileOptions;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use console::style;
use serde_json::json;

use super::RunIdArgs;
use crate::cli::run::ConcurrencyArgs;
use crate::cli::{interrupt, print, print_json, terms, workflow};
use crate::terminal::ProgressReporter;
use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::output::format::pluralize;
use agac_engine::runner::{RunOptions, RunStatus, WorkflowRunner};
use agac_engine::stepping::{
    StepDriver, StepRequest, SteppedRun, SteppedRunProgress, SteppedRunSnapshot, SteppedRunStatus,
    SteppedTaskStatus,
};
use agac_llm::CallTotals;
use agac_workflow::config::Project;
use agac_workflow::plan::Plan;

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
    which: RunIdArgs,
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
    pace: ConcurrencyArgs,
    #[command(flatten)]
    terms: terms::RunOptionsArgs,
}

/// What one command did.
struct NextOutcome {
    snapshot: SteppedRunSnapshot,
    /// The step at which it found the run.
    first_step: usize,
    executed: Vec<String>,
    spent: CallTotals,
    is_interrupted: bool,
}

pub(super) fn next(args: NextArgs, json: bool, quiet: bool) -> Result<ExitCode> {
    let (project, run) = args.which.find_run()?;
    if !args.step {
        run.check_not_locked()?;
    }
    let now = run.read_snapshot()?;
    let resumes = args.retry || !args.skip.is_empty();
    let works = match now.progress.status {
        _ if args.step => false,
        SteppedRunStatus::Cancelled => run.check_not_finished(&now.progress).map(|()| false)?,
        SteppedRunStatus::Completed => false,
        SteppedRunStatus::PausedForIntervention => resumes,
        SteppedRunStatus::Running | SteppedRunStatus::Waiting => true,
    };
    let (first, executed, spent) = (now.progress.current_step(), Vec::new(), CallTotals::default());
    let mut outcome =
        NextOutcome { snapshot: now, first_step: first, executed, spent, is_interrupted: false };
    if works {
        let plan = compile_run_plan(project, &run, &outcome.snapshot.progress, json)?;
        let is_watched = std::io::stderr().is_terminal() && plan.needs_input();
        let progress = ProgressReporter::new(&plan, quiet || json || !is_watched);
        // A review makes the run wait, and holds no terminal.
        let terms = RunOptions {
            review_host: None,
            ..args.terms.to_run_options(std::slice::from_ref(&plan))?
        };
        let runner = WorkflowRunner::open(
            workflow::context()?,
            &plan,
            &terms,
            progress.event_sink(),
            interrupt::listen(progress.event_sink())?,
        );
        let runner = runner.or_else(|error| run.check_not_locked().and(Err(error)))?;
        let mut driver = StepDriver::resume(&run, &plan, &runner)?;
        let order =
            StepRequest { retry: args.retry, skip: &args.skip, until_done: args.until_done };
        let obeyed = driver.advance(&order, args.pace.settings());
        outcome.spent = progress.finish().into_iter().sum();
        obeyed?;
        (outcome.snapshot, outcome.is_interrupted) = (driver.snapshot()?, driver.is_interrupted);
        outcome.executed = driver.executed_actions;
    }
    let printed = if json {
        print_json(&outcome.to_json(&run, args.step))
    } else {
        print(outcome.to_text(&run))
    };
    match outcome.snapshot.progress.status {
        _ if outcome.is_interrupted => Ok(ExitCode::from(RunStatus::Interrupted as u8)),
        SteppedRunStatus::PausedForIntervention | SteppedRunStatus::Waiting => {
            Ok(ExitCode::from(RunStatus::Waiting as u8))
        }
        _ => printed,
    }
}

/// The run keeps to the folder that it was started from, wherever that was found.
fn compile_run_plan(
    mut project: Project,
    run: &SteppedRun,
    standing: &SteppedRunProgress,
    json: bool,
) -> Result<Arc<Plan>> {
    let (name, home) = (run.workflow(), project.root.join(&standing.workflow_dir));
    let is_found = project.workflow(name).is_ok_and(|found| found.dir == home);
    if !is_found && home.is_dir() && !workflow::has_workflows_dir() {
        project = workflow::context()?.with_workflows_dir(home.parent().map(Into::into)).project();
    }
    let options = CompileOptions {
        check_keys: true,
        stepped_run_dir: Some(run.folder.clone()),
        ..CompileOptions::default()
    };
    super::compile_plan(&project, name, &options, json)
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
