//! How far a stepped run is.

use std::path::PathBuf;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::GraphShape;
use agac_store::record::RunState;
use agac_store::sqlite::StoredSetting;
use agac_workflow::plan::Plan;

const CRASH_MESSAGE: &str = "it was cut off when agac ended unexpectedly";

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
    pub node_id: String,
    /// From 1.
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
    /// The first one that is not finished. Past the last, once the run is complete.
    pub level: usize,
    /// By action.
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
    pub(super) fn new(plan: &Plan, home: PathBuf) -> Self {
        let tasks = plan.actions.iter().map(|action| {
            let (node_id, step) = (action.name.clone(), action.level + 1);
            let (id, status) = (format!("{node_id}@step{step}"), SteppedTaskStatus::Ready);
            (
                action.name.clone(),
                SteppedTask { id, node_id, step, status, attempts: 0, error: None },
            )
        });
        let (version, shape) = (plan.metadata.version.clone(), GraphShape::from_plan(plan));
        Self {
            version,
            workflow_dir: home,
            shape,
            tasks: tasks.collect(),
            created_at: current_timestamp(),
            ..Self::default()
        }
    }

    pub fn total_steps(&self) -> usize {
        self.shape.layers.len()
    }

    /// The one that is next, or the last.
    pub fn current_step(&self) -> usize {
        (self.level + 1).min(self.total_steps())
    }

    pub(super) fn current_tasks(&mut self) -> impl Iterator<Item = &mut SteppedTask> {
        let step = self.level + 1;
        self.tasks.values_mut().filter(move |task| task.step == step)
    }

    pub(super) fn has_task_with_status(&self, status: SteppedTaskStatus) -> bool {
        self.tasks.values().any(|task| task.status == status)
    }

    /// Settles the tasks that were running when their work broke off. Run-level actions go first
    /// and singly, so if one of them was at work, the rest had not begun.
    pub(super) fn resolve_interrupted_tasks(&mut self, course: &RunState, error: Option<&str>) {
        let (run_level, deed) =
            (self.shape.run_level_actions.clone(), |name| course.run_tasks.get(name));
        let was_at_work = |name| deed(name).is_some_and(|deed| deed.outcome.is_none());
        let is_one_cut = run_level.iter().any(was_at_work);
        let mut running: Vec<_> =
            self.current_tasks().filter(|it| it.status == SteppedTaskStatus::Running).collect();
        for task in &mut running {
            let deed =
                course.run_tasks.get(&task.node_id).filter(|_| run_level.contains(&task.node_id));
            let failure = deed.and_then(|deed| deed.outcome.as_ref()?.failure());
            task.status = match deed {
                Some(deed) if deed.is_done() => SteppedTaskStatus::Success,
                None if is_one_cut => {
                    task.attempts = task.attempts.saturating_sub(1);
                    SteppedTaskStatus::Ready
                }
                _ => {
                    task.error = failure
                        .map(|it| it.reason())
                        .or(Some(error.unwrap_or(CRASH_MESSAGE).into()));
                    SteppedTaskStatus::Failed
                }
            };
        }
        self.update_status();
    }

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
