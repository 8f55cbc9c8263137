//! Groups waiting remote tasks into chunks, each of which is sent to a worker as one Temporal
//! activity. Too many chunks would overload the server, and too few would leave workers idle, so
//! the size of a chunk adapts to the duration and the result size of earlier ones.

use std::collections::VecDeque;
use std::time::Duration;

use agac_base::digest::Digest;
use agac_workflow::plan::ActionId;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::chunk_guard::ChunkGuard;
use super::wire::{ChunkResults, MAX_PAYLOAD_BYTES, RemoteOutput};

/// How long a chunk of function calls should take.
const TARGET_CHUNK_SECONDS: f64 = 2.0;
const MAX_TASKS_PER_CHUNK: usize = 1_000;
/// The size limit for a chunk of several tasks, and for its results. Temporal warns of larger ones.
const TARGET_CHUNK_BYTES: usize = MAX_PAYLOAD_BYTES / 4;
/// The requests in flight are spread over at least this many chunks, and so over the workers.
const MIN_CHUNKS_IN_FLIGHT: usize = 16;
/// The most chunks of function calls in flight is this plus [`FUNCTION_CHUNKS_PER_WORKER`] for each
/// known worker.
const BASE_FUNCTION_CHUNKS: usize = 6;
const FUNCTION_CHUNKS_PER_WORKER: usize = 3;
/// A few quick records say little about the rest, so a chunk grows by at most this factor at once.
const MAX_GROWTH_FACTOR: usize = 4;
/// The linger, which is how long a task waits for others to share its chunk, is the last chunk's
/// duration divided by this.
const LINGER_DIVISOR: u32 = 20;
const MIN_LINGER: Duration = Duration::from_millis(2);
const MAX_LINGER: Duration = Duration::from_millis(250);

/// The kind of work in a chunk. Only tasks of the same kind share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum ChunkKind {
    /// Checks that a worker is there and is ready.
    Probe,
    /// Tasks that mostly wait, such as model requests. The run's limit on requests in flight
    /// already bounds them.
    Call,
    /// Calls of one action's Python function, for which a worker has this many processes.
    Function { action: ActionId, processes: usize },
    /// Tasks for the one worker that serves this queue.
    Pinned(String),
}

/// A remote task that waits to be put into a chunk.
pub(super) struct QueuedRemoteTask {
    /// The Temporal queue, as the task's action names it.
    pub(super) queue: String,
    pub(super) kind: ChunkKind,
    /// The key by which a later run can find the result, if that is worth recovering.
    pub(super) key: Option<Digest>,
    pub(super) task_json: Box<RawValue>,
    /// This is set after the task's result did not fit beside those of other tasks.
    pub(super) needs_own_chunk: bool,
    /// Where the result goes. It is dropped if no worker begins the task.
    pub(super) reply: oneshot::Sender<RemoteReply>,
}

pub(super) enum RemoteReply {
    Done(RemoteOutput, ChunkGuard),
    /// The one worker that the task was for did not take it in time.
    Unclaimed,
}

/// The waiting tasks of one kind for one Temporal queue.
pub(super) struct ChunkQueue {
    is_function: bool,
    /// The number of tasks that a worker does at once.
    min_chunk_size: usize,
    waiting: VecDeque<QueuedRemoteTask>,
    waiting_since: Instant,
    /// The number of chunks that have been taken and have not ended.
    pub(super) in_flight: usize,
    /// The most tasks in a chunk, judging by the time that they take.
    max_tasks_by_time: usize,
    /// The most tasks in a chunk, judging by the size of their results.
    max_tasks_by_size: usize,
    /// How long a task waits for others to share its chunk.
    linger: Duration,
}

impl ChunkQueue {
    /// `slots` is the most requests that the run has in flight.
    pub(super) fn new(kind: &ChunkKind, slots: usize) -> Self {
        let min_chunk_size = match kind {
            ChunkKind::Function { processes, .. } => *processes,
            _ => 1,
        };
        Self {
            is_function: matches!(kind, ChunkKind::Function { .. }),
            min_chunk_size,
            waiting: VecDeque::new(),
            waiting_since: Instant::now(),
            in_flight: 0,
            max_tasks_by_time: match kind {
                ChunkKind::Probe => MAX_TASKS_PER_CHUNK,
                ChunkKind::Call => slots.div_ceil(MIN_CHUNKS_IN_FLIGHT),
                ChunkKind::Function { .. } | ChunkKind::Pinned(_) => min_chunk_size,
            },
            max_tasks_by_size: MAX_TASKS_PER_CHUNK,
            linger: MIN_LINGER,
        }
    }

    pub(super) fn push(&mut self, task: QueuedRemoteTask) {
        if self.waiting.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.waiting.push_back(task);
    }

    /// Returns the most chunks in flight at once. The limit leaves room for each known worker to
    /// have its next chunk waiting.
    fn max_in_flight(&self, worker_count: usize) -> usize {
        if self.is_function {
            BASE_FUNCTION_CHUNKS + FUNCTION_CHUNKS_PER_WORKER * worker_count
        } else {
            usize::MAX
        }
    }

