//! Hands out the right to have a request in flight.
//!
//! A free slot goes to the action with the longest chain still ahead of it, and there to the
//! earliest row. Starting long chains first is what keeps the slots full until the very end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use super::EngineSettings;
use agac_llm::SlotProvider;
use agac_workflow::plan::{ActionId, ActionWork, Plan};

/// Rows admitted for each slot where one action follows another. With fewer, the last rows start
/// their chains late and leave slots idle at the end.
const CHAINED_ROWS_PER_SLOT: usize = 20;
/// Where none does, rows need only stand ready while others are stored or wait to try again.
const ROWS_PER_SLOT: usize = 5;
/// Past this many slots, chance evens out and two more rows for each are enough.
const MAX_FULL_WINDOW_SLOTS: usize = 50;
/// Functions take no slot, and on other machines need enough records to fill every worker's chunks.
const MIN_REMOTE_WINDOW_ROWS: usize = 5_000;

#[derive(Clone)]
pub(super) struct SlotScheduler {
    state: Arc<Mutex<SlotSchedulerState>>,
    slot_count: usize,
    min_window_rows: usize,
}

struct SlotSchedulerState {
    /// By action.
    action_slots: Vec<ActionSlots>,
    /// The lanes that have waiters, the most pressing first.
    priorities: BTreeSet<SlotPriority>,
    /// For each level, how many of its actions hold a slot.
    active_actions_by_level: Vec<usize>,
    max_active_actions: usize,
    shared_free: usize,
    total_free: usize,
    waiter_sequence: u64,
}

/// A lane's height, the place of its first waiter, and its action.
type SlotPriority = (Reverse<usize>, (u64, u64), ActionId);

struct ActionSlots {
    level: usize,
    /// The longest chain of actions that starts here.
    chain_length: usize,
    /// From `record_concurrency`, in place of the shared slots.
    own_slots: Option<usize>,
    in_flight: usize,
    /// By row, then by time of asking.
    queue: SlotWaitQueue,
}

type SlotWaitQueue = BTreeMap<(u64, u64), oneshot::Sender<RequestSlot>>;

/// Frees itself when dropped.
pub(super) struct RequestSlot {
    scheduler: SlotScheduler,
    action: ActionId,
}

/// Asks for slots on behalf of one task.
pub(super) struct SlotRequester<'a> {
    scheduler: &'a SlotScheduler,
    action: ActionId,
    row: u64,
}

impl SlotScheduler {
    pub(super) fn new(plan: &Plan, settings: &EngineSettings) -> Self {
        let mut heights = vec![1; plan.actions.len()];
        for action in plan.actions.iter().rev() {
            for &need in &action.needs {
                heights[need] = heights[need].max(heights[action.id] + 1);
            }
        }
        let lanes = plan.actions.iter().map(|action| ActionSlots {
            level: action.level,
            chain_length: heights[action.id],
            own_slots: action.record_concurrency,
            in_flight: 0,
            queue: BTreeMap::new(),
        });
        let shared = settings.shared_slot_count();
        let own: usize = plan.actions.iter().filter_map(|action| action.record_concurrency).sum();
        let slots = settings.max_in_flight.unwrap_or(shared + own);
        let state = SlotSchedulerState {
            action_slots: lanes.collect(),
            priorities: BTreeSet::new(),
            active_actions_by_level: vec![0; plan.levels().count()],
            max_active_actions: settings.concurrency_limit,
            shared_free: shared,
            total_free: slots,
            waiter_sequence: 0,
        };
        let is_wide =
            plan.actions.iter().any(|it| it.is_remote && matches!(it.work, ActionWork::Tool(_)));
        Self {
            state: Arc::new(Mutex::new(state)),
            slot_count: slots,
            min_window_rows: if is_wide { MIN_REMOTE_WINDOW_ROWS } else { 0 },
        }
    }

