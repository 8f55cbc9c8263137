//! Cuts waiting errands into chunks: few enough for the server, and many enough for the workers.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{ChunkGuard, ChunkResults, MAX_PAYLOAD_BYTES, RemoteOutput};
use agac_base::digest::Digest;
use agac_workflow::plan::ActionId;

/// How long a chunk of a function's work should take.
const TARGET_CHUNK_SECONDS: f64 = 2.0;
const MAX_TASKS_PER_CHUNK: usize = 1_000;
/// For a chunk of several errands, and for their results. Temporal warns of larger payloads.
const TARGET_CHUNK_BYTES: usize = MAX_PAYLOAD_BYTES / 4;
/// The requests in flight are spread over at least this many chunks, and so over the workers.
const MIN_CHUNKS_IN_FLIGHT: usize = 16;
const MAX_LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum ChunkKind {
    Probe,
    /// Errands that mostly wait, and that the run's slots already bound.
    Call,
    Function {
        action: ActionId,
        processes: usize,
    },
    /// For the one worker that serves this queue.
    Pinned(String),
}

pub(super) struct QueuedRemoteTask {
    pub(super) queue: String,
    pub(super) kind: ChunkKind,
    pub(super) key: Option<Digest>,
    pub(super) task_json: Box<RawValue>,
    pub(super) needs_own_chunk: bool,
    /// Dropped if the errand is not begun.
    pub(super) reply: oneshot::Sender<RemoteReply>,
}

pub(super) enum RemoteReply {
    Done(RemoteOutput, ChunkGuard),
    Unclaimed,
}

/// The errands of one kind for one queue.
pub(super) struct ChunkQueue {
    is_function: bool,
    /// As many errands as a worker does at once.
    min_chunk_size: usize,
    waiting: VecDeque<QueuedRemoteTask>,
    waiting_since: Instant,
    pub(super) in_flight: usize,
    /// The most errands in a chunk, by their time and by the size of their results.
    max_tasks_by_time: usize,
    max_tasks_by_size: usize,
    /// How long an errand waits for company.
    linger: Duration,
}

impl ChunkQueue {
    pub(super) fn new(kind: &ChunkKind, slots: usize) -> Self {
        let least = if let ChunkKind::Function { processes, .. } = kind { *processes } else { 1 };
        Self {
            is_function: matches!(kind, ChunkKind::Function { .. }),
            min_chunk_size: least,
            waiting: VecDeque::new(),
            waiting_since: Instant::now(),
            in_flight: 0,
            max_tasks_by_time: match kind {
                ChunkKind::Probe => MAX_TASKS_PER_CHUNK,
                ChunkKind::Call => slots.div_ceil(MIN_CHUNKS_IN_FLIGHT),
                ChunkKind::Function { .. } | ChunkKind::Pinned(_) => least,
            },
            max_tasks_by_size: MAX_TASKS_PER_CHUNK,
            linger: Duration::from_millis(2),
        }
    }

    pub(super) fn push(&mut self, order: QueuedRemoteTask) {
        if self.waiting.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.waiting.push_back(order);
    }

    /// Enough for each worker that has been heard from to have its next chunk waiting.
    fn max_in_flight(&self, workers: usize) -> usize {
        if self.is_function { 6 + 3 * workers } else { usize::MAX }
    }

    /// When its next chunk is ready, unless one must land first.
    pub(super) fn next_chunk_at(&self, workers: usize) -> Option<Instant> {
        let is_full = self.waiting.len() >= self.max_tasks_by_time.min(self.max_tasks_by_size);
        (!self.waiting.is_empty() && self.in_flight < self.max_in_flight(workers))
            .then(|| if is_full { self.waiting_since } else { self.waiting_since + self.linger })
    }

