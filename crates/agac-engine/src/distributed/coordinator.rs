//! The [`Coordinator`], through which a run sends a remote task (one model request or tool call) to
//! a worker on another machine and waits for the result.
//!
//! This file queues single tasks. The loop in `dispatch` groups them into chunks and sends those.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use agac_base::digest::{Digest, DigestBuilder};
use agac_base::text::escape_controls;
use agac_llm::{FatalError, FatalErrorKind};
use agac_store::record::RowId;
use agac_store::sqlite::OutstandingChunkWriter;
use agac_workflow::plan::{Action, Plan};
use futures::future::join_all;
use serde_json::value::to_raw_value;
use tokio::sync::{Mutex, OnceCell, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::chunk_guard::ChunkGuard;
use super::chunk_queue::{ChunkKind, QueuedRemoteTask, RemoteReply};
use super::manifest::WorkflowManifest;
use super::temporal::TemporalClient;
use super::wire::{MAX_PAYLOAD_BYTES, RemoteOutput, RemoteTask};
use crate::event::{Event, EventSink};

/// What the coordinator needs from its run.
pub struct CoordinatorContext<'a> {
    pub client: &'a TemporalClient,
    pub plan: &'a Plan,
    /// The actions of the plan that may do work in this run.
    pub selected_actions: Vec<&'a Action>,
    /// The Temporal task queue of the actions that name none.
    pub default_queue: &'a str,
    /// The most requests that the run has in flight.
    pub(crate) slots: usize,
    /// This records in the store which chunks were sent, so that a later run can collect them.
    pub(crate) chunk_journal: OutstandingChunkWriter,
    pub events: EventSink,
    pub stop: &'a CancellationToken,
}

/// Sends remote tasks to workers, during one execution of the scheduler.
pub struct Coordinator<'a> {
    pub(super) context: CoordinatorContext<'a>,
    /// This makes the ids of this coordinator's chunks differ from those of any other.
    pub(super) nonce: String,
    pub(super) manifest: WorkflowManifest,
    task_sender: mpsc::UnboundedSender<QueuedRemoteTask>,
    /// The dispatch loop takes this when it starts.
    pub(super) task_receiver: RefCell<Option<mpsc::UnboundedReceiver<QueuedRemoteTask>>>,
    /// The replies to tasks that an earlier run sent but did not store, by the key of the task.
    pub(super) adopted_replies: RefCell<HashMap<Digest, Vec<oneshot::Receiver<RemoteReply>>>>,
    /// This is set once a worker has been asked to prepare for each action.
    workers_ready: OnceCell<()>,
    pub(super) row_resources: RefCell<HashMap<RowId, RemoteRowResources>>,
    /// Why the coordinator stopped the run, if it did.
    pub(super) fatal_error: RefCell<Option<FatalError>>,
}

/// What is kept for an input row until its tasks are stored.
#[derive(Default)]
pub(super) struct RemoteRowResources {
    pub(super) guards: Vec<ChunkGuard>,
    /// The worker that has the files of each agent conversation, by the conversation's key.
    pinned_queues: HashMap<Digest, PinnedQueue>,
}

/// The queue that only one worker serves. It is `None` until a worker has been claimed.
type PinnedQueue = Rc<Mutex<Option<String>>>;

/// Identifies an agent's conversation, all of whose tool calls should run on the same worker.
#[derive(Clone, Copy)]
pub(crate) struct ConversationId {
    pub(crate) row: RowId,
    pub(crate) key: Digest,
}

/// Why a remote task has no result.
#[derive(PartialEq)]
pub enum RemoteError {
    /// The task or its result is too large to send, so the coordinator must do the task itself.
    TooLarge,
    /// The only worker that could do the task has gone.
    Unclaimed,
    /// The run is stopping.
    Stopped,
}

/// A worker's output, with the guard to hold until that output is stored.
pub type RemoteResult = Result<(RemoteOutput, ChunkGuard), RemoteError>;

