//! An allowance that refills steadily. It can go into debt and be refunded, because a call's
//! tokens are known only afterwards.

use std::time::Duration;

use tokio::time::Instant;

const MAX_WAIT_SECONDS: f64 = 86_400.0;

pub(super) struct TokenBucket {
    pub(super) per_minute: f64,
    pub(super) capacity: f64,
    level: f64,
    updated_at: Instant,
}

impl TokenBucket {
    pub(super) fn new(per_minute: f64, capacity: f64, level: f64, now: Instant) -> Self {
        Self { per_minute, capacity, level, updated_at: now }
    }

    pub(super) fn refill_amount(&self, time: Duration) -> f64 {
        self.per_minute * time.as_secs_f64() / 60.0
    }

    pub(super) fn level(&self, now: Instant) -> f64 {
        (self.level + self.refill_amount(now - self.updated_at)).min(self.capacity)
    }

    pub(super) fn set_level(&mut self, level: f64, now: Instant) {
        (self.level, self.updated_at) = (level, now);
    }

    pub(super) fn take(&mut self, amount: f64, now: Instant) {
        self.set_level(self.level(now) - amount, now);
    }

    /// When it will hold `amount`, unless it does now.
    pub(super) fn available_at(&self, amount: f64, now: Instant) -> Option<Instant> {
        let seconds = (amount.min(self.capacity) - self.level(now)) * 60.0 / self.per_minute;
        (seconds > 1e-6).then(|| now + Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS)))
    }
}
