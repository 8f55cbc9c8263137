//! The `list_remote_nodes` and `remote_agent` tools. A node is an `agac ui` server on another
//! machine. `remote_agent` opens a chat session there through the same HTTP routes as the web UI,
//! sends one message, and waits for the answer.

use std::time::Duration;

use agac_base::diagnostic::unknown_name_hint;
use agac_base::environment::Environment;
use agac_base::http_client;
use agac_base::text::truncate_chars;
use anyhow::{Context, Result, anyhow, bail};
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt, stream};
use reqwest::{Method, Response, Url, redirect};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Toolbox;
use crate::user_settings::RemoteNode;

const MAX_ANSWER_CHARS: usize = 10_000;
/// The maximum that is read of one response or event stream.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const MAX_ATTEMPTS: u32 = 3;
const MAX_ERROR_CHARS: usize = 500;
/// The maximum that is quoted of a command or path for which the node needed approval.
const MAX_SUBJECT_CHARS: usize = 200;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait after a failed attempt is this, times the attempt's number.
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// The wait before an event stream that broke off is opened again.
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

pub(crate) fn list_nodes(toolbox: &Toolbox) -> Result<String> {
    let names = toolbox.user_settings.nodes()?.into_iter().map(|node| node.name);
    Ok(names.collect::<Value>().to_string())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoteAgentToolArgs {
    node: String,
    message: String,
}

pub(crate) async fn ask_node(toolbox: &Toolbox, arguments: RemoteAgentToolArgs) -> Result<String> {
    let nodes = toolbox.user_settings.nodes()?;
    let name = &arguments.node;
    let node = nodes.iter().find(|node| node.name == *name).with_context(|| {
        let names = nodes.iter().map(|node| node.name.as_str());
        let hint = unknown_name_hint(name, names, "try `list_remote_nodes`");
        format!("there is no node `{name}`; {hint}")
    })?;
    let session = RemoteNodeSession::new(node, &toolbox.location.environment)?;
    let message = toolbox.mask.apply(&arguments.message);
    let answer = tokio::select! {
        answer = session.ask(&message) => answer,
        () = sleep(Duration::from_secs(node.timeout)) => {
            Err(anyhow!("no answer within {} s, so its work was cancelled", node.timeout))
        }
        () = toolbox.stop.cancelled() => Err(anyhow!("it was stopped")),
    };
    if answer.is_err() {
        session.cancel().await;
    }
    answer.with_context(|| format!("the node `{name}`"))
}

/// One chat session on a node. The client chooses the session's id, so any request may safely be
/// repeated.
struct RemoteNodeSession<'a> {
    node: &'a RemoteNode,
    origin: String,
    client: reqwest::Client,
    id: String,
}

impl<'a> RemoteNodeSession<'a> {
    fn new(node: &'a RemoteNode, environment: &Environment) -> Result<Self> {
        let url = Url::parse(&node.url)?;
        // The settings allow plain HTTP only for loopback addresses, so `http` means a local node.
        let client = if url.scheme() == "http" {
            http_client::local_builder()
        } else {
            http_client::builder(environment)?
        };
        Ok(Self {
            node,
            origin: url.origin().ascii_serialization(),
            client: client
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .build()?,
            id: format!("remote-{:032x}", fastrand::u128(..)),
        })
    }

    fn build_request(
        &self,
        method: Method,
        path: String,
        body: Option<&Value>,
    ) -> reqwest::RequestBuilder {
        let url = format!("{}/api/assistant/sessions{path}", self.origin);
        let request = self.client.request(method, url).bearer_auth(&self.node.token);
        let request = request.header("origin", &self.origin);
        match body {
            Some(body) => request.header("content-type", "application/json").body(body.to_string()),
            None => request,
        }
    }

