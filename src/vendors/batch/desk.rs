//! The exchanges with one model's batch service.

use std::time::Duration;

use jiff::SignedDuration;
use reqwest::header::CONTENT_TYPE;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::ledger::Batch;
use super::openai::CROWDED;
use super::parcel::Parcel;
use super::protocol::{self, End, Job, Protocol, name};
use crate::environment::Environment;
use crate::vendors::delivery::Failure;
use crate::vendors::http::{self, DEFAULT_TIMEOUT, Response};
use crate::vendors::remote::Remote;
use crate::vendors::{Client, Fault, Halt, Model};

/// Gemini's status holds all the results.
const LARGEST_REPLY: usize = 1 << 30;
/// How far this machine's clock may be ahead of the vendor's.
const SKEW: SignedDuration = SignedDuration::from_mins(10);
const MOST_PAGES: usize = 50;
/// How often an upload that the vendor is still importing is asked about.
const IMPORT_LOOKS: u32 = 12;

pub(crate) struct Desk {
    pub(super) client: Client,
    pub(super) protocol: &'static dyn Protocol,
}

/// What came of asking for a batch to be created.
pub(crate) enum Creation {
    Made(String),
    TooLarge,
    Crowded(String),
    /// It may exist all the same. `denied`: the vendor itself answered, with an error.
    Unsure {
        reason: String,
        denied: bool,
    },
}

/// What the vendor's list says of a batch whose creation was not confirmed.
pub(crate) enum Search {
    Found {
        id: String,
        guessed: bool,
    },
    Absent,
    /// There is no such list.
    Unknown,
}

impl Desk {
    pub(crate) fn new(client: Client) -> Self {
        Self { protocol: protocol::of(client.model().vendor), client }
    }

    pub(crate) fn model(&self) -> &Model {
        self.client.model()
    }

    /// An empty parcel, which takes at most so many requests.
    pub(crate) fn parcel(&self, requests: usize) -> Parcel {
        let (own, (most_requests, most_bytes)) = (self.model().batching, self.protocol.limits());
        let requests = own.max_requests.unwrap_or(usize::MAX).min(most_requests).min(requests);
        Parcel::new(self.protocol, (requests, own.max_bytes.unwrap_or(usize::MAX).min(most_bytes)))
    }

    /// The wait after so many disappointments in a row.
    pub(crate) fn pause(&self, count: u32) -> Duration {
        self.model().retry.backoff(count)
    }

    /// Gives the file's id, or `None` where requests are sent inline. Repeating it costs nothing.
    pub(crate) async fn upload(
        &self,
        parcel: &Parcel,
        text: &Bytes,
    ) -> Result<Result<Option<String>, Creation>, Fault> {
        let Some(remote) = self.client.remote().filter(|_| parcel.is_file) else {
            return Ok(Ok(None));
        };
        let send = || async {
            let file = Part::stream_with_length(text.clone(), text.len() as u64);
            let file = file.file_name(format!("{}.jsonl", parcel.label));
            let file = file.mime_str("application/octet-stream").expect("the type is well-formed");
            let form = Form::new().text("purpose", "batch").part("file", file);
            let request = remote.builder(Method::POST, remote.server.url("/files")).await?;
            let response = Self::exchange(remote, request.multipart(form)).await?;
            match response.status.as_u16() {
                200..300 => parse(&response.body).map(Some),
                413 => Ok(None),
                404 | 405 => Err(no_service(remote)),
                _ => Err(remote.failure(&response)),
            }
        };
        let Some(mut file) = self.client.persist(send).await? else {
            return Ok(Err(Creation::TooLarge));
        };
        let id = name(&file["id"]).ok_or(Fault::Rejected("the upload was given no id".into()))?;
        // Azure takes no batch of a file that it is still importing.
        for look in 1..=IMPORT_LOOKS {
            if file["status"] != "pending" && file["status"] != "running" {
                break;
            }
            self.client.sleep(self.pause(look)).await?;
            file = self.fetch(Method::GET, &format!("/files/{id}")).await?;
        }
        Ok(Ok(Some(id)))
    }

