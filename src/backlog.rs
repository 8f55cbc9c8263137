//! The queue of records on their way from the engine to `target/`, bounded in bytes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::plan::OutputFormat;
use crate::record::Record;

/// What may wait for the disk before the engine is held back.
const MOST_BYTES: u32 = 16 << 20;
/// What a family counts as at the least, which keeps the queue to 256 of them.
const LEAST_BYTES: u32 = 64 << 10;

pub(crate) struct Sender {
    queue: mpsc::UnboundedSender<Entry>,
    free_bytes: Arc<Semaphore>,
}

pub(crate) type Receiver = mpsc::UnboundedReceiver<Entry>;

/// The records of one family. Dropping it makes room for others.
pub(crate) struct Entry {
    pub(crate) records: Vec<Arc<Record>>,
    _room: OwnedSemaphorePermit,
}

/// The receiver has been dropped.
pub(crate) struct Closed;

pub(crate) fn channel() -> (Sender, Receiver) {
    let (queue, receiver) = mpsc::unbounded_channel();
    let free_bytes = Arc::new(Semaphore::new(MOST_BYTES as usize));
    (Sender { queue, free_bytes }, receiver)
}

impl Sender {
    /// Queues those of the records that get a file of their own, once there is room. A family that
    /// is larger than the queue waits until that is empty.
    pub(crate) async fn send(&self, mut records: Vec<Arc<Record>>) -> Result<(), Closed> {
        records.retain(|record| {
            record.node.output_format == OutputFormat::Records && record.state.goes_on()
        });
        if records.is_empty() {
            return Ok(());
        }
        let bytes: usize = records.iter().map(|record| content_bytes(record)).sum();
        let bytes = u32::try_from(bytes).unwrap_or(MOST_BYTES).clamp(LEAST_BYTES, MOST_BYTES);
        let room = self.free_bytes.clone().acquire_many_owned(bytes).await.map_err(|_| Closed)?;
        self.queue.send(Entry { records, _room: room }).map_err(|_| Closed)
    }
}

/// The size of the row and of the outputs that a record keeps in memory.
fn content_bytes(record: &Record) -> usize {
    let lineage = record.input.nearest_ancestors().map(Arc::as_ref).chain([record]);
    let outputs = lineage.filter_map(Record::output).map(|output| output.data.text().len());
    record.input.row.data.text().len() + outputs.sum::<usize>()
}
