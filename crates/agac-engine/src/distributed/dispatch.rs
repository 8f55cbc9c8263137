//! The coordinator's loop. It groups queued remote tasks into chunks, starts each chunk when it is
//! ready, and probes a Temporal queue that has gone silent, to notice that its workers are gone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use agac_llm::FatalError;
use agac_store::sqlite::OutstandingChunk;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, interval, sleep_until};
use tokio_util::sync::CancellationToken;

use super::chunk_queue::{ChunkKind, ChunkQueue, QueuedRemoteTask};
use super::coordinator::Coordinator;
use super::in_flight_chunk::InFlightChunk;
use super::temporal_types::TemporalError;
use super::wire::ChunkResults;
use crate::event::Event;
use crate::output::format::pluralize;

/// A queue that has chunks in flight and is silent for this long is probed.
const PROBE_AFTER_SILENCE: Duration = Duration::from_secs(5);
const SILENCE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the server, or all workers of a queue, may be unreachable before the run stops.
const MAX_OUTAGE: Duration = Duration::from_secs(120);

impl Coordinator<'_> {
    /// Sends remote tasks and collects their results for as long as `work` runs. Returns the result
    /// of `work`, and the error with which the coordinator stopped the run, if it did.
    ///
    /// `outstanding` are the chunks that an earlier run left in the store's journal. A full run
    /// asks for every result that is still needed, so if it is not stopped, it removes even the
    /// unused chunks from the journal.
    pub(crate) async fn dispatch_during<T>(
        &self,
        work: impl Future<Output = T>,
        outstanding: Vec<OutstandingChunk>,
        is_full_run: bool,
    ) -> (T, Option<FatalError>) {
        self.report_start(&outstanding);
        let adopted: Vec<_> =
            outstanding.into_iter().map(|chunk| self.adopt_chunk(chunk)).collect();
        let adopted_guards: Vec<_> = adopted.iter().map(|chunk| chunk.guard.clone()).collect();
        let work_ended = CancellationToken::new();
        let work = async {
            let _cancel_on_drop = work_ended.drop_guard_ref();
            work.await
        };
        let (result, ()) = tokio::join!(work, self.dispatch(adopted, &work_ended));

        let is_stopped = self.context.stop.is_cancelled();
        for guard in self.row_resources.take().into_values().flat_map(|row| row.guards) {
            if is_stopped {
                guard.keep_entry();
            }
        }
        if is_stopped || !is_full_run {
            for guard in &adopted_guards {
                guard.keep_entry();
            }
        }
        self.adopted_replies.take();
        (result, self.fatal_error.take())
    }

    /// Tells the user which tools stay on this machine, and what is collected from an earlier run.
    fn report_start(&self, outstanding: &[OutstandingChunk]) {
        for action in &self.context.selected_actions {
            if action.has_tools() && !action.is_remote {
                (self.context.events)(Event::Note(format!(
                    "The tools of `{}` run on this machine, as they may keep state; `queue:` or \
                     `record_concurrency:` on the action sends them to workers",
                    action.name
                )));
            }
        }
        if !outstanding.is_empty() {
            let chunks = pluralize(outstanding.len() as u64, "chunk");
            (self.context.events)(Event::Note(format!("Collecting {chunks} of an earlier run")));
        }
    }

    /// Runs the loop, starting with the chunks in `ready`. Returns once `work_ended` is cancelled
    /// and every chunk has ended.
    async fn dispatch(&self, mut ready: Vec<InFlightChunk>, work_ended: &CancellationToken) {
        let Some(mut task_receiver) = self.task_receiver.take() else { return };
        // This is cancelled when the run stops or its work ends, and it cancels all chunks.
        let shutdown = &self.context.stop.child_token();
        let mut running_chunks = FuturesUnordered::new();
        let mut running_probes = FuturesUnordered::new();
        let mut state = DispatchState::new(self);
        let mut silence_checks = interval(SILENCE_CHECK_INTERVAL);
        loop {
            state.take_due_chunks(&mut ready, shutdown);
            for mut chunk in ready.drain(..) {
                state.on_chunk_started(&chunk);
                running_chunks.push(async move {
                    let results = self.run_chunk(&mut chunk, shutdown).await;
                    (chunk, results)
                });
            }
            if work_ended.is_cancelled() && running_chunks.is_empty() {
                return;
            }
            let next_due = state.next_chunk_at();
            tokio::select! {
                Some(task) = task_receiver.recv() => {
                    state.enqueue(task);
                    while let Ok(task) = task_receiver.try_recv() {
                        state.enqueue(task);
                    }
                }
                Some((chunk, results)) = running_chunks.next() => {
                    state.on_chunk_ended(chunk, results);
                }
                Some((queue, result)) = running_probes.next() => {
                    state.on_probe_ended(queue, result);
                }
                _ = silence_checks.tick(), if !shutdown.is_cancelled() => {
                    for queue in state.take_silent_queues() {
                        let number = state.next_chunk_number();
                        running_probes.push(async move {
                            let result = self.probe_queue(&queue, number).await;
                            (queue, result)
                        });
                    }
                }
                () = work_ended.cancelled(), if !shutdown.is_cancelled() => shutdown.cancel(),
                // These branches only wake the loop.
                () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
                () = work_ended.cancelled(), if running_chunks.is_empty() => {}
                () = shutdown.cancelled(), if !shutdown.is_cancelled() => {}
            }
        }
    }
}

