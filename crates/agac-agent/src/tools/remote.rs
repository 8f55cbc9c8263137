//! `list_remote_nodes` and `remote_agent`, which uses another `agac ui` as its page would.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt, stream};
use reqwest::{Method, Response, Url, redirect};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Toolbox;
use crate::user_settings::RemoteNode;
use agac_base::diagnostic::unknown_name_hint;
use agac_base::environment::Environment;
use agac_base::http_client;
use agac_base::text::truncate_chars;

const MAX_ANSWER_CHARS: usize = 10_000;
/// The most that is read of one reply or stream.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const MAX_ATTEMPTS: u32 = 3;
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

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
    let (nodes, name) = (toolbox.user_settings.nodes()?, &arguments.node);
    let node = nodes.iter().find(|node| node.name == *name).with_context(|| {
        let hint =
            unknown_name_hint(name, nodes.iter().map(|it| &*it.name), "try `list_remote_nodes`");
        format!("there is no node `{name}`; {hint}")
    })?;
    let (visit, message) = (
        RemoteNodeSession::new(node, &toolbox.location.environment)?,
        toolbox.mask.apply(&arguments.message),
    );
    let answer = tokio::select! {
        answer = visit.ask(&message) => answer,
        () = sleep(Duration::from_secs(node.timeout)) => {
            Err(anyhow!("no answer within {} s, so its work was cancelled", node.timeout))
        }
        () = toolbox.stop.cancelled() => Err(anyhow!("it was stopped")),
    };
    if answer.is_err() {
        // It may be out of reach, which the error then says.
        let cancel = visit
            .build_request(Method::POST, format!("/{}/cancel", visit.id), Some(&json!({})))
            .send();
        let _ = timeout(SHORT_TIMEOUT, cancel).await;
    }
    answer.with_context(|| format!("the node `{name}`"))
}

/// One session on a node. Its id is ours, so any request may be repeated.
struct RemoteNodeSession<'a> {
    node: &'a RemoteNode,
    origin: String,
    client: reqwest::Client,
    id: String,
}

impl<'a> RemoteNodeSession<'a> {
    fn new(node: &'a RemoteNode, environment: &Environment) -> Result<Self> {
        let url = Url::parse(&node.url)?;
        // The settings take plain HTTP only on loopback.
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
                .connect_timeout(SHORT_TIMEOUT)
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
                _ => sleep(Duration::from_millis(250) * attempt).await,
            }
            attempt += 1;
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = body_chunks(response).filter_map(async |it| it.ok()).concat().await;
        let reason = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        bail!(
            "it answers {status}. {}",
            truncate_chars(reason["error"]["message"].as_str().unwrap_or_default(), 500)
        )
    }

    async fn ask(&self, message: &str) -> Result<String> {
        let id = &self.id;
        self.send_with_retries(Method::POST, String::new(), Some(&json!({"id": id}))).await?;
        let post = json!({"id": id, "text": message});
        self.send_with_retries(Method::POST, format!("/{id}/messages"), Some(&post)).await?;
        let (mut after, mut answer, mut rejected) = (0, String::new(), String::new());
        loop {
            let events =
                self.send_with_retries(Method::GET, format!("/{id}/events?after={after}"), None);
            let mut events = Box::pin(body_chunks(events.await?).eventsource());
            while let Some(Ok(event)) = events.next().await {
                let entry: Value = serde_json::from_str(&event.data).unwrap_or_default();
                let text = |key: &str| entry[key].as_str();
                after = entry["seq"].as_u64().unwrap_or(after);
                match text("type") {
                    Some("reply") => answer = text("text").unwrap_or_default().into(),
                    Some("approval") if rejected.len() < MAX_ANSWER_CHARS => {
                        let what = truncate_chars(
                            text("command").or(text("path")).unwrap_or_default(),
                            200,
                        );
                        rejected += &format!(
                            "\n[The node needed approval for `{what}`, which was rejected.]"
                        );
                    }
                    Some("done") => match text("error") {
                        Some(error) => {
                            bail!("{}{rejected}", truncate_chars(error, MAX_ANSWER_CHARS))
                        }
                        None if entry["stopped"] == true => bail!("its work was stopped there"),
                        None => {
                            return Ok(format!(
                                "{}{rejected}",
                                truncate_chars(&answer, MAX_ANSWER_CHARS)
                            ));
                        }
                    },
                    _ => {}
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}

fn body_chunks(response: Response) -> impl Stream<Item = reqwest::Result<Vec<u8>>> {
    stream::try_unfold((response, 0), async |(mut response, read)| {
        let chunk = response.chunk().await?.filter(|_| read < MAX_RESPONSE_BYTES);
        Ok(chunk.map(|chunk| (chunk.to_vec(), (response, read + chunk.len()))))
    })
}
