//! Prepares chunks for the coordinator's loop: new ones from queued tasks, those that an earlier
//! run left behind, and empty ones that probe whether any worker serves a queue.
//!
//! A chunk is a group of remote tasks that travels as one Temporal activity.

use std::sync::LazyLock;
use std::time::Duration;

use agac_base::digest::DigestBuilder;
use agac_store::sqlite::OutstandingChunk;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::chunk_guard::ChunkGuard;
use super::chunk_queue::{ChunkKind, QueuedRemoteTask};
use super::coordinator::{Coordinator, random_nonce};
use super::in_flight_chunk::{InFlightChunk, PendingChunkStart};
use super::temporal_types::{ChunkStartRequest, TemporalError};
use super::wire::{TaskChunk, VERSION, function_queue};

/// How long a probe waits for any worker.
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);
/// How long an agent's tool call waits for its own worker, which may be restarting.
const PINNED_WORKER_TIMEOUT: Duration = Duration::from_secs(30);
/// After this long, the waiting chunks of a coordinator that never came back expire.
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(24 * 3600);

/// This identifies the process, so that workers can tell when a new agac command has started.
static SESSION_ID: LazyLock<String> = LazyLock::new(random_nonce);

impl Coordinator<'_> {
    /// Takes over a chunk that an earlier run sent. A task of this run that has the key of one of
    /// the chunk's tasks then waits for that result, and is not sent again.
    pub(super) fn adopt_chunk(&self, chunk: OutstandingChunk) -> InFlightChunk {
        let OutstandingChunk { id, queue, task_keys } = chunk;
        let mut replies = Vec::new();
        for key in task_keys {
            let (sender, receiver) = oneshot::channel();
            self.adopted_replies.borrow_mut().entry(key).or_default().push(receiver);
            replies.push(Some(sender));
        }
        let guard = ChunkGuard::new(id, Some(self.context.chunk_journal.clone()));
        InFlightChunk { guard, queue, kind: None, pending_start: None, replies }
    }

    /// Makes a chunk of `tasks`, which share a queue and a kind. The chunk is entered in the
    /// store's journal, so that its results can be found after a crash.
    pub(super) fn register_chunk(
        &self,
        tasks: Vec<QueuedRemoteTask>,
        number: u64,
    ) -> InFlightChunk {
        let queue = tasks[0].queue.clone();
        let kind = tasks[0].kind.clone();
        let task_keys: Vec<_> = tasks.iter().filter_map(|task| task.key).collect();
        let mut keys_digest = DigestBuilder::new();
        for key in &task_keys {
            keys_digest.add_part(key);
        }
        let id = self.chunk_id(&keys_digest.finish().to_string(), number);

        // Tasks with no key have no results worth recovering.
        let mut journal = None;
        let mut journal_receipt = None;
        if !task_keys.is_empty() {
            let writer = self.context.chunk_journal.clone();
            let entry = OutstandingChunk { id: id.clone(), queue: queue.clone(), task_keys };
            journal_receipt = Some(writer.add_chunk(entry));
            journal = Some(writer);
        }

        let (task_jsons, replies) =
            tasks.into_iter().map(|task| (task.task_json, Some(task.reply))).unzip();
        let request = self.build_start_request(&queue, &kind, task_jsons);
        InFlightChunk {
            guard: ChunkGuard::new(id, journal),
            queue,
            kind: Some(kind),
            pending_start: Some(PendingChunkStart { request, journal_receipt }),
            replies,
        }
    }

    /// Sends an empty chunk, which even a busy worker takes, and waits for it to end.
    pub(super) async fn probe_queue(&self, queue: &str, number: u64) -> Result<(), TemporalError> {
        let client = self.context.client;
        let id = self.chunk_id("probe", number);
        let probe = async {
            let request = self.build_start_request(queue, &ChunkKind::Probe, Vec::new());
            client.start(&id, &request).await?;
            client.result(&id).await?;
            Ok(())
        };
        match timeout(2 * PROBE_TIMEOUT, probe).await {
            Ok(result) => result,
            Err(_) => Err(TemporalError::Unreachable("no answer".into())),
        }
    }

    /// Returns the id of a chunk's activity. It has a nonce as well as the `label` of its tasks,
    /// because a retry or `--fresh` must not be given the result of an earlier activity.
    fn chunk_id(&self, label: &str, number: u64) -> String {
        format!("agac/{}/{label}/{}-{number}", self.context.plan.name, self.nonce)
    }

    fn build_start_request(
        &self,
        queue: &str,
        kind: &ChunkKind,
        tasks: Vec<Box<RawValue>>,
    ) -> ChunkStartRequest {
        let (queue, queue_timeout) = match kind {
            ChunkKind::Probe => (queue.into(), PROBE_TIMEOUT),
            ChunkKind::Call => (queue.into(), MAX_QUEUE_WAIT),
            ChunkKind::Function { .. } => (function_queue(queue), MAX_QUEUE_WAIT),
            ChunkKind::Pinned(worker_queue) => (worker_queue.clone(), PINNED_WORKER_TIMEOUT),
        };
        let chunk = TaskChunk {
            version: VERSION.into(),
            workflow: self.context.plan.name.clone(),
            session: SESSION_ID.clone(),
            manifest: self.manifest.clone(),
            tasks,
        };
        let chunk = serde_json::to_vec(&chunk).unwrap_or_default();
        ChunkStartRequest { queue, chunk, queue_timeout }
    }
}
