//! A chunk's entry in the store's ledger, by which a later run finds its results.

use std::cell::Cell;
use std::rc::Rc;

use agac_store::sqlite::OutstandingChunkWriter;

/// Comes with each result, and is dropped once that is stored. The entry goes with the last.
#[derive(Clone)]
pub struct ChunkGuard(Rc<ChunkJournalEntry>);

struct ChunkJournalEntry {
    id: String,
    /// `None` once the entry is to stay, and for a chunk that has none.
    journal: Cell<Option<OutstandingChunkWriter>>,
}

impl ChunkGuard {
    pub(super) fn new(id: String, ledger: Option<OutstandingChunkWriter>) -> Self {
        Self(Rc::new(ChunkJournalEntry { id, journal: ledger.into() }))
    }

    pub(super) fn id(&self) -> &str {
        &self.0.id
    }

    /// Leaves the entry for the next run.
    pub(super) fn keep_entry(&self) {
        self.0.journal.take();
    }
}

impl Drop for ChunkJournalEntry {
    fn drop(&mut self) {
        if let Some(ledger) = self.journal.take() {
            ledger.remove_chunk(std::mem::take(&mut self.id));
        }
    }
}