    pub(super) fn slot_count(&self) -> usize {
        self.slot_count
    }

    /// How many rows to hold in memory at once.
    pub(super) fn window_size(&self, chained: bool) -> usize {
        let per_slot = if chained { CHAINED_ROWS_PER_SLOT } else { ROWS_PER_SLOT };
        self.min_window_rows.max(
            per_slot * self.slot_count.min(MAX_FULL_WINDOW_SLOTS)
                + 2 * self.slot_count.saturating_sub(MAX_FULL_WINDOW_SLOTS),
        )
    }

    pub(super) fn has_waiters(&self, action: ActionId) -> bool {
        !self.lock_state().action_slots[action].queue.is_empty()
    }

    pub(super) fn requester(&self, action: ActionId, row: u64) -> SlotRequester<'_> {
        SlotRequester { scheduler: self, action, row }
    }

    fn lock_state(&self) -> MutexGuard<'_, SlotSchedulerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn grant_free_slots(&self) {
        loop {
            let Some((action, waiter)) = self.lock_state().grant_next() else { return };
            // Sent with the lock released: a slot that nobody takes is dropped, which locks.
            let _ = waiter.send(RequestSlot { scheduler: self.clone(), action });
        }
    }
}

impl SlotSchedulerState {
    fn has_room(&self, lane: &ActionSlots) -> bool {
        lane.own_slots.map_or(self.shared_free > 0, |own| lane.in_flight < own)
            && (lane.in_flight > 0
                || self.active_actions_by_level[lane.level] < self.max_active_actions)
    }

    fn priority(&self, action: ActionId) -> Option<SlotPriority> {
        let lane = &self.action_slots[action];
        lane.queue.keys().next().map(|&first| (Reverse(lane.chain_length), first, action))
    }

    /// Keeps `ranks` in step with the change.
    fn change_queue<T>(
        &mut self,
        action: ActionId,
        change: impl FnOnce(&mut SlotWaitQueue) -> T,
    ) -> T {
        if let Some(rank) = self.priority(action) {
            self.priorities.remove(&rank);
        }
        let result = change(&mut self.action_slots[action].queue);
        self.priorities.extend(self.priority(action));
        result
    }

    fn grant_next(&mut self) -> Option<(ActionId, oneshot::Sender<RequestSlot>)> {
        while self.total_free > 0 {
            let mut ranked = self.priorities.iter().map(|&(.., action)| action);
            let action = ranked.find(|&action| self.has_room(&self.action_slots[action]))?;
            let (_, waiter) = self.change_queue(action, SlotWaitQueue::pop_first)?;
            let lane = &mut self.action_slots[action];
            if waiter.is_closed() {
                continue;
            }
            self.active_actions_by_level[lane.level] += usize::from(lane.in_flight == 0);
            self.shared_free -= usize::from(lane.own_slots.is_none());
            self.total_free -= 1;
            lane.in_flight += 1;
            return Some((action, waiter));
        }
        None
    }

    fn release(&mut self, action: ActionId) {
        let lane = &mut self.action_slots[action];
        lane.in_flight -= 1;
        self.active_actions_by_level[lane.level] -= usize::from(lane.in_flight == 0);
        self.shared_free += usize::from(lane.own_slots.is_none());
        self.total_free += 1;
    }
}

impl Drop for RequestSlot {
    fn drop(&mut self) {
        self.scheduler.lock_state().release(self.action);
        self.scheduler.grant_free_slots();
    }
}

impl SlotProvider for SlotRequester<'_> {
    type Slot = RequestSlot;

    async fn acquire(&self) -> RequestSlot {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.scheduler.lock_state();
            state.waiter_sequence += 1;
            let place = (self.row, state.waiter_sequence);
            state.change_queue(self.action, |queue| queue.insert(place, sender));
        }
        self.scheduler.grant_free_slots();
        receiver.await.expect("the dispatcher answers every waiter that is still there")
    }
}
