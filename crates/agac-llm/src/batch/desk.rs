//! The exchanges with one model's batch service.

use std::time::Duration;

use jiff::SignedDuration;
use reqwest::header::CONTENT_TYPE;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::ledger::Batch;
use super::openai::QUEUE_FULL_CODE;
use super::parcel::BatchPayload;
use super::protocol::{self, BatchFinalStatus, BatchJob, BatchProtocol, parse_id};
use crate::delivery::AttemptError;
use crate::http::{self, DEFAULT_TIMEOUT, VendorResponse};
use crate::remote::HostedModel;
use crate::{CallError, FatalError, Model, ModelClient};
use agac_base::environment::Environment;

/// Gemini's status holds all the results.
const MAX_REPLY_BYTES: usize = 1 << 30;
/// How far this machine's clock may be ahead of the vendor's.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);
const MAX_LIST_PAGES: usize = 50;
/// How often an upload that the vendor is still importing is asked about.
const MAX_IMPORT_POLLS: u32 = 12;

pub struct BatchClient {
    pub(super) client: ModelClient,
    pub(super) protocol: &'static dyn BatchProtocol,
}

/// What came of asking for a batch to be created.
pub enum BatchCreation {
    Created(String),
    TooLarge,
    QueueFull(String),
    /// It may exist all the same. `denied`: the vendor itself answered, with an error.
    Unconfirmed {
        reason: String,
        denied: bool,
    },
}

/// What the vendor's list says of a batch whose creation was not confirmed.
pub enum BatchSearchResult {
    Found {
        id: String,
        guessed: bool,
    },
    NotFound,
    /// There is no such list.
    Unknown,
}

impl BatchClient {
    pub fn new(client: ModelClient) -> Self {
        Self { protocol: protocol::for_vendor(client.model().vendor), client }
    }

    pub fn model(&self) -> &Model {
        self.client.model()
    }

    /// An empty parcel, which takes at most so many requests.
    pub fn new_payload(&self, requests: usize) -> BatchPayload {
        let (own, (most_requests, most_bytes)) = (self.model().batching, self.protocol.limits());
        let requests = own.max_requests.unwrap_or(usize::MAX).min(most_requests).min(requests);
        BatchPayload::new(
            self.protocol,
            (requests, own.max_bytes.unwrap_or(usize::MAX).min(most_bytes)),
        )
    }

    /// The wait after so many disappointments in a row.
    pub fn backoff(&self, count: u32) -> Duration {
        self.model().retry.backoff(count)
    }

    /// Gives the file's id, or `None` where requests are sent inline. Repeating it costs nothing.
    pub async fn upload(
        &self,
        parcel: &BatchPayload,
        text: &Bytes,
    ) -> Result<Result<Option<String>, BatchCreation>, CallError> {
        let Some(remote) = self.client.hosted_model().filter(|_| parcel.is_file) else {
            return Ok(Ok(None));
        };
        let send = || async {
            let file = Part::stream_with_length(text.clone(), text.len() as u64);
            let file = file.file_name(format!("{}.jsonl", parcel.label));
            let file = file.mime_str("application/octet-stream").expect("the type is well-formed");
            let form = Form::new().text("purpose", "batch").part("file", file);
            let request = remote.request_builder(Method::POST, remote.server.url("/files")).await?;
            let response = Self::send_and_read(remote, request.multipart(form)).await?;
            match response.status.as_u16() {
                200..300 => parse_json(&response.body).map(Some),
                413 => Ok(None),
                404 | 405 => Err(no_batch_service_error(remote)),
                _ => Err(remote.parse_account_error(&response)),
            }
        };
        let Some(mut file) = self.client.with_retries(send).await? else {
            return Ok(Err(BatchCreation::TooLarge));
        };
        let id = parse_id(&file["id"])
            .ok_or(CallError::Rejected("the upload was given no id".into()))?;
        // Azure takes no batch of a file that it is still importing.
        for look in 1..=MAX_IMPORT_POLLS {
            if file["status"] != "pending" && file["status"] != "running" {
                break;
            }
            self.client.sleep(self.backoff(look)).await?;
            file = self.fetch_json(Method::GET, &format!("/files/{id}")).await?;
        }
        Ok(Ok(Some(id)))
    }

