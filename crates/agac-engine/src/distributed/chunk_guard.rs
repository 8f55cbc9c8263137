//! Keeps a chunk of remote tasks listed in the store's journal until all of its results are stored.
//! After a crash, the next run reads the journal and collects those results from Temporal, so that
//! they are not paid for twice.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use agac_store::sqlite::OutstandingChunkWriter;

/// Keeps one chunk in the journal. Each of the chunk's results comes with a clone of the guard,
/// which should be dropped once that result is stored. Dropping the last clone removes the chunk
/// from the journal.
#[derive(Clone)]
pub struct ChunkGuard(Rc<ChunkJournalEntry>);

struct ChunkJournalEntry {
    /// The id of the chunk's Temporal activity.
    id: String,
    /// This is `None` if the entry is to stay in the journal, or if the chunk has no entry.
    journal: Cell<Option<OutstandingChunkWriter>>,
}

impl ChunkGuard {
    pub(super) fn new(id: String, journal: Option<OutstandingChunkWriter>) -> Self {
        Self(Rc::new(ChunkJournalEntry { id, journal: Cell::new(journal) }))
    }

    pub(super) fn id(&self) -> &str {
        &self.0.id
    }

    /// Leaves the entry in the journal for the next run.
    pub(super) fn keep_entry(&self) {
        self.0.journal.set(None);
    }
}

impl Drop for ChunkJournalEntry {
    fn drop(&mut self) {
        if let Some(journal) = self.journal.take() {
            journal.remove_chunk(mem::take(&mut self.id));
        }
    }
}
