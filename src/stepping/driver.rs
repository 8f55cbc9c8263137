//! Takes a stepped run through its levels, and says what became of each task.

use std::path::PathBuf;

use anyhow::Result;

use super::standing::Task;
use super::{Run, RunStatus, Shape, Snapshot, Standing, TaskStatus, refusal};
use crate::diagnostic::suggest;
use crate::engine::Settings;
use crate::error::{ErrorKind, UserError};
use crate::output::format::count;
use crate::output::{ActionReport, Status, failed_inputs};
use crate::plan::{Action, Plan};
use crate::record::{Course, Failure};
use crate::runner::{Ending, Finished, Runner};
use crate::vendors::Halt;

/// What one `agac next` is to do.
pub(crate) struct Order<'a> {
    pub(crate) retry: bool,
    pub(crate) skip: &'a [String],
    pub(crate) until_done: bool,
}

/// A run that this process holds.
pub(crate) struct Driver<'a> {
    run: &'a Run,
    plan: &'a Plan,
    runner: &'a Runner<'a>,
    standing: Standing,
    /// The actions that have worked.
    pub(crate) executed: Vec<String>,
    pub(crate) is_interrupted: bool,
}

impl<'a> Driver<'a> {
    /// False if it was interrupted. `home` is the workflow's folder.
    pub(crate) fn start(run: &Run, plan: &Plan, runner: &Runner, home: PathBuf) -> Result<bool> {
        runner.store().name_run(&run.id)?;
        let is_prepared = runner.prepare()?;
        if is_prepared {
            run.save(runner.store(), &mut Standing::new(plan, home))?;
        }
        Ok(is_prepared)
    }

    pub(crate) fn take_up(run: &'a Run, plan: &'a Plan, runner: &'a Runner<'a>) -> Result<Self> {
        let standing = run.take_up(runner.store())?;
        let differences = standing.shape.differences(&Shape::of(plan));
        if !differences.is_empty() {
            let (name, differences) = (&plan.name, differences.join("; "));
            let message =
                format!("the graph of `{name}` has changed since the run began: {differences}");
            let hint = format!("undo that, or begin again with `agac start {name}`");
            return Err(refusal("graph_changed", UserError::conflict(message).with_hint(hint)));
        }
        Ok(Self { run, plan, runner, standing, executed: Vec::new(), is_interrupted: false })
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let course: Course = self.runner.store().get()?;
        Ok(Snapshot { standing: self.standing.clone(), state: course.state })
    }

    pub(crate) fn obey(&mut self, order: &Order, mut settings: Settings) -> Result<()> {
        if self.standing.status.is_over() {
            return Ok(());
        }
        self.resume(order)?;
        let mut is_first = true;
        while self.standing.status == RunStatus::Running
            || is_first && self.standing.status == RunStatus::Waiting
        {
            let level = self.standing.level;
            let may_rest = !self.executed.is_empty() && !order.until_done;
            if self.is_interrupted || may_rest && !self.runner.is_idle(level)? {
                break;
            }
            settings.level = Some(level);
            self.work(&settings)?;
            is_first = false;
        }
        Ok(())
    }

    /// Makes failed tasks ready again, or gives tasks up.
    fn resume(&mut self, Order { retry, skip, .. }: &Order) -> Result<()> {
        if !retry && skip.is_empty() {
            return Ok(());
        }
        let mut course: Course = self.runner.store().get()?;
        for written in *skip {
            let name = written.replace('.', "__");
            let tasks = &mut self.standing.tasks;
            let Some(task) = tasks.get_mut(&name).filter(|task| task.status != TaskStatus::Success)
            else {
                let open = tasks.values().filter(|task| !task.status.is_finished());
                let hint = suggest(&name, open.map(|task| &*task.node_id), "leave out --skip");
                let message = format!("the run has no unfinished task `{written}`");
                return Err(refusal(
                    "task_not_found",
                    UserError::not_found(message).with_hint(hint),
                ));
            };
            (task.status, task.error) = (TaskStatus::Skipped, None);
            course.given_up.insert(name);
        }
        self.runner.store().set(&course)?;
        let failed = self.standing.current().filter(|it| *retry && it.status == TaskStatus::Failed);
        let names = failed.map(|task| {
            (task.status, task.error) = (TaskStatus::Ready, None);
            task.node_id.as_str()
        });
        self.runner.redo_failed(&names.collect::<Vec<_>>())?;
        self.standing.sum_up();
        self.run.save(self.runner.store(), &mut self.standing)
    }