    fn max_tasks(&self) -> usize {
        self.max_tasks_by_time.min(self.max_tasks_by_size)
    }

    /// Returns when the next chunk is due, or `None` if no task waits or a chunk must end first.
    pub(super) fn next_chunk_at(&self, worker_count: usize) -> Option<Instant> {
        if self.waiting.is_empty() || self.in_flight >= self.max_in_flight(worker_count) {
            return None;
        }
        let is_full = self.waiting.len() >= self.max_tasks();
        Some(if is_full { self.waiting_since } else { self.waiting_since + self.linger })
    }

    /// Removes the tasks of the next chunk, which has at least one. The queue must not be empty.
    pub(super) fn take_chunk(&mut self, worker_count: usize) -> Vec<QueuedRemoteTask> {
        let mut max_tasks = self.max_tasks();
        if self.is_function {
            // Chunks shrink toward the end, so that no worker is left with a long one.
            let half_share = self.waiting.len().div_ceil(2 * worker_count.max(1));
            max_tasks = max_tasks.min(half_share.max(self.min_chunk_size));
        }
        let mut count = 0;
        let mut bytes = 0;
        for task in self.waiting.iter().take(max_tasks) {
            bytes += task.task_json.get().len();
            if task.needs_own_chunk || bytes > TARGET_CHUNK_BYTES {
                break;
            }
            count += 1;
        }
        self.in_flight += 1;
        self.waiting.drain(..count.max(1)).collect()
    }

    /// Adapts the size of later chunks to the results of one that has ended.
    pub(super) fn adjust_limits(&mut self, results: &ChunkResults) {
        let count = results.outputs.len();
        if count == 0 {
            return;
        }
        let fitting_by_size = TARGET_CHUNK_BYTES * count / results.output_bytes().max(1);
        self.max_tasks_by_size = fitting_by_size.clamp(1, MAX_TASKS_PER_CHUNK);
        let duration = Duration::try_from_secs_f64(results.seconds).unwrap_or_default();
        self.linger = (duration / LINGER_DIVISOR).clamp(MIN_LINGER, MAX_LINGER);
        if self.is_function {
            let fitting_by_time = (TARGET_CHUNK_SECONDS * count as f64 / results.seconds) as usize;
            let growth_limit = (MAX_GROWTH_FACTOR * count).max(self.max_tasks_by_time);
            self.max_tasks_by_time =
                fitting_by_time.min(growth_limit).min(MAX_TASKS_PER_CHUNK).max(self.min_chunk_size);
        }
    }

    /// Drops the waiting tasks, which tells their senders that they were not begun.
    pub(super) fn clear(&mut self) {
        self.waiting.clear();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    fn json_string(length: usize) -> Box<RawValue> {
        to_raw_value(&"x".repeat(length)).unwrap()
    }

    /// Returns a queue with one waiting task of each of these sizes.
    fn queue_with_tasks(
        kind: ChunkKind,
        slots: usize,
        task_sizes: impl IntoIterator<Item = usize>,
    ) -> ChunkQueue {
        let mut queue = ChunkQueue::new(&kind, slots);
        for size in task_sizes {
            queue.push(QueuedRemoteTask {
                queue: String::new(),
                kind: kind.clone(),
                key: None,
                task_json: json_string(size),
                needs_own_chunk: false,
                reply: oneshot::channel().0,
            });
        }
        queue
    }

    fn results(count: usize, output_size: usize, seconds: f64) -> ChunkResults {
        let outputs = vec![(0, json_string(output_size)); count];
        ChunkResults { outputs, seconds, ..ChunkResults::default() }
    }

    #[test]
    fn a_chunk_stays_within_the_payload_and_a_large_task_goes_alone() {
        let task_sizes = [200_000, 200_000, 200_000, 1_700_000].into_iter().chain([9; 12]);
        let mut queue = queue_with_tasks(ChunkKind::Call, 160, task_sizes);
        for expected_count in [2, 1, 1, 10, 2] {
            assert_eq!(queue.take_chunk(1).len(), expected_count);
        }
    }

    #[test]
    fn function_chunks_grow_to_their_target_time_and_shrink_for_large_results() {
        let kind = ChunkKind::Function { action: 0, processes: 1 };
        let mut queue = queue_with_tasks(kind, 5, [9; 1000]);
        let mut counts = Vec::new();
        for output_size in [9, 9, 9, 9, 100_000, 9] {
            let count = queue.take_chunk(1).len();
            queue.adjust_limits(&results(count, output_size, count as f64 / 16.0));
            counts.push(count);
        }
        assert_eq!(counts, [1, 4, 16, 32, 32, 4]);
    }

    #[test]
    fn chunks_of_a_slow_function_fill_all_processes_of_a_worker() {
        let kind = ChunkKind::Function { action: 0, processes: 8 };
        let mut queue = queue_with_tasks(kind, 5, [9; 20]);
        assert_eq!(queue.take_chunk(4).len(), 8);
        queue.adjust_limits(&results(8, 0, 60.0));
        assert_eq!(queue.take_chunk(4).len(), 8);
        assert_eq!(queue.take_chunk(4).len(), 4);
    }
}