    /// Sends a request, and tries again after a network or server error. Any error status fails.
    async fn send_with_retries(
        &self,
        method: Method,
        path: String,
        body: Option<&Value>,
    ) -> Result<Response> {
        let mut attempt = 1;
        let response = loop {
            match self.build_request(method.clone(), path.clone(), body).send().await {
                Ok(response) if attempt == MAX_ATTEMPTS || !response.status().is_server_error() => {
                    break response;
                }
                Err(error) if attempt == MAX_ATTEMPTS => {
                    return Err(error.without_url()).context("cannot reach it");
                }
                _ => sleep(RETRY_DELAY * attempt).await,
            }
            attempt += 1;
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // The body only adds detail to the error, so an unreadable one is treated as empty.
        let body = body_chunks(response).filter_map(async |chunk| chunk.ok()).concat().await;
        let body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let message = body["error"]["message"].as_str().unwrap_or_default();
        bail!("it answers {status}. {}", truncate_chars(message, MAX_ERROR_CHARS))
    }

    /// Creates the session, sends the message, and follows the events until the work is done.
    async fn ask(&self, message: &str) -> Result<String> {
        let id = &self.id;
        self.send_with_retries(Method::POST, String::new(), Some(&json!({"id": id}))).await?;
        let body = json!({"id": id, "text": message});
        self.send_with_retries(Method::POST, format!("/{id}/messages"), Some(&body)).await?;
        let mut progress = RemoteProgress::default();
        loop {
            let path = format!("/{id}/events?after={}", progress.last_seq);
            let response = self.send_with_retries(Method::GET, path, None).await?;
            let mut events = Box::pin(body_chunks(response).eventsource());
            while let Some(Ok(event)) = events.next().await {
                // An event that is not JSON becomes null, which is ignored.
                let entry: Value = serde_json::from_str(&event.data).unwrap_or_default();
                if entry["type"] == "done" {
                    return progress.into_answer(&entry);
                }
                progress.add_entry(&entry);
            }
            sleep(RECONNECT_DELAY).await;
        }
    }

    /// Asks the node to stop. A failure is ignored: the node may be unreachable, and the caller
    /// already has an error to report.
    async fn cancel(&self) {
        let path = format!("/{}/cancel", self.id);
        let request = self.build_request(Method::POST, path, Some(&json!({})));
        let _ = timeout(CANCEL_TIMEOUT, request.send()).await;
    }
}

/// The state collected from a remote session's events so far.
#[derive(Default)]
struct RemoteProgress {
    /// The number of the last entry, after which a new stream resumes.
    last_seq: u64,
    latest_reply: String,
    /// A line for each approval that the node needed. Nobody is asked there, so all are rejected.
    rejections: String,
}

impl RemoteProgress {
    fn add_entry(&mut self, entry: &Value) {
        let text = |key: &str| entry[key].as_str();
        self.last_seq = entry["seq"].as_u64().unwrap_or(self.last_seq);
        match text("type") {
            Some("reply") => self.latest_reply = text("text").unwrap_or_default().into(),
            Some("approval") if self.rejections.len() < MAX_ANSWER_CHARS => {
                let subject = text("command").or(text("path")).unwrap_or_default();
                let subject = truncate_chars(subject, MAX_SUBJECT_CHARS);
                self.rejections +=
                    &format!("\n[The node needed approval for `{subject}`, which was rejected.]");
            }
            _ => {}
        }
    }

    /// Builds the tool's result, given the `done` entry that ends the work.
    fn into_answer(self, done: &Value) -> Result<String> {
        let Self { latest_reply, rejections, .. } = self;
        if let Some(error) = done["error"].as_str() {
            bail!("{}{rejections}", truncate_chars(error, MAX_ANSWER_CHARS));
        }
        if done["stopped"] == true {
            bail!("its work was stopped there");
        }
        Ok(format!("{}{rejections}", truncate_chars(&latest_reply, MAX_ANSWER_CHARS)))
    }
}

/// Streams a response's body, and ends early after [`MAX_RESPONSE_BYTES`].
fn body_chunks(response: Response) -> impl Stream<Item = reqwest::Result<Vec<u8>>> {
    stream::try_unfold((response, 0), async |(mut response, bytes_read)| {
        match response.chunk().await? {
            Some(chunk) if bytes_read < MAX_RESPONSE_BYTES => {
                Ok(Some((chunk.to_vec(), (response, bytes_read + chunk.len()))))
            }
            _ => Ok(None),
        }
    })
}
