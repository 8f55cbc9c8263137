//! How many families a pass holds in memory.
//!
//! Families that wait for one throttled model would fill the window, and leave actions on other
//! models with nothing to do. While that is so, the window grows.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior, interval};

use super::Engine;
use super::holdings::PassMemory;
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
    pub(super) fn new(engine: &'a Engine<'a>, pass: &'a Pass, holdings: &'a PassMemory) -> Self {
        let mut clients = pass.actions.iter().filter_map(|&id| engine.context.executor.client(id));
        let has_rivals =
            clients.next().is_some_and(|first| clients.any(|other| !other.shares_limits(first)));
        let usual = engine.slot_scheduler.window_size(pass.is_chained());
        let mut looks = interval(STARVATION_CHECK_INTERVAL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            engine,
            pass,
            memory: holdings,
            base_size: usual,
            size: usual,
            has_separate_limits: has_rivals,
            check_timer: looks,
        }
    }

    /// Whether one more family may join the `admitted`. Large rows, results and prompts narrow the
    /// window, down to what keeps every slot busy.
    pub(super) fn has_room(&self, admitted: usize) -> bool {
        let is_needed = admitted <= self.engine.slot_scheduler.slot_count();
        admitted < self.size && (is_needed || admitted < MAX_WINDOW_ROWS && self.has_bytes_left())
    }

    fn has_bytes_left(&self) -> bool {
        self.memory.has_room() && !self.engine.prompt_memory.is_overfull()
    }

    /// Gives back the room that a finished family had beyond the usual.
    pub(super) fn shrink(&mut self) {
        self.size = self.base_size.max(self.size - 1);
    }

    /// Ends when the window has grown, which may be never.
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

    /// Whether one model is held back while another's action, and all above it, have nothing to do.
    fn is_starving(&self) -> bool {
        let Engine { context: parts, slot_scheduler: dispatcher, .. } = self.engine;
        let mut is_any_held = false;
        let mut is_any_idle = false;
        let mut is_below_busy = vec![false; self.pass.actions.len()];
        for (place, &action) in self.pass.actions.iter().enumerate() {
            let mut is_busy = is_below_busy[place];
            if let Some(client) = parts.executor.client(action) {
                let is_held = client.is_throttled();
                is_busy |= is_held || dispatcher.has_waiters(action);
                is_any_held |= is_held;
                is_any_idle |= !is_busy;
            }
            for &dependent in &self.pass.dependents[place] {
                is_below_busy[dependent] |= is_busy;
            }
        }
        is_any_held && is_any_idle
    }
}
