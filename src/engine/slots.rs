//! Hands out the right to have a request in flight.
//!
//! A free slot goes to the action with the longest chain still ahead of it, and there to the
//! earliest row. Starting long chains first is what keeps the slots full until the very end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use super::Settings;
use crate::plan::{ActionId, Plan, Work};
use crate::vendors::Slots;

/// Rows admitted for each slot where one action follows another. With fewer, the last rows start
/// their chains late and leave slots idle at the end.
const CHAINED_ROWS_PER_SLOT: usize = 20;
/// Where none does, rows need only stand ready while others are stored or wait to try again.
const ROWS_PER_SLOT: usize = 5;
/// Past this many slots, chance evens out and two more rows for each are enough.
const WIDE: usize = 50;
/// Functions take no slot, and on other machines need enough records to fill every worker's chunks.
const SPREAD_ROWS: usize = 5_000;

#[derive(Clone)]
pub(super) struct Dispatcher {
    state: Arc<Mutex<State>>,
    slots: usize,
    least_rows: usize,
}

struct State {
    /// By action.
    lanes: Vec<Lane>,
    /// The lanes that have waiters, the most pressing first.
    ranks: BTreeSet<Rank>,
    /// For each level, how many of its actions hold a slot.
    working: Vec<usize>,
    actions_at_once: usize,
    shared_free: usize,
    total_free: usize,
    tickets: u64,
}

/// A lane's height, the place of its first waiter, and its action.
type Rank = (Reverse<usize>, (u64, u64), ActionId);

struct Lane {
    level: usize,
    /// The longest chain of actions that starts here.
    height: usize,
    /// From `record_concurrency`, in place of the shared slots.
    own_slots: Option<usize>,
    in_flight: usize,
    /// By row, then by time of asking.
    queue: Queue,
}

type Queue = BTreeMap<(u64, u64), oneshot::Sender<Slot>>;

/// Frees itself when dropped.
pub(super) struct Slot {
    dispatcher: Dispatcher,
    action: ActionId,
}

/// Asks for slots on behalf of one task.
pub(super) struct Claimant<'a> {
    dispatcher: &'a Dispatcher,
    action: ActionId,
    row: u64,
}

impl Dispatcher {
    pub(super) fn new(plan: &Plan, settings: &Settings) -> Self {
        let mut heights = vec![1; plan.actions.len()];
        for action in plan.actions.iter().rev() {
            for &need in &action.needs {
                heights[need] = heights[need].max(heights[action.id] + 1);
            }
        }
        let lanes = plan.actions.iter().map(|action| Lane {
            level: action.level,
            height: heights[action.id],
            own_slots: action.record_concurrency,
            in_flight: 0,
            queue: BTreeMap::new(),
        });
        let shared = settings.slots();
        let own: usize = plan.actions.iter().filter_map(|action| action.record_concurrency).sum();
        let slots = settings.max_in_flight.unwrap_or(shared + own);
        let state = State {
            lanes: lanes.collect(),
            ranks: BTreeSet::new(),
            working: vec![0; plan.levels().count()],
            actions_at_once: settings.concurrency_limit,
            shared_free: shared,
            total_free: slots,
            tickets: 0,
        };
        let is_wide =
            plan.actions.iter().any(|it| it.is_spread && matches!(it.work, Work::Tool(_)));
        Self {
            state: Arc::new(Mutex::new(state)),
            slots,
            least_rows: if is_wide { SPREAD_ROWS } else { 0 },
        }
    }

    pub(super) fn slots(&self) -> usize {
        self.slots
    }

    /// How many rows to hold in memory at once.
    pub(super) fn window(&self, chained: bool) -> usize {
        let per_slot = if chained { CHAINED_ROWS_PER_SLOT } else { ROWS_PER_SLOT };
        self.least_rows.max(per_slot * self.slots.min(WIDE) + 2 * self.slots.saturating_sub(WIDE))
    }

    pub(super) fn has_waiters(&self, action: ActionId) -> bool {
        !self.state().lanes[action].queue.is_empty()
    }

    pub(super) fn claimant(&self, action: ActionId, row: u64) -> Claimant<'_> {
        Claimant { dispatcher: self, action, row }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dispatch(&self) {
        loop {
            let Some((action, waiter)) = self.state().grant() else { return };
            // Sent with the lock released: a slot that nobody takes is dropped, which locks.
            let _ = waiter.send(Slot { dispatcher: self.clone(), action });
        }
    }
}

impl State {
    fn has_room(&self, lane: &Lane) -> bool {
        lane.own_slots.map_or(self.shared_free > 0, |own| lane.in_flight < own)
            && (lane.in_flight > 0 || self.working[lane.level] < self.actions_at_once)
    }

    fn rank(&self, action: ActionId) -> Option<Rank> {
        let lane = &self.lanes[action];
        lane.queue.keys().next().map(|&first| (Reverse(lane.height), first, action))
    }

    /// Keeps `ranks` in step with the change.
    fn change_queue<T>(&mut self, action: ActionId, change: impl FnOnce(&mut Queue) -> T) -> T {
        if let Some(rank) = self.rank(action) {
            self.ranks.remove(&rank);
        }
        let result = change(&mut self.lanes[action].queue);
        self.ranks.extend(self.rank(action));
        result
    }

    fn grant(&mut self) -> Option<(ActionId, oneshot::Sender<Slot>)> {
        while self.total_free > 0 {
            let mut ranked = self.ranks.iter().map(|&(.., action)| action);
            let action = ranked.find(|&action| self.has_room(&self.lanes[action]))?;
            let (_, waiter) = self.change_queue(action, Queue::pop_first)?;
            let lane = &mut self.lanes[action];
            if waiter.is_closed() {
                continue;
            }
            self.working[lane.level] += usize::from(lane.in_flight == 0);
            self.shared_free -= usize::from(lane.own_slots.is_none());
            self.total_free -= 1;
            lane.in_flight += 1;
            return Some((action, waiter));
        }
        None
    }

    fn release(&mut self, action: ActionId) {
        let lane = &mut self.lanes[action];
        lane.in_flight -= 1;
        self.working[lane.level] -= usize::from(lane.in_flight == 0);
        self.shared_free += usize::from(lane.own_slots.is_none());
        self.total_free += 1;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.dispatcher.state().release(self.action);
        self.dispatcher.dispatch();
    }
}

impl Slots for Claimant<'_> {
    type Slot = Slot;

    async fn acquire(&self) -> Slot {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.dispatcher.state();
            state.tickets += 1;
            let place = (self.row, state.tickets);
            state.change_queue(self.action, |queue| queue.insert(place, sender));
        }
        self.dispatcher.dispatch();
        receiver.await.expect("the dispatcher answers every waiter that is still there")
    }
}
