//! Spreads a run's work over other machines, through Temporal. See `docs/reference/temporal.md`.
//!
//! The process that runs the workflow is the *coordinator*. It sends *remote tasks* to workers, in
//! groups called *chunks*. A remote task is one request to a model or one call of a tool. All that
//! decides what comes next, such as retries, checks, limits and the budget, stays with the
//! coordinator.

mod chunk_guard;
mod chunk_queue;
mod chunk_start;
mod coordinator;
mod dispatch;
mod in_flight_chunk;
mod manifest;
#[cfg_attr(not(feature = "temporal"), path = "temporal_stub.rs")]
mod temporal;
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
mod temporal_types;
mod wire;

pub(crate) use self::chunk_guard::ChunkGuard;
pub(crate) use self::coordinator::ConversationId;
pub use self::coordinator::{Coordinator, CoordinatorContext, RemoteError, RemoteResult};
pub(crate) use self::manifest::WorkflowManifest;
pub(crate) use self::temporal::TemporalClient;
pub use self::temporal::identity;
pub use self::temporal_types::TemporalAddress;
pub(crate) use self::temporal_types::{ChunkAssignment, WorkerRegistration};
pub(crate) use self::wire::{
    MAX_PAYLOAD_BYTES, RemoteOutput, RemoteTask, TaskChunk, VERSION, function_queue,
};
