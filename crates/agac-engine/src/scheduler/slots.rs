//! Hands out slots. A slot is the right to have one request in flight.
//!
//! A free slot goes to the action with the longest chain of actions still ahead of it, and within
//! that action to the earliest row. Starting long chains first is what keeps the slots full until
//! the very end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agac_llm::SlotProvider;
use agac_workflow::plan::{ActionId, ActionWork, Plan};
use tokio::sync::oneshot;

use super::settings::EngineSettings;

/// The rows admitted for each slot where one action follows another. With fewer, the last rows
/// start their chains late and leave slots idle at the end.
const CHAINED_ROWS_PER_SLOT: usize = 20;
/// The rows admitted for each slot where no action follows another. Spare rows are then needed only
/// to use the slots while other rows are being stored or wait for a retry.
const ROWS_PER_SLOT: usize = 5;
/// With more slots than this, random delays average out, so each further slot needs only
/// [`ROWS_PER_EXTRA_SLOT`] rows.
const MAX_FULL_WINDOW_SLOTS: usize = 50;
const ROWS_PER_EXTRA_SLOT: usize = 2;
/// The fewest rows to hold in memory if a Python tool runs on other machines. Its calls use no
/// slots, and there must be enough of them to keep every worker busy.
const MIN_REMOTE_WINDOW_ROWS: usize = 5_000;

/// Whether, among the actions that a window (the rows in memory at once) goes through, one follows
/// another.
#[derive(Clone, Copy)]
pub(super) enum WindowKind {
    Chained,
    Unchained,
}

#[derive(Clone)]
pub(super) struct SlotScheduler {
    state: Arc<Mutex<SlotSchedulerState>>,
    slot_count: usize,
    min_window_rows: usize,
}

struct SlotSchedulerState {
    /// The slots and waiters of each action, indexed by action.
    action_slots: Vec<ActionSlots>,
    /// The actions that have waiters, highest priority first.
    priorities: BTreeSet<SlotPriority>,
    /// For each level (depth in the graph), how many of its actions hold a slot.
    active_actions_by_level: Vec<usize>,
    max_active_actions: usize,
    /// The free slots among those shared by the actions that have none of their own.
    shared_free: usize,
    total_free: usize,
    waiter_sequence: u64,
}

/// Orders the actions that wait for a slot, by each field in turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SlotPriority {
    chain_length: Reverse<usize>,
    first_waiter: SlotQueuePlace,
    action: ActionId,
}

/// Orders the waiters of one action: by row, and then by time of asking.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SlotQueuePlace {
    row: u64,
    sequence: u64,
}

struct ActionSlots {
    level: usize,
    /// The length of the longest chain of actions that starts here.
    chain_length: usize,
    /// The action's `record_concurrency`, which it has in place of the shared slots.
    own_slots: Option<usize>,
    in_flight: usize,
    queue: SlotWaitQueue,
}

type SlotWaitQueue = BTreeMap<SlotQueuePlace, oneshot::Sender<RequestSlot>>;

