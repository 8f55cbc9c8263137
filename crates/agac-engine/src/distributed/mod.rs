//! Has other machines do a run's errands, through Temporal. See `docs/reference/temporal.md`.
//!
//! An errand is one request to a model or one call of a tool. All that decides what comes next,
//! such as retries, checks, limits and the budget, stays with the coordinator.

mod dispatch;
mod flight;
mod lane;
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
mod link;
mod manifest;
#[cfg_attr(not(feature = "temporal"), path = "absent.rs")]
mod temporal;
mod voucher;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::Result;
use serde_json::value::to_raw_value;
use tokio::sync::{Mutex, OnceCell, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::lane::{ChunkKind, QueuedRemoteTask, RemoteReply};
pub use self::link::TemporalAddress;
pub(crate) use self::link::{ChunkAssignment, WorkerRegistration};
pub(crate) use self::manifest::WorkflowManifest;
pub(crate) use self::temporal::TemporalClient;
pub use self::temporal::identity;
pub(crate) use self::voucher::ChunkGuard;
pub(crate) use self::wire::{ChunkResults, MAX_PAYLOAD_BYTES, RemoteOutput, RemoteTask, TaskChunk};
use crate::event::{Event, EventSink};
use agac_base::digest::{Digest, DigestBuilder};
use agac_llm::{FatalError, FatalErrorKind};
use agac_store::record::RowId;
use agac_store::sqlite::{OutstandingChunk, OutstandingChunkWriter};
use agac_workflow::plan::{Action, Plan};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Tells workers one command from the next.
static SESSION_ID: LazyLock<String> = LazyLock::new(random_nonce);

fn random_nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Where a queue's chunks of Python work wait. They keep a worker busy, so it takes few at a time.
pub(crate) fn function_queue(queue: &str) -> String {
    format!("{queue}/functions")
}

/// What the coordinator works with.
pub struct CoordinatorContext<'a> {
    pub client: &'a TemporalClient,
    pub plan: &'a Plan,
    /// Those of its actions that may do work.
    pub selected_actions: Vec<&'a Action>,
    /// For the actions that name none.
    pub default_queue: &'a str,
    /// The most requests that the run has in flight.
    pub(crate) slots: usize,
    pub(crate) chunk_journal: OutstandingChunkWriter,
    pub events: EventSink,
    pub stop: &'a CancellationToken,
}

/// The coordinator's way to its workers, for one drive of the engine.
pub struct Coordinator<'a> {
    context: CoordinatorContext<'a>,
    nonce: String,
    manifest: WorkflowManifest,
    task_sender: mpsc::UnboundedSender<QueuedRemoteTask>,
    task_receiver: RefCell<Option<mpsc::UnboundedReceiver<QueuedRemoteTask>>>,
    /// By key, what an earlier run sent and did not live to store.
    adopted_replies: RefCell<HashMap<Digest, Vec<oneshot::Receiver<RemoteReply>>>>,
    workers_ready: OnceCell<()>,
    row_resources: RefCell<HashMap<RowId, RemoteRowResources>>,
    fatal_error: RefCell<Option<FatalError>>,
}

/// What is kept until a row's tasks are stored.
#[derive(Default)]
struct RemoteRowResources {
    guards: Vec<ChunkGuard>,
    /// For each conversation, the queue of the worker that has its files.
    pinned_queues: HashMap<Digest, Rc<Mutex<Option<String>>>>,
}

/// Why an errand has no result.
#[derive(PartialEq)]
pub enum RemoteError {
    /// It or its result is too large to travel, so the coordinator must do it.
    TooLarge,
    /// The only worker that could do it has gone.
    Unclaimed,
    Stopped,
}

pub type RemoteResult = Result<(RemoteOutput, ChunkGuard), RemoteError>;

impl<'a> Coordinator<'a> {
    pub fn new(parts: CoordinatorContext<'a>) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (inherited, prepared, held, halt) = Default::default();
        let manifest = WorkflowManifest::from_plan(parts.plan);
        Self {
            context: parts,
            nonce: random_nonce(),
            manifest,
            task_sender: orders,
            task_receiver: Some(inbox).into(),
            adopted_replies: inherited,
            workers_ready: prepared,
            row_resources: held,
            fatal_error: halt,
        }
    }

    /// Sends and collects errands for as long as `work` lasts. `is_whole` says that the work asks
    /// for all that is undone, so that what it leaves of `outstanding` is wanted no more.
    pub(crate) async fn dispatch_during<T>(
        &self,
        work: impl Future<Output = T>,
        outstanding: Vec<OutstandingChunk>,
        is_whole: bool,
    ) -> (T, Option<FatalError>) {
        let stay =
            self.context.selected_actions.iter().filter(|it| it.has_tools() && !it.is_remote);
        for name in stay.map(|action| &action.name) {
            (self.context.events)(Event::Note(format!(
                "The tools of `{name}` run on this machine, as they may keep state; `queue:` or \
                 `record_concurrency:` on the action sends them to workers"
            )));
        }
        let over = CancellationToken::new();
        let inherited = self.adopt_earlier_chunks(outstanding);
        let vouchers: Vec<_> = inherited.iter().map(|flight| flight.guard.clone()).collect();
        let work = async {
            let _over = over.drop_guard_ref();
            work.await
        };
        let (result, ()) = tokio::join!(work, self.dispatch(inherited, &over));
        let is_stopped = self.context.stop.is_cancelled();
        let held = self.row_resources.take().into_values().flat_map(|held| held.guards);
        held.filter(|_| is_stopped).for_each(|voucher| voucher.keep_entry());
        vouchers.iter().filter(|_| is_stopped || !is_whole).for_each(ChunkGuard::keep_entry);
        self.adopted_replies.take();
        (result, self.fatal_error.take())
    }

