//! The input of a task, and the ways in which a task can end.
//!
//! A task is one action's work on one record. A task that must wait, for a batch or a review, is
//! *parked*: it ends for now, and later starts over and finds its earlier answers in the store.

use agac_agent::mcp::McpError;
use agac_llm::FatalError;
use agac_store::record::{CallId, InvocationId, Outcome, RecordFailure, RowId, TaskNotes};
use serde_json::Value;
use uuid::Uuid;

use super::group::Group;
use super::judge_budget::BudgetTurn;
use super::record_view::RecordView;
use crate::workers::FunctionCallError;

/// Everything that one task needs to know about its record.
pub struct TaskRequest {
    /// The input row that the record descends from.
    pub row: RowId,
    /// The id under which the record's calls are stored.
    pub guid: Uuid,
    pub view: RecordView,
    /// The values that `dispatch_task` calls returned before the task was parked.
    pub(crate) dispatch_results: Vec<Value>,
    /// The record's turn to spend the action's `judge_budget`, if the action has one.
    pub(crate) budget_turn: Option<BudgetTurn>,
    /// If the user asked for new answers, calls stored before this invocation of agac are ignored.
    pub redo: Option<InvocationId>,
    /// Whether the task is starting over after it was parked.
    pub(crate) was_parked: bool,
    /// The members, if the record is a group of the action's `group_by`.
    pub(crate) group: Option<Group>,
}

impl TaskRequest {
    /// Returns the request for a task that has no earlier attempt.
    pub(crate) fn new(row: RowId, guid: Uuid, view: RecordView) -> Self {
        Self {
            row,
            guid,
            view,
            dispatch_results: Vec::new(),
            budget_turn: None,
            redo: None,
            was_parked: false,
            group: None,
        }
    }
}

/// What is stored with a task besides its outcome.
#[derive(Default)]
pub struct TaskLog {
    pub notes: TaskNotes,
    /// The calls that the outcome depends on.
    pub calls: Vec<CallId>,
}

impl TaskLog {
    /// Adds a warning, unless the task already has it.
    pub(super) fn warn_once(&mut self, warning: String) {
        if !self.notes.warnings.contains(&warning) {
            self.notes.warnings.push(warning);
        }
    }
}

/// Why work stops with no outcome. The task remains to be done, and no record fails.
#[derive(Debug)]
pub enum RunStop {
    /// The run is ending for another reason.
    Cancelled,
    /// No request can succeed until the user acts, for example on a bad key or a spent budget.
    Vendor(FatalError),
    /// The store or the disk failed, or the project's functions cannot run.
    Fatal(anyhow::Error),
}

/// An early end of a task. It is an error type so that `?` can end the task from any depth.
pub(super) enum TaskExit {
    /// The task has an outcome, such as a failure of its record or a wait for a batch.
    Outcome(Outcome),
    Stop(RunStop),
}

impl TaskExit {
    pub(super) fn into_outcome(self) -> Result<Outcome, RunStop> {
        match self {
            Self::Outcome(outcome) => Ok(outcome),
            Self::Stop(stop) => Err(stop),
        }
    }

    /// Ends a task of a dry run at the point where it would have real work to do.
    pub(super) fn parked_for_dry_run() -> Self {
        Self::Outcome(Outcome::Parked { on: "a real run".into() })
    }
}

impl From<RecordFailure> for TaskExit {
    fn from(failure: RecordFailure) -> Self {
        Self::Outcome(Outcome::Failed(failure))
    }
}

impl From<anyhow::Error> for TaskExit {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(RunStop::Fatal(error))
    }
}

impl From<McpError> for TaskExit {
    fn from(error: McpError) -> Self {
        FunctionCallError::from(error).into()
    }
}

impl From<FunctionCallError> for TaskExit {
    fn from(error: FunctionCallError) -> Self {
        match error {
            FunctionCallError::Failed(failure) => failure.into(),
            FunctionCallError::Unavailable(error) => error.into(),
            FunctionCallError::DryRun => Self::parked_for_dry_run(),
            FunctionCallError::Stopped => Self::Stop(RunStop::Cancelled),
        }
    }
}

/// Catches the failure of a call that can never succeed, for a task that can continue without the
/// answer, and returns it as the inner error. A call that only ran out of retries still ends the
/// task, so that an outage never decides a result.
pub(super) fn catch_permanent_failure<T>(
    result: Result<T, TaskExit>,
) -> Result<Result<T, RecordFailure>, TaskExit> {
    match result {
        Err(TaskExit::Outcome(Outcome::Failed(failure))) if !failure.exhausted => Ok(Err(failure)),
        other => other.map(Ok),
    }
}