/// One slot, which is freed when this is dropped.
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
        let mut chain_lengths = vec![1; plan.actions.len()];
        for action in plan.actions.iter().rev() {
            for &need in &action.needs {
                chain_lengths[need] = chain_lengths[need].max(chain_lengths[action.id] + 1);
            }
        }
        let action_slots = plan.actions.iter().map(|action| ActionSlots {
            level: action.level,
            chain_length: chain_lengths[action.id],
            own_slots: action.record_concurrency,
            in_flight: 0,
            queue: BTreeMap::new(),
        });
        let shared = settings.shared_slot_count();
        let own: usize = plan.actions.iter().filter_map(|action| action.record_concurrency).sum();
        let slot_count = settings.max_in_flight.unwrap_or(shared + own);
        let state = SlotSchedulerState {
            action_slots: action_slots.collect(),
            priorities: BTreeSet::new(),
            active_actions_by_level: vec![0; plan.levels().count()],
            max_active_actions: settings.concurrency_limit,
            shared_free: shared,
            total_free: slot_count,
            waiter_sequence: 0,
        };
        let has_remote_tool = plan
            .actions
            .iter()
            .any(|action| action.is_remote && matches!(action.work, ActionWork::Tool(_)));
        Self {
            state: Arc::new(Mutex::new(state)),
            slot_count,
            min_window_rows: if has_remote_tool { MIN_REMOTE_WINDOW_ROWS } else { 0 },
        }
    }

    pub(super) fn slot_count(&self) -> usize {
        self.slot_count
    }

    /// Returns how many rows to hold in memory at once.
    pub(super) fn window_size(&self, kind: WindowKind) -> usize {
        let rows_per_slot = match kind {
            WindowKind::Chained => CHAINED_ROWS_PER_SLOT,
            WindowKind::Unchained => ROWS_PER_SLOT,
        };
        let full_slots = self.slot_count.min(MAX_FULL_WINDOW_SLOTS);
        let extra_slots = self.slot_count - full_slots;
        self.min_window_rows.max(rows_per_slot * full_slots + ROWS_PER_EXTRA_SLOT * extra_slots)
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
            // If the waiter has gone, the send fails and drops the slot. Dropping a slot takes the
            // lock, so the lock must not be held here.
            let _ = waiter.send(RequestSlot { scheduler: self.clone(), action });
        }
    }
}

impl SlotSchedulerState {
    fn has_room(&self, slots: &ActionSlots) -> bool {
        slots.own_slots.map_or(self.shared_free > 0, |own| slots.in_flight < own)
            && (slots.in_flight > 0
                || self.active_actions_by_level[slots.level] < self.max_active_actions)
    }

    fn priority(&self, action: ActionId) -> Option<SlotPriority> {
        let slots = &self.action_slots[action];
        let first_waiter = *slots.queue.keys().next()?;
        Some(SlotPriority { chain_length: Reverse(slots.chain_length), first_waiter, action })
    }

    /// Applies `change` to an action's queue, and keeps `priorities` in step.
    fn change_queue<T>(
        &mut self,
        action: ActionId,
        change: impl FnOnce(&mut SlotWaitQueue) -> T,
    ) -> T {
        if let Some(priority) = self.priority(action) {
            self.priorities.remove(&priority);
        }
        let result = change(&mut self.action_slots[action].queue);
        self.priorities.extend(self.priority(action));
        result
    }

    /// Takes a slot for the highest-priority waiter that may have one, and returns that waiter.
    fn grant_next(&mut self) -> Option<(ActionId, oneshot::Sender<RequestSlot>)> {
        while self.total_free > 0 {
            let mut by_priority = self.priorities.iter().map(|priority| priority.action);
            let action = by_priority.find(|&action| self.has_room(&self.action_slots[action]))?;
            let (_, waiter) = self.change_queue(action, SlotWaitQueue::pop_first)?;
            let slots = &mut self.action_slots[action];
            if waiter.is_closed() {
                continue;
            }
            self.active_actions_by_level[slots.level] += usize::from(slots.in_flight == 0);
            self.shared_free -= usize::from(slots.own_slots.is_none());
            self.total_free -= 1;
            slots.in_flight += 1;
            return Some((action, waiter));
        }
        None
    }

    fn release(&mut self, action: ActionId) {
        let slots = &mut self.action_slots[action];
        slots.in_flight -= 1;
        self.active_actions_by_level[slots.level] -= usize::from(slots.in_flight == 0);
        self.shared_free += usize::from(slots.own_slots.is_none());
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
            let place = SlotQueuePlace { row: self.row, sequence: state.waiter_sequence };
            state.change_queue(self.action, |queue| queue.insert(place, sender));
        }
        self.scheduler.grant_free_slots();
        receiver.await.expect("the scheduler answers every waiter that is still there")
    }
}
