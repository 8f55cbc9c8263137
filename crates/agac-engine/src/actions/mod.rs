//! Turns one task into one outcome. Which task runs when is the engine's business.

mod agent;
mod allowance;
mod attachments;
mod away;
mod context;
mod cue;
mod dispatch;
mod examiner;
mod file_tool;
pub mod flow;
mod forgery;
mod globals;
mod guard;
mod hand;
mod journal;
mod judge;
mod judge_reasons;
mod llm;
mod mcp;
mod once;
mod policy;
mod repair;
mod reply;
mod reprompt;
mod review;
mod seeds;
mod split_limit;
mod tool;
mod verdict;
mod version_1;
mod view;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::OnceCell;
use uuid::Uuid;

pub(crate) use self::allowance::{BudgetTurn, JudgeBudget};
pub(crate) use self::attachments::attached_files;
pub(crate) use self::globals::RunNamespaces;
pub(crate) use self::guard::GuardResult;
pub(crate) use self::hand::RemoteExecutor;
pub(crate) use self::journal::CallCache;
pub(crate) use self::once::state_patch;
pub(crate) use self::policy::{outcome_follows_checks, outcome_follows_policy, redo_reason};
pub(crate) use self::seeds::choose_seed;
pub(crate) use self::split_limit::enforce_split_limit;
pub(crate) use self::view::RecordView;
use crate::context::ProjectContext;
use crate::event::EventSink;
use crate::workers::{self, PythonWorkers};
use agac_agent::mcp::McpServerPool;
use agac_llm::{FatalError, ModelClient, SlotProvider, Transport};
use agac_store::record::{CallId, InvocationId, Outcome, RecordFailure, RowId, TaskNotes};
use agac_store::sqlite::CommitReceipt;
use agac_workflow::plan::{Action, ActionId, ActionWork, OnEmpty, Plan};

/// All that one task needs of its record.
pub struct TaskRequest {
    pub row: RowId,
    pub guid: Uuid,
    pub view: RecordView,
    /// What `dispatch_task` calls returned before the task was parked.
    pub(crate) dispatch_results: Vec<Value>,
    /// For an action with a `judge_budget`.
    pub(crate) budget_turn: Option<BudgetTurn>,
    /// If new answers were asked for: the first invocation whose calls count.
    pub redo: Option<InvocationId>,
    /// Whether the task goes on after it was parked.
    pub(crate) was_parked: bool,
}

/// What a task leaves behind besides its outcome.
#[derive(Default)]
pub struct TaskLog {
    pub notes: TaskNotes,
    pub calls: Vec<CallId>,
}

/// Why work stops with no outcome. The task stays to be done, and no record fails.
#[derive(Debug)]
pub enum RunStop {
    /// The run is ending for another reason.
    Cancelled,
    Vendor(FatalError),
    /// The store or the disk failed, or the project's functions cannot run.
    Fatal(anyhow::Error),
}

/// The short ways out of a task, for use with `?`.
enum TaskExit {
    Outcome(Outcome),
    Stop(RunStop),
}

impl TaskExit {
    fn into_outcome(self) -> Result<Outcome, RunStop> {
        match self {
            Self::Outcome(outcome) => Ok(outcome),
            Self::Stop(stop) => Err(stop),
        }
    }

