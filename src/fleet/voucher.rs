//! A chunk's entry in the store's ledger, by which a later run finds its results.

use std::cell::Cell;
use std::rc::Rc;

use crate::store::Ledger;

/// Comes with each result, and is dropped once that is stored. The entry goes with the last.
#[derive(Clone)]
pub(crate) struct Voucher(Rc<Entry>);

struct Entry {
    id: String,
    /// `None` once the entry is to stay, and for a chunk that has none.
    ledger: Cell<Option<Ledger>>,
}

impl Voucher {
    pub(super) fn new(id: String, ledger: Option<Ledger>) -> Self {
        Self(Rc::new(Entry { id, ledger: ledger.into() }))
    }

    pub(super) fn id(&self) -> &str {
        &self.0.id
    }

    /// Leaves the entry for the next run.
    pub(super) fn keep(&self) {
        self.0.ledger.take();
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(ledger) = self.ledger.take() {
            ledger.strike(std::mem::take(&mut self.id));
        }
    }
}
