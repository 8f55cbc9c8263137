//! Reads a finished batch's results as they download.

use reqwest::Method;
use serde_json::Value;

use super::desk::BatchClient;
use super::parcel;
use super::protocol::{BatchFinalStatus, BatchItemResult, BatchJob};
use crate::delivery::AttemptError;
use crate::http::VendorResponse;
use crate::remote::HostedModel;
use crate::{CallError, FatalError, ModelAnswer, fake};

/// How many results are handed over at a time.
const RESULTS_PER_GROUP: usize = 500;
const MAX_LINE_BYTES: usize = 64 << 20;

/// What became of one request.
#[derive(Clone, Debug)]
pub enum BatchCallOutcome {
    Answer(ModelAnswer),
    /// Sending it again would not help.
    Rejected(String),
    /// Worth another attempt.
    Retryable(String),
    /// It says nothing of the record: no request can succeed until the user acts.
    Fatal(FatalError),
}

impl BatchCallOutcome {
    fn expired() -> Self {
        Self::Retryable("the batch expired before this request's turn".into())
    }

    fn cancelled() -> Self {
        Self::Rejected("the batch was cancelled before this request's turn".into())
    }

    fn from_result(result: Result<ModelAnswer, AttemptError>) -> Self {
        match result {
            Ok(answer) => Self::Answer(answer),
            Err(AttemptError::Final(CallError::Rejected(reason))) => Self::Rejected(reason),
            Err(AttemptError::Final(CallError::Fatal(halt)) | AttemptError::Unreachable(halt)) => {
                Self::Fatal(halt)
            }
            Err(
                AttemptError::Transient { reason, .. }
                | AttemptError::RateLimited { reason, .. }
                | AttemptError::Final(CallError::Exhausted(reason)),
            ) => Self::Retryable(reason),
            Err(AttemptError::Final(CallError::Stopped)) => {
                Self::Retryable("the call was stopped".into())
            }
        }
    }
}

pub struct BatchResultReader<'a> {
    batch_client: &'a BatchClient,
    label: &'a str,
    inline: std::vec::IntoIter<Value>,
    files: std::vec::IntoIter<String>,
    download: Option<reqwest::Response>,
    /// What has been downloaded and not read, from `start` on. It has no line break before `scanned`.
    buffer: Vec<u8>,
    start: usize,
    scanned: usize,
    /// The results that are for this batch's requests, and those of them with status 200.
    pub own_count: u64,
    pub succeeded_count: u64,
    pub foreign_count: u64,
    /// A download broke off.
    pub is_truncated: bool,
}

impl BatchClient {
    pub fn result_reader<'a>(
        &'a self,
        label: &'a str,
        job: &mut BatchJob,
    ) -> BatchResultReader<'a> {
        BatchResultReader {
            batch_client: self,
            label,
            inline: std::mem::take(&mut job.inline_results).into_iter(),
            files: job.result_files.clone().into_iter(),
            download: None,
            buffer: Vec::new(),
            start: 0,
            scanned: 0,
            own_count: 0,
            succeeded_count: 0,
            foreign_count: 0,
            is_truncated: false,
        }
    }

    /// What became of a request that the results of a finished batch do not mention.
    pub fn missing_request_outcome(&self, job: &BatchJob, body: &str) -> BatchCallOutcome {
        let Some(remote) = self.client.hosted_model() else {
            return BatchCallOutcome::from_result(
                fake::answer_without_delay(body).map_err(AttemptError::Final),
            );
        };
        let error = || remote.server.redact(job.error.as_deref().unwrap_or("no reason given"));
        let missing = || "the batch's results hold neither an answer nor an error for it".into();
        match job.final_status {
            Some(BatchFinalStatus::Expired) => BatchCallOutcome::expired(),
            Some(BatchFinalStatus::Cancelled) => BatchCallOutcome::cancelled(),
            Some(BatchFinalStatus::Failed) => {
                BatchCallOutcome::Rejected(format!("the batch failed: {}", error()))
            }
            Some(BatchFinalStatus::QueueFull) => {
                BatchCallOutcome::Retryable(format!("the queue is full: {}", error()))
            }
            _ if self.model().batching.resends_missing => BatchCallOutcome::Retryable(missing()),
            _ => BatchCallOutcome::Rejected(missing()),
        }
    }
}

impl BatchResultReader<'_> {
    /// Some more results, each with its request's number. Empty at the end.
    pub async fn next_group(&mut self) -> Result<Vec<(i64, BatchCallOutcome)>, CallError> {
        let (mut group, desk) = (Vec::new(), self.batch_client);
        let Some(remote) = desk.client.hosted_model() else { return Ok(group) };
        while group.len() < RESULTS_PER_GROUP {
            let line = match self.inline.next().or_else(|| self.next_buffered_line()) {
                Some(line) => line,
                None if self.fill_buffer(remote).await => continue,
                // What has been read is handed over first, since opening a file may fail.
                None if !group.is_empty() => break,
                None => {
                    let Some(path) = self.files.next() else { break };
                    let open = || desk.open_response(Method::GET, &path);
                    self.download = Some(desk.client.with_retries(open).await?);
                    continue;
                }
            };
            let Some((id, said)) = desk.protocol.parse_result(line) else { continue };
            let Some(number) = parcel::parse_request_number(self.label, &id) else {
                self.foreign_count += 1;
                continue;
            };
            self.own_count += 1;
            self.succeeded_count += u64::from(matches!(said, BatchItemResult::Reply(200, _)));
            let returned = match said {
                BatchItemResult::Reply(status, body) => BatchCallOutcome::from_result(
                    remote.parse_answer(&VendorResponse::new(status, body.to_string().into())),
                ),
                BatchItemResult::Expired => BatchCallOutcome::expired(),
                BatchItemResult::Cancelled => BatchCallOutcome::cancelled(),
            };
            group.push((number, returned));
        }
        Ok(group)
    }

    /// The next whole line. One that is not JSON is null.
    fn next_buffered_line(&mut self) -> Option<Value> {
        let found = self.buffer[self.scanned..].iter().position(|byte| *byte == b'\n');
        self.scanned = found.map_or(self.buffer.len(), |at| self.scanned + at + 1);
        let line = found.map(|_| &self.buffer[self.start..self.scanned])?;
        self.start = self.scanned;
        Some(serde_json::from_slice(line).unwrap_or_default())
    }

    /// Downloads some more. Returns false if no file is open.
    async fn fill_buffer(&mut self, remote: &HostedModel) -> bool {
        let Some(download) = &mut self.download else { return false };
        self.buffer.drain(..self.start);
        (self.start, self.scanned) = (0, self.scanned - self.start);
        match BatchClient::with_timeout(remote, download.chunk()).await {
            Ok(Some(chunk)) if self.buffer.len() < MAX_LINE_BYTES => {
                self.buffer.extend_from_slice(&chunk)
            }
            end => {
                self.is_truncated |= !matches!(end, Ok(None));
                self.download = None;
                self.buffer.push(b'\n');
            }
        }
        true
    }
}
