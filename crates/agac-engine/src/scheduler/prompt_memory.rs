//! Bounds the bytes of the prompts that are rendered and wait for a slot (the right to have a
//! request in flight).
//!
//! A prompt can be far larger than its record, as when it holds a handbook. So while too many bytes
//! are waiting, a task waits before it renders its prompt. Each action may always have one prompt
//! waiting, which keeps its slots busy however slow another action's model is.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agac_llm::SlotProvider;
use agac_workflow::plan::ActionId;
use tokio::sync::oneshot;

use super::slots::{RequestSlot, SlotRequester};

const MAX_WAITING_PROMPT_BYTES: usize = 16 << 20;
/// What a prompt is expected to take until its action has rendered one.
const INITIAL_PROMPT_ESTIMATE_BYTES: usize = 1 << 20;

type PromptTaskId = u64;

#[derive(Clone, Default)]
pub(super) struct PromptMemory(Arc<Mutex<PromptMemoryState>>);

#[derive(Default)]
struct PromptMemoryState {
    /// The bytes of the started tasks that hold no slot.
    waiting_bytes: usize,
    started: HashMap<PromptTaskId, StartedPromptTask>,
    queues: HashMap<ActionId, PromptQueue>,
    /// The tasks that may not start yet, in the order of asking.
    unstarted: BTreeMap<PromptTaskId, (ActionId, oneshot::Sender<()>)>,
    last_id: PromptTaskId,
}

struct StartedPromptTask {
    action: ActionId,
    bytes: usize,
    /// Whether `bytes` is the size of this task's own request, and not an estimate from the
    /// action's last task.
    is_measured: bool,
    held_slots: usize,
}

/// The tasks of one action.
#[derive(Default)]
struct PromptQueue {
    /// How many of the action's started tasks hold no slot.
    waiting_count: usize,
    /// The size of the action's latest request.
    latest_bytes: Option<usize>,
    unstarted: VecDeque<PromptTaskId>,
}

/// Lets one task render its prompts, and counts them until it is dropped.
pub(super) struct PromptPermit {
    memory: PromptMemory,
    task: PromptTaskId,
}

/// Asks for a task's slots, and tells its permit when a prompt waits and when it is sent.
pub(super) struct TrackedSlotRequester<'a> {
    pub(super) requester: SlotRequester<'a>,
    /// The task's permit. Only a model action's task has one.
    pub(super) permit: Option<PromptPermit>,
}

/// Counts a task as holding a slot, until it is dropped.
pub(super) struct PromptInFlightGuard {
    memory: PromptMemory,
    task: PromptTaskId,
}

impl PromptMemory {
    /// Waits until there is room for one more prompt, unless the task `is_urgent`.
    pub(super) async fn acquire_permit(&self, action: ActionId, is_urgent: bool) -> PromptPermit {
        let (permit, receiver) = {
            let mut state = self.lock_state();
            state.last_id += 1;
            let task = state.last_id;
            let permit = PromptPermit { memory: self.clone(), task };
            if is_urgent
                || state.waiting_bytes < MAX_WAITING_PROMPT_BYTES
                || state.queue_mut(action).waiting_count == 0
            {
                state.start_task(task, action);
                return permit;
            }
            let (sender, receiver) = oneshot::channel();
            state.unstarted.insert(task, (action, sender));
            state.queue_mut(action).unstarted.push_back(task);
            (permit, receiver)
        };
        receiver.await.expect("a task is started once those of its action before it are sent");
        permit
    }

    /// Whether the waiting prompts take more than twice the limit, which can happen because some
    /// tasks start regardless of it.
    pub(super) fn is_overfull(&self) -> bool {
        self.lock_state().waiting_bytes > 2 * MAX_WAITING_PROMPT_BYTES
    }

    fn lock_state(&self) -> MutexGuard<'_, PromptMemoryState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies `change` to a started task, keeps the totals in step, and starts the tasks that now
    /// fit.
    fn update_task(
        &self,
        task: PromptTaskId,
        change: impl FnOnce(&mut StartedPromptTask, &mut PromptQueue),
    ) {
        let mut state = self.lock_state();
        let Some(mut started) = state.remove(task) else { return };
        let action = started.action;
        change(&mut started, state.queue_mut(action));
        state.insert(task, started);
        state.wake_waiters(action);
    }
}

impl PromptMemoryState {
    fn queue_mut(&mut self, action: ActionId) -> &mut PromptQueue {
        self.queues.entry(action).or_default()
    }

    fn start_task(&mut self, task: PromptTaskId, action: ActionId) {
        let bytes = self.queue_mut(action).latest_bytes.unwrap_or(INITIAL_PROMPT_ESTIMATE_BYTES);
        self.insert(task, StartedPromptTask { action, bytes, is_measured: false, held_slots: 0 });
    }

    fn insert(&mut self, task: PromptTaskId, started: StartedPromptTask) {
        if started.held_slots == 0 {
            self.waiting_bytes += started.bytes;
            self.queue_mut(started.action).waiting_count += 1;
        }
        self.started.insert(task, started);
    }

    fn remove(&mut self, task: PromptTaskId) -> Option<StartedPromptTask> {
        let started = self.started.remove(&task)?;
        if started.held_slots == 0 {
            self.waiting_bytes -= started.bytes;
            self.queue_mut(started.action).waiting_count -= 1;
        }
        Some(started)
    }

    /// Starts the tasks that a change to one of the tasks of `action` has made room for.
    fn wake_waiters(&mut self, action: ActionId) {
        if self.queue_mut(action).waiting_count == 0 {
            self.start_next(action);
        }
        while self.waiting_bytes < MAX_WAITING_PROMPT_BYTES
            && let Some(&(earliest_action, _)) = self.unstarted.values().next()
        {
            self.start_next(earliest_action);
        }
    }

    fn start_next(&mut self, action: ActionId) {
        let Some(task) = self.queue_mut(action).unstarted.pop_front() else { return };
        let Some((_, sender)) = self.unstarted.remove(&task) else { return };
        if sender.send(()).is_ok() {
            self.start_task(task, action);
        }
    }
}

impl Drop for PromptPermit {
    fn drop(&mut self) {
        let mut state = self.memory.lock_state();
        if let Some(started) = state.remove(self.task) {
            state.wake_waiters(started.action);
        }
    }
}

impl Drop for PromptInFlightGuard {
    fn drop(&mut self) {
        self.memory.update_task(self.task, |started, _| started.held_slots -= 1);
    }
}

impl SlotProvider for TrackedSlotRequester<'_> {
    type Slot = (RequestSlot, Option<PromptInFlightGuard>);

    async fn acquire(&self) -> Self::Slot {
        let slot = self.requester.acquire().await;
        let Some(PromptPermit { memory, task }) = &self.permit else { return (slot, None) };
        memory.update_task(*task, |started, _| started.held_slots += 1);
        (slot, Some(PromptInFlightGuard { memory: memory.clone(), task: *task }))
    }

    fn record_request_size(&self, bytes: usize) {
        let Some(PromptPermit { memory, task }) = &self.permit else { return };
        memory.update_task(*task, |started, queue| {
            // A judge's request is often smaller than the prompt that the task still holds.
            started.bytes = if started.is_measured { started.bytes.max(bytes) } else { bytes };
            started.is_measured = true;
            queue.latest_bytes = Some(started.bytes);
        });
    }
}