/// What the loop knows about waiting tasks, Temporal's queues and the workers.
struct DispatchState<'a> {
    coordinator: &'a Coordinator<'a>,
    /// The waiting tasks, by the name of their Temporal queue and by kind.
    chunk_queues: HashMap<(String, ChunkKind), ChunkQueue>,
    /// The health of each Temporal queue, by name.
    queue_health: HashMap<String, QueueHealth>,
    /// The names of the workers that have returned a chunk.
    known_workers: HashSet<String>,
    /// How many chunks and probes have been numbered.
    chunk_count: u64,
}

/// Whether the workers of one Temporal queue are answering.
struct QueueHealth {
    chunks_in_flight: usize,
    last_response: Instant,
    is_probing: bool,
}

impl<'a> DispatchState<'a> {
    fn new(coordinator: &'a Coordinator<'a>) -> Self {
        Self {
            coordinator,
            chunk_queues: HashMap::new(),
            queue_health: HashMap::new(),
            known_workers: HashSet::new(),
            chunk_count: 0,
        }
    }

    fn next_chunk_number(&mut self) -> u64 {
        self.chunk_count += 1;
        self.chunk_count
    }

    fn enqueue(&mut self, task: QueuedRemoteTask) {
        let slots = self.coordinator.context.slots;
        self.chunk_queues
            .entry((task.queue.clone(), task.kind.clone()))
            .or_insert_with(|| ChunkQueue::new(&task.kind, slots))
            .push(task);
    }

    /// Adds the chunks that are due to `ready`. After `shutdown`, waiting tasks are dropped
    /// instead.
    fn take_due_chunks(&mut self, ready: &mut Vec<InFlightChunk>, shutdown: &CancellationToken) {
        let worker_count = self.known_workers.len();
        for waiting in self.chunk_queues.values_mut() {
            if shutdown.is_cancelled() {
                waiting.clear();
            }
            while waiting.next_chunk_at(worker_count).is_some_and(|due| due <= Instant::now()) {
                self.chunk_count += 1;
                let tasks = waiting.take_chunk(worker_count);
                ready.push(self.coordinator.register_chunk(tasks, self.chunk_count));
            }
        }
    }

    fn next_chunk_at(&self) -> Option<Instant> {
        let worker_count = self.known_workers.len();
        self.chunk_queues.values().filter_map(|waiting| waiting.next_chunk_at(worker_count)).min()
    }

    fn on_chunk_started(&mut self, chunk: &InFlightChunk) {
        let now = Instant::now();
        let idle = QueueHealth { chunks_in_flight: 0, last_response: now, is_probing: false };
        let health = self.queue_health.entry(chunk.queue.clone()).or_insert(idle);
        // The time in which a queue had nothing to do does not count as silence.
        if health.chunks_in_flight == 0 {
            health.last_response = now;
        }
        health.chunks_in_flight += 1;
    }

    /// `results` is `None` if no worker finished the chunk.
    fn on_chunk_ended(&mut self, chunk: InFlightChunk, results: Option<ChunkResults>) {
        if let Some(health) = self.queue_health.get_mut(&chunk.queue) {
            health.chunks_in_flight -= 1;
            if results.is_some() {
                health.last_response = Instant::now();
            }
        }
        if let Some(kind) = chunk.kind
            && let Some(waiting) = self.chunk_queues.get_mut(&(chunk.queue, kind))
        {
            waiting.in_flight -= 1;
            if let Some(results) = &results {
                waiting.adjust_limits(results);
            }
        }
        if let Some(results) = results {
            self.known_workers.insert(results.worker);
        }
    }

    /// Returns the names of the queues that need a probe, and marks them as being probed.
    fn take_silent_queues(&mut self) -> Vec<String> {
        let mut silent = Vec::new();
        for (queue, health) in &mut self.queue_health {
            let is_silent =
                health.chunks_in_flight > 0 && health.last_response.elapsed() > PROBE_AFTER_SILENCE;
            if is_silent && !health.is_probing {
                health.is_probing = true;
                silent.push(queue.clone());
            }
        }
        silent
    }

    /// Warns about a queue that did not answer, and stops the run if that has gone on too long.
    fn on_probe_ended(&mut self, queue: String, result: Result<(), TemporalError>) {
        let Some(health) = self.queue_health.get_mut(&queue) else { return };
        health.is_probing = false;
        let problem = match result {
            Ok(()) => {
                health.last_response = Instant::now();
                return;
            }
            Err(TemporalError::Unreachable(reason) | TemporalError::Failed(reason)) => {
                format!("cannot reach Temporal: {reason}")
            }
            Err(TemporalError::Unclaimed | TemporalError::Gone) => {
                format!("no worker serves the queue `{queue}`")
            }
        };
        let silence = health.last_response.elapsed();
        if silence > MAX_OUTAGE {
            let hint = "run again once it is back; finished work is collected then";
            self.coordinator.abort_run(problem, hint);
        } else if silence > PROBE_AFTER_SILENCE {
            self.coordinator.warn(format!("{problem}; waiting up to {} s", MAX_OUTAGE.as_secs()));
        }
    }
}