    pub(super) fn take_chunk(&mut self, workers: usize) -> Vec<QueuedRemoteTask> {
        // Towards the end chunks shrink, so that no worker is left with a long one.
        let share = match self.is_function {
            true => self.waiting.len().div_ceil(2 * workers.max(1)).max(self.min_chunk_size),
            false => MAX_TASKS_PER_CHUNK,
        };
        let (most, mut bytes) = (self.max_tasks_by_time.min(self.max_tasks_by_size).min(share), 0);
        let fitting = self.waiting.iter().take(most).take_while(|order| {
            bytes += order.task_json.get().len();
            !order.needs_own_chunk && bytes <= TARGET_CHUNK_BYTES
        });
        let count = fitting.count().max(1);
        self.in_flight += 1;
        self.waiting.drain(..count).collect()
    }

    pub(super) fn adjust_limits(&mut self, harvest: &ChunkResults) {
        let count = harvest.outputs.len();
        if count == 0 {
            return;
        }
        self.max_tasks_by_size = (TARGET_CHUNK_BYTES * count / harvest.output_bytes().max(1))
            .clamp(1, MAX_TASKS_PER_CHUNK);
        let time = Duration::try_from_secs_f64(harvest.seconds).unwrap_or_default();
        self.linger = (time / 20).clamp(Duration::from_millis(2), MAX_LINGER);
        if self.is_function {
            // A few quick records say little of the rest, so it grows by steps.
            let fitting = (TARGET_CHUNK_SECONDS * count as f64 / harvest.seconds) as usize;
            self.max_tasks_by_time = fitting
                .min((4 * count).max(self.max_tasks_by_time))
                .min(MAX_TASKS_PER_CHUNK)
                .max(self.min_chunk_size);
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

    fn lane(kind: ChunkKind, slots: usize, sizes: impl IntoIterator<Item = usize>) -> ChunkQueue {
        let mut lane = ChunkQueue::new(&kind, slots);
        for size in sizes {
            let (errand, reply) = (to_raw_value(&"x".repeat(size)).unwrap(), oneshot::channel().0);
            let (queue, kind) = (String::new(), kind.clone());
            lane.push(QueuedRemoteTask {
                queue,
                kind,
                key: None,
                task_json: errand,
                needs_own_chunk: false,
                reply,
            });
        }
        lane
    }

    #[test]
    fn a_chunk_stays_within_the_payload_and_a_large_errand_goes_alone() {
        let mut lane = lane(
            ChunkKind::Call,
            160,
            [200_000, 200_000, 200_000, 1_700_000].into_iter().chain([9; 12]),
        );
        assert_eq!([(); 5].map(|()| lane.take_chunk(1).len()), [2, 1, 1, 10, 2]);
    }

    #[test]
    fn a_functions_chunks_grow_to_their_time_and_shrink_for_large_results() {
        let mut lane = lane(ChunkKind::Function { action: 0, processes: 1 }, 5, [9; 1000]);
        let mut round = |result: usize| {
            let count = lane.take_chunk(1).len();
            let done = vec![(0, to_raw_value(&"x".repeat(result)).unwrap()); count];
            lane.adjust_limits(&ChunkResults {
                outputs: done,
                seconds: count as f64 / 16.0,
                ..ChunkResults::default()
            });
            count
        };
        assert_eq!([9, 9, 9, 9, 100_000, 9].map(&mut round), [1, 4, 16, 32, 32, 4]);
    }

    #[test]
    fn a_slow_functions_chunks_fill_a_workers_processes() {
        let mut lane = lane(ChunkKind::Function { action: 0, processes: 8 }, 5, [9; 20]);
        assert_eq!(lane.take_chunk(4).len(), 8);
        let done = vec![(0, to_raw_value("").unwrap()); 8];
        lane.adjust_limits(&ChunkResults {
            outputs: done,
            seconds: 60.0,
            ..ChunkResults::default()
        });
        assert_eq!([(); 2].map(|()| lane.take_chunk(4).len()), [8, 4]);
    }
}
