//! Bounds the bytes of the row trees (each an input row with its results) that a pass over the
//! input holds in memory.
//!
//! A tree's results come after it is admitted, so a bound on admissions is not enough. While too
//! much is held, only the earliest trees start new tasks. These trees never wait for a later one,
//! so they always finish and free memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use agac_store::record::RowTree;
use agac_workflow::plan::{Action, ActionId};
use tokio::sync::oneshot;

/// No row tree is admitted past this many bytes, and tasks wait past twice as many.
const MAX_PASS_BYTES: usize = 16 << 20;
/// The limit is raised to this many bytes for each tree that the pass may hold, if that is more, so
/// that records of ordinary size never reduce the number of trees.
const BYTES_PER_ROW_TREE: usize = 32 << 10;
/// What a tool's result is expected to take until the tool has returned its first result.
const INITIAL_RESULT_ESTIMATE_BYTES: usize = 1 << 20;

pub(super) struct PassMemory {
    max_bytes: usize,
    /// How many of the earliest row trees never wait.
    exempt_tree_count: usize,
    state: RefCell<PassMemoryState>,
}

#[derive(Default)]
struct PassMemoryState {
    bytes: usize,
    /// The bytes of each admitted row tree, by its row's position.
    bytes_by_row: BTreeMap<u64, usize>,
    /// The size of each action's latest result.
    last_result_bytes: HashMap<ActionId, usize>,
    /// The tasks that wait for room, ordered by row and then by time of asking.
    waiters: BTreeMap<(u64, u64), MemoryWaiter>,
    waiter_sequence: u64,
}

struct MemoryWaiter {
    action: ActionId,
    initial_estimate: usize,
    /// Receives the number of bytes that were reserved for the task.
    sender: oneshot::Sender<usize>,
}

/// The room that one task has taken for its result.
pub(super) struct MemoryReservation<'a> {
    memory: &'a PassMemory,
    row: u64,
    action: ActionId,
    bytes: usize,
}

impl PassMemory {
    pub(super) fn new(window_size: usize, slot_count: usize) -> Self {
        let max_bytes = MAX_PASS_BYTES.max(window_size * BYTES_PER_ROW_TREE);
        Self { max_bytes, exempt_tree_count: 2 * slot_count, state: RefCell::default() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.state.borrow().bytes < self.max_bytes
    }

    pub(super) fn add_row_tree(&self, tree: &RowTree) {
        self.state.borrow_mut().add_bytes(tree.row.position, tree.bytes());
    }

    pub(super) fn release_row_tree(&self, row: u64) {
        let state = &mut *self.state.borrow_mut();
        state.bytes -= state.bytes_by_row.remove(&row).unwrap_or(0);
        self.wake_waiters(state);
    }

    /// Waits until there is room for the result of one task, unless the task `is_urgent`.
    pub(super) async fn reserve(
        &self,
        action: &Action,
        row: u64,
        is_urgent: bool,
    ) -> MemoryReservation<'_> {
        // A model's reply is small, and workers on other machines need many records at once.
        let may_be_large = action.llm().is_none() && action.has_tools() && !action.is_remote;
        let initial_estimate = if may_be_large { INITIAL_RESULT_ESTIMATE_BYTES } else { 0 };
        let receiver = {
            let state = &mut *self.state.borrow_mut();
            if is_urgent || self.may_start(state, row) {
                let bytes = state.reserve_estimate(row, action.id, initial_estimate);
                return MemoryReservation { memory: self, row, action: action.id, bytes };
            }
            let (sender, receiver) = oneshot::channel();
            state.waiter_sequence += 1;
            let waiter = MemoryWaiter { action: action.id, initial_estimate, sender };
            state.waiters.insert((row, state.waiter_sequence), waiter);
            receiver
        };
        let bytes =
            receiver.await.expect("every waiter is woken once its row tree is the earliest");
        MemoryReservation { memory: self, row, action: action.id, bytes }
    }

    fn may_start(&self, state: &PassMemoryState, row: u64) -> bool {
        state.bytes < 2 * self.max_bytes
            || state.bytes_by_row.range(..row).take(self.exempt_tree_count).count()
                < self.exempt_tree_count
    }

    fn wake_waiters(&self, state: &mut PassMemoryState) {
        while let Some((&(row, _), _)) = state.waiters.first_key_value()
            && self.may_start(state, row)
            && let Some((_, waiter)) = state.waiters.pop_first()
        {
            let bytes = state.reserve_estimate(row, waiter.action, waiter.initial_estimate);
            // A task is never dropped while it waits.
            let _ = waiter.sender.send(bytes);
        }
    }
}

impl PassMemoryState {
    fn add_bytes(&mut self, row: u64, bytes: usize) {
        *self.bytes_by_row.entry(row).or_default() += bytes;
        self.bytes += bytes;
    }

    /// Takes the room that the action's next result is expected to need.
    fn reserve_estimate(&mut self, row: u64, action: ActionId, initial_estimate: usize) -> usize {
        let bytes = self.last_result_bytes.get(&action).copied().unwrap_or(initial_estimate);
        self.add_bytes(row, bytes);
        bytes
    }
}

impl MemoryReservation<'_> {
    /// Swaps the expected size for that of the new result, if the task has made one.
    pub(super) fn finish(self, result_bytes: Option<usize>) {
        let state = &mut *self.memory.state.borrow_mut();
        state.bytes -= self.bytes;
        *state.bytes_by_row.entry(self.row).or_default() -= self.bytes;
        if let Some(bytes) = result_bytes {
            state.add_bytes(self.row, bytes);
            state.last_result_bytes.insert(self.action, bytes);
        }
        self.memory.wake_waiters(state);
    }
}
