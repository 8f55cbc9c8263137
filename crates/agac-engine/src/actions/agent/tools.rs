//! Lists and calls an agent's tools: on a remote worker if the action's tools run there, and
//! otherwise on this machine.

use std::cell::RefCell;

use agac_base::digest::Digest;
use agac_llm::{ToolCall, ToolResult, ToolSpec};

use super::resources::ActionAgent;
use super::session::AgentContext;
use crate::actions::llm_task::LlmTask;
use crate::actions::remote_tool::{remote_result, unexpected_remote_result};
use crate::actions::task::{TaskExit, TaskLog};
use crate::distributed::{ChunkGuard, ConversationId, RemoteOutput, RemoteTask};

/// These tools read the run's store, which only the coordinator (the machine that runs the
/// workflow) has.
const COORDINATOR_TOOLS: [&str; 2] = ["results", "workflow"];
const WORKER_LOST_WARNING: &str =
    "its worker was lost, so it went on at another, which may lack the files that it had made";

/// A tool's result that is not stored yet.
pub(in crate::actions) struct NewToolResult {
    pub(super) result: ToolResult,
    /// While this guard is held, a run that resumes after a crash can still collect the remote
    /// result.
    _chunk_guard: Option<ChunkGuard>,
}

impl NewToolResult {
    pub(super) fn local(result: ToolResult) -> Self {
        Self { result, _chunk_guard: None }
    }
}

impl<S> LlmTask<'_, S> {
    /// Describes the agent's tools, except `output`, for the conversation with this `setup_key`.
    pub(super) async fn list_agent_tools(
        &self,
        agent: ActionAgent<'_>,
        setup_key: Digest,
    ) -> Result<Vec<ToolSpec>, TaskExit> {
        if let Some(workers) = self.executor.remote_workers(self.action) {
            let listing = workers.run_task(self.action, setup_key, &RemoteTask::ListTools);
            match remote_result(Box::pin(listing).await)? {
                Some((RemoteOutput::ToolList(tools), _)) => return Ok(tools),
                Some((other, _)) => return Err(unexpected_remote_result(other)),
                None => {}
            }
        }
        agent.tool_specs(self.executor.servers).await
    }
}

impl<S> AgentContext<'_, S> {
    /// Runs the tool call whose result will be stored under `key`. All remote calls of one
    /// conversation go to the same worker, so that they see each other's files.
    pub(super) async fn call_tool(
        &self,
        key: Digest,
        call: &ToolCall,
        log: &RefCell<TaskLog>,
    ) -> Result<NewToolResult, TaskExit> {
        let LlmTask { executor, action, request, .. } = self.task;
        if let Some(workers) = executor.remote_workers(action)
            && !COORDINATOR_TOOLS.contains(&call.name.as_str())
        {
            let conversation = ConversationId { row: request.row, key: self.setup.key };
            let task = RemoteTask::Tool(call.clone());
            let on_lost = || log.borrow_mut().notes.warnings.push(WORKER_LOST_WARNING.into());
            let running =
                workers.run_task_on_pinned_worker(action, conversation, key, &task, on_lost);
            match remote_result(Box::pin(running).await)? {
                Some((RemoteOutput::ToolResult(result), guard)) => {
                    return Ok(NewToolResult { result, _chunk_guard: Some(guard) });
                }
                Some((other, _)) => return Err(unexpected_remote_result(other)),
                None => {}
            }
        }
        Ok(NewToolResult::local(self.agent.call_tool(executor.servers, call).await?))
    }
}
