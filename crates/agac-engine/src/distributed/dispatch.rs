//! The coordinator's loop: starts chunks as they fill, and notices when nobody answers.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::flight::InFlightChunk;
use super::lane::{ChunkKind, ChunkQueue, QueuedRemoteTask};
use super::link::{ChunkStartRequest, TemporalError};
use super::{ChunkGuard, Coordinator, SESSION_ID, TaskChunk, VERSION, function_queue};
use crate::event::Event;
use crate::output::format::pluralize;
use agac_base::digest::DigestBuilder;
use agac_store::sqlite::OutstandingChunk;

/// How long a greeting waits for any worker.
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);
/// How long an agent's tool call waits for its own worker, which may be restarting.
const PINNED_WORKER_TIMEOUT: Duration = Duration::from_secs(30);
/// After this long, the chunks of a coordinator that never came back lapse.
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(24 * 3600);
/// A queue that has chunks and is silent for this long is greeted again.
const PROBE_AFTER_SILENCE: Duration = Duration::from_secs(5);
/// How long the server, or all workers of a queue, may be away.
const MAX_OUTAGE: Duration = Duration::from_secs(120);

/// What is known of one queue.
struct QueueHealth {
    in_flight: usize,
    last_response: Instant,
    is_probing: bool,
}

impl Coordinator<'_> {
    /// Lets those who ask for an earlier run's errands wait on its chunks.
    pub(super) fn adopt_earlier_chunks(
        &self,
        outstanding: Vec<OutstandingChunk>,
    ) -> Vec<InFlightChunk> {
        if !outstanding.is_empty() {
            let chunks = pluralize(outstanding.len() as u64, "chunk");
            (self.context.events)(Event::Note(format!("Collecting {chunks} of an earlier run")));
        }
        let flight = |OutstandingChunk { id, queue, task_keys: keys }| {
            let replies = Vec::into_iter(keys).map(|key| {
                let (reply, replied) = oneshot::channel();
                self.adopted_replies.borrow_mut().entry(key).or_default().push(replied);
                Some(reply)
            });
            let voucher = ChunkGuard::new(id, Some(self.context.chunk_journal.clone()));
            InFlightChunk {
                guard: voucher,
                queue,
                kind: None,
                pending_start: None,
                replies: replies.collect(),
            }
        };
        outstanding.into_iter().map(flight).collect()
    }

    /// Returns once `over` is cancelled and every chunk has ended.
    pub(super) async fn dispatch(&self, mut ready: Vec<InFlightChunk>, over: &CancellationToken) {
        let Some(mut inbox) = self.task_receiver.take() else { return };
        let ending = &self.context.stop.child_token();
        let (mut flights, mut probes) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut lanes: HashMap<(String, ChunkKind), ChunkQueue> = HashMap::new();
        let mut watches: HashMap<String, QueueHealth> = HashMap::new();
        let (mut workers, mut ticks, mut number) =
            (HashSet::new(), interval(PROBE_AFTER_SILENCE / 5), 0);
        loop {
            for lane in lanes.values_mut() {
                if ending.is_cancelled() {
                    lane.clear();
                }
                while lane.next_chunk_at(workers.len()).is_some_and(|due| due <= Instant::now()) {
                    number += 1;
                    ready.push(self.register_chunk(lane.take_chunk(workers.len()), number));
                }
            }
            for mut flight in ready.drain(..) {
                let idle =
                    QueueHealth { in_flight: 0, last_response: Instant::now(), is_probing: false };
                let watch = watches.entry(flight.queue.clone()).or_insert(idle);
                if watch.in_flight == 0 {
                    watch.last_response = Instant::now();
                }
                watch.in_flight += 1;
                flights.push(async move { (self.run_chunk(&mut flight, ending).await, flight) });
            }
            if over.is_cancelled() && flights.is_empty() {
                return;
            }
            let due = lanes.values().filter_map(|lane| lane.next_chunk_at(workers.len())).min();
            tokio::select! {
                Some(first) = inbox.recv() => {
                    for order in [first].into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
                        let lane = lanes.entry((order.queue.clone(), order.kind.clone()));
                        lane.or_insert_with(|| ChunkQueue::new(&order.kind, self.context.slots)).push(order);
                    }
                }
                Some((harvest, InFlightChunk { queue, kind, .. })) = flights.next() => {
                    if let Some(watch) = watches.get_mut(&queue) {
                        watch.in_flight -= 1;
                        watch.last_response = harvest.as_ref().map_or(watch.last_response, |_| Instant::now());
                    }
                    if let Some(lane) = kind.and_then(|kind| lanes.get_mut(&(queue, kind))) {
                        lane.in_flight -= 1;
                        harvest.iter().for_each(|harvest| lane.adjust_limits(harvest));
                    }
                    workers.extend(harvest.map(|harvest| harvest.worker));
                }
                Some(probe) = probes.next() => {
                    let (queue, probed): (String, _) = probe;
                    if let Some(watch) = watches.get_mut(&queue) {
                        self.handle_probe_result(&queue, watch, probed);
                    }
                }
                _ = ticks.tick(), if !ending.is_cancelled() => {
                    for (queue, watch) in &mut watches {
                        if watch.in_flight > 0 && !watch.is_probing && watch.last_response.elapsed() > PROBE_AFTER_SILENCE {
                            (watch.is_probing, number) = (true, number + 1);
                            probes.push(self.probe_queue(queue.clone(), number));
                        }
                    }
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                () = over.cancelled(), if !ending.is_cancelled() => ending.cancel(),
                () = over.cancelled(), if flights.is_empty() => {}
                () = ending.cancelled(), if !ending.is_cancelled() => {}
            }
        }
    }

    /// Enters the chunk in the ledger, so that its results can be found after a crash.
    fn register_chunk(&self, orders: Vec<QueuedRemoteTask>, number: u64) -> InFlightChunk {
        let (queue, kind) = (orders[0].queue.clone(), orders[0].kind.clone());
        let keys: Vec<_> = orders.iter().filter_map(|order| order.key).collect();
        let digest = keys.iter().fold(&mut DigestBuilder::new(), DigestBuilder::add_part).finish();
        let id = self.chunk_id(&digest.to_string(), number);
        let ledger = (!keys.is_empty()).then(|| self.context.chunk_journal.clone());
        let entry = OutstandingChunk { id: id.clone(), queue: queue.clone(), task_keys: keys };
        let receipt = ledger.as_ref().map(|ledger| ledger.add_chunk(entry));
        let (errands, replies) =
            orders.into_iter().map(|it| (it.task_json, Some(it.reply))).unzip();
        let start = Some((self.build_start_request(&queue, &kind, errands), receipt));
        InFlightChunk {
            guard: ChunkGuard::new(id, ledger),
            queue,
            kind: Some(kind),
            pending_start: start,
            replies,
        }
    }

    /// The keys alone would not do: a retry or `--fresh` must not be given an old result.
    fn chunk_id(&self, keys: &str, number: u64) -> String {
        format!("agac/{}/{keys}/{}-{number}", self.context.plan.name, self.nonce)
    }

    fn build_start_request(
        &self,
        queue: &str,
        kind: &ChunkKind,
        errands: Vec<Box<RawValue>>,
    ) -> ChunkStartRequest {
        let (queue, wait) = match kind {
            ChunkKind::Probe => (queue.into(), PROBE_TIMEOUT),
            ChunkKind::Call => (queue.into(), MAX_QUEUE_WAIT),
            ChunkKind::Function { .. } => (function_queue(queue), MAX_QUEUE_WAIT),
            ChunkKind::Pinned(own) => (own.clone(), PINNED_WORKER_TIMEOUT),
        };
        let chunk = TaskChunk {
            version: VERSION.into(),
            workflow: self.context.plan.name.clone(),
            session: SESSION_ID.clone(),
            manifest: self.manifest.clone(),
            tasks: errands,
        };
        ChunkStartRequest {
            queue,
            chunk: serde_json::to_vec(&chunk).unwrap_or_default(),
            queue_timeout: wait,
        }
    }

    /// Sends an empty chunk, which even a busy worker takes.
    async fn probe_queue(&self, queue: String, number: u64) -> (String, Result<(), TemporalError>) {
        let (link, id) = (self.context.client, self.chunk_id("probe", number));
        let answered = timeout(2 * PROBE_TIMEOUT, async {
            link.start(&id, &self.build_start_request(&queue, &ChunkKind::Probe, Vec::new()))
                .await?;
            link.result(&id).await.map(drop)
        });
        let answered =
            answered.await.unwrap_or(Err(TemporalError::Unreachable("no answer".into())));
        (queue, answered)
    }

    fn handle_probe_result(
        &self,
        queue: &str,
        watch: &mut QueueHealth,
        probed: Result<(), TemporalError>,
    ) {
        watch.is_probing = false;
        let trouble = match probed {
            Ok(()) => return watch.last_response = Instant::now(),
            Err(TemporalError::Unreachable(why) | TemporalError::Failed(why)) => {
                format!("cannot reach Temporal: {why}")
            }
            Err(TemporalError::Unclaimed | TemporalError::Gone) => {
                format!("no worker serves the queue `{queue}`")
            }
        };
        if watch.last_response.elapsed() > MAX_OUTAGE {
            self.abort_run(trouble, "run again once it is back; finished work is collected then");
        } else if watch.last_response.elapsed() > PROBE_AFTER_SILENCE {
            self.warn(format!("{trouble}; waiting up to {} s", MAX_OUTAGE.as_secs()));
        }
    }
}
