//! Paces calls to the user's `rate_limit` setting, with the `governor` crate.
//!
//! A governor limiter treats each call as a debt that is paid off at the configured rate. It keeps
//! one number: the time at which all charges so far are paid off. Its `check` tests and charges in
//! one step, but a call must pass every limit before it is charged to any, and may cost more than a
//! burst. So two limiters share that number: one only tests it, and the other only adds to it. A
//! refund moves that time earlier.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{NotKeyed, StateStore};
use governor::{Quota, RateLimiter};
use tokio::time::Instant;

/// Calls are spread evenly, since servers may enforce a minute's limit by the second. Calls may
/// burst to catch up on this much lost time, which is enough to compensate for a timer that fires
/// late.
const BURST_WINDOW: Duration = Duration::from_millis(50);

const DAY: Duration = Duration::from_secs(86_400);

/// These bounds keep extreme rates within governor's 64-bit count of nanoseconds.
const MIN_TIME_PER_UNIT: Duration = Duration::from_nanos(1);
const MAX_TIME_PER_UNIT: Duration = DAY.saturating_mul(365);
const MAX_DEBT: Duration = MAX_TIME_PER_UNIT.saturating_mul(10);

/// The `rate_limit` setting of an action or an endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateLimit {
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
}

/// Enforces one configured rate. Its unit is a request or a token.
///
/// A call of any size may go once the calls before it are paid off.
pub(super) struct ConfiguredLimiter {
    per_minute: f64,
    quota: Quota,
    /// Checks whether the next call may be sent, and charges nothing.
    gate: RateLimiter<NotKeyed, ReadOnlyPayoffTime, TokioClock, NoOpMiddleware<Duration>>,
    /// Records the charges. Its burst is so large that it accepts them at once, as a debt.
    meter: RateLimiter<NotKeyed, PayoffTime, TokioClock, NoOpMiddleware<Duration>>,
    payoff_time: PayoffTime,
}

impl ConfiguredLimiter {
    pub(super) fn new(per_minute: f64) -> Self {
        let clock = TokioClock { origin: Instant::now() };
        // Starting a whole window in debt leaves no burst for the first calls.
        let initial_debt = Nanos::from(BURST_WINDOW).as_u64();
        let payoff_time = PayoffTime(Arc::new(AtomicU64::new(initial_debt)));
        let quota = meter_quota(per_minute);
        Self {
            per_minute,
            quota,
            gate: RateLimiter::new(gate_quota(), ReadOnlyPayoffTime(payoff_time.clone()), clock),
            meter: RateLimiter::new(quota, payoff_time.clone(), clock),
            payoff_time,
        }
    }

    pub(super) fn per_minute(&self) -> f64 {
        self.per_minute
    }

    /// Returns when to check again, or `None` if a call may go now.
    pub(super) fn blocked_until(&self) -> Option<Instant> {
        let refusal = self.gate.check().err()?;
        let earliest = self.gate.clock().origin + refusal.earliest_possible();
        Some(earliest.min(Instant::now() + DAY))
    }

    /// Charges a call that is about to be sent.
    pub(super) fn charge(&self, estimate: f64) {
        self.charge_units(self.whole_units(estimate));
    }

    /// Corrects an earlier charge of `estimate` to what the call really used.
    pub(super) fn settle(&self, estimate: f64, actual: f64) {
        let charged = self.whole_units(estimate);
        let used = self.whole_units(actual);
        if used >= charged {
            self.charge_units(used - charged);
        } else {
            self.payoff_time.move_back(self.quota.replenish_interval() * (charged - used));
        }
    }

    fn charge_units(&self, units: u32) {
        if let Some(units) = NonZeroU32::new(units) {
            // The meter refuses only when over half of the largest debt is owed already. Such a
            // charge is dropped.
            let _outcome = self.meter.check_n(units);
        }
    }

    /// Rounds an amount, and caps it so that the meter has room for it on top of an earlier debt.
    fn whole_units(&self, amount: f64) -> u32 {
        (amount.round() as u32).min(self.quota.burst_size().get() / 2)
    }
}

/// Returns a quota with the given rate and the largest burst that governor can count.
fn meter_quota(per_minute: f64) -> Quota {
    let time_per_unit = Duration::try_from_secs_f64(60.0 / per_minute)
        .unwrap_or(MAX_TIME_PER_UNIT)
        .clamp(MIN_TIME_PER_UNIT, MAX_TIME_PER_UNIT);
    let max_units = MAX_DEBT.div_duration_f64(time_per_unit) as u32;
    quota(time_per_unit, max_units)
}

