//! How far a stepped run is: its status, its current level, and the status of each task. A task is
//! one action in one run, and a step is a level as users count them, from 1. The progress is kept
//! in the run's store.

use std::path::PathBuf;

use agac_store::record::RunState;
use agac_store::sqlite::StoredSetting;
use agac_workflow::plan::Plan;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::shape::GraphShape;

const CRASH_MESSAGE: &str = "it was cut off when agac was stopped at once, or crashed";

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SteppedRunStatus {
    #[default]
    Running,
    Waiting,
    PausedForIntervention,
    Completed,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SteppedTaskStatus {
    Ready,
    Running,
    Success,
    Failed,
    Skipped,
    Waiting,
}

/// One action in one run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SteppedTask {
    pub id: String,
    /// The action's name.
    pub node_id: String,
    /// The action's level, counted from 1.
    pub step: usize,
    pub status: SteppedTaskStatus,
    pub(crate) attempts: u32,
    pub error: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SteppedRunProgress {
    pub version: Option<String>,
    /// The workflow's folder, from the project's root.
    #[serde(rename = "home")]
    pub workflow_dir: PathBuf,
    pub shape: GraphShape,
    pub status: SteppedRunStatus,
    /// The first level that is not finished. Once the run is complete, it is one past the last.
    pub level: usize,
    /// The tasks, by their action's name.
    pub tasks: IndexMap<String, SteppedTask>,
    pub created_at: String,
    pub updated_at: String,
}

impl StoredSetting for SteppedRunProgress {
    const NAME: &str = "stepping";
}

impl SteppedRunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::PausedForIntervention => "paused_for_intervention",
            Self::Completed => "completed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }
}

impl SteppedTaskStatus {
    pub(super) fn is_finished(self) -> bool {
        matches!(self, Self::Success | Self::Skipped)
    }
}

pub(super) fn current_timestamp() -> String {
    format!("{:.3}", Timestamp::now())
}

impl SteppedRunProgress {
    pub(super) fn new(plan: &Plan, workflow_dir: PathBuf) -> Self {
        let tasks = plan.actions.iter().map(|action| {
            let step = action.level + 1;
            let task = SteppedTask {
                id: format!("{}@step{step}", action.name),
                node_id: action.name.clone(),
                step,
                status: SteppedTaskStatus::Ready,
                attempts: 0,
                error: None,
            };
            (action.name.clone(), task)
        });
        Self {
            version: plan.metadata.version.clone(),
            workflow_dir,
            shape: GraphShape::from_plan(plan),
            tasks: tasks.collect(),
            created_at: current_timestamp(),
            ..Self::default()
        }
    }

    pub fn total_steps(&self) -> usize {
        self.shape.layers.len()
    }

    /// Returns the step that comes next, or the last one if the run is complete.
    pub fn current_step(&self) -> usize {
        (self.level + 1).min(self.total_steps())
    }

    /// Whether some task has gone on without records or input files that failed.
    pub fn has_failed_records(&self) -> bool {
        self.tasks.values().any(|task| task.status.is_finished() && task.error.is_some())
    }

    pub(super) fn current_tasks(&mut self) -> impl Iterator<Item = &mut SteppedTask> {
        let step = self.level + 1;
        self.tasks.values_mut().filter(move |task| task.step == step)
    }

    pub(super) fn has_task_with_status(&self, status: SteppedTaskStatus) -> bool {
        self.tasks.values().any(|task| task.status == status)
    }

    /// Gives a status to the tasks that were running when `error`, or else a crash, ended the work.
    ///
    /// Run-level actions, which work once for the whole run, go first and one at a time. So if one
    /// of them was at work, the other tasks had not begun, and are ready again.
    pub(super) fn resolve_interrupted_tasks(&mut self, run_state: &RunState, error: Option<&str>) {
        let run_level_actions = self.shape.run_level_actions.clone();
        let was_run_task_cut_off = run_level_actions
            .iter()
            .filter_map(|name| run_state.run_tasks.get(name))
            .any(|run_task| run_task.outcome.is_none());
        for task in self.current_tasks().filter(|task| task.status == SteppedTaskStatus::Running) {
            let is_run_level = run_level_actions.contains(&task.node_id);
            let run_task = if is_run_level { run_state.run_tasks.get(&task.node_id) } else { None };
            match run_task {
                Some(run_task) if run_task.is_done() => task.status = SteppedTaskStatus::Success,
                None if was_run_task_cut_off => {
                    task.attempts = task.attempts.saturating_sub(1);
                    task.status = SteppedTaskStatus::Ready;
                }
                _ => {
                    let failure =
                        run_task.and_then(|run_task| run_task.outcome.as_ref()?.failure());
                    task.error = Some(match failure {
                        Some(failure) => failure.reason(),
                        None => error.unwrap_or(CRASH_MESSAGE).to_owned(),
                    });
                    task.status = SteppedTaskStatus::Failed;
                }
            }
        }
        self.update_status();
    }

    /// Derives the run's status from those of its tasks.
    pub(super) fn update_status(&mut self) {
        self.status = if self.has_task_with_status(SteppedTaskStatus::Failed) {
            SteppedRunStatus::PausedForIntervention
        } else if self.has_task_with_status(SteppedTaskStatus::Waiting) {
            SteppedRunStatus::Waiting
        } else if self.level == self.total_steps() {
            SteppedRunStatus::Completed
        } else {
            SteppedRunStatus::Running
        };
    }
}