    /// Asks again only when the batch was certainly not made. An error also means that it was not.
    pub async fn create(&self, batch: &Batch, text: &Bytes) -> Result<BatchCreation, CallError> {
        let Some(remote) = self.client.hosted_model() else {
            return Ok(BatchCreation::Created(batch.label.replace("agac-", "fake_")));
        };
        let online = remote.service.protocol.call_path(&remote.model, &remote.server);
        let url = remote.server.url(&self.protocol.creation_path(&online));
        let from_file = |file| self.protocol.creation_body(&remote.model.name, &batch.label, file);
        let body = batch.input_file.as_deref().map(|file| from_file(file).to_string().into());
        let body = body.unwrap_or_else(|| text.clone());
        let send = || async {
            let request = remote.request_builder(Method::POST, url.clone()).await?;
            let request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            let response = match http::send_and_read(&remote.server, request, DEFAULT_TIMEOUT).await
            {
                Ok(response) => response,
                Err(
                    AttemptError::Transient { reason, .. }
                    | AttemptError::Final(CallError::Rejected(reason)),
                ) => {
                    return Ok(BatchCreation::Unconfirmed { reason, denied: false });
                }
                Err(failure) => return Err(unreachable_as_transient(failure)),
            };
            let (status, said) =
                (response.status.as_u16(), String::from_utf8_lossy(&response.body));
            if response.status.is_success() {
                let job = parse_json(&response.body)
                    .ok()
                    .and_then(|reply| self.protocol.parse_job(reply));
                let unsure =
                    BatchCreation::Unconfirmed { reason: NOT_A_BATCH.into(), denied: false };
                return Ok(job.map_or(unsure, |job| BatchCreation::Created(job.id)));
            }
            let is_about_file = batch.input_file.is_some() && said.to_lowercase().contains("file");
            match (status, remote.parse_account_error(&response)) {
                (413, _) => Ok(BatchCreation::TooLarge),
                (
                    _,
                    AttemptError::Final(CallError::Rejected(reason))
                    | AttemptError::RateLimited { reason, .. },
                ) if said.contains(QUEUE_FULL_CODE) => Ok(BatchCreation::QueueFull(reason)),
                // The upload has not reached this part of the service yet.
                (400 | 404, AttemptError::Final(CallError::Rejected(reason))) if is_about_file => {
                    Err(AttemptError::transient(reason))
                }
                (_, AttemptError::Transient { reason, .. }) => Ok(BatchCreation::Unconfirmed {
                    reason,
                    denied: !matches!(status, 408 | 502 | 504),
                }),
                (_, failure) => Err(failure),
            }
        };
        self.client.with_retries(send).await
    }

    /// `taken` are the ids of batches that are known to be others.
    pub async fn find_unconfirmed(
        &self,
        batch: &Batch,
        taken: &[String],
    ) -> Result<BatchSearchResult, CallError> {
        let Some(remote) = self.client.hosted_model() else {
            return Ok(BatchSearchResult::NotFound);
        };
        let (mut previous, mut likeliest) = (None, None::<(SignedDuration, String)>);
        for index in 0.. {
            let Some(query) = self.protocol.page_query(index, previous.as_ref()) else { break };
            let list = || async {
                let url = remote.server.url(self.protocol.list_path());
                let request = remote.request_builder(Method::GET, url).await?.query(&query);
                let response = Self::send_and_read(remote, request).await?;
                match response.status.as_u16() {
                    200..300 => parse_json(&response.body).map(Some),
                    403..=405 | 501 => Ok(None),
                    _ => Err(remote.parse_account_error(&response)),
                }
            };
            let Some(page) =
                self.client.with_retries(list).await?.filter(|_| index < MAX_LIST_PAGES)
            else {
                return Ok(BatchSearchResult::Unknown);
            };
            let listed = page[self.protocol.list_key()].as_array().into_iter().flatten();
            let mut is_recent = false;
            for job in listed.filter_map(|reply| self.protocol.parse_job(reply.clone())) {
                let has_file = job.input_file.is_some() && job.input_file == batch.input_file;
                if has_file || job.label.as_ref() == Some(&batch.label) {
                    return Ok(BatchSearchResult::Found { id: job.id, guessed: false });
                }
                let later = job.created_at.map(|at| at.duration_since(batch.sent_time()));
                let Some(later) =
                    later.or(Some(MAX_CLOCK_SKEW)).filter(|later| *later >= -MAX_CLOCK_SKEW)
                else {
                    continue;
                };
                is_recent = true;
                let is_nameless = job.label.is_none() && job.input_file.is_none();
                if is_nameless
                    && job.total == batch.request_count as u64
                    && !taken.contains(&job.id)
                {
                    likeliest = likeliest.into_iter().chain([(later.abs(), job.id)]).min();
                }
            }
            if !is_recent {
                break;
            }
            previous = Some(page);
        }
        Ok(likeliest.map_or(BatchSearchResult::NotFound, |(_, id)| BatchSearchResult::Found {
            id,
            guessed: true,
        }))
    }

    pub async fn poll_status(&self, batch: &Batch) -> Result<BatchJob, CallError> {
        if self.client.hosted_model().is_none() {
            return Ok(fake_job(batch, &self.client.model().environment));
        }
        let path = format!("{}/{}", self.protocol.list_path(), batch.name());
        let job = self.protocol.parse_job(self.fetch_json(Method::GET, &path).await?);
        job.ok_or_else(|| CallError::Exhausted(NOT_A_BATCH.into()))
    }

