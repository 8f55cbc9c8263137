//! Sees one chunk from its start to its end, and hands out its results as they come.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::lane::{Kind, Reply};
use super::link::{Snag, Start};
use super::{Done, Fleet, Harvest, Voucher};
use crate::error::UserError;
use crate::store::Receipt;

/// How often a chunk that is still at work is asked what it has finished.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(500);
const RESTART: &str = "mend that, and run again; finished work is kept";

pub(super) struct Flight {
    pub(super) voucher: Voucher,
    /// As an action names it.
    pub(super) queue: String,
    /// `None` for an earlier run's chunk.
    pub(super) kind: Option<Kind>,
    /// With the receipt for its entry in the ledger.
    pub(super) start: Option<(Start, Option<Receipt>)>,
    pub(super) replies: Vec<Option<oneshot::Sender<Reply>>>,
}

impl Fleet<'_> {
    /// `ending` cancels the chunk. What its worker has begun is still waited for.
    pub(super) async fn fly(
        &self,
        flight: &mut Flight,
        ending: &CancellationToken,
    ) -> Option<Harvest> {
        let ended = match self.launch(flight, ending).await {
            Ok(()) => self.follow(flight, ending).await,
            Err(snag) => Err(snag),
        };
        let (id, queue) = (flight.voucher.id().to_owned(), flight.queue.clone());
        let snag = match ended {
            Ok(harvest) => {
                self.hand_out(flight, &harvest);
                return Some(harvest);
            }
            Err(Snag::Unreachable(_)) => {
                flight.voucher.keep();
                return None;
            }
            Err(snag) => snag,
        };
        if flight.kind != Some(Kind::Greeting)
            && let Some(harvest) = self.parts.link.progress(&id).await
        {
            self.hand_out(flight, &harvest);
        }
        match (snag, &flight.kind) {
            (Snag::Unclaimed, Some(Kind::Greeting)) => self.give_up(
                format!("no worker serves the queue `{queue}`"),
                format!("start `agac worker --temporal HOST:PORT --task-queue {queue}` in a checkout of the project"),
            ),
            (Snag::Unclaimed, Some(Kind::Pinned(_))) => {
                flight.replies.drain(..).flatten().for_each(|reply| drop(reply.send(Reply::Unclaimed)));
            }
            (Snag::Failed(why), Some(_)) => self.give_up(format!("the activity {id} failed: {why}"), RESTART),
            _ => {}
        }
        None
    }

    async fn launch(&self, flight: &mut Flight, ending: &CancellationToken) -> Result<(), Snag> {
        let Some((start, receipt)) = flight.start.take() else { return Ok(()) };
        if let Some(receipt) = receipt {
            receipt.committed().await.map_err(|error| Snag::Failed(format!("{error:#}")))?;
        }
        loop {
            match self.parts.link.start(flight.voucher.id(), &start).await {
                Err(Snag::Unreachable(_)) if !ending.is_cancelled() => sleep(PAUSE).await,
                started => return started,
            }
        }
    }

    async fn follow(
        &self,
        flight: &mut Flight,
        ending: &CancellationToken,
    ) -> Result<Harvest, Snag> {
        let (link, id) = (self.parts.link, &flight.voucher.id().to_owned());
        let result = async {
            loop {
                match link.result(id).await {
                    Err(Snag::Unreachable(_)) if !ending.is_cancelled() => sleep(PAUSE).await,
                    result => return result,
                }
            }
        };
        let cancel = async {
            ending.cancelled().await;
            match link.cancel(id).await {
                true => std::future::pending().await,
                false => Err(Snag::Unreachable(String::new())),
            }
        };
        let look = async {
            while flight.replies.len() > 1 {
                sleep(LOOK_EVERY).await;
                link.progress(id).await.iter().for_each(|harvest| self.hand_out(flight, harvest));
            }
            std::future::pending().await
        };
        tokio::select! {
            ended = result => ended,
            ended = cancel => ended,
            ended = look => ended,
        }
    }

    fn hand_out(&self, flight: &mut Flight, Harvest { worker, refusal, done, .. }: &Harvest) {
        // What went wrong for an earlier run may have been mended since.
        let is_ours = flight.kind.is_some();
        if let Some(refusal) = refusal.as_ref().filter(|_| is_ours) {
            let hint = "give every worker the coordinator's agac and checkout, or stop that worker";
            self.give_up(format!("the worker {worker} refuses the work: {refusal}"), hint);
        }
        for (index, done) in done {
            let Some(reply) = flight.replies.get_mut(*index).and_then(Option::take) else {
                continue;
            };
            let unreadable =
                |error| Done::unavailable(format!("its result cannot be read: {error}"));
            match serde_json::from_str(done.get()).unwrap_or_else(unreadable) {
                Done::Unavailable(UserError { message, hint, .. }) if is_ours => {
                    self.give_up(
                        format!("on the worker {worker}: {message}"),
                        crate::text::printable(hint.as_deref().unwrap_or(RESTART)),
                    );
                }
                Done::Attempt(mut attempt) => {
                    attempt.blame(worker);
                    drop(reply.send(Reply::Done(Done::Attempt(attempt), flight.voucher.clone())));
                }
                done => drop(reply.send(Reply::Done(done, flight.voucher.clone()))),
            }
        }
    }
}
