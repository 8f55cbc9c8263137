//! The one writer: a thread that commits whatever has queued up as one transaction.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::flusher::StoreFlusher;
use super::{
    NewOutboxRequest, OutstandingChunk, Store, StoredCall, TaskKey, batches, calls, decisions,
    ledger, tasks, watched,
};
use crate::record::{InvocationId, RowId, Task};
use crate::watch::FileObservation;
use agac_base::digest::Digest;
use agac_base::error::UserError;

/// How long a commit waits for company.
const GROUP_COMMIT_DELAY: Duration = Duration::from_millis(1);
/// The first commits do not wait, as a step over a few records has no others.
const UNDELAYED_COMMITS: usize = 16;

enum WriteOp {
    InsertCall(Box<StoredCall>),
    QueueRequest(Box<NewOutboxRequest>),
    SaveTasks(Vec<(TaskKey, Arc<Task>)>),
    AddChunk(Box<OutstandingChunk>),
    RemoveChunk(String),
    SaveObservations(Vec<FileObservation>),
    ReopenDecision { redo: InvocationId, row: RowId, action: String, key: Digest },
}

/// Changes are committed in the order given. After one fails, so do all the rest.
pub struct StoreWriter {
    queue: WriteQueue,
    thread: JoinHandle<()>,
}

#[derive(Clone)]
struct WriteQueue {
    sender: mpsc::Sender<(WriteOp, oneshot::Sender<()>)>,
    error: Arc<OnceLock<String>>,
}

/// Keeps the list of [`Outstanding`] chunks, in order with the writer's other changes. The writer
/// cannot close while one lives.
#[derive(Clone)]
pub struct OutstandingChunkWriter(WriteQueue);

/// Tells when a change is committed.
#[must_use]
pub struct CommitReceipt {
    committed: oneshot::Receiver<()>,
    error: Arc<OnceLock<String>>,
}

impl CommitReceipt {
    pub async fn committed(self) -> Result<()> {
        let Self { committed, error: failure } = self;
        committed.await.map_err(|_| writer_error(&failure))
    }
}

fn writer_error(failure: &OnceLock<String>) -> anyhow::Error {
    anyhow!(
        UserError::environment(failure.get().map_or("the store's writer stopped", String::as_str))
            .with_hint(
                "what was stored is safe; free some disk space or mend the cause, and run \
                 again"
            )
    )
}

impl Store {
    pub fn start_writer(&self, invocation: i64) -> Result<StoreWriter> {
        let mut connection = self.connect()?;
        let (queue, changes) = mpsc::channel();
        let failure = Arc::new(OnceLock::new());
        let (run, location, report) = (self.run.id, self.location.clone(), failure.clone());
        let thread = thread::spawn(move || {
            for (done, first) in changes.iter().enumerate() {
                if done >= UNDELAYED_COMMITS {
                    thread::sleep(GROUP_COMMIT_DELAY);
                }
                let (group, waiting): (Vec<WriteOp>, Vec<oneshot::Sender<()>>) =
                    [first].into_iter().chain(changes.try_iter()).unzip();
                if let Err(error) = commit_group(&mut connection, run, invocation, &group) {
                    report.get_or_init(|| format!("{}: {error}", location.error_context()));
                    return;
                }
                for sender in waiting {
                    // Only the last of a row tree's receipts is kept.
                    let _ = sender.send(());
                }
            }
        });
        self.flusher.get_or_init(|| StoreFlusher::start(self));
        Ok(StoreWriter { queue: WriteQueue { sender: queue, error: failure }, thread })
    }
}

fn commit_group(
    connection: &mut Connection,
    run: i64,
    invocation: i64,
    group: &[WriteOp],
) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in group {
        match change {
            WriteOp::InsertCall(call) => calls::insert_call(&transaction, run, invocation, call)?,
            WriteOp::QueueRequest(queued) => batches::insert_request(&transaction, run, queued)?,
            WriteOp::AddChunk(chunk) => ledger::insert_chunk(&transaction, run, chunk)?,
            WriteOp::RemoveChunk(id) => ledger::delete_chunk(&transaction, run, id)?,
            WriteOp::SaveObservations(observations) => {
                watched::upsert_observations(&transaction, run, observations)?
            }
            WriteOp::ReopenDecision { redo, row, action, key } => {
                decisions::reopen_decision(&transaction, *redo, *row, action, *key)?
            }
            WriteOp::SaveTasks(list) => {
                list.iter().try_for_each(|(key, task)| {
                    tasks::upsert_task(&transaction, invocation, key, task)
                })?;
            }
        }
    }
    Ok(transaction.commit()?)
}

impl StoreWriter {
    pub fn save_call(&self, call: StoredCall) -> CommitReceipt {
        self.queue.send(WriteOp::InsertCall(Box::new(call)))
    }

    /// There is no receipt, because the task that waits for the call is committed after it.
    pub fn queue_batch_request(&self, queued: NewOutboxRequest) {
        drop(self.queue.send(WriteOp::QueueRequest(Box::new(queued))));
    }

    /// Sets a reviewer's decision aside, so that the record can be decided again. There is no receipt,
    /// because the task that waits for the new decision is committed after it.
    pub fn reopen_decision(&self, redo: InvocationId, row: RowId, action: &str, key: Digest) {
        drop(self.queue.send(WriteOp::ReopenDecision {
            redo,
            row,
            action: action.to_owned(),
            key,
        }));
    }

    pub fn save_observations(&self, observations: Vec<FileObservation>) -> CommitReceipt {
        self.queue.send(WriteOp::SaveObservations(observations))
    }

    /// These tasks are committed together.
    pub fn save_tasks(&self, tasks: Vec<(TaskKey, Arc<Task>)>) -> CommitReceipt {
        self.queue.send(WriteOp::SaveTasks(tasks))
    }

    pub fn chunk_writer(&self) -> OutstandingChunkWriter {
        OutstandingChunkWriter(self.queue.clone())
    }

    /// Waits until all that was sent is committed.
    pub fn close(self) -> Result<()> {
        let WriteQueue { sender: changes, error: failure } = self.queue;
        drop(changes);
        if self.thread.join().is_err() || failure.get().is_some() {
            return Err(writer_error(&failure));
        }
        Ok(())
    }
}

impl OutstandingChunkWriter {
    pub fn add_chunk(&self, chunk: OutstandingChunk) -> CommitReceipt {
        self.0.send(WriteOp::AddChunk(Box::new(chunk)))
    }

    pub fn remove_chunk(&self, id: String) {
        drop(self.0.send(WriteOp::RemoveChunk(id)));
    }
}

impl WriteQueue {
    fn send(&self, change: WriteOp) -> CommitReceipt {
        let (sender, committed) = oneshot::channel();
        // If the thread has ended, `sender` is dropped here and the receipt reports it.
        let _ = self.sender.send((change, sender));
        CommitReceipt { committed, error: self.error.clone() }
    }
}
