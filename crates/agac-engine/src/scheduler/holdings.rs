//! Counts the bytes of the rows and results that a pass holds in memory.
//!
//! A family's results come after it is admitted, so the window alone cannot bound them. While too
//! much is held, only the earliest families start new tasks. Those never wait for a later family,
//! so they end and make room.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use tokio::sync::oneshot;

use agac_store::record::RowTree;
use agac_workflow::plan::{Action, ActionId};

/// No family is admitted past this, and tasks wait past twice as much.
const MAX_PASS_BYTES: usize = 16 << 20;
/// A wide window gets this much for each family instead, so that ordinary records never narrow it.
const BYTES_PER_ROW_TREE: usize = 32 << 10;
/// What a tool's result is expected to take until the tool has given one.
const INITIAL_RESULT_ESTIMATE_BYTES: usize = 1 << 20;

pub(super) struct PassMemory {
    max_bytes: usize,
    /// How many of the earliest families never wait.
    exempt_tree_count: usize,
    state: RefCell<PassMemoryState>,
}

#[derive(Default)]
struct PassMemoryState {
    bytes: usize,
    /// The bytes of each admitted family, by its row's position.
    bytes_by_row: BTreeMap<u64, usize>,
    /// The size of each action's latest result.
    last_result_bytes: HashMap<ActionId, usize>,
    /// By row, then by time of asking.
    waiters: BTreeMap<(u64, u64), MemoryWaiter>,
    waiter_sequence: u64,
}

struct MemoryWaiter {
    action: ActionId,
    initial_estimate: usize,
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
    pub(super) fn new(usual_window: usize, slots: usize) -> Self {
        let most_bytes = MAX_PASS_BYTES.max(usual_window * BYTES_PER_ROW_TREE);
        Self { max_bytes: most_bytes, exempt_tree_count: 2 * slots, state: RefCell::default() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.state.borrow().bytes < self.max_bytes
    }

    pub(super) fn add_row_tree(&self, family: &RowTree) {
        self.state.borrow_mut().add_bytes(family.row.position, family.bytes());
    }

    pub(super) fn release_row_tree(&self, row: u64) {
        let state = &mut *self.state.borrow_mut();
        state.bytes -= state.bytes_by_row.remove(&row).unwrap_or(0);
        self.wake_waiters(state);
    }

    /// Waits for room, unless the task `is_urgent`.
    pub(super) async fn reserve(
        &self,
        action: &Action,
        row: u64,
        is_urgent: bool,
    ) -> MemoryReservation<'_> {
        // A model's reply is small, and workers on other machines need many records at once.
        let is_unknown = action.llm().is_none() && action.has_tools() && !action.is_remote;
        let first_result = if is_unknown { INITIAL_RESULT_ESTIMATE_BYTES } else { 0 };
        let receiver = {
            let state = &mut *self.state.borrow_mut();
            if is_urgent || self.may_start(state, row) {
                let bytes = state.reserve_estimate(row, action.id, first_result);
                return MemoryReservation { memory: self, row, action: action.id, bytes };
            }
            let (sender, receiver) = oneshot::channel();
            state.waiter_sequence += 1;
            let waiter = MemoryWaiter { action: action.id, initial_estimate: first_result, sender };
            state.waiters.insert((row, state.waiter_sequence), waiter);
            receiver
        };
        let bytes = receiver.await.expect("every waiter is woken once its family is the earliest");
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
    fn reserve_estimate(&mut self, row: u64, action: ActionId, first_result: usize) -> usize {
        let bytes = self.last_result_bytes.get(&action).copied().unwrap_or(first_result);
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
