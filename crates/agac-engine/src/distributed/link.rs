//! What the rest of agac knows of Temporal, whether or not this build has it.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::ChunkResults;

/// What is not given here comes from Temporal's own variables and configuration file.
#[derive(Clone)]
pub struct TemporalAddress {
    pub server: String,
    pub namespace: Option<String>,
}

/// How a chunk is started.
pub(super) struct ChunkStartRequest {
    pub(super) queue: String,
    pub(super) chunk: Vec<u8>,
    /// How long it may wait for a worker.
    pub(super) queue_timeout: Duration,
}

/// Why the server has no result for a chunk.
pub(super) enum TemporalError {
    /// For now.
    Unreachable(String),
    /// No worker took it in time.
    Unclaimed,
    /// It was cancelled, or the server does not know it.
    Gone,
    /// The server or the workers will not do it.
    Failed(String),
}

/// A chunk that a worker has taken.
pub(crate) struct ChunkAssignment {
    pub(crate) chunk: Vec<u8>,
    /// Starts with what an earlier attempt finished. Dropping it ends the activity.
    pub results: watch::Sender<ChunkResults>,
    /// Once cancelled, no further errand is begun.
    pub cancel: CancellationToken,
}

/// What a worker serves.
pub struct WorkerRegistration {
    pub name: String,
    /// Each with the most chunks that are taken from it at once.
    pub(crate) queues: Vec<(String, usize)>,
    pub(crate) assignments: mpsc::UnboundedSender<ChunkAssignment>,
}
