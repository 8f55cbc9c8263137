//! A token bucket: an allowance that refills steadily up to a capacity, and can go into debt.
//!
//! It stores our estimate of a server's limit. Configured limits use the `governor` crate, which
//! does not fit here: each reply's headers may change the level, rate and capacity, but governor
//! fixes the rate and capacity at construction and cannot set the level.

use std::time::Duration;

use tokio::time::Instant;

const MAX_WAIT_SECONDS: f64 = 86_400.0;

/// A shorter wait is only a rounding error.
const MIN_WAIT_SECONDS: f64 = 1e-6;

pub(super) struct TokenBucket {
    pub(super) per_minute: f64,
    pub(super) capacity: f64,
    /// The amount that the bucket held at `updated_at`. A debt is negative.
    level: f64,
    updated_at: Instant,
}

impl TokenBucket {
    pub(super) fn new(per_minute: f64, capacity: f64, level: f64, now: Instant) -> Self {
        Self { per_minute, capacity, level, updated_at: now }
    }

    pub(super) fn refill_amount(&self, elapsed: Duration) -> f64 {
        self.per_minute * elapsed.as_secs_f64() / 60.0
    }

    pub(super) fn level(&self, now: Instant) -> f64 {
        (self.level + self.refill_amount(now - self.updated_at)).min(self.capacity)
    }

    pub(super) fn set_level(&mut self, level: f64, now: Instant) {
        self.level = level;
        self.updated_at = now;
    }

    pub(super) fn take(&mut self, amount: f64, now: Instant) {
        self.set_level(self.level(now) - amount, now);
    }

    /// Returns when the bucket will hold `amount` or be full, or `None` if it already does or is.
    pub(super) fn available_at(&self, amount: f64, now: Instant) -> Option<Instant> {
        let shortfall = amount.min(self.capacity) - self.level(now);
        let seconds = shortfall * 60.0 / self.per_minute;
        if seconds > MIN_WAIT_SECONDS {
            Some(now + Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS)))
        } else {
            None
        }
    }
}
