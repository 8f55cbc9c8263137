//! One process of a server, and the session with it.

use std::io;
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ContentBlock,
    Implementation, ProtocolVersion,
};
use rmcp::service::{RunningService, ServiceError};
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::error::McpCallFailure;
use super::server::{self, McpServerSecrets};
use agac_base::child_process::{OutputTail, spawn_group_watcher};
use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};
use agac_llm::ToolSpec;
use agac_workflow::config::ProjectLocation;
use agac_workflow::plan::mcp_server::McpServer;

/// A server may have to install itself first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long it may take to end once its input is closed.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long what it wrote before its end may take to arrive.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_ERROR_CHARS: usize = 4000;

pub(super) struct McpConnection {
    name: String,
    session: RunningService<RoleClient, ClientConfig>,
    pub(super) tools: Vec<ToolSpec>,
    process: McpProcess,
    /// A call has timed out, so the server may be stuck.
    may_be_stuck: AtomicBool,
}

/// Dropping it kills the server, and all that the server started.
struct McpProcess {
    /// How it ended, once it has.
    exit_status: watch::Receiver<Option<String>>,
    output_tail: OutputTail,
    secrets: McpServerSecrets,
    _watcher: Option<Child>,
}

/// What a tool gave, if it was no error.
pub struct McpToolResult {
    structured: Option<Value>,
    texts: Vec<String>,
}

impl McpConnection {
    pub(super) async fn open(
        server: &McpServer,
        location: &ProjectLocation,
    ) -> Result<Self, UserError> {
        let name = server.name.clone();
        let (mut command, filled) = server::command(server, location)?;
        let hint = format!("check `mcp_servers.{name}` in agent_actions.yml");
        let (process, pipes) = McpProcess::spawn(&mut command, filled).map_err(|error| {
            let program = escape_controls(&server.command);
            UserError::environment(format!(
                "cannot start `{program}`, the MCP server `{name}`: {error}"
            ))
            .with_hint(escape_controls(&hint))
        })?;
        let greeting = async {
            let us = Implementation::new("agac", env!("CARGO_PKG_VERSION"));
            let us = ClientConfig::new(ClientCapabilities::default(), us)
                .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
            let session = us.serve(pipes).await?;
            let tools = session.list_all_tools().await?;
            anyhow::Ok((session, tools))
        };
        let why = match timeout(START_TIMEOUT, process.run_until_exit(greeting)).await {
            Ok(Some(Ok((session, tools)))) => {
                let tools = tools.into_iter().map(|tool| ToolSpec {
                    name: tool.name.into(),
                    description: tool.description.unwrap_or_default().into(),
                    parameters: Map::clone(&tool.input_schema).into(),
                });
                let (tools, is_doubted) = (tools.collect(), false.into());
                return Ok(Self { name, session, tools, process, may_be_stuck: is_doubted });
            }
            Ok(Some(Err(error))) => {
                match timeout(OUTPUT_DRAIN_TIMEOUT, process.wait_for_exit()).await {
                    // A server that was sound ends quietly when we hang up on it.
                    Ok(ending) => format!("{ending}; {error}"),
                    Err(_) => error.to_string(),
                }
            }
            Ok(None) => process.wait_for_exit().await,
            Err(_) => format!("it gave no answer within {} s", START_TIMEOUT.as_secs()),
        };
        let words = process.output_tail().map(|words| format!("\n{words}")).unwrap_or_default();
        let why = process.secrets.mask_message(&why);
        let message = format!("the MCP server `{name}` did not start ({why}){words}");
        Err(UserError::environment(escape_controls(&message)).with_hint(escape_controls(&hint)))
    }

    /// Whether later calls need a new process.
    pub(super) fn needs_restart(&self) -> bool {
        self.may_be_stuck.load(Relaxed)
            || self.session.is_transport_closed()
            || self.process.exit_status.borrow().is_some()
    }

