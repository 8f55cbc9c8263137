//! A slow start after a wait, for servers that tell their limit only by refusing.
//!
//! Calls that all start together are all refused together. Starting at the rate that was last
//! accepted, and doubling it each second, meets the limit with one call in place of dozens.

use std::f64::consts::LN_2;
use std::time::Duration;

use tokio::time::Instant;

/// Requests a second.
const MIN_REQUESTS_PER_SECOND: f64 = 5.0;

/// The slow starts that the first run of refusals brings. Each further run brings twice as many.
const INITIAL_SLOW_ROUNDS: u32 = 8;

/// Counts one round: from a start, through the refusals, to the end of the wait.
#[derive(Default)]
pub(super) struct SlowStart {
    started_at: Option<Instant>,
    sent_count: u32,
    refused_count: u32,
    /// Requests a second at the start of the round, if it starts slowly.
    rate: Option<f64>,
    slow_rounds: u32,
    refusal_bursts: u32,
}

impl SlowStart {
    pub(super) fn record_refusal(&mut self) {
        self.refused_count += 1;
    }

    /// Call only when no wait is in force.
    pub(super) fn next_send_at(&mut self, now: Instant) -> Option<Instant> {
        if self.refused_count > 0 {
            self.start_new_round(now);
        }
        let seconds = (1.0 + f64::from(self.sent_count) * LN_2 / self.rate?).log2();
        Some(self.started_at? + Duration::from_secs_f64(seconds)).filter(|until| *until > now)
    }

    pub(super) fn record_send(&mut self, now: Instant) {
        self.started_at.get_or_insert(now);
        self.sent_count = self.sent_count.saturating_add(1);
    }

    fn start_new_round(&mut self, now: Instant) {
        // A stray refusal says nothing of the rate.
        if self.refused_count >= 3 && self.refused_count >= self.sent_count / 10 {
            self.slow_rounds = INITIAL_SLOW_ROUNDS << self.refusal_bursts.min(8);
            self.refusal_bursts += 1;
        } else {
            self.slow_rounds = self.slow_rounds.saturating_sub(1);
        }
        let seconds = self.started_at.map_or(0.0, |started| (now - started).as_secs_f64());
        let accepted = f64::from(self.sent_count.saturating_sub(self.refused_count));
        self.rate = (self.slow_rounds > 0)
            .then(|| (accepted / seconds.max(1e-3)).max(MIN_REQUESTS_PER_SECOND));
        (self.started_at, self.sent_count, self.refused_count) = (Some(now), 0, 0);
    }
}
