//! Does a coordinator's errands, on a worker.

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::agent::AgentResources;
use super::{RunStop, TaskExit, mcp, tool};
use crate::context::ProjectContext;
use crate::distributed::{RemoteOutput, RemoteTask};
use crate::event::{EventSink, notices_to};
use crate::workers::{FunctionCallError, PythonWorkers};
use agac_agent::mcp::McpServerPool;
use agac_base::error::UserError;
use agac_llm::{Model, Transport};
use agac_store::record::Outcome;
use agac_store::watch::{FileAccess, WatchedFile};
use agac_workflow::plan::{Action, ActionWork, Plan};

/// A Python process reports each file once, and the result that carries it may be lost or go to
/// another coordinator. So this many of a tool's first files go with every result.
const MAX_REPEATED_FILES: usize = 32;

pub(crate) struct RemoteExecutor<'a> {
    /// The queue that only this worker serves.
    own_queue: &'a str,
    transport: Transport,
    python: PythonWorkers<'a>,
    servers: McpServerPool,
    agent_resources: Vec<Option<AgentResources>>,
    /// By action, one for each of its Python processes.
    process_permits: Vec<Semaphore>,
    /// By action, the files that go with every result.
    repeated_files: RefCell<Vec<Vec<WatchedFile>>>,
}

impl<'a> RemoteExecutor<'a> {
    pub(crate) fn new(
        context: &'a ProjectContext,
        plan: &'a Plan,
        own_queue: &'a str,
        events: &EventSink,
    ) -> Result<Self> {
        // An errand that has begun is seen through.
        let never = CancellationToken::new;
        Ok(Self {
            own_queue,
            transport: Transport::new(notices_to(events.clone()), never()),
            python: PythonWorkers::new(plan, context.isolation(), events.clone(), never()),
            servers: McpServerPool::new(context.location().clone(), never()),
            agent_resources: AgentResources::for_all_actions(context, plan)?,
            process_permits: plan
                .actions
                .iter()
                .map(|action| Semaphore::new(action.process_count()))
                .collect(),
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
        errand: RemoteTask,
        cancel: &CancellationToken,
    ) -> Option<RemoteOutput> {
        let _turn = match errand {
            RemoteTask::Function(_) => {
                Some(cancel.run_until_cancelled(self.process_permits[action.id].acquire()).await?)
            }
            _ => None,
        };
        Some(match self.execute_task(action, errand).await {
            Ok(done) => done,
            Err(TaskExit::Outcome(Outcome::Failed(failure))) => RemoteOutput::Failed(failure),
            Err(TaskExit::Stop(RunStop::Fatal(error))) => {
                RemoteOutput::Unavailable(UserError::from_chain(&error))
            }
            // A signal to this worker cut it short, so it goes back to the coordinator.
            Err(TaskExit::Stop(RunStop::Cancelled)) => return None,
            Err(_) => RemoteOutput::unavailable("the errand was stopped"),
        })
    }

    /// The files to report with the result of the call that has just ended.
    fn files_used(&self, action: &Action) -> Vec<WatchedFile> {
        let repeated = &mut self.repeated_files.borrow_mut()[action.id];
        let mut files = repeated.clone();
        let observations = self.python.take_observations().into_iter();
        for observation in observations.filter(|found| found.owner.action == action.name) {
            let is_read =
                matches!(observation.file.access, FileAccess::Content | FileAccess::Database);
            if is_read && repeated.len() < MAX_REPEATED_FILES {
                repeated.push(observation.file.clone());
            }
            files.push(observation.file);
        }
        files
    }

    async fn execute_task(
        &self,
        action: &Action,
        errand: RemoteTask,
    ) -> Result<RemoteOutput, TaskExit> {
        let crew = self.agent_resources.get(action.id).and_then(Option::as_ref);
        let agent = action.agent().zip(crew);
        Ok(match (errand, &action.work, agent) {
            (RemoteTask::Prepare, ..) => {
                let mut online = action.models().filter(|model| !model.is_batched());
                online.try_for_each(Model::check_environment).map_err(anyhow::Error::from)?;
                match &action.work {
                    ActionWork::Tool(tool) if action.is_remote => {
                        self.python.load_tool(action.id, tool).await?
                    }
                    ActionWork::Mcp(mcp) if action.is_remote => {
                        drop(self.servers.tool_spec(&mcp.tool).await?)
                    }
                    _ => {}
                }
                RemoteOutput::Value(Value::Null)
            }
            (RemoteTask::Call { model, body, is_talk }, ..) => {
                let model = action.models().nth(model).context("the action has no such model")?;
                RemoteOutput::Attempt(
                    self.transport.client(model)?.attempt_once(&body, is_talk).await,
                )
            }
            (RemoteTask::Function(args), ActionWork::Tool(tool), _) => {
                let result = match tool::call_tool_function(&self.python, action, tool, args).await
                {
                    Err(FunctionCallError::Failed(failure)) => Err(failure),
                    returned => Ok(returned?),
                };
                RemoteOutput::FunctionResult { result, files: self.files_used(action) }
            }
            (RemoteTask::Mcp(arguments), ActionWork::Mcp(mcp), _) => RemoteOutput::Value(
                mcp::call_server_tool(&self.servers, action, mcp, arguments).await?,
            ),
            (RemoteTask::ListTools, _, Some((agent, crew))) => {
                RemoteOutput::ToolList(crew.tool_specs(agent, &self.servers).await?)
            }
            (RemoteTask::ClaimWorker, ..) => RemoteOutput::WorkerQueue(self.own_queue.into()),
            (RemoteTask::Tool(call), _, Some((agent, crew))) => RemoteOutput::ToolResult(
                crew.call_tool((action, agent), &self.servers, &call).await?,
            ),
            _ => return Err(anyhow!("`{}` does no such work", action.name).into()),
        })
    }
}
