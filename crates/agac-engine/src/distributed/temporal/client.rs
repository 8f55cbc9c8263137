//! The coordinator's requests to Temporal: start a chunk of remote tasks as an activity, wait for
//! its result, read its progress, and cancel it.

use std::time::Duration;

use agac_base::text::truncate_chars;
use anyhow::Result;
use temporalio_client::errors::{ActivityResultError, StartActivityError};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    ActivityCancelOptions, ActivityDescribeOptions, ActivityIdConflictPolicy,
    ActivityIdReusePolicy, ActivityStartOptions, Client, RetryPolicy,
};
use temporalio_common::error::{IncomingError, TimeoutType};
use tokio::time::timeout;

use super::activity::ChunkActivities;
use super::payload::{json_payload, parse_results};
use crate::distributed::temporal_types::{ChunkStartRequest, TemporalError};
use crate::distributed::wire::ChunkResults;

/// The time limit for any request that is not a wait for a result.
pub(super) const RPC_TIMEOUT: Duration = Duration::from_secs(5);
/// A worker that is silent for this long has lost its chunk.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each task has a time limit of its own, so this only needs to be longer than any of those.
const MAX_CHUNK_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
/// This keeps a record that crashes its worker from crashing one worker after another forever.
const MAX_CHUNK_ATTEMPTS: u32 = 10;
/// How much of the server's error message is kept.
const MAX_STATUS_CHARS: usize = 300;

/// A connection to one namespace of a Temporal server.
pub struct TemporalClient(pub(super) Client);

impl TemporalClient {
    /// Starts a chunk's activity. Repeating the call with the same `id` starts no second one.
    pub(in crate::distributed) async fn start(
        &self,
        id: &str,
        ChunkStartRequest { queue, chunk, queue_timeout }: &ChunkStartRequest,
    ) -> Result<(), TemporalError> {
        let retry =
            RetryPolicy::builder().maximum_attempts(MAX_CHUNK_ATTEMPTS).backoff_coefficient(1.0);
        let options =
            ActivityStartOptions::with_start_to_close_timeout(queue, id, MAX_CHUNK_DURATION)
                .schedule_to_start_timeout(*queue_timeout)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .retry_policy(retry.build())
                .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
                .id_conflict_policy(ActivityIdConflictPolicy::UseExisting);
        let input = json_payload(chunk.clone());
        match self.0.start_activity(ChunkActivities::work, input, options.build()).await {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(StartActivityError::Rpc(status)) => Err(classify_status(&status)),
            Err(error) => Err(TemporalError::Failed(error.to_string())),
        }
    }

    /// Waits for a chunk's activity to end.
    pub(in crate::distributed) async fn result(
        &self,
        id: &str,
    ) -> Result<ChunkResults, TemporalError> {
        match self.0.get_activity_handle(ChunkActivities::work, id, None).result().await {
            Ok(result) => parse_results(&result)
                .ok_or(TemporalError::Failed("its result cannot be read".into())),
            Err(ActivityResultError::Rpc(status)) => Err(classify_status(&status)),
            Err(ActivityResultError::ActivityFailed(IncomingError::Timeout(timeout)))
                if timeout.timeout_type() == TimeoutType::ScheduleToStart =>
            {
                Err(TemporalError::Unclaimed)
            }
            Err(ActivityResultError::Cancelled { .. } | ActivityResultError::NotFound(_)) => {
                Err(TemporalError::Gone)
            }
            Err(error) => Err(TemporalError::Failed(error.to_string())),
        }
    }

    /// Returns the results in the latest heartbeat of a chunk's activity, or `None` if there is no
    /// heartbeat or the request fails.
    pub(in crate::distributed) async fn progress(&self, id: &str) -> Option<ChunkResults> {
        let options = ActivityDescribeOptions::builder().include_heartbeat_details(true).build();
        let handle = self.0.get_activity_handle(ChunkActivities::work, id, None);
        let description = timeout(RPC_TIMEOUT, handle.describe(options)).await.ok()?.ok()?;
        parse_results(&description.heartbeat_details().await.ok()??)
    }

    /// Asks the server to cancel a chunk. Returns false if the server did not answer in time.
    pub(in crate::distributed) async fn cancel(&self, id: &str) -> bool {
        let handle = self.0.get_activity_handle(ChunkActivities::work, id, None);
        timeout(RPC_TIMEOUT, handle.cancel(ActivityCancelOptions::default())).await.is_ok()
    }
}

/// Classifies a gRPC error as permanent (`Failed`) or worth retrying (`Unreachable`).
fn classify_status(status: &Status) -> TemporalError {
    use Code::{
        FailedPrecondition, InvalidArgument, NotFound, PermissionDenied, Unauthenticated,
        Unimplemented,
    };
    let reason = truncate_chars(status.message(), MAX_STATUS_CHARS).into_owned();
    match status.code() {
        InvalidArgument | NotFound | PermissionDenied | Unauthenticated | FailedPrecondition
        | Unimplemented => TemporalError::Failed(reason),
        _ => TemporalError::Unreachable(reason),
    }
}
