//! `agac next`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde_json::json;

use super::Which;
use crate::cli::run::Pace;
use crate::cli::{interrupt, print, print_json, terms, workflow};
use crate::config::Project;
use crate::output::Progress;
use crate::output::format::count;
use crate::plan::Plan;
use crate::runner::{Ending, Runner, Terms};
use crate::stepping::{Driver, Order, Run, RunStatus, Snapshot, Standing, TaskStatus};
use crate::text::{clipped, printable};
use crate::vendors::Spent;

/// The most characters of one value of the state that text shows.
const SHOWN: usize = 200;

/// Execute the next level of a stepped run
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac next
  agac next --retry --until-done

Exit codes: 0 fine, 1 error, 2 usage, 4 paused or waiting, 130 interrupted.")]
pub(crate) struct Next {
    #[command(flatten)]
    which: Which,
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
    pace: Pace,
    #[command(flatten)]
    terms: terms::Args,
}

/// What one command did.
struct Outcome {
    now: Snapshot,
    /// The step at which it found the run.
    first: usize,
    executed: Vec<String>,
    spent: Spent,
    is_interrupted: bool,
}

pub(super) fn next(args: Next, json: bool, quiet: bool) -> Result<ExitCode> {
    let (project, run) = args.which.find()?;
    if !args.step {
        run.check_free()?;
    }
    let now = run.read()?;
    let resumes = args.retry || !args.skip.is_empty();
    let works = match now.standing.status {
        _ if args.step => false,
        RunStatus::Cancelled => run.check_open(&now.standing).map(|()| false)?,
        RunStatus::Completed => false,
        RunStatus::PausedForIntervention => resumes,
        RunStatus::Running | RunStatus::Waiting => true,
    };
    let (first, executed, spent) = (now.standing.step(), Vec::new(), Spent::default());
    let mut outcome = Outcome { now, first, executed, spent, is_interrupted: false };
    if works {
        let plan = plan(project, &run, &outcome.now.standing, json)?;
        let is_watched = std::io::stderr().is_terminal() && plan.needs_input();
        let progress = Progress::new(&plan, quiet || json || !is_watched);
        // A review makes the run wait, and holds no terminal.
        let terms = Terms { host: None, ..args.terms.for_plans(std::slice::from_ref(&plan))? };
        let runner = Runner::claim(
            workflow::context()?,
            &plan,
            &terms,
            progress.events(),
            interrupt::listen(progress.events())?,
        );
        let runner = runner.or_else(|error| run.check_free().and(Err(error)))?;
        let mut driver = Driver::take_up(&run, &plan, &runner)?;
        let order = Order { retry: args.retry, skip: &args.skip, until_done: args.until_done };
        let obeyed = driver.obey(&order, args.pace.settings());
        outcome.spent = progress.finish().into_iter().sum();
        obeyed?;
        (outcome.now, outcome.is_interrupted) = (driver.snapshot()?, driver.is_interrupted);
        outcome.executed = driver.executed;
    }
    let printed =
        if json { print_json(&outcome.json(&run, args.step)) } else { print(outcome.text(&run)) };
    match outcome.now.standing.status {
        _ if outcome.is_interrupted => Ok(ExitCode::from(Ending::Interrupted as u8)),
        RunStatus::PausedForIntervention | RunStatus::Waiting => {
            Ok(ExitCode::from(Ending::Waiting as u8))
        }
        _ => printed,
    }
}

/// The run keeps to the folder that it was started from, wherever that was found.
fn plan(mut project: Project, run: &Run, standing: &Standing, json: bool) -> Result<Plan> {
    let (name, home) = (run.workflow(), project.root.join(&standing.home));
    let is_found = project.workflow(name).is_ok_and(|found| found.dir == home);
    if !is_found && home.is_dir() && !workflow::has_shelf() {
        project = workflow::context()?.with_workflows_dir(home.parent().map(Into::into)).project();
    }
    let plan = super::plan(&project, name, true, json)?;
    Ok(Plan { io_dir: run.folder.clone(), is_stepped: true, ..plan })
}

impl Outcome {
    /// The last step that did work. With none, or at the run's end, the one that the run is at.
    fn step(&self) -> usize {
        let standing = &self.now.standing;
        let last = self.executed.last().filter(|_| standing.status != RunStatus::Completed);
        last.map_or(standing.step(), |name| standing.tasks[name].step)
    }

    fn json(&self, run: &Run, only_current: bool) -> serde_json::Value {
        let (standing, step) = (&self.now.standing, self.step());
        let tasks = standing.tasks.values().filter(|task| match only_current {
            true => task.step == step,
            false => task.step <= step || task.status != TaskStatus::Ready,
        });
        json!({
            "id": run.id,
            "status": standing.status,
            "completed": standing.status == RunStatus::Completed,
            "step": step,
            "totalSteps": standing.total_steps(),
            "executed": self.executed,
            "workflow": {"name": run.workflow(), "version": standing.version},
            "state": self.now.state,
            "tasks": tasks.collect::<Vec<_>>(),
        })
    }

    fn text(&self, run: &Run) -> String {
        let Snapshot { standing, state } = &self.now;
        let version = standing.version.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        let mut text =
            printable(&format!("{}{version}, run {}\n", run.workflow(), run.id)).into_owned();
        let (total, mut step) = (standing.total_steps(), 0);
        let shown = standing.tasks.values().filter(|task| {
            task.step >= self.first
                && (task.step <= self.step() || task.status != TaskStatus::Ready)
        });
        for task in shown {
            if std::mem::replace(&mut step, task.step) != step {
                text += &format!("\nStep {step}/{total}\n");
            }
            let status = style(format!("{:7}", json!(task.status).as_str().unwrap_or_default()));
            let status = match task.status {
                TaskStatus::Success => status.green(),
                TaskStatus::Failed => status.red().bold(),
                TaskStatus::Skipped | TaskStatus::Ready => status.dim(),
                TaskStatus::Running | TaskStatus::Waiting => status.yellow(),
            };
            text += &format!("  {status}  {}\n", printable(&task.node_id));
            for line in task.error.iter().flat_map(|error| error.lines()) {
                text += &format!("{:11}{}\n", "", printable(line));
            }
        }
        if !state.is_empty() {
            text += "\nState\n";
        }
        for (key, value) in state {
            text += &printable(&format!("  {key}: {}\n", clipped(&value.to_string(), SHOWN)));
        }
        text += &format!("\nRun status: {} (step {}/{total})", standing.status.name(), self.step());
        if self.spent.calls > 0 {
            text += &format!("; {}", count(self.spent.calls, "model call"));
            text.extend(self.spent.known_cost().map(|_| format!(", {}", self.spent.cost_text())));
        }
        let advice = match standing.status {
            RunStatus::Running => "agac next".to_owned(),
            RunStatus::Waiting => "agac next, once the batch or the review is finished".to_owned(),
            RunStatus::PausedForIntervention => {
                "mend the cause and run `agac next --retry`, or give the task up with `--skip NAME`"
                    .to_owned()
            }
            RunStatus::Completed | RunStatus::Cancelled => {
                format!("agac preview -w {}", printable(&run.id))
            }
        };
        text + &format!("\nNext: {advice}\n")
    }
}
