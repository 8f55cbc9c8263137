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
pub(crate) mod flow;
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

pub(crate) use self::allowance::{Allowance, Ticket};
pub(crate) use self::attachments::attached_files;
pub(crate) use self::globals::Globals;
pub(crate) use self::guard::Verdict;
pub(crate) use self::hand::Hand;
pub(crate) use self::journal::Journal;
pub(crate) use self::once::patch_of;
pub(crate) use self::policy::{outcome_follows_checks, outcome_follows_policy, overruled};
pub(crate) use self::seeds::choose;
pub(crate) use self::split_limit::within_split_limit;
pub(crate) use self::view::View;
use crate::context::ProjectContext;
use crate::event::Events;
use crate::mcp::Servers;
use crate::plan::{Action, ActionId, OnEmpty, Plan, Work};
use crate::record::{CallId, Failure, InvocationId, Notes, Outcome, RowId};
use crate::store::Receipt;
use crate::vendors::{Client, Halt, Slots, Transport};
use crate::workers::{self, Python};

/// All that one task needs of its record.
pub(crate) struct Job {
    pub(crate) row: RowId,
    pub(crate) guid: Uuid,
    pub(crate) view: View,
    /// What `dispatch_task` calls returned before the task was parked.
    pub(crate) dispatched: Vec<Value>,
    /// For an action with a `judge_budget`.
    pub(crate) ticket: Option<Ticket>,
    /// If new answers were asked for: the first invocation whose calls count.
    pub(crate) redo: Option<InvocationId>,
    /// Whether the task goes on after it was parked.
    pub(crate) was_parked: bool,
}

/// What a task leaves behind besides its outcome.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) notes: Notes,
    pub(crate) calls: Vec<CallId>,
}

/// Why work stops with no outcome. The task stays to be done, and no record fails.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The run is ending for another reason.
    Cancelled,
    Vendor(Halt),
    /// The store or the disk failed, or the project's functions cannot run.
    Broken(anyhow::Error),
}

/// The short ways out of a task, for use with `?`.
enum Exit {
    With(Outcome),
    Stop(Stop),
}

impl Exit {
    fn outcome(self) -> Result<Outcome, Stop> {
        match self {
            Self::With(outcome) => Ok(outcome),
            Self::Stop(stop) => Err(stop),
        }
    }

    /// Where a rehearsal leaves a task that has real work to do.
    fn rehearsed() -> Self {
        Self::With(Outcome::Parked { on: "a real run".into() })
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::With(Outcome::Failed(failure))
    }
}

impl From<anyhow::Error> for Exit {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(Stop::Broken(error))
    }
}

impl From<crate::mcp::McpError> for Exit {
    fn from(error: crate::mcp::McpError) -> Self {
        workers::Fault::from(error).into()
    }
}

impl From<workers::Fault> for Exit {
    fn from(fault: workers::Fault) -> Self {
        match fault {
            workers::Fault::Failed(failure) => failure.into(),
            workers::Fault::Unavailable(error) => error.into(),
            workers::Fault::Withheld => Self::rehearsed(),
            workers::Fault::Stopped => Self::Stop(Stop::Cancelled),
        }
    }
}

pub(crate) struct Performer<'a> {
    context: &'a ProjectContext,
    /// By action, for those that ask a model.
    clients: Vec<Option<Client>>,
    judges: judge::Judges,
    crews: Vec<Option<agent::Crew>>,
    journal: Journal<'a>,
    python: &'a Python<'a>,
    servers: &'a Servers,
    /// Set once the project's functions have all been imported.
    imported: OnceCell<()>,
    events: Events,
}

impl<'a> Performer<'a> {
    pub(crate) fn new(
        context: &'a ProjectContext,
        plan: &Plan,
        transport: &Transport,
        journal: Journal<'a>,
        (python, servers): (&'a Python<'a>, &'a Servers),
        events: Events,
    ) -> Result<Self> {
        let client = |action: &Action| action.llm().map(|llm| transport.client(&llm.model));
        let clients = plan.actions.iter().map(|action| client(action).transpose());
        let clients = clients.collect::<Result<_>>()?;
        let judges = judge::Judges::new(plan, transport)?;
        let crews = agent::Crew::all(context, plan)?;
        Ok(Self {
            context,
            clients,
            judges,
            crews,
            journal,
            python,
            servers,
            imported: OnceCell::new(),
            events,
        })
    }

    /// Sends the store the files that functions have used, ahead of the results that rest on them.
    pub(crate) fn store_observations(&self) -> Option<Receipt> {
        let observations = self.python.take_observations();
        (!observations.is_empty()).then(|| self.journal.writer.watch(observations))
    }

    pub(crate) fn client(&self, action: ActionId) -> Option<&Client> {
        self.clients[action].as_ref()
    }

    fn crew(&self, action: &Action) -> Option<&agent::Crew> {
        self.crews.get(action.id)?.as_ref()
    }

    /// Has a model or a record tool work on one record.
    pub(crate) async fn perform(
        &self,
        action: &Action,
        job: Job,
        slots: &impl Slots,
        trail: &mut Trail,
    ) -> Result<Outcome, Stop> {
        let result = async {
            // First of all, so that records are seated in the order of their tickets.
            let _seat = match self.crew(action) {
                Some(crew) => Box::pin(crew.seat()).await,
                None => None,
            };
            // A tool that cannot be imported must cost no call, yet an idle run starts no Python.
            self.imported.get_or_try_init(|| Box::pin(self.python.check())).await?;
            match (&action.work, &self.clients[action.id]) {
                (Work::Llm(llm), Some(client)) => {
                    llm::Task { performer: self, action, llm, client, job, slots }.run(trail).await
                }
                (Work::Tool(tool), _) => {
                    trail.notes.origin = job.view.cue.as_ref().map(|_| cue::Cue::origin());
                    let outcome = self.record_tool(action, tool, &job).await?;
                    self.examine_tool(action, outcome, &job, slots, trail).await.map_err(Exit::Stop)
                }
                (Work::Mcp(mcp), _) => {
                    trail.notes.origin = job.view.cue.as_ref().map(|_| cue::Cue::origin());
                    let outcome = Box::pin(self.mcp(action, mcp, &job, slots)).await?;
                    self.examine_tool(action, outcome, &job, slots, trail).await.map_err(Exit::Stop)
                }
                (Work::Review(_), _) => self.review(action, job, trail),
                _ => unreachable!("`flow::outcome` and `once` settle the other kinds of work"),
            }
        };
        result.await.or_else(Exit::outcome)
    }
}

fn is_empty(outputs: &[Value]) -> bool {
    match outputs {
        [] => true,
        [Value::Object(fields)] => fields.is_empty(),
        _ => false,
    }
}

/// The outcome of an action that made these outputs.
fn conclude(action: &Action, outputs: Vec<Value>) -> Outcome {
    const EMPTY: &str = "the output is empty";
    if !is_empty(&outputs) {
        return Outcome::Done(outputs.into_iter().map(Into::into).collect());
    }
    let failure = Failure::new(EMPTY).hint("set `on_empty: skip` to pass such records on");
    match action.on_empty {
        OnEmpty::Skip => Outcome::Skipped { reason: EMPTY.into() },
        OnEmpty::Warn => Outcome::Failed(failure),
        OnEmpty::Error => Outcome::Failed(Failure { fatal: true, ..failure }),
    }
}