    /// Has a worker do it. `key` covers all that shapes the result.
    pub(crate) async fn run_task(
        &self,
        action: &Action,
        key: Digest,
        errand: &RemoteTask,
    ) -> RemoteResult {
        let kind = match errand {
            RemoteTask::Function(_) => {
                ChunkKind::Function { action: action.id, processes: action.process_count() }
            }
            _ => ChunkKind::Call,
        };
        self.reuse_or_send(action, kind, key, errand).await
    }

    /// As [`Self::ask`], on the worker that has done the conversation's other errands. If that one
    /// has gone, `moved` is called and another takes over.
    pub(crate) async fn run_task_on_pinned_worker(
        &self,
        (action, row, conversation): (&Action, RowId, Digest),
        (key, errand): (Digest, &RemoteTask),
        moved: impl Fn(),
    ) -> RemoteResult {
        let pin = self
            .row_resources
            .borrow_mut()
            .entry(row)
            .or_default()
            .pinned_queues
            .entry(conversation)
            .or_default()
            .clone();
        loop {
            let mut pinned = pin.lock().await;
            if pinned.is_none() {
                let key = DigestBuilder::new().add_part(conversation).add_part("claim").finish();
                match self.run_task(action, key, &RemoteTask::ClaimWorker).await? {
                    (RemoteOutput::WorkerQueue(queue), voucher) => {
                        *pinned = Some(queue);
                        self.hold_guard(row, voucher);
                    }
                    other => return Ok(other),
                }
            }
            let queue = pinned.clone().unwrap_or_default();
            drop(pinned);
            match self.reuse_or_send(action, ChunkKind::Pinned(queue.clone()), key, errand).await {
                Err(RemoteError::Unclaimed) => drop(pin.lock().await.take_if(|it| *it == queue)),
                outcome => return outcome,
            }
            moved();
        }
    }

    /// For a result that is safe only once its row's tasks are stored.
    pub(crate) fn hold_guard(&self, row: RowId, voucher: ChunkGuard) {
        self.row_resources.borrow_mut().entry(row).or_default().guards.push(voucher);
    }

    pub(crate) fn release_row(&self, row: RowId) {
        if !self.context.stop.is_cancelled() {
            self.row_resources.borrow_mut().remove(&row);
        }
    }

    async fn reuse_or_send(
        &self,
        action: &Action,
        kind: ChunkKind,
        key: Digest,
        errand: &RemoteTask,
    ) -> RemoteResult {
        let inherited = self.adopted_replies.borrow_mut().remove(&key).unwrap_or_default();
        for reply in inherited {
            match reply.await {
                Ok(RemoteReply::Done(done, voucher)) if done.is_reusable() => {
                    return Ok((done, voucher));
                }
                _ => {}
            }
        }
        self.workers_ready.get_or_init(|| self.prepare_workers()).await;
        self.send_task(action, kind, Some(key), errand).await
    }

    /// Waits until a worker is ready for each action. If none is, the run is stopped.
    async fn prepare_workers(&self) {
        let actions =
            self.context.selected_actions.iter().filter(|action| action.has_remote_tasks());
        let asked = actions
            .map(|action| self.send_task(action, ChunkKind::Probe, None, &RemoteTask::Prepare));
        futures::future::join_all(asked).await;
    }

    async fn send_task(
        &self,
        action: &Action,
        kind: ChunkKind,
        key: Option<Digest>,
        errand: &RemoteTask,
    ) -> RemoteResult {
        let mut is_alone = false;
        while !self.context.stop.is_cancelled() {
            let errand = to_raw_value(&(&action.name, errand)).or(Err(RemoteError::TooLarge))?;
            if errand.get().len() > MAX_PAYLOAD_BYTES {
                return Err(self.warn_too_large(action));
            }
            let (reply, replied) = oneshot::channel();
            let (queue, kind) = (
                action.queue.as_deref().unwrap_or(self.context.default_queue).into(),
                kind.clone(),
            );
            let order = QueuedRemoteTask {
                queue,
                kind,
                key,
                task_json: errand,
                needs_own_chunk: is_alone,
                reply,
            };
            self.task_sender.send(order).or(Err(RemoteError::Stopped))?;
            match replied.await {
                Ok(RemoteReply::Done(RemoteOutput::TooLarge, _)) => {
                    return Err(self.warn_too_large(action));
                }
                Ok(RemoteReply::Done(RemoteOutput::ChunkFull, _)) => is_alone = true,
                Ok(RemoteReply::Done(done, voucher)) => return Ok((done, voucher)),
                Ok(RemoteReply::Unclaimed) => return Err(RemoteError::Unclaimed),
                // Its chunk ended before it was begun.
                Err(_) => {}
            }
        }
        Err(RemoteError::Stopped)
    }

    fn warn_too_large(&self, action: &Action) -> RemoteError {
        self.warn(format!(
            "work of `{}` that is too large for Temporal runs on this machine",
            action.name
        ));
        RemoteError::TooLarge
    }

    fn warn(&self, warning: String) {
        (self.context.events)(Event::Warning(warning));
    }

    /// Stops the run, which fails no record.
    fn abort_run(&self, message: String, hint: impl Into<String>) {
        if !self.context.stop.is_cancelled() {
            let message = agac_base::text::escape_controls(&message).into();
            self.fatal_error.replace(Some(FatalError {
                kind: FatalErrorKind::Misconfigured,
                message,
                hint: hint.into(),
            }));
            self.context.stop.cancel();
        }
    }
}
