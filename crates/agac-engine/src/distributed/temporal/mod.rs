//! The only code that knows Temporal's SDK. A chunk is a standalone activity, so there is no
//! workflow code and no history to outgrow.

mod activity;
mod connect;

use std::time::Duration;

use anyhow::Result;
use temporalio_client::errors::{ActivityResultError, StartActivityError};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    ActivityCancelOptions, ActivityDescribeOptions, ActivityIdConflictPolicy,
    ActivityIdReusePolicy, ActivityStartOptions, Client, RetryPolicy,
};
use temporalio_common::data_converters::RawValue;
use temporalio_common::error::{IncomingError, TimeoutType};
use temporalio_common::protos::temporal::api::common::v1::Payload;
use tokio::time::timeout;

use self::activity::ChunkActivities;
use super::ChunkResults;
use super::link::{ChunkStartRequest, TemporalError};
use agac_base::text::truncate_chars;

/// For a request that is not a wait for a result.
const RPC_TIMEOUT: Duration = Duration::from_secs(5);
/// A worker that is silent for this long has lost its chunk.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each errand has a limit of its own, so this need only be longer than any.
const MAX_CHUNK_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
/// So that a record which kills its worker does not go on to kill them all for ever.
const MAX_CHUNK_ATTEMPTS: u32 = 10;

pub struct TemporalClient(Client);

impl TemporalClient {
    /// It may be repeated.
    pub(super) async fn start(
        &self,
        id: &str,
        ChunkStartRequest { queue, chunk, queue_timeout: wait }: &ChunkStartRequest,
    ) -> Result<(), TemporalError> {
        let retry =
            RetryPolicy::builder().maximum_attempts(MAX_CHUNK_ATTEMPTS).backoff_coefficient(1.0);
        let options =
            ActivityStartOptions::with_start_to_close_timeout(queue, id, MAX_CHUNK_DURATION)
                .schedule_to_start_timeout(*wait)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .retry_policy(retry.build())
                .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
                .id_conflict_policy(ActivityIdConflictPolicy::UseExisting);
        match self
            .0
            .start_activity(ChunkActivities::work, json_payload(chunk.clone()), options.build())
            .await
        {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(StartActivityError::Rpc(status)) => Err(classify_status(&status)),
            Err(error) => Err(TemporalError::Failed(error.to_string())),
        }
    }

    pub(super) async fn result(&self, id: &str) -> Result<ChunkResults, TemporalError> {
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

    /// What its latest heartbeat carries.
    pub(super) async fn progress(&self, id: &str) -> Option<ChunkResults> {
        let options = ActivityDescribeOptions::builder().include_heartbeat_details(true).build();
        let handle = self.0.get_activity_handle(ChunkActivities::work, id, None);
        let description = timeout(RPC_TIMEOUT, handle.describe(options)).await.ok()?.ok()?;
        parse_results(&description.heartbeat_details().await.ok()??)
    }

    /// False if the server could not be asked.
    pub(super) async fn cancel(&self, id: &str) -> bool {
        let handle = self.0.get_activity_handle(ChunkActivities::work, id, None);
        timeout(RPC_TIMEOUT, handle.cancel(ActivityCancelOptions::default())).await.is_ok()
    }
}

/// This process's name, for the server and in messages.
pub fn identity() -> String {
    format!("{}@{}", std::process::id(), gethostname::gethostname().to_string_lossy())
}

fn classify_status(status: &Status) -> TemporalError {
    use Code::{
        FailedPrecondition, InvalidArgument, NotFound, PermissionDenied, Unauthenticated,
        Unimplemented,
    };
    let why = truncate_chars(status.message(), 300).into_owned();
    match status.code() {
        InvalidArgument | NotFound | PermissionDenied | Unauthenticated | FailedPrecondition
        | Unimplemented => TemporalError::Failed(why),
        _ => TemporalError::Unreachable(why),
    }
}

/// As it is written, so that no number in a record passes through a float.
fn json_payload(json: Vec<u8>) -> RawValue {
    let metadata = [("encoding".into(), b"json/plain".into())].into();
    RawValue::new(vec![Payload { metadata, data: json, ..Payload::default() }])
}

fn parse_results(raw: &RawValue) -> Option<ChunkResults> {
    serde_json::from_slice(&raw.payloads.first()?.data).ok()
}
