//! The window of a pass: how many row trees (each an input row with its results) it holds in
//! memory.
//!
//! Trees that wait for one throttled model would fill the window, and leave actions on other models
//! with nothing to do. The window grows for as long as that is the case.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior, interval};

use super::engine::Engine;
use super::pass_memory::PassMemory;
use super::passes::Pass;

const MAX_WINDOW_ROWS: usize = 10_000;

const STARVATION_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct PassWindow<'a> {
    engine: &'a Engine<'a>,
    pass: &'a Pass,
    memory: &'a PassMemory,
    base_size: usize,
    size: usize,
    /// Whether the pass has models with separate limits, so that one could starve another.
    has_separate_limits: bool,
    check_timer: Interval,
}

impl<'a> PassWindow<'a> {
    pub(super) fn new(engine: &'a Engine<'a>, pass: &'a Pass, memory: &'a PassMemory) -> Self {
        let mut clients = pass.actions.iter().filter_map(|&id| engine.context.executor.client(id));
        let has_separate_limits =
            clients.next().is_some_and(|first| clients.any(|other| !other.shares_limits(first)));
        let base_size = engine.slot_scheduler.window_size(pass.window_kind());
        let mut check_timer = interval(STARVATION_CHECK_INTERVAL);
        check_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { engine, pass, memory, base_size, size: base_size, has_separate_limits, check_timer }
    }

    /// Whether one more row tree may be added to the `admitted` trees. Large rows, results and
    /// prompts shrink the window, but never below the number of trees that keeps every request slot
    /// busy.
    pub(super) fn has_room(&self, admitted: usize) -> bool {
        let is_needed = admitted <= self.engine.slot_scheduler.slot_count();
        admitted < self.size && (is_needed || admitted < MAX_WINDOW_ROWS && self.has_bytes_left())
    }

    fn has_bytes_left(&self) -> bool {
        self.memory.has_room() && !self.engine.prompt_memory.is_overfull()
    }

    /// Shrinks the window by one, but not below its base size. Call it when a row tree has
    /// finished.
    pub(super) fn shrink(&mut self) {
        self.size = self.base_size.max(self.size - 1);
    }

    /// Returns when the window has grown, which may be never.
    pub(super) async fn wait_for_growth(&mut self, admitted: usize) {
        if !self.has_separate_limits || admitted >= MAX_WINDOW_ROWS {
            return std::future::pending().await;
        }
        loop {
            self.check_timer.tick().await;
            if self.has_bytes_left() && self.is_starving() {
                self.size = self.size.max(admitted + self.base_size);
                return;
            }
        }
    }

    /// Whether one model is throttled while an action on another model is idle, as are all the
    /// actions above that one.
    fn is_starving(&self) -> bool {
        let Engine { context, slot_scheduler, .. } = self.engine;
        let mut is_any_throttled = false;
        let mut is_any_idle = false;
        let mut is_below_busy = vec![false; self.pass.actions.len()];
        for (index, &action) in self.pass.actions.iter().enumerate() {
            let mut is_busy = is_below_busy[index];
            if let Some(client) = context.executor.client(action) {
                let is_throttled = client.is_throttled();
                is_busy |= is_throttled || slot_scheduler.has_waiters(action);
                is_any_throttled |= is_throttled;
                is_any_idle |= !is_busy;
            }
            for &dependent in &self.pass.dependents[index] {
                is_below_busy[dependent] |= is_busy;
            }
        }
        is_any_throttled && is_any_idle
    }
}
