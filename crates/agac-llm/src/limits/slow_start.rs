//! Resumes calls slowly after a 429, for servers that reveal their limit only by refusing.
//!
//! Calls that all start together are all refused together. Starting at the rate that was last
//! accepted, and doubling it each second, finds the limit with one refused call instead of dozens.

use std::f64::consts::LN_2;
use std::time::Duration;

use tokio::time::Instant;

const MIN_REQUESTS_PER_SECOND: f64 = 5.0;

/// How many rounds start slowly after the first burst of refusals. Each further burst doubles this
/// number.
const INITIAL_SLOW_ROUNDS: u32 = 8;
const MAX_DOUBLINGS: u32 = 8;

/// A burst is at least this many refusals, and at least one for every `SENDS_PER_REFUSAL` sends.
const MIN_BURST_REFUSALS: u32 = 3;
const SENDS_PER_REFUSAL: u32 = 10;

/// Keeps the accepted rate finite for a round that took no time.
const MIN_ROUND_SECONDS: f64 = 1e-3;

/// Tracks the current round. A round lasts from its first send, through any refusals, to the end
/// of the wait that they cause.
#[derive(Default)]
pub(super) struct SlowStart {
    started_at: Option<Instant>,
    sent_count: u32,
    refused_count: u32,
    /// The requests per second at the start of the round, if it starts slowly.
    rate: Option<f64>,
    /// How many more rounds start slowly.
    slow_rounds: u32,
    refusal_bursts: u32,
}

impl SlowStart {
    pub(super) fn record_refusal(&mut self) {
        self.refused_count += 1;
    }

    /// Returns when the next request may go, or `None` if it may go now. Call this only when calls
    /// are not paused after a 429, since it ends a round that had refusals.
    pub(super) fn next_send_at(&mut self, now: Instant) -> Option<Instant> {
        if self.refused_count > 0 {
            self.start_new_round(now);
        }
        // This is the time by which a rate that doubles each second has sent `sent_count` calls.
        let seconds = (1.0 + f64::from(self.sent_count) * LN_2 / self.rate?).log2();
        let until = self.started_at? + Duration::from_secs_f64(seconds);
        (until > now).then_some(until)
    }

    pub(super) fn record_send(&mut self, now: Instant) {
        self.started_at.get_or_insert(now);
        self.sent_count = self.sent_count.saturating_add(1);
    }

    fn start_new_round(&mut self, now: Instant) {
        // A stray refusal does not show that the rate is too high.
        if self.refused_count >= MIN_BURST_REFUSALS
            && self.refused_count >= self.sent_count / SENDS_PER_REFUSAL
        {
            self.slow_rounds = INITIAL_SLOW_ROUNDS << self.refusal_bursts.min(MAX_DOUBLINGS);
            self.refusal_bursts += 1;
        } else {
            self.slow_rounds = self.slow_rounds.saturating_sub(1);
        }
        let seconds = self.started_at.map_or(0.0, |started| (now - started).as_secs_f64());
        let accepted = f64::from(self.sent_count.saturating_sub(self.refused_count));
        let accepted_rate =
            (accepted / seconds.max(MIN_ROUND_SECONDS)).max(MIN_REQUESTS_PER_SECOND);
        self.rate = (self.slow_rounds > 0).then_some(accepted_rate);
        self.started_at = Some(now);
        self.sent_count = 0;
        self.refused_count = 0;
    }
}
