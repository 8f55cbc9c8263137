//! An agent action's tools, on this machine or on a worker.

use std::cell::{Cell, RefCell};
use std::path::Path;

use anyhow::{Result, anyhow};

use super::Crew;
use super::briefing::DELEGATE;
use crate::actions::away::{arrived, unexpected};
use crate::actions::llm::Task;
use crate::actions::{Exit, Trail};
use crate::agent::{Unattended, arguments, delegation};
use crate::digest::Digest;
use crate::fleet::{Done, Errand, Voucher};
use crate::mcp::{McpError, Servers};
use crate::plan::mcp_server::Tool;
use crate::plan::{Action, Agent};
use crate::shutdown;
use crate::text::clipped;
use crate::vendors::{ToolCall, ToolResult, ToolSpec};
use crate::workers::Fault;

/// The most characters of an MCP tool's result that a model is shown.
const LONGEST_RESULT: usize = 100_000;
const MOVED: &str =
    "its worker was lost, so it went on at another, which may lack the files that it had made";

impl Crew {
    /// All but `output`.
    pub(in crate::actions) async fn tools(
        &self,
        agent: &Agent,
        servers: &Servers,
    ) -> Result<Vec<ToolSpec>, Exit> {
        // Each call is audited, so without that folder the model would pay for refusals.
        if !self.toolbox.tools.is_empty() {
            self.toolbox.home.folder(Path::new(""))?;
        }
        let mut tools = self.toolbox.specs()?;
        tools.extend(self.toolbox.admit(DELEGATE).is_ok().then(delegation::tool));
        for (name, tool) in &agent.mcp_tools {
            tools.push(ToolSpec { name: name.clone(), ..servers.spec(tool).await? });
        }
        Ok(tools)
    }

    pub(in crate::actions) async fn call(
        &self,
        (action, agent): (&Action, &Agent),
        servers: &Servers,
        call: &ToolCall,
    ) -> Result<ToolResult, Exit> {
        match agent.mcp_tools.iter().find(|(name, _)| *name == call.name) {
            Some((_, tool)) => self.guarded(call, mcp(servers, action, tool, call)).await,
            None => match self.toolbox.call(call, &Unattended).await {
                // The signal that stops agac may have ended the command, which the model must not
                // take for its result.
                result if result.is_error && shutdown::is_requested() => Err(Fault::Stopped.into()),
                result => Ok(result),
            },
        }
    }

    /// What ends the task is no result, and must get past the toolbox.
    pub(super) async fn guarded(
        &self,
        call: &ToolCall,
        work: impl Future<Output = Result<Result<String>, Exit>>,
    ) -> Result<ToolResult, Exit> {
        let exit = Cell::new(None);
        let work = async {
            work.await.unwrap_or_else(|why| {
                exit.set(Some(why));
                Err(anyhow!("the work was stopped"))
            })
        };
        let result = self.toolbox.guarded(call, work).await;
        exit.take().map_or(Ok(result), Err)
    }
}

async fn mcp(
    servers: &Servers,
    action: &Action,
    tool: &Tool,
    call: &ToolCall,
) -> Result<Result<String>, Exit> {
    let arguments = match arguments(call) {
        Ok(arguments) => arguments,
        Err(error) => return Ok(Err(error)),
    };
    match servers.call(tool, arguments, action.function_limit()).await {
        Ok(returned) => Ok(Ok(clipped(&returned.into_text(), LONGEST_RESULT).into_owned())),
        Err(McpError::Failed(crate::mcp::McpCallFailure { cause, detail, .. })) => {
            Ok(Err(anyhow!([cause].into_iter().chain(detail).collect::<Vec<_>>().join(": "))))
        }
        Err(fault) => Err(fault.into()),
    }
}

impl<S> Task<'_, S> {
    /// `conversation` is the key of its briefing.
    pub(super) async fn tools(
        &self,
        (agent, crew): (&Agent, &Crew),
        conversation: Digest,
    ) -> Result<Vec<ToolSpec>, Exit> {
        let listed = match self.performer.fleet(self.action) {
            Some(fleet) => {
                arrived(Box::pin(fleet.ask(self.action, conversation, &Errand::Tools)).await)?
            }
            None => None,
        };
        match listed {
            Some((Done::Tools(tools), _)) => Ok(tools),
            Some((other, _)) => Err(unexpected(other)),
            None => crew.tools(agent, self.performer.servers).await,
        }
    }

    /// The voucher is to be kept until the result is stored.
    pub(super) async fn use_tool(
        &self,
        (agent, crew): (&Agent, &Crew),
        (conversation, key): (Digest, Digest),
        call: &ToolCall,
        trail: &RefCell<Trail>,
    ) -> Result<(ToolResult, Option<Voucher>), Exit> {
        let Self { performer, action, job, .. } = self;
        let moved = || trail.borrow_mut().notes.warnings.push(MOVED.into());
        // These two read the run's store, which only the coordinator has.
        let fleet =
            performer.fleet(action).filter(|_| !matches!(&*call.name, "results" | "workflow"));
        let done = match fleet {
            Some(fleet) => {
                let errand = Errand::Tool(call.clone());
                arrived(
                    Box::pin(fleet.ask_the_same(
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
            Some((Done::Result(result), voucher)) => Ok((result, Some(voucher))),
            Some((other, _)) => Err(unexpected(other)),
            None => Ok((crew.call((action, agent), performer.servers, call).await?, None)),
        }
    }
}