    pub async fn cancel(&self, batch: &Batch) -> Result<(), CallError> {
        if batch.is_id_guessed || batch.id.is_none() {
            return Err(CallError::Rejected(
                "the vendor has not confirmed which batch it is".into(),
            ));
        }
        self.fetch_json(Method::POST, &self.protocol.cancel_path(batch.name())).await.map(drop)
    }

    async fn fetch_json(&self, method: Method, path: &str) -> Result<Value, CallError> {
        let Some(remote) = self.client.hosted_model() else {
            return Err(CallError::Rejected("the fake vendor has no service to ask".into()));
        };
        let send = || async {
            let response =
                Self::read_body(remote, self.open_response(method.clone(), path).await?).await?;
            if response.body.is_empty() { Ok(Value::Null) } else { parse_json(&response.body) }
        };
        self.client.with_retries(send).await
    }

    /// A successful reply, up to its headers. What was just made may not be found at first.
    pub(super) async fn open_response(
        &self,
        method: Method,
        path: &str,
    ) -> Result<reqwest::Response, AttemptError> {
        let remote = self
            .client
            .hosted_model()
            .ok_or_else(|| AttemptError::transient("there is no server"))?;
        let is_post = method == Method::POST;
        let request = remote.request_builder(method, remote.server.url(path)).await?;
        // Google refuses a POST that states no length.
        let request = if is_post { request.header("content-length", 0) } else { request };
        let response = Self::send(remote, request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let response = Self::read_body(remote, response).await?;
        Err(match remote.parse_account_error(&response) {
            AttemptError::Final(CallError::Rejected(reason)) if response.status == 404 => {
                AttemptError::transient(reason)
            }
            failure => failure,
        })
    }

    async fn send_and_read(
        remote: &HostedModel,
        request: RequestBuilder,
    ) -> Result<VendorResponse, AttemptError> {
        Self::read_body(remote, Self::send(remote, request).await?).await
    }

    async fn send(
        remote: &HostedModel,
        request: RequestBuilder,
    ) -> Result<reqwest::Response, AttemptError> {
        Self::with_timeout(remote, request.send()).await
    }

    async fn read_body(
        remote: &HostedModel,
        mut response: reqwest::Response,
    ) -> Result<VendorResponse, AttemptError> {
        let mut body = Vec::new();
        while let Some(chunk) = Self::with_timeout(remote, response.chunk()).await? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(AttemptError::Final(CallError::Rejected(
                    "the reply is larger than 1 GiB".into(),
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(response.headers_mut());
        Ok(VendorResponse { status: response.status(), headers, body })
    }

    /// One step of an exchange. `request_timeout` is for online calls, which are far smaller.
    pub(super) async fn with_timeout<T>(
        remote: &HostedModel,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, AttemptError> {
        let result = tokio::time::timeout(DEFAULT_TIMEOUT, step).await;
        let result = result.map_err(|_| AttemptError::transient("the server fell silent"))?;
        result
            .map_err(|error| unreachable_as_transient(http::classify_error(&remote.server, error)))
    }
}

const NOT_A_BATCH: &str = "the server's reply does not describe a batch";

fn parse_json(body: &[u8]) -> Result<Value, AttemptError> {
    serde_json::from_slice(body)
        .map_err(|_| AttemptError::transient("the server's reply is not JSON"))
}

/// A wait of hours has to outlast a network that is down for a while.
fn unreachable_as_transient(failure: AttemptError) -> AttemptError {
    match failure {
        AttemptError::Unreachable(halt) => AttemptError::transient(halt.message),
        failure => failure,
    }
}

fn no_batch_service_error(remote: &HostedModel) -> AttemptError {
    let message = format!("{} has no batch service", remote.server.host_and_port());
    let hint = format!("use `run_mode: online`, or check `{}`", remote.server.url_setting);
    FatalError::misconfigured(message, hint).into()
}

/// The fake vendor's batch is finished at the first look, unless the environment slows it down.
fn fake_job(batch: &Batch, environment: &Environment) -> BatchJob {
    let setting =
        |name| environment.trimmed(name).and_then(|value| value.parse().ok()).unwrap_or(0.0);
    let is_due = batch.poll_count as f64 + 1.0 >= setting("AGAC_BATCH_POLLS_UNTIL_COMPLETE")
        && batch.age().as_secs_f64() >= setting("AGAC_BATCH_COMPLETE_AFTER_SECONDS");
    BatchJob {
        status: if is_due { "completed" } else { "in_progress" }.into(),
        final_status: is_due.then_some(BatchFinalStatus::Completed),
        ..BatchJob::default()
    }
}
