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

use self::activity::Chunks;
use super::Harvest;
use super::link::{Snag, Start};
use crate::text::clipped;

/// For a request that is not a wait for a result.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// A worker that is silent for this long has lost its chunk.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each errand has a limit of its own, so this need only be longer than any.
const LONGEST_CHUNK: Duration = Duration::from_secs(30 * 24 * 3600);
/// So that a record which kills its worker does not go on to kill them all for ever.
const ATTEMPTS: u32 = 10;

pub(crate) struct Link(Client);

impl Link {
    /// It may be repeated.
    pub(super) async fn start(
        &self,
        id: &str,
        Start { queue, chunk, wait }: &Start,
    ) -> Result<(), Snag> {
        let retry = RetryPolicy::builder().maximum_attempts(ATTEMPTS).backoff_coefficient(1.0);
        let options = ActivityStartOptions::with_start_to_close_timeout(queue, id, LONGEST_CHUNK)
            .schedule_to_start_timeout(*wait)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(retry.build())
            .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
            .id_conflict_policy(ActivityIdConflictPolicy::UseExisting);
        match self.0.start_activity(Chunks::work, payload(chunk.clone()), options.build()).await {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(StartActivityError::Rpc(status)) => Err(snag(&status)),
            Err(error) => Err(Snag::Failed(error.to_string())),
        }
    }

    pub(super) async fn result(&self, id: &str) -> Result<Harvest, Snag> {
        match self.0.get_activity_handle(Chunks::work, id, None).result().await {
            Ok(result) => harvest(&result).ok_or(Snag::Failed("its result cannot be read".into())),
            Err(ActivityResultError::Rpc(status)) => Err(snag(&status)),
            Err(ActivityResultError::ActivityFailed(IncomingError::Timeout(timeout)))
                if timeout.timeout_type() == TimeoutType::ScheduleToStart =>
            {
                Err(Snag::Unclaimed)
            }
            Err(ActivityResultError::Cancelled { .. } | ActivityResultError::NotFound(_)) => {
                Err(Snag::Gone)
            }
            Err(error) => Err(Snag::Failed(error.to_string())),
        }
    }

    /// What its latest heartbeat carries.
    pub(super) async fn progress(&self, id: &str) -> Option<Harvest> {
        let options = ActivityDescribeOptions::builder().include_heartbeat_details(true).build();
        let handle = self.0.get_activity_handle(Chunks::work, id, None);
        let description = timeout(ANSWER_TIME, handle.describe(options)).await.ok()?.ok()?;
        harvest(&description.heartbeat_details().await.ok()??)
    }

    /// False if the server could not be asked.
    pub(super) async fn cancel(&self, id: &str) -> bool {
        let handle = self.0.get_activity_handle(Chunks::work, id, None);
        timeout(ANSWER_TIME, handle.cancel(ActivityCancelOptions::default())).await.is_ok()
    }
}

/// This process's name, for the server and in messages.
pub(crate) fn identity() -> String {
    format!("{}@{}", std::process::id(), gethostname::gethostname().to_string_lossy())
}

fn snag(status: &Status) -> Snag {
    use Code::{
        FailedPrecondition, InvalidArgument, NotFound, PermissionDenied, Unauthenticated,
        Unimplemented,
    };
    let why = clipped(status.message(), 300).into_owned();
    match status.code() {
        InvalidArgument | NotFound | PermissionDenied | Unauthenticated | FailedPrecondition
        | Unimplemented => Snag::Failed(why),
        _ => Snag::Unreachable(why),
    }
}

/// As it is written, so that no number in a record passes through a float.
fn payload(json: Vec<u8>) -> RawValue {
    let metadata = [("encoding".into(), b"json/plain".into())].into();
    RawValue::new(vec![Payload { metadata, data: json, ..Payload::default() }])
}

fn harvest(raw: &RawValue) -> Option<Harvest> {
    serde_json::from_slice(&raw.payloads.first()?.data).ok()
}
