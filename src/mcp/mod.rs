//! A client of the project's MCP servers. See `docs/mcp.md`.

mod connection;
mod error;
mod server;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
pub(crate) use self::connection::Returned;
pub(crate) use self::error::{McpCallFailure, McpError};
use crate::config::ProjectLocation;
use crate::diagnostic::suggest;
use crate::error::UserError;
use crate::plan::mcp_server::Tool;
use crate::shutdown;
use crate::vendors::ToolSpec;

/// Held while a server starts, so that it starts once. A failed start is not tried again.
type Berth = tokio::sync::Mutex<Option<Result<Arc<Connection>, UserError>>>;

/// The servers of one run. Each starts at its first use.
pub(crate) struct Servers {
    location: ProjectLocation,
    berths: Mutex<HashMap<String, Arc<Berth>>>,
    stop: CancellationToken,
}

impl Servers {
    pub(crate) fn new(location: ProjectLocation, stop: CancellationToken) -> Self {
        Self { location, berths: Mutex::default(), stop }
    }

    fn berths(&self) -> MutexGuard<'_, HashMap<String, Arc<Berth>>> {
        self.berths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The tool as its server describes it.
    pub(crate) async fn spec(&self, tool: &Tool) -> Result<ToolSpec, McpError> {
        Ok(self.reach(tool).await?.1)
    }

    /// A call that has begun is seen through, even if the run is stopped.
    pub(crate) async fn call(
        &self,
        tool: &Tool,
        arguments: Map<String, Value>,
        limit: Duration,
    ) -> Result<Returned, McpError> {
        let (connection, _) = self.reach(tool).await?;
        let failure = match connection.call(&tool.name, arguments, limit).await {
            Ok(returned) => return Ok(returned),
            Err(failure) => failure,
        };
        // The signal that stops agac may have ended the server, or a program that it had started.
        let is_stopped =
            shutdown::is_requested() || connection.is_lost() && shutdown::is_imminent().await;
        Err(if is_stopped { McpError::Stopped } else { McpError::Failed(failure) })
    }

    async fn reach(
        &self,
        Tool { server, name }: &Tool,
    ) -> Result<(Arc<Connection>, ToolSpec), McpError> {
        let berth = self.berths().entry(server.name.clone()).or_default().clone();
        let reached = self.stop.run_until_cancelled(async {
            let mut berth = berth.lock().await;
            berth.take_if(|it| it.as_ref().is_ok_and(|connection| connection.is_lost()));
            match &*berth {
                Some(started) => started.clone(),
                None => {
                    let started = Box::pin(Connection::open(server, &self.location)).await;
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
                    connection.last_words().map(|words| format!("\n{words}")).unwrap_or_default()
                ))
                .with_hint(suggest(
                    name,
                    names,
                    "see the server's manual for its tools",
                )),
            ));
        };
        Ok((connection, spec))
    }

    /// Lets the servers end in good order, and waits for them.
    pub(crate) async fn close(&self) {
        let berths = std::mem::take(&mut *self.berths()).into_values();
        let open =
            berths.filter_map(|it| Arc::into_inner(Arc::into_inner(it)?.into_inner()?.ok()?));
        futures::future::join_all(open.map(Connection::close)).await;
    }
}