    pub(super) fn output_tail(&self) -> Option<String> {
        self.process.output_tail()
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        limit: Duration,
    ) -> Result<McpToolResult, McpCallFailure> {
        let (label, process) = (format!("`{}.{tool}`", self.name), &self.process);
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        // Dropping the call tells the server that it is cancelled.
        let call = process.run_until_exit(self.session.peer().call_tool(request));
        let said = match timeout(limit, call).await {
            Ok(Some(Ok(result))) if result.is_error != Some(true) => {
                let has_content = !result.content.is_empty();
                match McpToolResult::from_call_result(result, &process.secrets) {
                    McpToolResult { structured: None, texts }
                        if has_content && texts.is_empty() =>
                    {
                        "it gave only images or audio, which agac does not keep".into()
                    }
                    returned => return Ok(returned),
                }
            }
            Ok(Some(Ok(result))) => {
                McpToolResult::from_call_result(result, &process.secrets).into_text()
            }
            Ok(Some(Err(ServiceError::McpError(error)))) => error.message.into(),
            Ok(
                None | Some(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))),
            ) => {
                self.may_be_stuck.store(true, Relaxed);
                let ending = timeout(EXIT_GRACE_PERIOD, process.wait_for_exit()).await;
                let ending = ending.unwrap_or_else(|_| "it closed its pipe".into());
                let cause = format!("the server ended during {label} ({ending})");
                return Err(McpCallFailure { cause, detail: process.output_tail(), hint: None });
            }
            Ok(Some(Err(error))) => error.to_string(),
            Err(_) => {
                self.may_be_stuck.store(true, Relaxed);
                let seconds = limit.as_secs_f64();
                return Err(McpCallFailure {
                    cause: format!("{label} did not return within {seconds} s"),
                    detail: None,
                    hint: Some("raise `timeout` on the action if it needs longer".into()),
                });
            }
        };
        let said = process.secrets.mask_message(&said);
        Err(McpCallFailure {
            cause: format!("{label} reported an error"),
            detail: Some(truncate_chars(&said, MAX_ERROR_CHARS).into_owned()),
            hint: None,
        })
    }

    pub(super) async fn close(self) {
        let Self { session, process, .. } = self;
        // If that takes too long, it is killed.
        let _ = timeout(EXIT_GRACE_PERIOD, async {
            (session.cancel().await, process.wait_for_exit().await)
        })
        .await;
    }
}

impl McpProcess {
    fn spawn(
        command: &mut Command,
        filled: McpServerSecrets,
    ) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it, so the call in flight can finish.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.kill_on_drop(true).spawn()?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let (pipes, printed) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        // That fails if the server is gone already, which the greeting will show.
        let _watcher = spawn_group_watcher(&child).unwrap_or_default();
        // Servers log freely, so what they print is shown only to explain a fault.
        let (last_words, relay) = OutputTail::spawn_reader(printed, |_| {});
        let (sender, ending) = watch::channel(None);
        tokio::spawn(async move {
            let status = tokio::select! {
                status = child.wait() => status,
                () = sender.closed() => return,
            };
            // A process that it started may keep the pipe open.
            let _ = timeout(OUTPUT_DRAIN_TIMEOUT, relay).await;
            sender.send_replace(Some(status.map_or_else(|it| it.to_string(), |it| it.to_string())));
        });
        Ok((
            Self { exit_status: ending, output_tail: last_words, secrets: filled, _watcher },
            pipes,
        ))
    }

    async fn wait_for_exit(&self) -> String {
        let mut ending = self.exit_status.clone();
        let ending = ending.wait_for(Option::is_some).await;
        ending.ok().and_then(|it| it.clone()).unwrap_or_default()
    }

    async fn run_until_exit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let silence = async {
            self.wait_for_exit().await;
            tokio::time::sleep(OUTPUT_DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = silence => None,
        }
    }

    fn output_tail(&self) -> Option<String> {
        Some(escape_controls(&self.secrets.mask_message(&self.output_tail.text()?)).into_owned())
    }
}

impl McpToolResult {
    fn from_call_result(result: CallToolResult, filled: &McpServerSecrets) -> Self {
        let texts = result.content.into_iter().filter_map(|block| {
            let mut text = Value::from(match block {
                ContentBlock::Text(text) => text.text,
                ContentBlock::Resource(resource) => resource.get_text(),
                ContentBlock::ResourceLink(link) => link.uri,
                _ => return None,
            });
            filled.mask_result(&mut text);
            text.as_str().map(str::to_owned)
        });
        let mut structured = result.structured_content.filter(|value| !value.is_null());
        structured.iter_mut().for_each(|value| filled.mask_result(value));
        Self { structured, texts: texts.collect() }
    }

    /// For a record: the structured content, else a JSON object in the text, else the text.
    pub fn into_output(self) -> Value {
        let object = |text: &String| serde_json::from_str(text).ok().map(Value::Object);
        match (self.structured, &self.texts[..]) {
            (Some(object @ Value::Object(_)), _) => object,
            (Some(other), _) => json!({ "result": other }),
            // Several objects are a list, of which none may be lost.
            (None, texts) => match texts.iter().filter_map(object).collect::<Vec<_>>() {
                objects if objects.len() > 1 => json!({ "result": objects }),
                mut objects => objects.pop().unwrap_or_else(|| json!({"result": texts.join("\n")})),
            },
        }
    }

    /// For a model.
    pub fn into_text(self) -> String {
        match self.structured.filter(|_| self.texts.is_empty()) {
            Some(value) => value.to_string(),
            None => self.texts.join("\n"),
        }
    }
}
