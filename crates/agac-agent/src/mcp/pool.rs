//! Starts a run's MCP servers as they are needed, restarts those that have died or hung, and
//! routes each call of a tool to its server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::shutdown;
use agac_llm::ToolSpec;
use agac_workflow::config::ProjectLocation;
use agac_workflow::plan::mcp_server::{McpServer, McpToolRef};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::connection::McpConnection;
use super::error::McpError;
use super::tool_result::McpToolResult;

/// The result of starting one server, or `None` if it has not been started. The lock is held while
/// the server starts, so that it starts once. A failed start is not tried again.
type ServerSlot = tokio::sync::Mutex<Option<Result<Arc<McpConnection>, UserError>>>;

/// The servers of one run. Each starts at its first use.
pub struct McpServerPool {
    location: ProjectLocation,
    slots: Mutex<HashMap<String, Arc<ServerSlot>>>,
    stop: CancellationToken,
}

impl McpServerPool {
    pub fn new(location: ProjectLocation, stop: CancellationToken) -> Self {
        Self { location, slots: Mutex::default(), stop }
    }

    fn lock_slots(&self) -> MutexGuard<'_, HashMap<String, Arc<ServerSlot>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the tool as its server describes it.
    pub async fn tool_spec(&self, tool: &McpToolRef) -> Result<ToolSpec, McpError> {
        let connection = self.connect(&tool.server).await?;
        find_tool(&connection, tool).cloned()
    }

    /// Calls a tool. A call that has begun is allowed to finish, even if the run is stopped.
    pub async fn call(
        &self,
        tool: &McpToolRef,
        arguments: Map<String, Value>,
        time_limit: Duration,
    ) -> Result<McpToolResult, McpError> {
        let connection = self.connect(&tool.server).await?;
        find_tool(&connection, tool)?;
        let failure = match connection.call(&tool.name, arguments, time_limit).await {
            Ok(result) => return Ok(result),
            Err(failure) => failure,
        };
        // The signal that stops agac may have ended the server, or a program that it had started.
        let is_stopped =
            shutdown::is_requested() || connection.needs_restart() && shutdown::is_imminent().await;
        Err(if is_stopped { McpError::Stopped } else { McpError::Failed(failure) })
    }

    /// Returns a working connection to the server, unless the run is stopped first.
    async fn connect(&self, server: &McpServer) -> Result<Arc<McpConnection>, McpError> {
        let slot = self.lock_slots().entry(server.name.clone()).or_default().clone();
        let started = self.stop.run_until_cancelled(self.start_if_needed(&slot, server)).await;
        let Some(started) = started else { return Err(McpError::Stopped) };
        if self.stop.is_cancelled() || started.is_err() && shutdown::is_imminent().await {
            return Err(McpError::Stopped);
        }
        started.map_err(McpError::Unavailable)
    }

    async fn start_if_needed(
        &self,
        slot: &ServerSlot,
        server: &McpServer,
    ) -> Result<Arc<McpConnection>, UserError> {
        let mut slot = slot.lock().await;
        if matches!(&*slot, Some(Ok(connection)) if connection.needs_restart()) {
            *slot = None;
        }
        if let Some(started) = &*slot {
            return started.clone();
        }
        let started = Box::pin(McpConnection::open(server, &self.location)).await;
        slot.insert(started.map(Arc::new)).clone()
    }

    /// Asks the servers that are not in use to exit, and waits for them.
    pub async fn close(&self) {
        let slots = std::mem::take(&mut *self.lock_slots()).into_values();
        let connections = slots.filter_map(|slot| {
            let connection = Arc::into_inner(slot)?.into_inner()?.ok()?;
            Arc::into_inner(connection)
        });
        futures::future::join_all(connections.map(McpConnection::close)).await;
    }
}

fn find_tool<'a>(
    connection: &'a McpConnection,
    McpToolRef { server, name }: &McpToolRef,
) -> Result<&'a ToolSpec, McpError> {
    connection.tools.iter().find(|spec| spec.name == *name).ok_or_else(|| {
        let output = connection.output_tail().map(|tail| format!("\n{tail}")).unwrap_or_default();
        let message = format!("the MCP server `{}` has no tool `{name}`{output}", server.name);
        let names = connection.tools.iter().map(|spec| spec.name.as_str());
        let hint = unknown_name_hint(name, names, "see the server's manual for its tools");
        McpError::Unavailable(UserError::not_found(message).with_hint(hint))
    })
}
