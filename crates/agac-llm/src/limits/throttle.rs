//! What the calls to one model on one account share: its limits, and the end of the road.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::HeaderMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::bucket::TokenBucket;
use super::headers::{self, RateLimitReport};
use super::mirror::{RateLimitObservation, ServerLimitEstimate};
use super::ramp::SlowStart;
use super::{CallQueue, RateCost, RateLimit, RateMetric, rate_cost};
use crate::notice::{Notice, NoticeSink};
use crate::{FatalError, Retry, TokenUsage};

/// How long a rate limit may last with no answer in between.
const MAX_RATE_LIMITED_TIME: Duration = Duration::from_secs(600);

/// Keeps `Retry-After: 0` from becoming a busy loop.
const MIN_PAUSE: Duration = Duration::from_millis(50);

/// `rate_limit` spreads calls evenly, since servers may enforce a minute's limit by the second.
/// This much may be made up for, which is enough for a timer that fires late.
const BURST_WINDOW: Duration = Duration::from_millis(50);

/// Shorter waits are the ordinary gaps between paced calls.
const MIN_REPORTED_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Throttle {
    name: String,
    notices: NoticeSink,
    state: Mutex<ThrottleState>,
    /// Signals that a wait may have become shorter.
    changed: Notify,
}

#[derive(Default)]
struct ThrottleState {
    paused_until: Option<Instant>,
    /// The first refusal since the last answer.
    limited_since: Option<Instant>,
    /// Holds since the last answer.
    pause_count: u32,
    /// When the server last said that an allowance it has run out of comes back.
    resets_at: Option<Instant>,
    fatal_error: Option<FatalError>,
    /// From `rate_limit`, by meter.
    configured_limits: [Option<TokenBucket>; 4],
    server_limits: [Option<ServerLimitEstimate>; 4],
    slow_start: SlowStart,
    /// Of all requests so far, and of those in flight.
    total_cost: RateCost,
    in_flight_cost: RateCost,
    has_reported_pacing: bool,
    wait_reported_until: Option<Instant>,
}

/// Why a call cannot go yet.
#[derive(Clone, Copy)]
enum ThrottleReason {
    RateLimited,
    ConfiguredLimit(RateMetric, f64),
    ServerLimit(RateMetric, f64),
}

/// Leave to send one request. Dropping it settles the account.
pub(crate) struct RatePermit<'a> {
    throttle: &'a Throttle,
    sent_at: Instant,
    cost: RateCost,
    /// The account's totals when it was given, without its own cost.
    total_cost_before: RateCost,
    in_flight_cost_before: RateCost,
    /// `None` if no answer came.
    usage: Option<TokenUsage>,
}

impl ThrottleState {
    fn blocked_until(
        &mut self,
        cost: &RateCost,
        now: Instant,
    ) -> Option<(Instant, ThrottleReason)> {
        if let Some(until) = self.paused_until.filter(|until| *until > now) {
            return Some((until, ThrottleReason::RateLimited));
        }
        let paced = RateMetric::ALL.into_iter().flat_map(|meter| {
            let at = meter as usize;
            let configured = self.configured_limits[at].as_ref().and_then(|budget| {
                Some((
                    budget.available_at(0.0, now)?,
                    ThrottleReason::ConfiguredLimit(meter, budget.per_minute),
                ))
            });
            let reported = self.server_limits[at].as_ref().and_then(|mirror| {
                Some((
                    mirror.available_at(cost[at], now)?,
                    ThrottleReason::ServerLimit(meter, mirror.per_minute()),
                ))
            });
            [configured, reported]
        });
        let paced = paced.flatten().max_by_key(|(until, _)| *until);
        self.slow_start
            .next_send_at(now)
            .map(|until| (until, ThrottleReason::RateLimited))
            .or(paced)
    }
}

