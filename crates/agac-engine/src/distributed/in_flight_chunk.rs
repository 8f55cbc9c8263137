//! Follows one chunk from its start to its end, and passes each result to the task that waits for
//! it as soon as it comes. A chunk is a group of remote tasks that runs as one Temporal activity.

use std::future;
use std::time::Duration;

use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_store::sqlite::CommitReceipt;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::chunk_guard::ChunkGuard;
use super::chunk_queue::{ChunkKind, RemoteReply};
use super::coordinator::Coordinator;
use super::temporal_types::{ChunkStartRequest, TemporalError};
use super::wire::{ChunkResults, RemoteOutput};

/// How often a chunk that is still running is asked what it has finished.
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const RESTART_HINT: &str = "fix that, and run again; finished work is kept";

pub(super) struct InFlightChunk {
    pub(super) guard: ChunkGuard,
    /// The Temporal queue, as an action names it.
    pub(super) queue: String,
    /// This is `None` for a chunk that an earlier run sent.
    pub(super) kind: Option<ChunkKind>,
    /// This is `None` once the chunk has been started.
    pub(super) pending_start: Option<PendingChunkStart>,
    /// Where the result of each task goes, in the chunk's order. An entry is taken when it is used.
    pub(super) replies: Vec<Option<oneshot::Sender<RemoteReply>>>,
}

pub(super) struct PendingChunkStart {
    pub(super) request: ChunkStartRequest,
    /// The chunk starts only once its entry in the store's journal is committed.
    pub(super) journal_receipt: Option<CommitReceipt>,
}

impl Coordinator<'_> {
    /// Runs a chunk, and returns its results if a worker finished it. `shutdown` cancels the chunk,
    /// but the tasks that its worker has begun are still waited for.
    pub(super) async fn run_chunk(
        &self,
        chunk: &mut InFlightChunk,
        shutdown: &CancellationToken,
    ) -> Option<ChunkResults> {
        let ended = match self.start_chunk(chunk, shutdown).await {
            Ok(()) => self.await_chunk(chunk, shutdown).await,
            Err(error) => Err(error),
        };
        match ended {
            Ok(results) => {
                self.deliver_results(chunk, &results);
                Some(results)
            }
            Err(TemporalError::Unreachable(_)) => {
                // The chunk may still be running, so a later run should look for its results.
                chunk.guard.keep_entry();
                None
            }
            Err(error) => {
                self.handle_failed_chunk(chunk, error).await;
                None
            }
        }
    }

    /// Delivers what the chunk had finished, and then reports its failure where that matters.
    async fn handle_failed_chunk(&self, chunk: &mut InFlightChunk, error: TemporalError) {
        if chunk.kind != Some(ChunkKind::Probe)
            && let Some(results) = self.context.client.progress(chunk.guard.id()).await
        {
            self.deliver_results(chunk, &results);
        }
        match (error, &chunk.kind) {
            (TemporalError::Unclaimed, Some(ChunkKind::Probe)) => {
                let queue = &chunk.queue;
                let hint = format!(
                    "start `agac worker --temporal HOST:PORT --task-queue {queue}` in a checkout \
                     of the project"
                );
                self.abort_run(format!("no worker serves the queue `{queue}`"), hint);
            }
            (TemporalError::Unclaimed, Some(ChunkKind::Pinned(_))) => {
                for reply in chunk.replies.drain(..).flatten() {
                    // The send fails if the task no longer waits.
                    let _ = reply.send(RemoteReply::Unclaimed);
                }
            }
            (TemporalError::Failed(reason), Some(_)) => {
                let id = chunk.guard.id();
                self.abort_run(format!("the activity {id} failed: {reason}"), RESTART_HINT);
            }
            // The tasks that have no result see their reply dropped, and are sent again.
            _ => {}
        }
    }

    async fn start_chunk(
        &self,
        chunk: &mut InFlightChunk,
        shutdown: &CancellationToken,
    ) -> Result<(), TemporalError> {
        let Some(start) = chunk.pending_start.take() else { return Ok(()) };
        if let Some(receipt) = start.journal_receipt {
            receipt
                .committed()
                .await
                .map_err(|error| TemporalError::Failed(format!("{error:#}")))?;
        }
        let client = self.context.client;
        retry_while_unreachable(shutdown, || client.start(chunk.guard.id(), &start.request)).await
    }

    /// Waits for the chunk to end, and meanwhile delivers the results that are already there.
    async fn await_chunk(
        &self,
        chunk: &mut InFlightChunk,
        shutdown: &CancellationToken,
    ) -> Result<ChunkResults, TemporalError> {
        let client = self.context.client;
        let id = &chunk.guard.id().to_owned();
        let final_results = retry_while_unreachable(shutdown, || client.result(id));
        let cancel_on_shutdown = async {
            shutdown.cancelled().await;
            let reached_server = client.cancel(id).await;
            if !reached_server {
                return Err(TemporalError::Unreachable(String::new()));
            }
            // A cancelled chunk still ends with the results that it has.
            future::pending().await
        };
        let poll_progress = async {
            // A chunk of one task has no partial results.
            while chunk.replies.len() > 1 {
                sleep(PROGRESS_POLL_INTERVAL).await;
                if let Some(results) = client.progress(id).await {
                    self.deliver_results(chunk, &results);
                }
            }
            future::pending().await
        };
        tokio::select! {
            ended = final_results => ended,
            ended = cancel_on_shutdown => ended,
            never = poll_progress => never,
        }
    }

    /// Passes on the results that are new. A problem of the worker itself stops the run, unless an
    /// earlier run sent the chunk, since that problem may have been fixed by now.
    fn deliver_results(&self, chunk: &mut InFlightChunk, results: &ChunkResults) {
        let ChunkResults { worker, refusal, outputs, .. } = results;
        let is_from_this_run = chunk.kind.is_some();
        if is_from_this_run && let Some(refusal) = refusal {
            let hint = "give every worker the coordinator's agac and checkout, or stop that worker";
            self.abort_run(format!("the worker {worker} refuses the work: {refusal}"), hint);
        }
        for (index, output_json) in outputs {
            let Some(reply) = chunk.replies.get_mut(*index).and_then(Option::take) else {
                continue;
            };
            let mut output = serde_json::from_str(output_json.get()).unwrap_or_else(|error| {
                RemoteOutput::unavailable(format!("its result cannot be read: {error}"))
            });
            match &mut output {
                RemoteOutput::Unavailable(UserError { message, hint, .. }) if is_from_this_run => {
                    let hint = escape_controls(hint.as_deref().unwrap_or(RESTART_HINT));
                    self.abort_run(format!("on the worker {worker}: {message}"), hint);
                    continue;
                }
                RemoteOutput::Attempt(attempt) => attempt.add_worker_to_error(worker),
                _ => {}
            }
            // The send fails if the task no longer waits.
            let _ = reply.send(RemoteReply::Done(output, chunk.guard.clone()));
        }
    }
}

/// Repeats a request to Temporal for as long as the server is unreachable, or until `shutdown`.
async fn retry_while_unreachable<T, F: Future<Output = Result<T, TemporalError>>>(
    shutdown: &CancellationToken,
    request: impl Fn() -> F,
) -> Result<T, TemporalError> {
    loop {
        match request().await {
            Err(TemporalError::Unreachable(_)) if !shutdown.is_cancelled() => {
                sleep(RECONNECT_DELAY).await;
            }
            result => return result,
        }
    }
}