    /// Does the current level.
    fn work(&mut self, settings: &Settings) -> Result<()> {
        let (store, mut begun) = (self.runner.store(), Vec::new());
        for task in self.standing.current().filter(|task| !task.status.is_finished()) {
            task.attempts += u32::from(task.status == TaskStatus::Ready);
            task.status = TaskStatus::Running;
            begun.push(task.node_id.clone());
        }
        self.run.save(store, &mut self.standing)?;
        let (finished, course) = (self.runner.step(settings), store.get()?);
        match finished {
            Ok(Finished { report, halt, ending }) => {
                self.is_interrupted = ending == Ending::Interrupted;
                let unread = failed_inputs::describe(&report.failed_inputs);
                for action in self.plan.actions.iter().filter(|it| begun.contains(&it.name)) {
                    let (task, report) =
                        (&mut self.standing.tasks[&action.name], &report.actions[action.id]);
                    judge(task, (action, report), &course, halt.as_ref());
                    if action.needs.is_empty() && task.error.is_none() && !unread.is_empty() {
                        task.error = Some(unread.trim_end().to_owned());
                    }
                }
                let is_finished = self.standing.current().all(|task| task.status.is_finished());
                self.standing.level += usize::from(is_finished);
                self.standing.sum_up();
                // Nothing else leaves a level undone, and asking again would never end.
                self.is_interrupted |= !is_finished && self.standing.status == RunStatus::Running;
            }
            Err(error) => self.standing.break_off(&course, Some(&format!("{error:#}"))),
        }
        self.run.save(store, &mut self.standing)?;
        let is_idle = |status| matches!(status, TaskStatus::Skipped | TaskStatus::Ready);
        begun.retain(|name| !is_idle(self.standing.tasks[name].status));
        self.executed.extend(begun);
        Ok(())
    }
}

fn judge(
    task: &mut Task,
    (action, report): (&Action, &ActionReport),
    course: &Course,
    halt: Option<&Halt>,
) {
    let (tally, deed) = (&report.tally, course.deeds.get(&action.name));
    let explained = |failure: &Failure| match &failure.hint {
        Some(hint) => {
            UserError::new(ErrorKind::Other, failure.reason()).with_hint(hint).to_string()
        }
        None => failure.reason(),
    };
    let is_unfinished = tally.pending > 0 || deed.is_some_and(|deed| deed.outcome.is_none());
    let failure = deed.and_then(|deed| deed.outcome.as_ref()?.failure());
    let cause = report.causes.values().max_by_key(|cause| (cause.first.fatal, cause.count));
    task.error = match (failure, cause, halt) {
        (Some(failure), ..) => Some(explained(failure)),
        (_, _, Some(halt))
            if (is_unfinished || tally.deferred > 0) && action.models().next().is_some() =>
        {
            Some(UserError::from(halt.clone()).to_string())
        }
        (_, Some(cause), _) => Some(format!(
            "{} failed: {}",
            count(tally.failures(), "record"),
            explained(&cause.first)
        )),
        _ => None,
    };
    let is_halted = halt.is_some() && task.error.is_some() && (is_unfinished || tally.deferred > 0);
    task.status = if failure.is_some() || is_halted || report.status(false) == Status::Failed {
        TaskStatus::Failed
    } else if tally.deferred > 0 {
        TaskStatus::Waiting
    } else if is_unfinished {
        TaskStatus::Ready
    } else if tally.success + tally.failures() > 0 || deed.is_some() {
        TaskStatus::Success
    } else {
        task.attempts = task.attempts.saturating_sub(1);
        TaskStatus::Skipped
    };
}