pub(super) fn random_nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl<'a> Coordinator<'a> {
    pub fn new(context: CoordinatorContext<'a>) -> Self {
        let (task_sender, task_receiver) = mpsc::unbounded_channel();
        Self {
            manifest: WorkflowManifest::from_plan(context.plan),
            context,
            nonce: random_nonce(),
            task_sender,
            task_receiver: RefCell::new(Some(task_receiver)),
            adopted_replies: RefCell::default(),
            workers_ready: OnceCell::new(),
            row_resources: RefCell::default(),
            fatal_error: RefCell::default(),
        }
    }

    /// Has any worker do `task`. `key` must cover everything that shapes the result, because a
    /// result that an earlier run left under the same key is reused.
    pub(crate) async fn run_task(
        &self,
        action: &Action,
        key: Digest,
        task: &RemoteTask,
    ) -> RemoteResult {
        let kind = match task {
            RemoteTask::Function(_) => {
                ChunkKind::Function { action: action.id, processes: action.process_count() }
            }
            _ => ChunkKind::Call,
        };
        self.reuse_or_send(action, kind, key, task).await
    }

    /// Works like [`Self::run_task`], but on the worker that has done the conversation's other
    /// tasks. If that worker has gone, `on_worker_lost` is called and another worker takes over.
    pub(crate) async fn run_task_on_pinned_worker(
        &self,
        action: &Action,
        conversation: ConversationId,
        key: Digest,
        task: &RemoteTask,
        on_worker_lost: impl Fn(),
    ) -> RemoteResult {
        let pinned_queue = self.pinned_queue(conversation);
        loop {
            // The lock is held during the claim, so that sub-agents end up on the same worker.
            let mut pinned = pinned_queue.lock().await;
            if pinned.is_none() {
                let claim_key =
                    DigestBuilder::new().add_part(conversation.key).add_part("claim").finish();
                match self.run_task(action, claim_key, &RemoteTask::ClaimWorker).await? {
                    (RemoteOutput::WorkerQueue(queue), guard) => {
                        *pinned = Some(queue);
                        self.hold_guard(conversation.row, guard);
                    }
                    unexpected => return Ok(unexpected),
                }
            }
            let queue = pinned.clone().unwrap_or_default();
            drop(pinned);

            match self.reuse_or_send(action, ChunkKind::Pinned(queue.clone()), key, task).await {
                Err(RemoteError::Unclaimed) => {}
                result => return result,
            }
            // Another task of the conversation may have claimed a new worker already.
            pinned_queue.lock().await.take_if(|current| *current == queue);
            on_worker_lost();
        }
    }

    fn pinned_queue(&self, conversation: ConversationId) -> PinnedQueue {
        let mut rows = self.row_resources.borrow_mut();
        let resources = rows.entry(conversation.row).or_default();
        resources.pinned_queues.entry(conversation.key).or_default().clone()
    }

    /// Holds `guard` until [`Self::release_row`], for a result that is stored with its row's tasks.
    pub(crate) fn hold_guard(&self, row: RowId, guard: ChunkGuard) {
        self.row_resources.borrow_mut().entry(row).or_default().guards.push(guard);
    }

    /// Drops the guards of a row whose tasks are stored. Once the run is stopping they are kept,
    /// because some of the row's tasks may be unfinished.
    pub(crate) fn release_row(&self, row: RowId) {
        if !self.context.stop.is_cancelled() {
            self.row_resources.borrow_mut().remove(&row);
        }
    }

    /// Returns the result that an earlier run's chunk has for `key`, or else sends the task.
    async fn reuse_or_send(
        &self,
        action: &Action,
        kind: ChunkKind,
        key: Digest,
        task: &RemoteTask,
    ) -> RemoteResult {
        let adopted = self.adopted_replies.borrow_mut().remove(&key).unwrap_or_default();
        for reply in adopted {
            if let Ok(RemoteReply::Done(output, guard)) = reply.await
                && output.is_reusable()
            {
                return Ok((output, guard));
            }
        }
        self.workers_ready.get_or_init(|| self.prepare_workers()).await;
        self.send_task(action, kind, Some(key), task).await
    }

    /// Waits until a worker is ready for each action. If an action has no worker, the run is
    /// stopped.
    async fn prepare_workers(&self) {
        let actions =
            self.context.selected_actions.iter().filter(|action| action.has_remote_tasks());
        let preparations = actions
            .map(|action| self.send_task(action, ChunkKind::Probe, None, &RemoteTask::Prepare));
        join_all(preparations).await;
    }

    /// Queues the task for the dispatch loop, and queues it again until it has a result.
    async fn send_task(
        &self,
        action: &Action,
        kind: ChunkKind,
        key: Option<Digest>,
        task: &RemoteTask,
    ) -> RemoteResult {
        let queue = action.queue.as_deref().unwrap_or(self.context.default_queue);
        let mut needs_own_chunk = false;
        while !self.context.stop.is_cancelled() {
            let task_json =
                to_raw_value(&(&action.name, task)).map_err(|_| RemoteError::TooLarge)?;
            if task_json.get().len() > MAX_PAYLOAD_BYTES {
                return Err(self.warn_too_large(action));
            }
            let (reply, reply_receiver) = oneshot::channel();
            let queued = QueuedRemoteTask {
                queue: queue.into(),
                kind: kind.clone(),
                key,
                task_json,
                needs_own_chunk,
                reply,
            };
            self.task_sender.send(queued).map_err(|_| RemoteError::Stopped)?;
            match reply_receiver.await {
                Ok(RemoteReply::Done(RemoteOutput::TooLarge, _)) => {
                    return Err(self.warn_too_large(action));
                }
                Ok(RemoteReply::Done(RemoteOutput::ChunkFull, _)) => needs_own_chunk = true,
                Ok(RemoteReply::Done(output, guard)) => return Ok((output, guard)),
                Ok(RemoteReply::Unclaimed) => return Err(RemoteError::Unclaimed),
                // The chunk ended before the task was begun, so the task is sent again.
                Err(_) => {}
            }
        }
        Err(RemoteError::Stopped)
    }

    fn warn_too_large(&self, action: &Action) -> RemoteError {
        let name = &action.name;
        self.warn(format!("work of `{name}` that is too large for Temporal runs on this machine"));
        RemoteError::TooLarge
    }

    pub(super) fn warn(&self, warning: String) {
        (self.context.events)(Event::Warning(warning));
    }

    /// Stops the run with this error, unless it is stopping already. No record fails.
    pub(super) fn abort_run(&self, message: String, hint: impl Into<String>) {
        if self.context.stop.is_cancelled() {
            return;
        }
        self.fatal_error.replace(Some(FatalError {
            kind: FatalErrorKind::Misconfigured,
            message: escape_controls(&message).into(),
            hint: hint.into(),
        }));
        self.context.stop.cancel();
    }
}
