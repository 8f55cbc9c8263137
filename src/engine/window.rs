//! How many families a pass holds in memory.
//!
//! Families that wait for one throttled model would fill the window, and leave actions on other
//! models with nothing to do. While that is so, the window grows.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior, interval};

use super::Engine;
use super::holdings::Holdings;
use super::passes::Pass;

const MOST_ROWS: usize = 10_000;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Window<'a> {
    engine: &'a Engine<'a>,
    pass: &'a Pass,
    holdings: &'a Holdings,
    usual: usize,
    size: usize,
    /// Whether the pass has models with separate limits, so that one could starve another.
    has_rivals: bool,
    looks: Interval,
}

impl<'a> Window<'a> {
    pub(super) fn new(engine: &'a Engine<'a>, pass: &'a Pass, holdings: &'a Holdings) -> Self {
        let mut clients = pass.actions.iter().filter_map(|&id| engine.parts.performer.client(id));
        let has_rivals =
            clients.next().is_some_and(|first| clients.any(|other| !other.shares_limits(first)));
        let usual = engine.dispatcher.window(pass.is_chained());
        let mut looks = interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { engine, pass, holdings, usual, size: usual, has_rivals, looks }
    }

    /// Whether one more family may join the `admitted`. Large rows, results and prompts narrow the
    /// window, down to what keeps every slot busy.
    pub(super) fn has_room(&self, admitted: usize) -> bool {
        let is_needed = admitted <= self.engine.dispatcher.slots();
        admitted < self.size && (is_needed || admitted < MOST_ROWS && self.has_bytes_left())
    }

    fn has_bytes_left(&self) -> bool {
        self.holdings.has_room() && !self.engine.prompts.is_overfull()
    }

    /// Gives back the room that a finished family had beyond the usual.
    pub(super) fn release(&mut self) {
        self.size = self.usual.max(self.size - 1);
    }

    /// Ends when the window has grown, which may be never.
    pub(super) async fn growth(&mut self, admitted: usize) {
        if !self.has_rivals || admitted >= MOST_ROWS {
            return std::future::pending().await;
        }
        loop {
            self.looks.tick().await;
            if self.has_bytes_left() && self.is_starving() {
                self.size = self.size.max(admitted + self.usual);
                return;
            }
        }
    }

    /// Whether one model is held back while another's action, and all above it, have nothing to do.
    fn is_starving(&self) -> bool {
        let Engine { parts, dispatcher, .. } = self.engine;
        let mut is_any_held = false;
        let mut is_any_idle = false;
        let mut is_below_busy = vec![false; self.pass.actions.len()];
        for (place, &action) in self.pass.actions.iter().enumerate() {
            let mut is_busy = is_below_busy[place];
            if let Some(client) = parts.performer.client(action) {
                let is_held = client.is_held();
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
