//! Counts the bytes of the rows and results that a pass holds in memory.
//!
//! A family's results come after it is admitted, so the window alone cannot bound them. While too
//! much is held, only the earliest families start new tasks. Those never wait for a later family,
//! so they end and make room.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use tokio::sync::oneshot;

use crate::plan::{Action, ActionId};
use crate::record::Family;

/// No family is admitted past this, and tasks wait past twice as much.
const MOST_BYTES: usize = 16 << 20;
/// A wide window gets this much for each family instead, so that ordinary records never narrow it.
const BYTES_PER_FAMILY: usize = 32 << 10;
/// What a tool's result is expected to take until the tool has given one.
const FIRST_RESULT_BYTES: usize = 1 << 20;

pub(super) struct Holdings {
    most_bytes: usize,
    /// How many of the earliest families never wait.
    earliest: usize,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    bytes: usize,
    /// The bytes of each admitted family, by its row's position.
    families: BTreeMap<u64, usize>,
    /// The size of each action's latest result.
    latest: HashMap<ActionId, usize>,
    /// By row, then by time of asking.
    waiters: BTreeMap<(u64, u64), Waiter>,
    tickets: u64,
}

struct Waiter {
    action: ActionId,
    first_result: usize,
    sender: oneshot::Sender<usize>,
}

/// The room that one task has taken for its result.
pub(super) struct Reservation<'a> {
    holdings: &'a Holdings,
    row: u64,
    action: ActionId,
    bytes: usize,
}

impl Holdings {
    pub(super) fn new(usual_window: usize, slots: usize) -> Self {
        let most_bytes = MOST_BYTES.max(usual_window * BYTES_PER_FAMILY);
        Self { most_bytes, earliest: 2 * slots, state: RefCell::default() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.state.borrow().bytes < self.most_bytes
    }

    pub(super) fn admit(&self, family: &Family) {
        self.state.borrow_mut().add(family.row.position, family.bytes());
    }

    pub(super) fn release(&self, row: u64) {
        let state = &mut *self.state.borrow_mut();
        state.bytes -= state.families.remove(&row).unwrap_or(0);
        self.wake(state);
    }

    /// Waits for room, unless the task `is_urgent`.
    pub(super) async fn reserve(
        &self,
        action: &Action,
        row: u64,
        is_urgent: bool,
    ) -> Reservation<'_> {
        // A model's reply is small, and workers on other machines need many records at once.
        let is_unknown = action.llm().is_none() && action.has_tools() && !action.is_spread;
        let first_result = if is_unknown { FIRST_RESULT_BYTES } else { 0 };
        let receiver = {
            let state = &mut *self.state.borrow_mut();
            if is_urgent || self.may_start(state, row) {
                let bytes = state.start(row, action.id, first_result);
                return Reservation { holdings: self, row, action: action.id, bytes };
            }
            let (sender, receiver) = oneshot::channel();
            state.tickets += 1;
            let waiter = Waiter { action: action.id, first_result, sender };
            state.waiters.insert((row, state.tickets), waiter);
            receiver
        };
        let bytes = receiver.await.expect("every waiter is woken once its family is the earliest");
        Reservation { holdings: self, row, action: action.id, bytes }
    }

    fn may_start(&self, state: &State, row: u64) -> bool {
        state.bytes < 2 * self.most_bytes
            || state.families.range(..row).take(self.earliest).count() < self.earliest
    }

    fn wake(&self, state: &mut State) {
        while let Some((&(row, _), _)) = state.waiters.first_key_value()
            && self.may_start(state, row)
            && let Some((_, waiter)) = state.waiters.pop_first()
        {
            let bytes = state.start(row, waiter.action, waiter.first_result);
            // A task is never dropped while it waits.
            let _ = waiter.sender.send(bytes);
        }
    }
}

impl State {
    fn add(&mut self, row: u64, bytes: usize) {
        *self.families.entry(row).or_default() += bytes;
        self.bytes += bytes;
    }

    /// Takes the room that the action's next result is expected to need.
    fn start(&mut self, row: u64, action: ActionId, first_result: usize) -> usize {
        let bytes = self.latest.get(&action).copied().unwrap_or(first_result);
        self.add(row, bytes);
        bytes
    }
}

impl Reservation<'_> {
    /// Swaps the expected size for that of the new result, if the task has made one.
    pub(super) fn settle(self, result_bytes: Option<usize>) {
        let state = &mut *self.holdings.state.borrow_mut();
        state.bytes -= self.bytes;
        *state.families.entry(self.row).or_default() -= self.bytes;
        if let Some(bytes) = result_bytes {
            state.add(self.row, bytes);
            state.latest.insert(self.action, bytes);
        }
        self.holdings.wake(state);
    }
}
