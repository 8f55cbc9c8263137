//! The one writer: a thread that commits whatever has queued up as one transaction.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::flusher::Flusher;
use super::{
    Call, Outstanding, Queued, Store, TaskKey, batches, calls, decisions, ledger, tasks, watched,
};
use crate::digest::Digest;
use crate::error::UserError;
use crate::record::{InvocationId, RowId, Task};
use crate::watch::Observation;

/// How long a commit waits for company.
const LINGER: Duration = Duration::from_millis(1);
/// The first commits do not wait, as a step over a few records has no others.
const PROMPT_COMMITS: usize = 16;

enum Change {
    Call(Box<Call>),
    Queued(Box<Queued>),
    Tasks(Vec<(TaskKey, Arc<Task>)>),
    Entered(Box<Outstanding>),
    Struck(String),
    Watched(Vec<Observation>),
    Reopened { redo: InvocationId, row: RowId, action: String, key: Digest },
}

/// Changes are committed in the order given. After one fails, so do all the rest.
pub(crate) struct Writer {
    queue: Queue,
    thread: JoinHandle<()>,
}

#[derive(Clone)]
struct Queue {
    changes: mpsc::Sender<(Change, oneshot::Sender<()>)>,
    trouble: Arc<OnceLock<String>>,
}

/// Keeps the list of [`Outstanding`] chunks, in order with the writer's other changes. The writer
/// cannot close while one lives.
#[derive(Clone)]
pub(crate) struct Ledger(Queue);

/// Tells when a change is committed.
#[must_use]
pub(crate) struct Receipt {
    committed: oneshot::Receiver<()>,
    trouble: Arc<OnceLock<String>>,
}

impl Receipt {
    pub(crate) async fn committed(self) -> Result<()> {
        let Self { committed, trouble } = self;
        committed.await.map_err(|_| failure(&trouble))
    }
}

fn failure(trouble: &OnceLock<String>) -> anyhow::Error {
    anyhow!(
        UserError::environment(trouble.get().map_or("the store's writer stopped", String::as_str))
            .with_hint(
                "what was stored is safe; free some disk space or mend the cause, and run \
                 again"
            )
    )
}

impl Store {
    pub(crate) fn writer(&self, invocation: i64) -> Result<Writer> {
        let mut connection = self.connect()?;
        let (queue, changes) = mpsc::channel();
        let trouble = Arc::new(OnceLock::new());
        let (run, location, report) = (self.run.id, self.location.clone(), trouble.clone());
        let thread = thread::spawn(move || {
            for (done, first) in changes.iter().enumerate() {
                if done >= PROMPT_COMMITS {
                    thread::sleep(LINGER);
                }
                let (group, waiting): (Vec<Change>, Vec<oneshot::Sender<()>>) =
                    [first].into_iter().chain(changes.try_iter()).unzip();
                if let Err(error) = commit(&mut connection, run, invocation, &group) {
                    report.get_or_init(|| format!("{}: {error}", location.trouble()));
                    return;
                }
                for sender in waiting {
                    // Only the last of a family's receipts is kept.
                    let _ = sender.send(());
                }
            }
        });
        self.flusher.get_or_init(|| Flusher::start(self));
        Ok(Writer { queue: Queue { changes: queue, trouble }, thread })
    }
}

fn commit(connection: &mut Connection, run: i64, invocation: i64, group: &[Change]) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in group {
        match change {
            Change::Call(call) => calls::put(&transaction, run, invocation, call)?,
            Change::Queued(queued) => batches::queue(&transaction, run, queued)?,
            Change::Entered(chunk) => ledger::enter(&transaction, run, chunk)?,
            Change::Struck(id) => ledger::strike(&transaction, run, id)?,
            Change::Watched(observations) => watched::put(&transaction, run, observations)?,
            Change::Reopened { redo, row, action, key } => {
                decisions::reopen(&transaction, *redo, *row, action, *key)?
            }
            Change::Tasks(list) => {
                list.iter()
                    .try_for_each(|(key, task)| tasks::put(&transaction, invocation, key, task))?;
            }
        }
    }
    Ok(transaction.commit()?)
}

impl Writer {
    pub(crate) fn call(&self, call: Call) -> Receipt {
        self.queue.send(Change::Call(Box::new(call)))
    }

    /// There is no receipt, because the task that waits for the call is committed after it.
    pub(crate) fn queue(&self, queued: Queued) {
        drop(self.queue.send(Change::Queued(Box::new(queued))));
    }

    /// Sets a reviewer's decision aside, so that the record can be decided again. There is no receipt,
    /// because the task that waits for the new decision is committed after it.
    pub(crate) fn reopen_decision(
        &self,
        redo: InvocationId,
        row: RowId,
        action: &str,
        key: Digest,
    ) {
        drop(self.queue.send(Change::Reopened { redo, row, action: action.to_owned(), key }));
    }

    pub(crate) fn watch(&self, observations: Vec<Observation>) -> Receipt {
        self.queue.send(Change::Watched(observations))
    }

    /// These tasks are committed together.
    pub(crate) fn tasks(&self, tasks: Vec<(TaskKey, Arc<Task>)>) -> Receipt {
        self.queue.send(Change::Tasks(tasks))
    }

    pub(crate) fn ledger(&self) -> Ledger {
        Ledger(self.queue.clone())
    }

    /// Waits until all that was sent is committed.
    pub(crate) fn close(self) -> Result<()> {
        let Queue { changes, trouble } = self.queue;
        drop(changes);
        if self.thread.join().is_err() || trouble.get().is_some() {
            return Err(failure(&trouble));
        }
        Ok(())
    }
}

impl Ledger {
    pub(crate) fn enter(&self, chunk: Outstanding) -> Receipt {
        self.0.send(Change::Entered(Box::new(chunk)))
    }

    pub(crate) fn strike(&self, id: String) {
        drop(self.0.send(Change::Struck(id)));
    }
}

impl Queue {
    fn send(&self, change: Change) -> Receipt {
        let (sender, committed) = oneshot::channel();
        // If the thread has ended, `sender` is dropped here and the receipt reports it.
        let _ = self.changes.send((change, sender));
        Receipt { committed, trouble: self.trouble.clone() }
    }
}
