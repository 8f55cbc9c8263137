//! Takes a stepped run through its levels, and says what became of each task.

use std::path::PathBuf;

use anyhow::Result;

use super::standing::SteppedTask;
use super::{
    GraphShape, SteppedRun, SteppedRunProgress, SteppedRunSnapshot, SteppedRunStatus,
    SteppedTaskStatus, coded_error,
};
use crate::output::format::pluralize;
use crate::output::{ActionReport, ActionStatus, failed_inputs};
use crate::runner::{FinishedRun, RunStatus, WorkflowRunner};
use crate::scheduler::EngineSettings;
use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::{ErrorKind, UserError};
use agac_llm::FatalError;
use agac_store::record::{RecordFailure, RunState};
use agac_workflow::plan::{Action, Plan};

/// What one `agac next` is to do.
pub struct StepRequest<'a> {
    pub retry: bool,
    pub skip: &'a [String],
    pub until_done: bool,
}

/// A run that this process holds.
pub struct StepDriver<'a> {
    run: &'a SteppedRun,
    plan: &'a Plan,
    runner: &'a WorkflowRunner<'a>,
    progress: SteppedRunProgress,
    /// The actions that have worked.
    pub executed_actions: Vec<String>,
    pub is_interrupted: bool,
}

impl<'a> StepDriver<'a> {
    /// False if it was interrupted. `home` is the workflow's folder.
    pub fn start(
        run: &SteppedRun,
        plan: &Plan,
        runner: &WorkflowRunner,
        home: PathBuf,
    ) -> Result<bool> {
        runner.store().set_run_name(&run.id)?;
        let is_prepared = runner.prepare_stepped_run()?;
        if is_prepared {
            run.save_progress(runner.store(), &mut SteppedRunProgress::new(plan, home))?;
        }
        Ok(is_prepared)
    }

    pub fn resume(
        run: &'a SteppedRun,
        plan: &'a Plan,
        runner: &'a WorkflowRunner<'a>,
    ) -> Result<Self> {
        let standing = run.recover_progress(runner.store())?;
        let differences = standing.shape.differences(&GraphShape::from_plan(plan));
        if !differences.is_empty() {
            let (name, differences) = (&plan.name, differences.join("; "));
            let message =
                format!("the graph of `{name}` has changed since the run began: {differences}");
            let hint = format!("undo that, or begin again with `agac start {name}`");
            return Err(coded_error("graph_changed", UserError::conflict(message).with_hint(hint)));
        }
        Ok(Self {
            run,
            plan,
            runner,
            progress: standing,
            executed_actions: Vec::new(),
            is_interrupted: false,
        })
    }

    pub fn snapshot(&self) -> Result<SteppedRunSnapshot> {
        let course: RunState = self.runner.store().load_setting()?;
        Ok(SteppedRunSnapshot { progress: self.progress.clone(), state: course.state })
    }

    pub fn advance(&mut self, order: &StepRequest, mut settings: EngineSettings) -> Result<()> {
        if self.progress.status.is_finished() {
            return Ok(());
        }
        self.apply_retry_and_skip(order)?;
        let mut is_first = true;
        while self.progress.status == SteppedRunStatus::Running
            || is_first && self.progress.status == SteppedRunStatus::Waiting
        {
            let level = self.progress.level;
            let may_rest = !self.executed_actions.is_empty() && !order.until_done;
            if self.is_interrupted || may_rest && !self.runner.is_level_idle(level)? {
                break;
            }
            settings.only_level = Some(level);
            self.run_level(&settings)?;
            is_first = false;
        }
        Ok(())
    }

    /// Makes failed tasks ready again, or gives tasks up.
    fn apply_retry_and_skip(
        &mut self,
        StepRequest { retry, skip, .. }: &StepRequest,
    ) -> Result<()> {
        if !retry && skip.is_empty() {
            return Ok(());
        }
        let mut course: RunState = self.runner.store().load_setting()?;
        for written in *skip {
            let name = written.replace('.', "__");
            let tasks = &mut self.progress.tasks;
            let Some(task) =
                tasks.get_mut(&name).filter(|task| task.status != SteppedTaskStatus::Success)
            else {
                let open = tasks.values().filter(|task| !task.status.is_finished());
                let hint =
                    unknown_name_hint(&name, open.map(|task| &*task.node_id), "leave out --skip");
                let message = format!("the run has no unfinished task `{written}`");
                return Err(coded_error(
                    "task_not_found",
                    UserError::not_found(message).with_hint(hint),
                ));
            };
            (task.status, task.error) = (SteppedTaskStatus::Skipped, None);
            course.abandoned_actions.insert(name);
        }
        self.runner.store().save_setting(&course)?;
        let failed = self
            .progress
            .current_tasks()
            .filter(|it| *retry && it.status == SteppedTaskStatus::Failed);
        let names = failed.map(|task| {
            (task.status, task.error) = (SteppedTaskStatus::Ready, None);
            task.node_id.as_str()
        });
        self.runner.redo_failed_actions(&names.collect::<Vec<_>>())?;
        self.progress.update_status();
        self.run.save_progress(self.runner.store(), &mut self.progress)
    }

