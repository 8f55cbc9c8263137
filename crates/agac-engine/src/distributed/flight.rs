//! Sees one chunk from its start to its end, and hands out its results as they come.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::lane::{ChunkKind, RemoteReply};
use super::link::{ChunkStartRequest, TemporalError};
use super::{ChunkGuard, ChunkResults, Coordinator, RemoteOutput};
use agac_base::error::UserError;
use agac_store::sqlite::CommitReceipt;

/// How often a chunk that is still at work is asked what it has finished.
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const RESTART_HINT: &str = "mend that, and run again; finished work is kept";

pub(super) struct InFlightChunk {
    pub(super) guard: ChunkGuard,
    /// As an action names it.
    pub(super) queue: String,
    /// `None` for an earlier run's chunk.
    pub(super) kind: Option<ChunkKind>,
    /// With the receipt for its entry in the ledger.
    pub(super) pending_start: Option<(ChunkStartRequest, Option<CommitReceipt>)>,
    pub(super) replies: Vec<Option<oneshot::Sender<RemoteReply>>>,
}

impl Coordinator<'_> {
    /// `ending` cancels the chunk. What its worker has begun is still waited for.
    pub(super) async fn run_chunk(
        &self,
        flight: &mut InFlightChunk,
        ending: &CancellationToken,
    ) -> Option<ChunkResults> {
        let ended = match self.start_chunk(flight, ending).await {
            Ok(()) => self.await_chunk(flight, ending).await,
            Err(snag) => Err(snag),
        };
        let (id, queue) = (flight.guard.id().to_owned(), flight.queue.clone());
        let snag = match ended {
            Ok(harvest) => {
                self.deliver_results(flight, &harvest);
                return Some(harvest);
            }
            Err(TemporalError::Unreachable(_)) => {
                flight.guard.keep_entry();
                return None;
            }
            Err(snag) => snag,
        };
        if flight.kind != Some(ChunkKind::Probe)
            && let Some(harvest) = self.context.client.progress(&id).await
        {
            self.deliver_results(flight, &harvest);
        }
        match (snag, &flight.kind) {
            (TemporalError::Unclaimed, Some(ChunkKind::Probe)) => self.abort_run(
                format!("no worker serves the queue `{queue}`"),
                format!("start `agac worker --temporal HOST:PORT --task-queue {queue}` in a checkout of the project"),
            ),
            (TemporalError::Unclaimed, Some(ChunkKind::Pinned(_))) => {
                flight.replies.drain(..).flatten().for_each(|reply| drop(reply.send(RemoteReply::Unclaimed)));
            }
            (TemporalError::Failed(why), Some(_)) => self.abort_run(format!("the activity {id} failed: {why}"), RESTART_HINT),
            _ => {}
        }
        None
    }

    async fn start_chunk(
        &self,
        flight: &mut InFlightChunk,
        ending: &CancellationToken,
    ) -> Result<(), TemporalError> {
        let Some((start, receipt)) = flight.pending_start.take() else { return Ok(()) };
        if let Some(receipt) = receipt {
            receipt
                .committed()
                .await
                .map_err(|error| TemporalError::Failed(format!("{error:#}")))?;
        }
        loop {
            match self.context.client.start(flight.guard.id(), &start).await {
                Err(TemporalError::Unreachable(_)) if !ending.is_cancelled() => {
                    sleep(RECONNECT_DELAY).await
                }
                started => return started,
            }
        }
    }

    async fn await_chunk(
        &self,
        flight: &mut InFlightChunk,
        ending: &CancellationToken,
    ) -> Result<ChunkResults, TemporalError> {
        let (link, id) = (self.context.client, &flight.guard.id().to_owned());
        let result = async {
            loop {
                match link.result(id).await {
                    Err(TemporalError::Unreachable(_)) if !ending.is_cancelled() => {
                        sleep(RECONNECT_DELAY).await
                    }
                    result => return result,
                }
            }
        };
        let cancel = async {
            ending.cancelled().await;
            match link.cancel(id).await {
                true => std::future::pending().await,
                false => Err(TemporalError::Unreachable(String::new())),
            }
        };
        let look = async {
            while flight.replies.len() > 1 {
                sleep(PROGRESS_POLL_INTERVAL).await;
                link.progress(id)
                    .await
                    .iter()
                    .for_each(|harvest| self.deliver_results(flight, harvest));
            }
            std::future::pending().await
        };
        tokio::select! {
            ended = result => ended,
            ended = cancel => ended,
            ended = look => ended,
        }
    }

    fn deliver_results(
        &self,
        flight: &mut InFlightChunk,
        ChunkResults { worker, refusal, outputs: done, .. }: &ChunkResults,
    ) {
        // What went wrong for an earlier run may have been mended since.
        let is_ours = flight.kind.is_some();
        if let Some(refusal) = refusal.as_ref().filter(|_| is_ours) {
            let hint = "give every worker the coordinator's agac and checkout, or stop that worker";
            self.abort_run(format!("the worker {worker} refuses the work: {refusal}"), hint);
        }
        for (index, done) in done {
            let Some(reply) = flight.replies.get_mut(*index).and_then(Option::take) else {
                continue;
            };
            let unreadable =
                |error| RemoteOutput::unavailable(format!("its result cannot be read: {error}"));
            match serde_json::from_str(done.get()).unwrap_or_else(unreadable) {
                RemoteOutput::Unavailable(UserError { message, hint, .. }) if is_ours => {
                    self.abort_run(
                        format!("on the worker {worker}: {message}"),
                        agac_base::text::escape_controls(hint.as_deref().unwrap_or(RESTART_HINT)),
                    );
                }
                RemoteOutput::Attempt(mut attempt) => {
                    attempt.add_worker_to_error(worker);
                    drop(reply.send(RemoteReply::Done(
                        RemoteOutput::Attempt(attempt),
                        flight.guard.clone(),
                    )));
                }
                done => drop(reply.send(RemoteReply::Done(done, flight.guard.clone()))),
            }
        }
    }
}