    /// Asks again only when the batch was certainly not made. An error also means that it was not.
    pub(crate) async fn create(&self, batch: &Batch, text: &Bytes) -> Result<Creation, Fault> {
        let Some(remote) = self.client.remote() else {
            return Ok(Creation::Made(batch.label.replace("agac-", "fake_")));
        };
        let online = remote.service.protocol.path(&remote.model, &remote.server);
        let url = remote.server.url(&self.protocol.creation_path(&online));
        let from_file = |file| self.protocol.creation(&remote.model.name, &batch.label, file);
        let body = batch.input_file.as_deref().map(|file| from_file(file).to_string().into());
        let body = body.unwrap_or_else(|| text.clone());
        let send = || async {
            let request = remote.builder(Method::POST, url.clone()).await?;
            let request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            let response = match http::exchange(&remote.server, request, DEFAULT_TIMEOUT).await {
                Ok(response) => response,
                Err(
                    Failure::Transient { reason, .. } | Failure::Final(Fault::Rejected(reason)),
                ) => {
                    return Ok(Creation::Unsure { reason, denied: false });
                }
                Err(failure) => return Err(passing(failure)),
            };
            let (status, said) =
                (response.status.as_u16(), String::from_utf8_lossy(&response.body));
            if response.status.is_success() {
                let job = parse(&response.body).ok().and_then(|reply| self.protocol.job(reply));
                let unsure = Creation::Unsure { reason: NOT_A_BATCH.into(), denied: false };
                return Ok(job.map_or(unsure, |job| Creation::Made(job.id)));
            }
            let is_about_file = batch.input_file.is_some() && said.to_lowercase().contains("file");
            match (status, remote.failure(&response)) {
                (413, _) => Ok(Creation::TooLarge),
                (
                    _,
                    Failure::Final(Fault::Rejected(reason)) | Failure::RateLimited { reason, .. },
                ) if said.contains(CROWDED) => Ok(Creation::Crowded(reason)),
                // The upload has not reached this part of the service yet.
                (400 | 404, Failure::Final(Fault::Rejected(reason))) if is_about_file => {
                    Err(Failure::transient(reason))
                }
                (_, Failure::Transient { reason, .. }) => {
                    Ok(Creation::Unsure { reason, denied: !matches!(status, 408 | 502 | 504) })
                }
                (_, failure) => Err(failure),
            }
        };
        self.client.persist(send).await
    }

    /// `taken` are the ids of batches that are known to be others.
    pub(crate) async fn search(&self, batch: &Batch, taken: &[String]) -> Result<Search, Fault> {
        let Some(remote) = self.client.remote() else { return Ok(Search::Absent) };
        let (mut previous, mut likeliest) = (None, None::<(SignedDuration, String)>);
        for index in 0.. {
            let Some(query) = self.protocol.page(index, previous.as_ref()) else { break };
            let list = || async {
                let url = remote.server.url(self.protocol.path());
                let request = remote.builder(Method::GET, url).await?.query(&query);
                let response = Self::exchange(remote, request).await?;
                match response.status.as_u16() {
                    200..300 => parse(&response.body).map(Some),
                    403..=405 | 501 => Ok(None),
                    _ => Err(remote.failure(&response)),
                }
            };
            let Some(page) = self.client.persist(list).await?.filter(|_| index < MOST_PAGES) else {
                return Ok(Search::Unknown);
            };
            let listed = page[self.protocol.listed()].as_array().into_iter().flatten();
            let mut is_recent = false;
            for job in listed.filter_map(|reply| self.protocol.job(reply.clone())) {
                let has_file = job.input_file.is_some() && job.input_file == batch.input_file;
                if has_file || job.label.as_ref() == Some(&batch.label) {
                    return Ok(Search::Found { id: job.id, guessed: false });
                }
                let later = job.created_at.map(|at| at.duration_since(batch.sent()));
                let Some(later) = later.or(Some(SKEW)).filter(|later| *later >= -SKEW) else {
                    continue;
                };
                is_recent = true;
                let is_nameless = job.label.is_none() && job.input_file.is_none();
                if is_nameless && job.total == batch.requests as u64 && !taken.contains(&job.id) {
                    likeliest = likeliest.into_iter().chain([(later.abs(), job.id)]).min();
                }
            }
            if !is_recent {
                break;
            }
            previous = Some(page);
        }
        Ok(likeliest.map_or(Search::Absent, |(_, id)| Search::Found { id, guessed: true }))
    }

