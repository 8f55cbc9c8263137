//! Cuts waiting errands into chunks: few enough for the server, and many enough for the workers.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Done, Harvest, MOST_BYTES, Voucher};
use crate::digest::Digest;
use crate::plan::ActionId;

/// How long a chunk of a function's work should take.
const SECONDS: f64 = 2.0;
const MOST_ERRANDS: usize = 1_000;
/// For a chunk of several errands, and for their results. Temporal warns of larger payloads.
const USUAL_BYTES: usize = MOST_BYTES / 4;
/// The requests in flight are spread over at least this many chunks, and so over the workers.
const SPREAD: usize = 16;
const LONGEST_LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Greeting,
    /// Errands that mostly wait, and that the run's slots already bound.
    Call,
    Function {
        action: ActionId,
        processes: usize,
    },
    /// For the one worker that serves this queue.
    Pinned(String),
}

pub(super) struct Order {
    pub(super) queue: String,
    pub(super) kind: Kind,
    pub(super) key: Option<Digest>,
    pub(super) errand: Box<RawValue>,
    pub(super) is_alone: bool,
    /// Dropped if the errand is not begun.
    pub(super) reply: oneshot::Sender<Reply>,
}

pub(super) enum Reply {
    Done(Done, Voucher),
    Unclaimed,
}

/// The errands of one kind for one queue.
pub(super) struct Lane {
    is_function: bool,
    /// As many errands as a worker does at once.
    least: usize,
    waiting: VecDeque<Order>,
    since: Instant,
    pub(super) in_flight: usize,
    /// The most errands in a chunk, by their time and by the size of their results.
    by_time: usize,
    by_size: usize,
    /// How long an errand waits for company.
    linger: Duration,
}

impl Lane {
    pub(super) fn new(kind: &Kind, slots: usize) -> Self {
        let least = if let Kind::Function { processes, .. } = kind { *processes } else { 1 };
        Self {
            is_function: matches!(kind, Kind::Function { .. }),
            least,
            waiting: VecDeque::new(),
            since: Instant::now(),
            in_flight: 0,
            by_time: match kind {
                Kind::Greeting => MOST_ERRANDS,
                Kind::Call => slots.div_ceil(SPREAD),
                Kind::Function { .. } | Kind::Pinned(_) => least,
            },
            by_size: MOST_ERRANDS,
            linger: Duration::from_millis(2),
        }
    }

    pub(super) fn push(&mut self, order: Order) {
        if self.waiting.is_empty() {
            self.since = Instant::now();
        }
        self.waiting.push_back(order);
    }

    /// Enough for each worker that has been heard from to have its next chunk waiting.
    fn most_in_flight(&self, workers: usize) -> usize {
        if self.is_function { 6 + 3 * workers } else { usize::MAX }
    }

    /// When its next chunk is ready, unless one must land first.
    pub(super) fn due(&self, workers: usize) -> Option<Instant> {
        let is_full = self.waiting.len() >= self.by_time.min(self.by_size);
        (!self.waiting.is_empty() && self.in_flight < self.most_in_flight(workers))
            .then(|| if is_full { self.since } else { self.since + self.linger })
    }

    pub(super) fn cut(&mut self, workers: usize) -> Vec<Order> {
        // Towards the end chunks shrink, so that no worker is left with a long one.
        let share = match self.is_function {
            true => self.waiting.len().div_ceil(2 * workers.max(1)).max(self.least),
            false => MOST_ERRANDS,
        };
        let (most, mut bytes) = (self.by_time.min(self.by_size).min(share), 0);
        let fitting = self.waiting.iter().take(most).take_while(|order| {
            bytes += order.errand.get().len();
            !order.is_alone && bytes <= USUAL_BYTES
        });
        let count = fitting.count().max(1);
        self.in_flight += 1;
        self.waiting.drain(..count).collect()
    }

    pub(super) fn learn(&mut self, harvest: &Harvest) {
        let count = harvest.done.len();
        if count == 0 {
            return;
        }
        self.by_size = (USUAL_BYTES * count / harvest.bytes().max(1)).clamp(1, MOST_ERRANDS);
        let time = Duration::try_from_secs_f64(harvest.seconds).unwrap_or_default();
        self.linger = (time / 20).clamp(Duration::from_millis(2), LONGEST_LINGER);
        if self.is_function {
            // A few quick records say little of the rest, so it grows by steps.
            let fitting = (SECONDS * count as f64 / harvest.seconds) as usize;
            self.by_time =
                fitting.min((4 * count).max(self.by_time)).min(MOST_ERRANDS).max(self.least);
        }
    }

    /// Their senders learn that they were not begun.
    pub(super) fn clear(&mut self) {
        self.waiting.clear();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    fn lane(kind: Kind, slots: usize, sizes: impl IntoIterator<Item = usize>) -> Lane {
        let mut lane = Lane::new(&kind, slots);
        for size in sizes {
            let (errand, reply) = (to_raw_value(&"x".repeat(size)).unwrap(), oneshot::channel().0);
            let (queue, kind) = (String::new(), kind.clone());
            lane.push(Order { queue, kind, key: None, errand, is_alone: false, reply });
        }
        lane
    }

    #[test]
    fn a_chunk_stays_within_the_payload_and_a_large_errand_goes_alone() {
        let mut lane = lane(
            Kind::Call,
            160,
            [200_000, 200_000, 200_000, 1_700_000].into_iter().chain([9; 12]),
        );
        assert_eq!([(); 5].map(|()| lane.cut(1).len()), [2, 1, 1, 10, 2]);
    }

    #[test]
    fn a_functions_chunks_grow_to_their_time_and_shrink_for_large_results() {
        let mut lane = lane(Kind::Function { action: 0, processes: 1 }, 5, [9; 1000]);
        let mut round = |result: usize| {
            let count = lane.cut(1).len();
            let done = vec![(0, to_raw_value(&"x".repeat(result)).unwrap()); count];
            lane.learn(&Harvest { done, seconds: count as f64 / 16.0, ..Harvest::default() });
            count
        };
        assert_eq!([9, 9, 9, 9, 100_000, 9].map(&mut round), [1, 4, 16, 32, 32, 4]);
    }

    #[test]
    fn a_slow_functions_chunks_fill_a_workers_processes() {
        let mut lane = lane(Kind::Function { action: 0, processes: 8 }, 5, [9; 20]);
        assert_eq!(lane.cut(4).len(), 8);
        let done = vec![(0, to_raw_value("").unwrap()); 8];
        lane.learn(&Harvest { done, seconds: 60.0, ..Harvest::default() });
        assert_eq!([(); 2].map(|()| lane.cut(4).len()), [8, 4]);
    }
}
