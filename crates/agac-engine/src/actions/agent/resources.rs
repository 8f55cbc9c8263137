//! The toolbox and the limits that all records of an agent action share, and the code that lists
//! and runs the agent's tools on this machine.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use agac_agent::mcp::{McpCallFailure, McpError, McpServerPool};
use agac_agent::user_settings::{UserRole, UserSettings};
use agac_agent::{
    AgentLibrary, ReadScope, RejectingApprover, SecretMask, Toolbox, delegation, parse_arguments,
};
use agac_base::shutdown;
use agac_base::text::truncate_chars;
use agac_llm::{ToolCall, ToolResult, ToolSpec};
use agac_store::watch::ProjectFiles;
use agac_workflow::plan::mcp_server::McpToolRef;
use agac_workflow::plan::{Action, AgentSpec, Plan};
use anyhow::{Result, anyhow};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::actions::task::{RunStop, TaskExit};
use crate::context::ProjectContext;

/// The tool that an agent calls to give its reply.
pub(super) const OUTPUT_TOOL: &str = "output";
/// The tool that an agent calls to start sub-agents.
pub(super) const DELEGATE_TOOL: &str = "delegate";

/// The most characters of an MCP tool's result that a model is shown.
const MAX_MCP_RESULT_CHARS: usize = 100_000;

/// The text that a tool returns, or the error that the model is shown in its place.
pub(super) type ToolText = Result<String>;

/// What the records of one agent action share.
pub(in crate::actions) struct AgentResources {
    pub(super) toolbox: Toolbox,
    /// The workflow whose memory the agent may be given.
    pub(super) workflow_name: String,
    pub(super) files: ProjectFiles,
    /// Limits how many records are worked on at once. The limit on requests in flight cannot do
    /// that, because a running tool does not count as a request.
    record_permits: Option<Arc<Semaphore>>,
}

impl AgentResources {
    /// Returns the resources of each agent action, indexed by action id. The list is empty if there
    /// is no agent, and in a sandbox run, where an agent is mocked like any model.
    pub(in crate::actions) fn for_all_actions(
        context: &ProjectContext,
        plan: &Plan,
    ) -> Result<Vec<Option<Self>>> {
        if plan.sandbox.is_some() || plan.actions.iter().all(|action| action.agent().is_none()) {
            return Ok(Vec::new());
        }
        let user_settings = UserSettings::for_current_user();
        let mask = Arc::new(SecretMask::new(&user_settings, context.location())?);
        let enabled_skills = user_settings.config()?.enabled_skills;
        // Sequential agents of all actions work on the same project files, so they share a permit.
        let sequential_permit = Arc::new(Semaphore::new(1));
        let for_action = |action: &Action| {
            let spec = action.agent()?;
            let read_scope = ReadScope::new(plan, spec, &action.scope.withheld, &enabled_skills);
            let toolbox = Toolbox {
                location: context.location().with_workflows_dir(None),
                commands: Arc::new(context.clone()),
                user_settings: user_settings.clone(),
                mask: mask.clone(),
                actor: format!("action {}/{}", plan.name, action.name),
                role: UserRole::Developer,
                safe_mode: spec.safe_mode,
                tools: spec.tool_names().cloned().collect(),
                skills: spec.skills.clone(),
                bash_policy: spec.bash_policy.clone(),
                read_scope: Some(Arc::new(read_scope)),
                write_paths: write_paths(plan, spec),
                // This is deliberately not the run's stop token, so that a command that has begun
                // finishes and its result is stored.
                stop: CancellationToken::new(),
            };
            let record_permits = if spec.is_sequential {
                Some(sequential_permit.clone())
            } else {
                action.record_concurrency.map(|count| Arc::new(Semaphore::new(count)))
            };
            Some(Self {
                toolbox,
                workflow_name: plan.name.clone(),
                files: ProjectFiles::from_plan(plan),
                record_permits,
            })
        };
        Ok(plan.actions.iter().map(for_action).collect())
    }

    /// Waits until another record may start. Returns `None` at once if there is no limit.
    pub(in crate::actions) async fn acquire_record_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.record_permits.as_deref()?.acquire().await.ok()
    }
}