    /// Does the current level.
    fn run_level(&mut self, settings: &EngineSettings) -> Result<()> {
        let (store, mut begun) = (self.runner.store(), Vec::new());
        for task in self.progress.current_tasks().filter(|task| !task.status.is_finished()) {
            task.attempts += u32::from(task.status == SteppedTaskStatus::Ready);
            task.status = SteppedTaskStatus::Running;
            begun.push(task.node_id.clone());
        }
        self.run.save_progress(store, &mut self.progress)?;
        let (finished, course) = (self.runner.run_step(settings), store.load_setting()?);
        match finished {
            Ok(FinishedRun { report, vendor_error: halt, status: ending }) => {
                self.is_interrupted = ending == RunStatus::Interrupted;
                let unread = failed_inputs::describe(&report.failed_inputs);
                for action in self.plan.actions.iter().filter(|it| begun.contains(&it.name)) {
                    let (task, report) =
                        (&mut self.progress.tasks[&action.name], &report.actions[action.id]);
                    update_task_status(task, (action, report), &course, halt.as_ref());
                    if action.needs.is_empty() && task.error.is_none() && !unread.is_empty() {
                        task.error = Some(unread.trim_end().to_owned());
                    }
                }
                let is_finished =
                    self.progress.current_tasks().all(|task| task.status.is_finished());
                self.progress.level += usize::from(is_finished);
                self.progress.update_status();
                // Nothing else leaves a level undone, and asking again would never end.
                self.is_interrupted |=
                    !is_finished && self.progress.status == SteppedRunStatus::Running;
            }
            Err(error) => {
                self.progress.resolve_interrupted_tasks(&course, Some(&format!("{error:#}")))
            }
        }
        self.run.save_progress(store, &mut self.progress)?;
        let is_idle =
            |status| matches!(status, SteppedTaskStatus::Skipped | SteppedTaskStatus::Ready);
        begun.retain(|name| !is_idle(self.progress.tasks[name].status));
        self.executed_actions.extend(begun);
        Ok(())
    }
}

fn update_task_status(
    task: &mut SteppedTask,
    (action, report): (&Action, &ActionReport),
    course: &RunState,
    halt: Option<&FatalError>,
) {
    let (tally, deed) = (&report.counts, course.run_tasks.get(&action.name));
    let explained = |failure: &RecordFailure| match &failure.hint {
        Some(hint) => {
            UserError::new(ErrorKind::Other, failure.reason()).with_hint(hint).to_string()
        }
        None => failure.reason(),
    };
    let is_unfinished = tally.pending > 0 || deed.is_some_and(|deed| deed.outcome.is_none());
    let failure = deed.and_then(|deed| deed.outcome.as_ref()?.failure());
    let cause = report.causes.values().max_by_key(|cause| (cause.first_failure.fatal, cause.count));
    task.error = match (failure, cause, halt) {
        (Some(failure), ..) => Some(explained(failure)),
        (_, _, Some(halt))
            if (is_unfinished || tally.deferred > 0) && action.models().next().is_some() =>
        {
            Some(UserError::from(halt.clone()).to_string())
        }
        (_, Some(cause), _) => Some(format!(
            "{} failed: {}",
            pluralize(tally.failures(), "record"),
            explained(&cause.first_failure)
        )),
        _ => None,
    };
    let is_halted = halt.is_some() && task.error.is_some() && (is_unfinished || tally.deferred > 0);
    task.status = if failure.is_some() || is_halted || report.status(false) == ActionStatus::Failed
    {
        SteppedTaskStatus::Failed
    } else if tally.deferred > 0 {
        SteppedTaskStatus::Waiting
    } else if is_unfinished {
        SteppedTaskStatus::Ready
    } else if tally.success + tally.failures() > 0 || deed.is_some() {
        SteppedTaskStatus::Success
    } else {
        task.attempts = task.attempts.saturating_sub(1);
        SteppedTaskStatus::Skipped
    };
}