/// Returns a quota that tolerates a debt of [`BURST_WINDOW`], whatever the rate. Governor
/// tolerates one period less than the burst.
fn gate_quota() -> Quota {
    quota(BURST_WINDOW, 2)
}

fn quota(period: Duration, burst: u32) -> Quota {
    let quota = Quota::with_period(period).expect("the period is at least a nanosecond");
    quota.allow_burst(NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN))
}

/// Gives governor tokio's time, which tests can pause.
#[derive(Clone, Copy)]
struct TokioClock {
    origin: Instant,
}

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.origin.elapsed()
    }
}

/// Governor's state: when all charges are paid off, in nanoseconds since the limiter was made.
/// The throttle's lock keeps updates from overlapping.
#[derive(Clone)]
struct PayoffTime(Arc<AtomicU64>);

impl PayoffTime {
    fn get(&self) -> Nanos {
        self.0.load(Ordering::Relaxed).into()
    }

    fn set(&self, time: Nanos) {
        self.0.store(time.as_u64(), Ordering::Relaxed);
    }

    /// Governor treats any time in the past as now, so refunds never add up to a larger burst.
    fn move_back(&self, refund: Duration) {
        self.set(self.get().saturating_sub(refund.into()));
    }
}

impl StateStore for PayoffTime {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _key: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (outcome, new_time) = decide(Some(self.get()))?;
        self.set(new_time);
        Ok(outcome)
    }
}

/// Lets governor decide on the shared state, and discards the charge that it would make.
struct ReadOnlyPayoffTime(PayoffTime);

impl StateStore for ReadOnlyPayoffTime {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _key: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (outcome, _new_time) = decide(Some(self.0.get()))?;
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// At this rate a unit takes one millisecond.
    const UNIT_PER_MILLISECOND: f64 = 60_000.0;

    fn wait_in_millis(limiter: &ConfiguredLimiter) -> u128 {
        limiter.blocked_until().map_or(0, |until| (until - Instant::now()).as_millis())
    }

    /// Sends calls of one unit until one must wait, and returns how many went.
    fn send_burst(limiter: &ConfiguredLimiter) -> usize {
        let mut sent = 0;
        while limiter.blocked_until().is_none() {
            limiter.charge(1.0);
            sent += 1;
        }
        sent
    }

    #[tokio::test(start_paused = true)]
    async fn there_is_no_initial_burst_and_idle_time_saves_one_window() {
        let limiter = ConfiguredLimiter::new(UNIT_PER_MILLISECOND);
        assert_eq!(send_burst(&limiter), 1);
        advance(Duration::from_secs(60)).await;
        assert_eq!(send_burst(&limiter), 51);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_larger_than_the_burst_goes_and_delays_the_next() {
        let limiter = ConfiguredLimiter::new(UNIT_PER_MILLISECOND);
        assert_eq!(limiter.blocked_until(), None);
        limiter.charge(120_000.0);
        assert_eq!(wait_in_millis(&limiter), 120_000);
        advance(Duration::from_secs(120)).await;
        assert_eq!(limiter.blocked_until(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn settling_lengthens_or_shortens_the_wait() {
        for (actual, wait) in [(3000.0, 3000), (1000.0, 1000), (200.0, 200), (0.0, 0)] {
            let limiter = ConfiguredLimiter::new(UNIT_PER_MILLISECOND);
            limiter.charge(1000.4);
            limiter.settle(1000.4, actual);
            assert_eq!(wait_in_millis(&limiter), wait, "{actual}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_refund_does_not_enlarge_the_burst() {
        let limiter = ConfiguredLimiter::new(UNIT_PER_MILLISECOND);
        limiter.charge(1000.0);
        advance(Duration::from_secs(1)).await;
        limiter.settle(1000.0, 0.0);
        assert_eq!(send_burst(&limiter), 51);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fractional_rate_is_kept() {
        let limiter = ConfiguredLimiter::new(0.5);
        limiter.charge(1.0);
        assert_eq!(wait_in_millis(&limiter), 120_000);
    }

    #[tokio::test(start_paused = true)]
    async fn extreme_rates_and_amounts_do_not_panic() {
        for per_minute in [0.0, f64::MIN_POSITIVE, 1e-9, 1e15, f64::MAX, f64::INFINITY] {
            let limiter = ConfiguredLimiter::new(per_minute);
            assert_eq!(limiter.blocked_until(), None);
            for _ in 0..4 {
                limiter.charge(f64::MAX);
            }
            assert!(limiter.blocked_until().is_some(), "{per_minute}");
            limiter.settle(f64::MAX, 0.0);
        }
    }
}
