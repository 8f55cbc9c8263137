//! The types through which the rest of agac uses Temporal. They do not depend on Temporal's SDK, so
//! they also exist in a build without the feature `temporal`.
//!
//! A chunk is a group of remote tasks that runs as one Temporal activity.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::wire::ChunkResults;

/// Where to find Temporal. All other settings come from Temporal's own environment variables and
/// configuration file.
#[derive(Clone)]
pub struct TemporalAddress {
    pub server: String,
    pub namespace: Option<String>,
}

pub(super) struct ChunkStartRequest {
    pub(super) queue: String,
    /// A `TaskChunk`, as JSON.
    pub(super) chunk: Vec<u8>,
    /// How long the chunk may wait for a worker.
    pub(super) queue_timeout: Duration,
}

/// Why the server has no result for a chunk.
pub(super) enum TemporalError {
    /// The server cannot be reached at the moment.
    Unreachable(String),
    /// No worker took the chunk in time.
    Unclaimed,
    /// The chunk was cancelled, or the server does not know it.
    Gone,
    /// The server or the workers failed in a way that trying again will not fix.
    Failed(String),
}

/// A chunk that this worker has taken from a queue.
pub(crate) struct ChunkAssignment {
    /// A `TaskChunk`, as JSON.
    pub(crate) chunk: Vec<u8>,
    /// Where the worker adds its results. It starts with those that an earlier attempt at the chunk
    /// finished, and dropping it ends the activity.
    pub results: watch::Sender<ChunkResults>,
    /// Once this is cancelled, the worker begins no further task of the chunk.
    pub cancel: CancellationToken,
}

/// What a worker offers to serve.
pub struct WorkerRegistration {
    pub name: String,
    /// The name of each queue, with the most chunks that the worker takes from it at once.
    pub(crate) queues: Vec<(String, usize)>,
    /// Where the chunks that it takes are sent.
    pub(crate) assignments: mpsc::UnboundedSender<ChunkAssignment>,
}
