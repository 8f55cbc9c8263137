//! Makes this process a worker: polls Temporal's queues for chunks of remote tasks.

use std::future;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::activity::{ChunkActivities, HEARTBEAT_INTERVAL};
use super::client::TemporalClient;
use crate::distributed::temporal_types::WorkerRegistration;

const MAX_POLLERS_PER_QUEUE: usize = 4;

impl TemporalClient {
    /// Serves the registered queues. Once `shutdown` is cancelled, it finishes the tasks that have
    /// begun and returns.
    pub async fn serve(
        &self,
        registration: WorkerRegistration,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let runtime = Runtime::from_current_tokio(Default::default())?;
        let registration = Arc::new(registration);
        // A worker of the SDK polls only one queue.
        let mut workers = Vec::new();
        for (queue, max_chunks) in &registration.queues {
            let activities =
                ChunkActivities { registration: registration.clone(), shutdown: shutdown.clone() };
            let options = worker_options(queue, *max_chunks, activities);
            let worker = Worker::new(&runtime, self.0.clone(), options);
            workers.push(worker.map_err(|error| anyhow!("{error}"))?);
        }
        let shutdown_handles: Vec<_> = workers.iter().map(Worker::shutdown_handle).collect();
        let forward_shutdown = async {
            shutdown.cancelled().await;
            for shut_down in &shutdown_handles {
                shut_down();
            }
            future::pending().await
        };
        tokio::select! {
            result = try_join_all(workers.iter_mut().map(Worker::run)) => {
                result.map(drop).map_err(|error| anyhow!("{:#}", anyhow!(error)))
            }
            never = forward_shutdown => never,
        }
    }
}

fn worker_options(queue: &str, max_chunks: usize, activities: ChunkActivities) -> WorkerOptions {
    // Only activities are used, but the SDK wants a few slots for its other kinds of task too.
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(max_chunks))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .build();
    let pollers = PollerBehavior::SimpleMaximum(max_chunks.min(MAX_POLLERS_PER_QUEUE));
    WorkerOptions::new(queue)
        .register_activities(activities)
        .tuner(tuner)
        .activity_task_poller_behavior(pollers)
        .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
        .build()
}
