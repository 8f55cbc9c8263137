//! A client of the project's MCP servers. See `docs/reference/mcp.md`.

mod connection;
mod error;
mod server;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use self::connection::McpConnection;
pub(crate) use self::connection::McpToolResult;
pub use self::error::{McpCallFailure, McpError};
use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::shutdown;
use agac_llm::ToolSpec;
use agac_workflow::config::ProjectLocation;
use agac_workflow::plan::mcp_server::McpToolRef;

/// Held while a server starts, so that it starts once. A failed start is not tried again.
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

    /// The tool as its server describes it.
    pub async fn tool_spec(&self, tool: &McpToolRef) -> Result<ToolSpec, McpError> {
        Ok(self.connect_to_tool(tool).await?.1)
    }

    /// A call that has begun is seen through, even if the run is stopped.
    pub async fn call(
        &self,
        tool: &McpToolRef,
        arguments: Map<String, Value>,
        limit: Duration,
    ) -> Result<McpToolResult, McpError> {
        let (connection, _) = self.connect_to_tool(tool).await?;
        let failure = match connection.call(&tool.name, arguments, limit).await {
            Ok(returned) => return Ok(returned),
            Err(failure) => failure,
        };
        // The signal that stops agac may have ended the server, or a program that it had started.
        let is_stopped =
            shutdown::is_requested() || connection.needs_restart() && shutdown::is_imminent().await;
        Err(if is_stopped { McpError::Stopped } else { McpError::Failed(failure) })
    }

    async fn connect_to_tool(
        &self,
        McpToolRef { server, name }: &McpToolRef,
    ) -> Result<(Arc<McpConnection>, ToolSpec), McpError> {
        let berth = self.lock_slots().entry(server.name.clone()).or_default().clone();
        let reached = self.stop.run_until_cancelled(async {
            let mut berth = berth.lock().await;
            berth.take_if(|it| it.as_ref().is_ok_and(|connection| connection.needs_restart()));
            match &*berth {
                Some(started) => started.clone(),
                None => {
                    let started = Box::pin(McpConnection::open(server, &self.location)).await;
                    berth.insert(started.map(Arc::new)).clone()
                }
            }
        });
        let reached =
            reached.await.filter(|_| !self.stop.is_cancelled()).ok_or(McpError::Stopped)?;
        if reached.is_err() && shutdown::is_imminent().await {
            return Err(McpError::Stopped);
        }
        let connection = reached.map_err(McpError::Unavailable)?;
        let Some(spec) = connection.tools.iter().find(|spec| spec.name == *name).cloned() else {
            let names = connection.tools.iter().map(|spec| spec.name.as_str());
            return Err(McpError::Unavailable(
                UserError::not_found(format!(
                    "the MCP server `{}` has no tool `{name}`{}",
                    server.name,
                    connection.output_tail().map(|words| format!("\n{words}")).unwrap_or_default()
                ))
                .with_hint(unknown_name_hint(
                    name,
                    names,
                    "see the server's manual for its tools",
                )),
            ));
        };
        Ok((connection, spec))
    }

    /// Lets the servers end in good order, and waits for them.
    pub async fn close(&self) {
        let berths = std::mem::take(&mut *self.lock_slots()).into_values();
        let open =
            berths.filter_map(|it| Arc::into_inner(Arc::into_inner(it)?.into_inner()?.ok()?));
        futures::future::join_all(open.map(McpConnection::close)).await;
    }
}
