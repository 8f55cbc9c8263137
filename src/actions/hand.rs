//! Does a coordinator's errands, on a worker.

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::agent::Crew;
use super::{Exit, Stop, mcp, tool};
use crate::context::ProjectContext;
use crate::error::UserError;
use crate::event::{Events, notices_to};
use crate::fleet::{Done, Errand};
use crate::mcp::Servers;
use crate::plan::{Action, Plan, Work};
use crate::record::Outcome;
use crate::vendors::{Model, Transport};
use crate::watch::{Access, WatchedFile};
use crate::workers::{Fault, Python};

/// A Python process reports each file once, and the result that carries it may be lost or go to
/// another coordinator. So this many of a tool's first files go with every result.
const REPEATED_FILES: usize = 32;

pub(crate) struct Hand<'a> {
    /// The queue that only this worker serves.
    own_queue: &'a str,
    transport: Transport,
    python: Python<'a>,
    servers: Servers,
    crews: Vec<Option<Crew>>,
    /// By action, one for each of its Python processes.
    turns: Vec<Semaphore>,
    /// By action, the files that go with every result.
    repeated_files: RefCell<Vec<Vec<WatchedFile>>>,
}

impl<'a> Hand<'a> {
    pub(crate) fn new(
        context: &'a ProjectContext,
        plan: &'a Plan,
        own_queue: &'a str,
        events: &Events,
    ) -> Result<Self> {
        // An errand that has begun is seen through.
        let never = CancellationToken::new;
        Ok(Self {
            own_queue,
            transport: Transport::new(notices_to(events.clone()), never()),
            python: Python::new(plan, context.isolation(), events.clone(), never()),
            servers: Servers::new(context.location().clone(), never()),
            crews: Crew::all(context, plan)?,
            turns: plan.actions.iter().map(|action| Semaphore::new(action.processes())).collect(),
            repeated_files: vec![Vec::new(); plan.actions.len()].into(),
        })
    }

    pub(crate) async fn close(&self) {
        tokio::join!(self.python.close(), self.servers.close());
    }

    /// `None` if it is cancelled while it waits for a process, or if a signal ends that process.
    pub(crate) async fn run(
        &self,
        action: &Action,
        errand: Errand,
        cancel: &CancellationToken,
    ) -> Option<Done> {
        let _turn = match errand {
            Errand::Function(_) => {
                Some(cancel.run_until_cancelled(self.turns[action.id].acquire()).await?)
            }
            _ => None,
        };
        Some(match self.attempt(action, errand).await {
            Ok(done) => done,
            Err(Exit::With(Outcome::Failed(failure))) => Done::Failed(failure),
            Err(Exit::Stop(Stop::Broken(error))) => {
                Done::Unavailable(UserError::from_chain(&error))
            }
            // A signal to this worker cut it short, so it goes back to the coordinator.
            Err(Exit::Stop(Stop::Cancelled)) => return None,
            Err(_) => Done::unavailable("the errand was stopped"),
        })
    }

    /// The files to report with the result of the call that has just ended.
    fn files_used(&self, action: &Action) -> Vec<WatchedFile> {
        let repeated = &mut self.repeated_files.borrow_mut()[action.id];
        let mut files = repeated.clone();
        let observations = self.python.take_observations().into_iter();
        for observation in observations.filter(|found| found.owner.action == action.name) {
            let is_read = matches!(observation.file.access, Access::Content | Access::Database);
            if is_read && repeated.len() < REPEATED_FILES {
                repeated.push(observation.file.clone());
            }
            files.push(observation.file);
        }
        files
    }

    async fn attempt(&self, action: &Action, errand: Errand) -> Result<Done, Exit> {
        let crew = self.crews.get(action.id).and_then(Option::as_ref);
        let agent = action.agent().zip(crew);
        Ok(match (errand, &action.work, agent) {
            (Errand::Prepare, ..) => {
                let mut online = action.models().filter(|model| !model.is_batched());
                online.try_for_each(Model::check_environment).map_err(anyhow::Error::from)?;
                match &action.work {
                    Work::Tool(tool) if action.is_spread => {
                        self.python.load(action.id, tool).await?
                    }
                    Work::Mcp(mcp) if action.is_spread => drop(self.servers.spec(&mcp.tool).await?),
                    _ => {}
                }
                Done::Value(Value::Null)
            }
            (Errand::Call { model, body, is_talk }, ..) => {
                let model = action.models().nth(model).context("the action has no such model")?;
                Done::Attempt(self.transport.client(model)?.attempt_alone(&body, is_talk).await)
            }
            (Errand::Function(args), Work::Tool(tool), _) => {
                let result = match tool::call(&self.python, action, tool, args).await {
                    Err(Fault::Failed(failure)) => Err(failure),
                    returned => Ok(returned?),
                };
                Done::Called { result, files: self.files_used(action) }
            }
            (Errand::Mcp(arguments), Work::Mcp(mcp), _) => {
                Done::Value(mcp::call(&self.servers, action, mcp, arguments).await?)
            }
            (Errand::Tools, _, Some((agent, crew))) => {
                Done::Tools(crew.tools(agent, &self.servers).await?)
            }
            (Errand::Claim, ..) => Done::Claimed(self.own_queue.into()),
            (Errand::Tool(call), _, Some((agent, crew))) => {
                Done::Result(crew.call((action, agent), &self.servers, &call).await?)
            }
            _ => return Err(anyhow!("`{}` does no such work", action.name).into()),
        })
    }
}
