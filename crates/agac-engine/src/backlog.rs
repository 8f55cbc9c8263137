//! The queue that carries finished records from the scheduler to the thread that writes them to
//! `target/`. It is bounded in bytes, so a slow disk holds the scheduler back.

use std::sync::Arc;

use agac_store::record::Record;
use agac_workflow::plan::OutputFormat;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// The most bytes of records that may wait for the disk.
const MAX_QUEUED_BYTES: u32 = 16 << 20;
/// An entry counts as at least this large, which limits the queue to 256 entries.
const MIN_ENTRY_BYTES: u32 = 64 << 10;

pub(crate) struct BacklogSender {
    queue: mpsc::UnboundedSender<BacklogEntry>,
    /// This has one permit for each byte of room in the queue.
    free_bytes: Arc<Semaphore>,
}

pub(crate) type BacklogReceiver = mpsc::UnboundedReceiver<BacklogEntry>;

/// The records that came from one input row. Dropping the entry makes room in the queue.
pub(crate) struct BacklogEntry {
    pub records: Vec<Arc<Record>>,
    _permit: OwnedSemaphorePermit,
}

/// The receiver has been dropped.
pub(crate) struct BacklogClosedError;

pub(crate) fn channel() -> (BacklogSender, BacklogReceiver) {
    let (queue, receiver) = mpsc::unbounded_channel();
    let free_bytes = Arc::new(Semaphore::new(MAX_QUEUED_BYTES as usize));
    (BacklogSender { queue, free_bytes }, receiver)
}

impl BacklogSender {
    /// Waits for room, then queues the records that get their own file in `target/`. An entry that
    /// is larger than the whole queue waits until the queue is empty.
    pub(crate) async fn send(
        &self,
        mut records: Vec<Arc<Record>>,
    ) -> Result<(), BacklogClosedError> {
        records.retain(|record| {
            record.node.output_format == OutputFormat::Records
                && record.state.continues_downstream()
        });
        if records.is_empty() {
            return Ok(());
        }
        let bytes: usize = records.iter().map(|record| content_bytes(record)).sum();
        let bytes = u32::try_from(bytes)
            .unwrap_or(MAX_QUEUED_BYTES)
            .clamp(MIN_ENTRY_BYTES, MAX_QUEUED_BYTES);
        let permit = self
            .free_bytes
            .clone()
            .acquire_many_owned(bytes)
            .await
            .map_err(|_| BacklogClosedError)?;
        self.queue.send(BacklogEntry { records, _permit: permit }).map_err(|_| BacklogClosedError)
    }
}

/// Returns the size of the input row and of the outputs that a record keeps in memory.
fn content_bytes(record: &Record) -> usize {
    let lineage = record.input.nearest_ancestors().map(Arc::as_ref).chain([record]);
    let outputs = lineage.filter_map(Record::output).map(|output| output.data.text().len());
    record.input.row.data.text().len() + outputs.sum::<usize>()
}
