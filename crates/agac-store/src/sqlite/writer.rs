//! Writes a run's results from one thread, which commits whatever has queued up as one transaction.
//! The sender of a change gets a receipt, which tells when the change is committed.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use agac_base::digest::Digest;
use agac_base::error::UserError;
use anyhow::{Result, anyhow};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::flusher::StoreFlusher;
use super::{
    AnswerMove, NewOutboxRequest, OutstandingChunk, Store, StoredCall, TaskKey, answers, batches,
    calls, decisions, outstanding_chunks, tasks, watched_files,
};
use crate::record::{InvocationId, RowId, Task};
use crate::watch::FileObservation;

/// How long a commit waits for further changes to share its transaction.
const GROUP_COMMIT_DELAY: Duration = Duration::from_millis(1);
/// The first commits do not wait, so that a short command with only a few records is not slowed
/// down.
const UNDELAYED_COMMITS: usize = 16;

enum WriteOp {
    InsertCall(Box<StoredCall>),
    MoveAnswer(Box<AnswerMove>),
    QueueRequest(Box<NewOutboxRequest>),
    SaveTasks(Vec<(TaskKey, Arc<Task>)>),
    AddChunk(Box<OutstandingChunk>),
    RemoveChunk(String),
    SaveObservations(Vec<FileObservation>),
    ReopenDecision { redo: InvocationId, row: RowId, action: String, key: Digest },
}

/// The handle of the writer's thread. Changes are committed in the order given, and after one
/// fails, so do all the rest.
pub struct StoreWriter {
    queue: WriteQueue,
    thread: JoinHandle<()>,
}

#[derive(Clone)]
struct WriteQueue {
    sender: mpsc::Sender<(WriteOp, oneshot::Sender<()>)>,
    /// The error that ended the thread, if one has.
    error: Arc<OnceLock<String>>,
}

/// Keeps the list of [`OutstandingChunk`]s, in order with the writer's other changes. The writer
/// cannot close while one of these lives.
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
        let Self { committed, error } = self;
        committed.await.map_err(|_| writer_error(&error))
    }
}

fn writer_error(error: &OnceLock<String>) -> anyhow::Error {
    anyhow!(
        UserError::environment(error.get().map_or("the store's writer stopped", String::as_str))
            .with_hint(
                "what was stored is safe; free some disk space or fix the cause, and run \
                 again"
            )
    )
}

impl Store {
    pub fn start_writer(&self, invocation: InvocationId) -> Result<StoreWriter> {
        let mut connection = self.connect()?;
        let (sender, changes) = mpsc::channel();
        let error = Arc::new(OnceLock::new());
        let thread_error = error.clone();
        let run = self.run.id;
        let location = self.location.clone();
        let thread = thread::spawn(move || {
            for (commit_count, first) in changes.iter().enumerate() {
                if commit_count >= UNDELAYED_COMMITS {
                    thread::sleep(GROUP_COMMIT_DELAY);
                }
                let (group, waiting): (Vec<WriteOp>, Vec<oneshot::Sender<()>>) =
                    [first].into_iter().chain(changes.try_iter()).unzip();
                if let Err(error) = commit_group(&mut connection, run, invocation, &group) {
                    thread_error.get_or_init(|| format!("{}: {error}", location.error_context()));
                    return;
                }
                for sender in waiting {
                    // The sender of a change may have dropped its receipt.
                    let _ = sender.send(());
                }
            }
        });
        self.flusher.get_or_init(|| StoreFlusher::start(self));
        Ok(StoreWriter { queue: WriteQueue { sender, error }, thread })
    }
}

fn commit_group(
    connection: &mut Connection,
    run: i64,
    invocation: InvocationId,
    group: &[WriteOp],
) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in group {
        match change {
            WriteOp::InsertCall(call) => calls::insert_call(&transaction, run, invocation, call)?,
            WriteOp::MoveAnswer(change) => answers::move_answer(&transaction, run, change)?,
            WriteOp::QueueRequest(request) => batches::insert_request(&transaction, run, request)?,
            WriteOp::AddChunk(chunk) => outstanding_chunks::insert_chunk(&transaction, run, chunk)?,
            WriteOp::RemoveChunk(id) => outstanding_chunks::delete_chunk(&transaction, run, id)?,
            WriteOp::SaveObservations(observations) => {
                watched_files::upsert_observations(&transaction, run, observations)?;
            }
            WriteOp::ReopenDecision { redo, row, action, key } => {
                decisions::reopen_decision(&transaction, *redo, *row, action, *key)?;
            }
            WriteOp::SaveTasks(keyed_tasks) => {
                for (key, task) in keyed_tasks {
                    tasks::upsert_task(&transaction, invocation, key, task)?;
                }
            }
        }
    }
    Ok(transaction.commit()?)
}

impl StoreWriter {
    pub fn save_call(&self, call: StoredCall) -> CommitReceipt {
        self.queue.send(WriteOp::InsertCall(Box::new(call)))
    }

    pub fn move_answer(&self, change: AnswerMove) -> CommitReceipt {
        self.queue.send(WriteOp::MoveAnswer(Box::new(change)))
    }

    /// Returns a receipt for all the changes that have been sent so far.
    pub fn flush(&self) -> CommitReceipt {
        self.save_tasks(Vec::new())
    }

    /// Adds a request to the outbox for batches. There is no receipt, because the task that waits
    /// for the call is committed after it.
    pub fn queue_batch_request(&self, request: NewOutboxRequest) {
        drop(self.queue.send(WriteOp::QueueRequest(Box::new(request))));
    }

    /// Sets a reviewer's decision aside, so that the record can be decided again. There is no
    /// receipt, because the task that waits for the new decision is committed after it.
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

    /// Commits these tasks together.
    pub fn save_tasks(&self, tasks: Vec<(TaskKey, Arc<Task>)>) -> CommitReceipt {
        self.queue.send(WriteOp::SaveTasks(tasks))
    }

    pub fn chunk_writer(&self) -> OutstandingChunkWriter {
        OutstandingChunkWriter(self.queue.clone())
    }

    /// Waits until all that was sent is committed.
    pub fn close(self) -> Result<()> {
        let WriteQueue { sender, error } = self.queue;
        drop(sender);
        if self.thread.join().is_err() || error.get().is_some() {
            return Err(writer_error(&error));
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
