//! Keeps row trees (each an input row with its records) in memory from one walk over the input to
//! the next.
//!
//! A walk for one action needs the records of all the actions above it. In a long chain with a walk
//! for each action, reading those again each time would take time quadratic in its length.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::record::RowTree;

const MAX_CACHE_BYTES: usize = 64 << 20;
/// A row tree with fewer resolved actions is quick to read again.
const MIN_RESOLVED_ACTIONS: usize = 8;

#[derive(Default)]
pub struct RowTreeCache {
    by_position: RefCell<HashMap<u64, RowTree>>,
    bytes: Cell<usize>,
}

impl RowTreeCache {
    /// Keeps the row tree if there is room. The tasks of its resolved actions must not change in
    /// the store for as long as it is kept.
    pub fn insert_if_room(&self, tree: RowTree) {
        let bytes = self.bytes.get() + tree.bytes();
        if tree.resolved_count() >= MIN_RESOLVED_ACTIONS && bytes <= MAX_CACHE_BYTES {
            self.bytes.set(bytes);
            self.by_position.borrow_mut().insert(tree.row.position, tree);
        }
    }

    /// Removes and returns the tree of the row at `position` in the input.
    pub(super) fn take(&self, position: u64) -> Option<RowTree> {
        let tree = self.by_position.borrow_mut().remove(&position)?;
        self.bytes.set(self.bytes.get() - tree.bytes());
        Some(tree)
    }
}
