//! Bounds the bytes of the prompts that are written and wait to be sent.
//!
//! A prompt can be far larger than its record, as when it holds a handbook. So while too much
//! waits, a task does not write its prompt. Each action may always have one waiting, which keeps
//! its slots busy however slow another action's model is.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use super::slots::{Claimant, Slot};
use crate::plan::ActionId;
use crate::vendors::Slots;

const MOST_BYTES: usize = 16 << 20;
/// What a prompt is expected to take until its action has written one.
const FIRST_PROMPT_BYTES: usize = 1 << 20;

type TaskId = u64;

#[derive(Clone, Default)]
pub(super) struct WaitingPrompts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The bytes of the started tasks that hold no slot.
    bytes: usize,
    started: HashMap<TaskId, Started>,
    lanes: HashMap<ActionId, Lane>,
    /// The tasks that may not start yet, in the order of asking.
    unstarted: BTreeMap<TaskId, (ActionId, oneshot::Sender<()>)>,
    last_id: TaskId,
}

struct Started {
    action: ActionId,
    bytes: usize,
    /// If not, `bytes` is what the action's last task took.
    is_measured: bool,
    slots: usize,
}

#[derive(Default)]
struct Lane {
    /// How many of its started tasks hold no slot.
    waiting: usize,
    latest_bytes: Option<usize>,
    unstarted: VecDeque<TaskId>,
}

/// Lets one task write its prompts, and counts them until it is dropped.
pub(super) struct Permit {
    prompts: WaitingPrompts,
    task: TaskId,
}

/// Asks for a task's slots, and tells its permit when a prompt waits and when it is sent.
pub(super) struct CountingClaimant<'a> {
    pub(super) claimant: Claimant<'a>,
    /// Only a model action's task has one.
    pub(super) permit: Option<Permit>,
}

/// Counts a task as holding a slot, until it is dropped.
pub(super) struct InFlight {
    prompts: WaitingPrompts,
    task: TaskId,
}

impl WaitingPrompts {
    /// Waits for room, unless the task `is_urgent`.
    pub(super) async fn permit(&self, action: ActionId, is_urgent: bool) -> Permit {
        let (permit, receiver) = {
            let mut state = self.state();
            state.last_id += 1;
            let task = state.last_id;
            let permit = Permit { prompts: self.clone(), task };
            if is_urgent || state.bytes < MOST_BYTES || state.lane(action).waiting == 0 {
                state.start(task, action);
                return permit;
            }
            let (sender, receiver) = oneshot::channel();
            state.unstarted.insert(task, (action, sender));
            state.lane(action).unstarted.push_back(task);
            (permit, receiver)
        };
        receiver.await.expect("a task is started once those of its action before it are sent");
        permit
    }

    /// Whether tasks that could not be held back have passed the bound by far.
    pub(super) fn is_overfull(&self) -> bool {
        self.state().bytes > 2 * MOST_BYTES
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, task: TaskId, change: impl FnOnce(&mut Started, &mut Lane)) {
        let mut state = self.state();
        let Some(mut started) = state.remove(task) else { return };
        let action = started.action;
        change(&mut started, state.lane(action));
        state.insert(task, started);
        state.wake(action);
    }
}

impl State {
    fn lane(&mut self, action: ActionId) -> &mut Lane {
        self.lanes.entry(action).or_default()
    }

    fn start(&mut self, task: TaskId, action: ActionId) {
        let bytes = self.lane(action).latest_bytes.unwrap_or(FIRST_PROMPT_BYTES);
        self.insert(task, Started { action, bytes, is_measured: false, slots: 0 });
    }

    fn insert(&mut self, task: TaskId, started: Started) {
        if started.slots == 0 {
            self.bytes += started.bytes;
            self.lane(started.action).waiting += 1;
        }
        self.started.insert(task, started);
    }

    fn remove(&mut self, task: TaskId) -> Option<Started> {
        let started = self.started.remove(&task)?;
        if started.slots == 0 {
            self.bytes -= started.bytes;
            self.lane(started.action).waiting -= 1;
        }
        Some(started)
    }

    /// Starts the tasks that a change to one of `action`'s has made room for.
    fn wake(&mut self, action: ActionId) {
        if self.lane(action).waiting == 0 {
            self.start_next(action);
        }
        while self.bytes < MOST_BYTES
            && let Some(&(earliest, _)) = self.unstarted.values().next()
        {
            self.start_next(earliest);
        }
    }

    fn start_next(&mut self, action: ActionId) {
        let Some(task) = self.lane(action).unstarted.pop_front() else { return };
        let Some((_, sender)) = self.unstarted.remove(&task) else { return };
        if sender.send(()).is_ok() {
            self.start(task, action);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.prompts.state();
        if let Some(started) = state.remove(self.task) {
            state.wake(started.action);
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.prompts.update(self.task, |started, _| started.slots -= 1);
    }
}

impl Slots for CountingClaimant<'_> {
    type Slot = (Slot, Option<InFlight>);

    async fn acquire(&self) -> Self::Slot {
        let slot = self.claimant.acquire().await;
        let in_flight = self.permit.as_ref().map(|Permit { prompts, task }| {
            prompts.update(*task, |started, _| started.slots += 1);
            InFlight { prompts: prompts.clone(), task: *task }
        });
        (slot, in_flight)
    }

    fn note_request(&self, bytes: usize) {
        let Some(Permit { prompts, task }) = &self.permit else { return };
        prompts.update(*task, |started, lane| {
            // A judge's request is often smaller than the prompt that the task still holds.
            started.bytes = if started.is_measured { started.bytes.max(bytes) } else { bytes };
            started.is_measured = true;
            lane.latest_bytes = Some(started.bytes);
        });
    }
}