impl Throttle {
    pub(crate) fn new(name: String, notices: NoticeSink) -> Self {
        Self { name, notices, state: Mutex::default(), changed: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, ThrottleState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where actions set different limits, the lowest holds for all.
    pub(crate) fn apply_limit(&self, limit: RateLimit) {
        let mut state = self.state();
        let limits = [limit.requests_per_minute, limit.tokens_per_minute];
        for (budget, limit) in state.configured_limits.iter_mut().zip(limits) {
            let is_lower = |limit: &f64| budget.as_ref().is_none_or(|it| *limit < it.per_minute);
            if let Some(limit) = limit.filter(is_lower) {
                let bucket = budget.insert(TokenBucket::new(limit, 0.0, 0.0, Instant::now()));
                bucket.capacity = bucket.refill_amount(BURST_WINDOW);
            }
        }
    }

    /// A ticket for a request of this size, if it may go now.
    pub(crate) fn try_acquire(
        &self,
        lane: &CallQueue,
        bytes: usize,
    ) -> Result<Option<RatePermit<'_>>, FatalError> {
        let (cost, now) = (lane.estimate_cost(bytes), Instant::now());
        let mut state = self.state();
        state.fatal_error.clone().map_or(Ok(()), Err)?;
        if state.blocked_until(&cost, now).is_some() {
            return Ok(None);
        }
        let (spent, open) = (state.total_cost, state.in_flight_cost);
        state.slow_start.record_send(now);
        for (at, cost) in cost.into_iter().enumerate() {
            state.configured_limits[at].iter_mut().for_each(|budget| budget.take(cost, now));
            state.server_limits[at].iter_mut().for_each(|mirror| mirror.take(cost, now));
            state.total_cost[at] += cost;
            state.in_flight_cost[at] += cost;
        }
        Ok(Some(RatePermit {
            throttle: self,
            sent_at: now,
            cost,
            total_cost_before: spent,
            in_flight_cost_before: open,
            usage: None,
        }))
    }

    /// Waits until such a request may go.
    pub(crate) async fn wait_until_ready(
        &self,
        lane: &CallQueue,
        bytes: usize,
    ) -> Result<(), FatalError> {
        loop {
            let changed = self.changed.notified();
            self.check_fatal_error()?;
            let wait = self.state().blocked_until(&lane.estimate_cost(bytes), Instant::now());
            let Some((until, cause)) = wait else { return Ok(()) };
            self.report_wait(until, cause);
            let _either = timeout_at(until, changed).await;
        }
    }

    fn report_wait(&self, until: Instant, cause: ThrottleReason) {
        let (meter, limit, whose) = match cause {
            ThrottleReason::RateLimited => return,
            ThrottleReason::ConfiguredLimit(meter, limit) => (meter, limit, "`rate_limit`"),
            ThrottleReason::ServerLimit(meter, limit) => (meter, limit, "the server's limit"),
        };
        let (now, mut state) = (Instant::now(), self.state());
        let is_first = !std::mem::replace(&mut state.has_reported_pacing, true);
        let is_long = until - now >= MIN_REPORTED_WAIT
            && state.wait_reported_until.is_none_or(|told| told <= now);
        if is_long {
            state.wait_reported_until = Some(until);
        }
        drop(state);
        let reason = || format!("{whose} is {limit} {} a minute", meter.unit());
        if is_long {
            let (endpoint, wait) = (self.name.clone(), until - now);
            (self.notices)(Notice::Waiting { endpoint, wait, reason: reason() });
        } else if is_first {
            (self.notices)(Notice::Note(format!("Pacing calls to {}: {}", self.name, reason())));
        }
    }

    pub(crate) fn check_fatal_error(&self) -> Result<(), FatalError> {
        self.state().fatal_error.clone().map_or(Ok(()), Err)
    }

    /// Makes every later call end the same way, with no request.
    pub(crate) fn set_fatal_error(&self, halt: FatalError) -> FatalError {
        let halt = self.state().fatal_error.get_or_insert(halt).clone();
        self.changed.notify_waiters();
        halt
    }

    pub(crate) fn record_success(&self) {
        let mut state = self.state();
        state.limited_since = None;
        state.pause_count = 0;
    }

    /// Notes a refusal for rate, where the server may have `asked` for a wait.
    pub(crate) fn record_rate_limit(&self, asked: Option<Duration>, reason: &str, retry: &Retry) {
        let now = Instant::now();
        let mut state = self.state();
        if now - *state.limited_since.get_or_insert(now) >= MAX_RATE_LIMITED_TIME {
            drop(state);
            let minutes = MAX_RATE_LIMITED_TIME.as_secs() / 60;
            self.set_fatal_error(FatalError::quota(
                format!("{} has refused every call for {minutes} minutes: {reason}", self.name),
                "check the account's rate limits, then run again to go on from here",
            ));
            return;
        }
        state.slow_start.record_refusal();
        // Requests that were in flight together are refused together. They make one hold.
        let is_new = state.paused_until.is_none_or(|until| until <= now);
        state.pause_count += u32::from(is_new);
        let reported = state.resets_at.filter(|back| *back > now).map(|back| back - now);
        let wait = match asked.or(reported) {
            Some(asked) => asked.min(retry.max_delay),
            None if is_new => retry.backoff(state.pause_count),
            None => return,
        };
        let wait = wait.clamp(MIN_PAUSE, MAX_RATE_LIMITED_TIME);
        state.paused_until = state.paused_until.max(Some(now + wait));
        drop(state);
        if is_new {
            let reason = "rate limited".to_owned();
            (self.notices)(Notice::Waiting { endpoint: self.name.clone(), wait, reason });
        }
    }
}

impl RatePermit<'_> {
    pub(crate) fn record_headers(&self, headers: &HeaderMap) {
        let reports = headers::parse_reports(headers);
        if reports == [RateLimitReport::default(); 4] {
            return;
        }
        let (now, mut state) = (Instant::now(), self.throttle.state());
        let spent_out = (reports.iter().zip(self.cost))
            .filter(|(report, cost)| report.remaining.is_some_and(|left| left < *cost));
        let reset = spent_out.filter_map(|(report, _)| report.reset).max();
        state.resets_at = reset.map(|reset| now + reset.min(MAX_RATE_LIMITED_TIME));
        for (at, report) in reports.into_iter().enumerate() {
            let seen = RateLimitObservation {
                request_number: self.total_cost_before[RateMetric::Requests as usize] as u64,
                sent_at: self.sent_at,
                cost: self.cost[at],
                earlier_in_flight_cost: self.in_flight_cost_before[at].max(0.0),
                later_cost: state.total_cost[at] - (self.total_cost_before[at] + self.cost[at]),
            };
            ServerLimitEstimate::update(&mut state.server_limits[at], report, &seen, now);
        }
    }

    pub(crate) fn record_usage(&mut self, usage: TokenUsage) {
        self.usage = Some(usage);
    }
}

impl Drop for RatePermit<'_> {
    fn drop(&mut self) {
        let actual = match self.usage {
            Some(TokenUsage { input: 0, .. }) => self.cost,
            Some(usage) => rate_cost(usage.input as f64, usage.output as f64),
            None => rate_cost(0.0, 0.0),
        };
        let (now, mut state) = (Instant::now(), self.throttle.state());
        for (at, (actual, estimate)) in actual.into_iter().zip(self.cost).enumerate() {
            state.in_flight_cost[at] -= estimate;
            state.configured_limits[at]
                .iter_mut()
                .for_each(|budget| budget.take(actual - estimate, now));
        }
        drop(state);
        self.throttle.changed.notify_waiters();
    }
}
