//! The worker's side: takes chunks, hands them on, and reports on them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use temporalio_common::data_converters::RawValue;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{TemporalClient, json_payload, parse_results};
use crate::distributed::ChunkResults;
use crate::distributed::link::{ChunkAssignment, WorkerRegistration};

/// The most finished work that a lost worker takes with it, and how soon a cancel is heard.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct ChunkActivities {
    registration: Arc<WorkerRegistration>,
    shutdown: CancellationToken,
}

#[activities]
impl ChunkActivities {
    #[activity(name = "agac-chunk")]
    pub(crate) async fn work(
        self: Arc<Self>,
        context: ActivityContext,
        input: RawValue,
    ) -> Result<RawValue, ActivityError> {
        let earlier = context.heartbeat_details().deserialize().ok().flatten();
        let earlier = earlier.as_ref().and_then(parse_results).unwrap_or_default();
        let (harvest, mut latest) =
            watch::channel(ChunkResults { worker: self.registration.name.clone(), ..earlier });
        let (chunk, cancel) = (input.payloads.into_iter().next(), self.shutdown.child_token());
        let chunk = chunk.unwrap_or_default().data;
        let assignment = ChunkAssignment { chunk, results: harvest, cancel: cancel.clone() };
        self.registration
            .assignments
            .send(assignment)
            .map_err(|_| anyhow!("the worker is ending"))?;
        let shown = latest.clone();
        let report = || json_payload(serde_json::to_vec(&*shown.borrow()).unwrap_or_default());
        let ended = async { while latest.changed().await.is_ok() {} };
        let beat = async {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                // Raw bytes need no conversion, which is all that can fail.
                let _ = context.record_heartbeat(report()).await;
            }
        };
        let heed = async {
            context.cancelled().await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            () = ended => {}
            () = beat => {}
            () = heed => {}
        }
        // Also after a cancel, so that what is finished reaches the coordinator.
        Ok(report())
    }
}

impl TemporalClient {
    /// Once `leaving` is cancelled, it finishes the errands that have begun and returns.
    pub async fn serve(&self, post: WorkerRegistration, leaving: CancellationToken) -> Result<()> {
        let (runtime, post) = (Runtime::from_current_tokio(Default::default())?, Arc::new(post));
        let worker = |(queue, chunks): &(String, usize)| {
            let slots = FixedSizeSlotSupplier::new;
            let tuner = TunerHolder::builder()
                .activity_task_slot_supplier(slots(*chunks))
                .workflow_task_slot_supplier(slots(2))
                .local_activity_task_slot_supplier(slots(1))
                .nexus_task_slot_supplier(slots(1));
            let options = WorkerOptions::new(queue)
                .register_activities(ChunkActivities {
                    registration: post.clone(),
                    shutdown: leaving.clone(),
                })
                .tuner(tuner.build())
                .activity_task_poller_behavior(PollerBehavior::SimpleMaximum((*chunks).min(4)))
                .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL);
            Worker::new(&runtime, self.0.clone(), options.build())
                .map_err(|error| anyhow!("{error}"))
        };
        let mut workers = post.queues.iter().map(worker).collect::<Result<Vec<_>>>()?;
        let handles: Vec<_> = workers.iter().map(Worker::shutdown_handle).collect();
        let leave = async {
            leaving.cancelled().await;
            handles.iter().for_each(|shut_down| shut_down());
            std::future::pending().await
        };
        tokio::select! {
            ran = futures::future::try_join_all(workers.iter_mut().map(Worker::run)) => {
                ran.map(drop).map_err(|error| anyhow!("{:#}", anyhow!(error)))
            }
            never = leave => never,
        }
    }
}