    pub(crate) async fn look(&self, batch: &Batch) -> Result<Job, Fault> {
        if self.client.remote().is_none() {
            return Ok(fake_job(batch, &self.client.model().environment));
        }
        let path = format!("{}/{}", self.protocol.path(), batch.name());
        let job = self.protocol.job(self.fetch(Method::GET, &path).await?);
        job.ok_or_else(|| Fault::Exhausted(NOT_A_BATCH.into()))
    }

    pub(crate) async fn cancel(&self, batch: &Batch) -> Result<(), Fault> {
        if batch.guessed || batch.id.is_none() {
            return Err(Fault::Rejected("the vendor has not confirmed which batch it is".into()));
        }
        self.fetch(Method::POST, &self.protocol.cancel_path(batch.name())).await.map(drop)
    }

    async fn fetch(&self, method: Method, path: &str) -> Result<Value, Fault> {
        let Some(remote) = self.client.remote() else {
            return Err(Fault::Rejected("the fake vendor has no service to ask".into()));
        };
        let send = || async {
            let response = Self::whole(remote, self.open(method.clone(), path).await?).await?;
            if response.body.is_empty() { Ok(Value::Null) } else { parse(&response.body) }
        };
        self.client.persist(send).await
    }

    /// A successful reply, up to its headers. What was just made may not be found at first.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
    ) -> Result<reqwest::Response, Failure> {
        let remote =
            self.client.remote().ok_or_else(|| Failure::transient("there is no server"))?;
        let is_post = method == Method::POST;
        let request = remote.builder(method, remote.server.url(path)).await?;
        // Google refuses a POST that states no length.
        let request = if is_post { request.header("content-length", 0) } else { request };
        let response = Self::send(remote, request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let response = Self::whole(remote, response).await?;
        Err(match remote.failure(&response) {
            Failure::Final(Fault::Rejected(reason)) if response.status == 404 => {
                Failure::transient(reason)
            }
            failure => failure,
        })
    }

    async fn exchange(remote: &Remote, request: RequestBuilder) -> Result<Response, Failure> {
        Self::whole(remote, Self::send(remote, request).await?).await
    }

    async fn send(remote: &Remote, request: RequestBuilder) -> Result<reqwest::Response, Failure> {
        Self::within(remote, request.send()).await
    }

    async fn whole(remote: &Remote, mut response: reqwest::Response) -> Result<Response, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = Self::within(remote, response.chunk()).await? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                return Err(Failure::Final(Fault::Rejected(
                    "the reply is larger than 1 GiB".into(),
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(response.headers_mut());
        Ok(Response { status: response.status(), headers, body })
    }

    /// One step of an exchange. `request_timeout` is for online calls, which are far smaller.
    pub(super) async fn within<T>(
        remote: &Remote,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let result = tokio::time::timeout(DEFAULT_TIMEOUT, step).await;
        let result = result.map_err(|_| Failure::transient("the server fell silent"))?;
        result.map_err(|error| passing(http::classify(&remote.server, error)))
    }
}

const NOT_A_BATCH: &str = "the server's reply does not describe a batch";

fn parse(body: &[u8]) -> Result<Value, Failure> {
    serde_json::from_slice(body).map_err(|_| Failure::transient("the server's reply is not JSON"))
}

/// A wait of hours has to outlast a network that is down for a while.
fn passing(failure: Failure) -> Failure {
    match failure {
        Failure::Unreachable(halt) => Failure::transient(halt.message),
        failure => failure,
    }
}

fn no_service(remote: &Remote) -> Failure {
    let message = format!("{} has no batch service", remote.server.name());
    let hint = format!("use `run_mode: online`, or check `{}`", remote.server.setting);
    Halt::misconfigured(message, hint).into()
}

/// The fake vendor's batch is finished at the first look, unless the environment slows it down.
fn fake_job(batch: &Batch, environment: &Environment) -> Job {
    let setting =
        |name| environment.trimmed(name).and_then(|value| value.parse().ok()).unwrap_or(0.0);
    let is_due = batch.looks as f64 + 1.0 >= setting("AGAC_BATCH_POLLS_UNTIL_COMPLETE")
        && batch.age().as_secs_f64() >= setting("AGAC_BATCH_COMPLETE_AFTER_SECONDS");
    Job {
        status: if is_due { "completed" } else { "in_progress" }.into(),
        end: is_due.then_some(End::Completed),
        ..Job::default()
    }
}
