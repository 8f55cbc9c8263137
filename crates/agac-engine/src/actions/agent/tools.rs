//! An agent action's tools, on this machine or on a worker.

use std::cell::{Cell, RefCell};
use std::path::Path;

use anyhow::{Result, anyhow};

use super::AgentResources;
use super::briefing::DELEGATE_TOOL;
use crate::actions::away::{remote_result, unexpected_remote_result};
use crate::actions::llm::LlmTask;
use crate::actions::{TaskExit, TaskLog};
use crate::distributed::{ChunkGuard, RemoteOutput, RemoteTask};
use crate::workers::FunctionCallError;
use agac_agent::mcp::{McpError, McpServerPool};
use agac_agent::{RejectingApprover, delegation, parse_arguments};
use agac_base::digest::Digest;
use agac_base::shutdown;
use agac_base::text::truncate_chars;
use agac_llm::{ToolCall, ToolResult, ToolSpec};
use agac_workflow::plan::mcp_server::McpToolRef;
use agac_workflow::plan::{Action, AgentSpec};

/// The most characters of an MCP tool's result that a model is shown.
const MAX_MCP_RESULT_CHARS: usize = 100_000;
const WORKER_LOST_WARNING: &str =
    "its worker was lost, so it went on at another, which may lack the files that it had made";

impl AgentResources {
    /// All but `output`.
    pub(in crate::actions) async fn tool_specs(
        &self,
        agent: &AgentSpec,
        servers: &McpServerPool,
    ) -> Result<Vec<ToolSpec>, TaskExit> {
        // Each call is audited, so without that folder the model would pay for refusals.
        if !self.toolbox.tools.is_empty() {
            self.toolbox.user_settings.create_private_dir(Path::new(""))?;
        }
        let mut tools = self.toolbox.available_specs()?;
        tools.extend(self.toolbox.check_allowed(DELEGATE_TOOL).is_ok().then(delegation::tool_spec));
        for (name, tool) in &agent.mcp_tools {
            tools.push(ToolSpec { name: name.clone(), ..servers.tool_spec(tool).await? });
        }
        Ok(tools)
    }

    pub(in crate::actions) async fn call_tool(
        &self,
        (action, agent): (&Action, &AgentSpec),
        servers: &McpServerPool,
        call: &ToolCall,
    ) -> Result<ToolResult, TaskExit> {
        match agent.mcp_tools.iter().find(|(name, _)| *name == call.name) {
            Some((_, tool)) => {
                self.run_guarded(call, call_mcp_tool(servers, action, tool, call)).await
            }
            None => match self.toolbox.call(call, &RejectingApprover).await {
                // The signal that stops agac may have ended the command, which the model must not
                // take for its result.
                result if result.is_error && shutdown::is_requested() => {
                    Err(FunctionCallError::Stopped.into())
                }
                result => Ok(result),
            },
        }
    }

    /// What ends the task is no result, and must get past the toolbox.
    pub(super) async fn run_guarded(
        &self,
        call: &ToolCall,
        work: impl Future<Output = Result<Result<String>, TaskExit>>,
    ) -> Result<ToolResult, TaskExit> {
        let exit = Cell::new(None);
        let work = async {
            work.await.unwrap_or_else(|why| {
                exit.set(Some(why));
                Err(anyhow!("the work was stopped"))
            })
        };
        let result = self.toolbox.run_if_allowed(call, work).await;
        exit.take().map_or(Ok(result), Err)
    }
}

async fn call_mcp_tool(
    servers: &McpServerPool,
    action: &Action,
    tool: &McpToolRef,
    call: &ToolCall,
) -> Result<Result<String>, TaskExit> {
    let arguments = match parse_arguments(call) {
        Ok(arguments) => arguments,
        Err(error) => return Ok(Err(error)),
    };
    match servers.call(tool, arguments, action.function_timeout()).await {
        Ok(returned) => {
            Ok(Ok(truncate_chars(&returned.into_text(), MAX_MCP_RESULT_CHARS).into_owned()))
        }
        Err(McpError::Failed(agac_agent::mcp::McpCallFailure { cause, detail, .. })) => {
            Ok(Err(anyhow!([cause].into_iter().chain(detail).collect::<Vec<_>>().join(": "))))
        }
        Err(fault) => Err(fault.into()),
    }
}

impl<S> LlmTask<'_, S> {
    /// `conversation` is the key of its briefing.
    pub(super) async fn list_agent_tools(
        &self,
        (agent, crew): (&AgentSpec, &AgentResources),
        conversation: Digest,
    ) -> Result<Vec<ToolSpec>, TaskExit> {
        let listed = match self.executor.remote_workers(self.action) {
            Some(fleet) => remote_result(
                Box::pin(fleet.run_task(self.action, conversation, &RemoteTask::ListTools)).await,
            )?,
            None => None,
        };
        match listed {
            Some((RemoteOutput::ToolList(tools), _)) => Ok(tools),
            Some((other, _)) => Err(unexpected_remote_result(other)),
            None => crew.tool_specs(agent, self.executor.servers).await,
        }
    }

    /// The voucher is to be kept until the result is stored.
    pub(super) async fn call_agent_tool(
        &self,
        (agent, crew): (&AgentSpec, &AgentResources),
        (conversation, key): (Digest, Digest),
        call: &ToolCall,
        trail: &RefCell<TaskLog>,
    ) -> Result<(ToolResult, Option<ChunkGuard>), TaskExit> {
        let Self { executor: performer, action, job, .. } = self;
        let moved = || trail.borrow_mut().notes.warnings.push(WORKER_LOST_WARNING.into());
        // These two read the run's store, which only the coordinator has.
        let fleet = performer
            .remote_workers(action)
            .filter(|_| !matches!(&*call.name, "results" | "workflow"));
        let done = match fleet {
            Some(fleet) => {
                let errand = RemoteTask::Tool(call.clone());
                remote_result(
                    Box::pin(fleet.run_task_on_pinned_worker(
                        (action, job.row, conversation),
                        (key, &errand),
                        moved,
                    ))
                    .await,
                )?
            }
            None => None,
        };
        match done {
            Some((RemoteOutput::ToolResult(result), voucher)) => Ok((result, Some(voucher))),
            Some((other, _)) => Err(unexpected_remote_result(other)),
            None => Ok((crew.call_tool((action, agent), performer.servers, call).await?, None)),
        }
    }
}
