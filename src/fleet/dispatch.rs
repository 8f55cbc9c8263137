//! The coordinator's loop: starts chunks as they fill, and notices when nobody answers.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::flight::Flight;
use super::lane::{Kind, Lane, Order};
use super::link::{Snag, Start};
use super::{Chunk, Fleet, SESSION, VERSION, Voucher, function_queue};
use crate::digest::Hasher;
use crate::event::Event;
use crate::output::format::count;
use crate::store::Outstanding;

/// How long a greeting waits for any worker.
const GREETING_WAIT: Duration = Duration::from_secs(8);
/// How long an agent's tool call waits for its own worker, which may be restarting.
const PINNED_WAIT: Duration = Duration::from_secs(30);
/// After this long, the chunks of a coordinator that never came back lapse.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// A queue that has chunks and is silent for this long is greeted again.
const SILENCE: Duration = Duration::from_secs(5);
/// How long the server, or all workers of a queue, may be away.
const PATIENCE: Duration = Duration::from_secs(120);

/// What is known of one queue.
struct Watch {
    in_flight: usize,
    heard: Instant,
    is_probed: bool,
}

impl Fleet<'_> {
    /// Lets those who ask for an earlier run's errands wait on its chunks.
    pub(super) fn inherit(&self, outstanding: Vec<Outstanding>) -> Vec<Flight> {
        if !outstanding.is_empty() {
            let chunks = count(outstanding.len() as u64, "chunk");
            (self.parts.events)(Event::Note(format!("Collecting {chunks} of an earlier run")));
        }
        let flight = |Outstanding { id, queue, keys }| {
            let replies = Vec::into_iter(keys).map(|key| {
                let (reply, replied) = oneshot::channel();
                self.inherited.borrow_mut().entry(key).or_default().push(replied);
                Some(reply)
            });
            let voucher = Voucher::new(id, Some(self.parts.ledger.clone()));
            Flight { voucher, queue, kind: None, start: None, replies: replies.collect() }
        };
        outstanding.into_iter().map(flight).collect()
    }

    /// Returns once `over` is cancelled and every chunk has ended.
    pub(super) async fn dispatch(&self, mut ready: Vec<Flight>, over: &CancellationToken) {
        let Some(mut inbox) = self.inbox.take() else { return };
        let ending = &self.parts.stop.child_token();
        let (mut flights, mut probes) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut lanes: HashMap<(String, Kind), Lane> = HashMap::new();
        let mut watches: HashMap<String, Watch> = HashMap::new();
        let (mut workers, mut ticks, mut number) = (HashSet::new(), interval(SILENCE / 5), 0);
        loop {
            for lane in lanes.values_mut() {
                if ending.is_cancelled() {
                    lane.clear();
                }
                while lane.due(workers.len()).is_some_and(|due| due <= Instant::now()) {
                    number += 1;
                    ready.push(self.board(lane.cut(workers.len()), number));
                }
            }
            for mut flight in ready.drain(..) {
                let idle = Watch { in_flight: 0, heard: Instant::now(), is_probed: false };
                let watch = watches.entry(flight.queue.clone()).or_insert(idle);
                if watch.in_flight == 0 {
                    watch.heard = Instant::now();
                }
                watch.in_flight += 1;
                flights.push(async move { (self.fly(&mut flight, ending).await, flight) });
            }
            if over.is_cancelled() && flights.is_empty() {
                return;
            }
            let due = lanes.values().filter_map(|lane| lane.due(workers.len())).min();
            tokio::select! {
                Some(first) = inbox.recv() => {
                    for order in [first].into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
                        let lane = lanes.entry((order.queue.clone(), order.kind.clone()));
                        lane.or_insert_with(|| Lane::new(&order.kind, self.parts.slots)).push(order);
                    }
                }
                Some((harvest, Flight { queue, kind, .. })) = flights.next() => {
                    if let Some(watch) = watches.get_mut(&queue) {
                        watch.in_flight -= 1;
                        watch.heard = harvest.as_ref().map_or(watch.heard, |_| Instant::now());
                    }
                    if let Some(lane) = kind.and_then(|kind| lanes.get_mut(&(queue, kind))) {
                        lane.in_flight -= 1;
                        harvest.iter().for_each(|harvest| lane.learn(harvest));
                    }
                    workers.extend(harvest.map(|harvest| harvest.worker));
                }
                Some(probe) = probes.next() => {
                    let (queue, probed): (String, _) = probe;
                    if let Some(watch) = watches.get_mut(&queue) {
                        self.judge(&queue, watch, probed);
                    }
                }
                _ = ticks.tick(), if !ending.is_cancelled() => {
                    for (queue, watch) in &mut watches {
                        if watch.in_flight > 0 && !watch.is_probed && watch.heard.elapsed() > SILENCE {
                            (watch.is_probed, number) = (true, number + 1);
                            probes.push(self.probe(queue.clone(), number));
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
    fn board(&self, orders: Vec<Order>, number: u64) -> Flight {
        let (queue, kind) = (orders[0].queue.clone(), orders[0].kind.clone());
        let keys: Vec<_> = orders.iter().filter_map(|order| order.key).collect();
        let digest = keys.iter().fold(&mut Hasher::new(), Hasher::part).finish();
        let id = self.id(&digest.to_string(), number);
        let ledger = (!keys.is_empty()).then(|| self.parts.ledger.clone());
        let entry = Outstanding { id: id.clone(), queue: queue.clone(), keys };
        let receipt = ledger.as_ref().map(|ledger| ledger.enter(entry));
        let (errands, replies) = orders.into_iter().map(|it| (it.errand, Some(it.reply))).unzip();
        let start = Some((self.start(&queue, &kind, errands), receipt));
        Flight { voucher: Voucher::new(id, ledger), queue, kind: Some(kind), start, replies }
    }

    /// The keys alone would not do: a retry or `--fresh` must not be given an old result.
    fn id(&self, keys: &str, number: u64) -> String {
        format!("agac/{}/{keys}/{}-{number}", self.parts.plan.name, self.nonce)
    }

    fn start(&self, queue: &str, kind: &Kind, errands: Vec<Box<RawValue>>) -> Start {
        let (queue, wait) = match kind {
            Kind::Greeting => (queue.into(), GREETING_WAIT),
            Kind::Call => (queue.into(), LONGEST_WAIT),
            Kind::Function { .. } => (function_queue(queue), LONGEST_WAIT),
            Kind::Pinned(own) => (own.clone(), PINNED_WAIT),
        };
        let chunk = Chunk {
            version: VERSION.into(),
            workflow: self.parts.plan.name.clone(),
            session: SESSION.clone(),
            manifest: self.manifest.clone(),
            errands,
        };
        Start { queue, chunk: serde_json::to_vec(&chunk).unwrap_or_default(), wait }
    }

    /// Sends an empty chunk, which even a busy worker takes.
    async fn probe(&self, queue: String, number: u64) -> (String, Result<(), Snag>) {
        let (link, id) = (self.parts.link, self.id("probe", number));
        let answered = timeout(2 * GREETING_WAIT, async {
            link.start(&id, &self.start(&queue, &Kind::Greeting, Vec::new())).await?;
            link.result(&id).await.map(drop)
        });
        let answered = answered.await.unwrap_or(Err(Snag::Unreachable("no answer".into())));
        (queue, answered)
    }

    fn judge(&self, queue: &str, watch: &mut Watch, probed: Result<(), Snag>) {
        watch.is_probed = false;
        let trouble = match probed {
            Ok(()) => return watch.heard = Instant::now(),
            Err(Snag::Unreachable(why) | Snag::Failed(why)) => {
                format!("cannot reach Temporal: {why}")
            }
            Err(Snag::Unclaimed | Snag::Gone) => format!("no worker serves the queue `{queue}`"),
        };
        if watch.heard.elapsed() > PATIENCE {
            self.give_up(trouble, "run again once it is back; finished work is collected then");
        } else if watch.heard.elapsed() > SILENCE {
            self.warn(format!("{trouble}; waiting up to {} s", PATIENCE.as_secs()));
        }
    }
}