/// Returns the paths that the agent may write to. An agent with `memory` is told to keep notes in
/// its workflow's memory, so it may write there.
fn write_paths(plan: &Plan, spec: &AgentSpec) -> Vec<String> {
    let mut paths = spec.write_paths.clone();
    if spec.memory {
        paths.extend(AgentLibrary::memory_file(&plan.name));
    }
    paths
}

/// An agent action with its settings and its resources.
#[derive(Clone, Copy)]
pub(in crate::actions) struct ActionAgent<'a> {
    action: &'a Action,
    pub(super) spec: &'a AgentSpec,
    pub(super) resources: &'a AgentResources,
}

impl<'a> ActionAgent<'a> {
    /// Returns `None` if the action is not an agent, or has no resources because it is mocked.
    pub(in crate::actions) fn new(
        action: &'a Action,
        resources: Option<&'a AgentResources>,
    ) -> Option<Self> {
        Some(Self { action, spec: action.agent()?, resources: resources? })
    }

    /// Describes all of the agent's tools except `output`.
    pub(in crate::actions) async fn tool_specs(
        self,
        servers: &McpServerPool,
    ) -> Result<Vec<ToolSpec>, TaskExit> {
        let toolbox = &self.resources.toolbox;
        // Each tool call is written to an audit log in the settings folder. If that folder cannot
        // be made, every tool call would be refused, so stop before paying for any turn.
        if !toolbox.tools.is_empty() {
            toolbox.user_settings.create_private_dir(Path::new(""))?;
        }
        let mut tools = toolbox.available_specs()?;
        if toolbox.check_allowed(DELEGATE_TOOL).is_ok() {
            tools.push(delegation::tool_spec());
        }
        for (name, tool) in &self.spec.mcp_tools {
            tools.push(ToolSpec { name: name.clone(), ..servers.tool_spec(tool).await? });
        }
        Ok(tools)
    }

    /// Runs a built-in tool or an MCP tool on this machine.
    pub(in crate::actions) async fn call_tool(
        self,
        servers: &McpServerPool,
        call: &ToolCall,
    ) -> Result<ToolResult, TaskExit> {
        if let Some((_, tool)) = self.spec.mcp_tools.iter().find(|(name, _)| *name == call.name) {
            return self.run_as_tool(call, call_mcp_tool(servers, self.action, tool, call)).await;
        }
        let result = self.resources.toolbox.call(call, &RejectingApprover).await;
        // The signal that stops agac may have ended the command too. That error must not reach the
        // model as if it were the command's real result.
        if result.is_error && shutdown::is_requested() {
            return Err(TaskExit::Stop(RunStop::Cancelled));
        }
        Ok(result)
    }

    /// Runs `work` as the tool that `call` names, under the toolbox's permission check. If `work`
    /// ends the task, its `TaskExit` is returned to the caller instead of becoming the tool's
    /// result.
    pub(super) async fn run_as_tool(
        self,
        call: &ToolCall,
        work: impl Future<Output = Result<ToolText, TaskExit>>,
    ) -> Result<ToolResult, TaskExit> {
        let task_exit = Cell::new(None);
        let work = async {
            work.await.unwrap_or_else(|exit| {
                task_exit.set(Some(exit));
                Err(anyhow!("the work was stopped"))
            })
        };
        let result = self.resources.toolbox.run_if_allowed(call, work).await;
        match task_exit.take() {
            Some(exit) => Err(exit),
            None => Ok(result),
        }
    }
}

async fn call_mcp_tool(
    servers: &McpServerPool,
    action: &Action,
    tool: &McpToolRef,
    call: &ToolCall,
) -> Result<ToolText, TaskExit> {
    let arguments = match parse_arguments(call) {
        Ok(arguments) => arguments,
        Err(error) => return Ok(Err(error)),
    };
    match servers.call(tool, arguments, action.function_timeout()).await {
        Ok(returned) => {
            Ok(Ok(truncate_chars(&returned.into_text(), MAX_MCP_RESULT_CHARS).into_owned()))
        }
        Err(McpError::Failed(McpCallFailure { cause, detail, .. })) => Ok(Err(match detail {
            Some(detail) => anyhow!("{cause}: {detail}"),
            None => anyhow!(cause),
        })),
        Err(error) => Err(error.into()),
    }
}