    /// Where a rehearsal leaves a task that has real work to do.
    fn parked_for_dry_run() -> Self {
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

impl From<agac_agent::mcp::McpError> for TaskExit {
    fn from(error: agac_agent::mcp::McpError) -> Self {
        workers::FunctionCallError::from(error).into()
    }
}

impl From<workers::FunctionCallError> for TaskExit {
    fn from(fault: workers::FunctionCallError) -> Self {
        match fault {
            workers::FunctionCallError::Failed(failure) => failure.into(),
            workers::FunctionCallError::Unavailable(error) => error.into(),
            workers::FunctionCallError::DryRun => Self::parked_for_dry_run(),
            workers::FunctionCallError::Stopped => Self::Stop(RunStop::Cancelled),
        }
    }
}

pub struct Executor<'a> {
    context: &'a ProjectContext,
    /// By action, for those that ask a model.
    clients: Vec<Option<ModelClient>>,
    judges: judge::JudgeClients,
    agent_resources: Vec<Option<agent::AgentResources>>,
    call_cache: CallCache<'a>,
    python: &'a PythonWorkers<'a>,
    servers: &'a McpServerPool,
    /// Set once the project's functions have all been imported.
    import_check: OnceCell<()>,
    events: EventSink,
}

impl<'a> Executor<'a> {
    pub fn new(
        context: &'a ProjectContext,
        plan: &Plan,
        transport: &Transport,
        journal: CallCache<'a>,
        (python, servers): (&'a PythonWorkers<'a>, &'a McpServerPool),
        events: EventSink,
    ) -> Result<Self> {
        let client = |action: &Action| action.llm().map(|llm| transport.client(&llm.model));
        let clients = plan.actions.iter().map(|action| client(action).transpose());
        let clients = clients.collect::<Result<_>>()?;
        let judges = judge::JudgeClients::new(plan, transport)?;
        let crews = agent::AgentResources::for_all_actions(context, plan)?;
        Ok(Self {
            context,
            clients,
            judges,
            agent_resources: crews,
            call_cache: journal,
            python,
            servers,
            import_check: OnceCell::new(),
            events,
        })
    }

    /// Sends the store the files that functions have used, ahead of the results that rest on them.
    pub(crate) fn store_file_observations(&self) -> Option<CommitReceipt> {
        let observations = self.python.take_observations();
        (!observations.is_empty()).then(|| self.call_cache.writer.save_observations(observations))
    }

    pub fn client(&self, action: ActionId) -> Option<&ModelClient> {
        self.clients[action].as_ref()
    }

    fn agent_resources_for(&self, action: &Action) -> Option<&agent::AgentResources> {
        self.agent_resources.get(action.id)?.as_ref()
    }

    /// Has a model or a record tool work on one record.
    pub(crate) async fn execute_task(
        &self,
        action: &Action,
        job: TaskRequest,
        slots: &impl SlotProvider,
        trail: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let result = async {
            // First of all, so that records are seated in the order of their tickets.
            let _seat = match self.agent_resources_for(action) {
                Some(crew) => Box::pin(crew.acquire_record_permit()).await,
                None => None,
            };
            // A tool that cannot be imported must cost no call, yet an idle run starts no Python.
            self.import_check.get_or_try_init(|| Box::pin(self.python.check_imports())).await?;
            match (&action.work, &self.clients[action.id]) {
                (ActionWork::Llm(llm), Some(client)) => {
                    llm::LlmTask { executor: self, action, llm, client, job, slots }
                        .run(trail)
                        .await
                }
                (ActionWork::Tool(tool), _) => {
                    trail.notes.origin =
                        job.view.mock.as_ref().map(|_| cue::MockRule::stub_origin());
                    let outcome = self.run_record_tool(action, tool, &job).await?;
                    self.check_tool_outputs(action, outcome, &job, slots, trail)
                        .await
                        .map_err(TaskExit::Stop)
                }
                (ActionWork::Mcp(mcp), _) => {
                    trail.notes.origin =
                        job.view.mock.as_ref().map(|_| cue::MockRule::stub_origin());
                    let outcome = Box::pin(self.run_mcp_action(action, mcp, &job, slots)).await?;
                    self.check_tool_outputs(action, outcome, &job, slots, trail)
                        .await
                        .map_err(TaskExit::Stop)
                }
                (ActionWork::Review(_), _) => self.run_review(action, job, trail),
                _ => unreachable!("`flow::outcome` and `once` settle the other kinds of work"),
            }
        };
        result.await.or_else(TaskExit::into_outcome)
    }
}

fn is_empty_output(outputs: &[Value]) -> bool {
    match outputs {
        [] => true,
        [Value::Object(fields)] => fields.is_empty(),
        _ => false,
    }
}

/// The outcome of an action that made these outputs.
fn outcome_from_outputs(action: &Action, outputs: Vec<Value>) -> Outcome {
    const EMPTY: &str = "the output is empty";
    if !is_empty_output(&outputs) {
        return Outcome::Done(outputs.into_iter().map(Into::into).collect());
    }
    let failure = RecordFailure::new(EMPTY).hint("set `on_empty: skip` to pass such records on");
    match action.on_empty {
        OnEmpty::Skip => Outcome::Skipped { reason: EMPTY.into() },
        OnEmpty::Warn => Outcome::Failed(failure),
        OnEmpty::Error => Outcome::Failed(RecordFailure { fatal: true, ..failure }),
    }
}
