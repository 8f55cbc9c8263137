//! What the calls to one model on one account share: its limits, and the end of the road.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::HeaderMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::bucket::Bucket;
use super::headers::{self, Report};
use super::mirror::{Mirror, Sighting};
use super::ramp::Ramp;
use super::{Cost, Lane, Meter, RateLimit, cost};
use crate::vendors::notice::{Notice, NoticeSink};
use crate::vendors::{Halt, Retry, Usage};

/// How long a rate limit may last with no answer in between.
const PATIENCE: Duration = Duration::from_secs(600);

/// Keeps `Retry-After: 0` from becoming a busy loop.
const SHORTEST_HOLD: Duration = Duration::from_millis(50);

/// `rate_limit` spreads calls evenly, since servers may enforce a minute's limit by the second.
/// This much may be made up for, which is enough for a timer that fires late.
const SLACK: Duration = Duration::from_millis(50);

/// Shorter waits are the ordinary gaps between paced calls.
const NOTICEABLE: Duration = Duration::from_secs(2);

pub(in crate::vendors) struct Throttle {
    name: String,
    notices: NoticeSink,
    state: Mutex<State>,
    /// Signals that a wait may have become shorter.
    changed: Notify,
}

#[derive(Default)]
struct State {
    held_until: Option<Instant>,
    /// The first refusal since the last answer.
    limited_since: Option<Instant>,
    /// Holds since the last answer.
    holds: u32,
    /// When the server last said that an allowance it has run out of comes back.
    comes_back: Option<Instant>,
    halt: Option<Halt>,
    /// From `rate_limit`, by meter.
    budgets: [Option<Bucket>; 4],
    mirrors: [Option<Mirror>; 4],
    ramp: Ramp,
    /// Of all requests so far, and of those in flight.
    spent: Cost,
    open: Cost,
    told_pace: bool,
    told_until: Option<Instant>,
}

/// Why a call cannot go yet.
#[derive(Clone, Copy)]
enum Cause {
    Refusals,
    Configured(Meter, f64),
    Reported(Meter, f64),
}

/// Leave to send one request. Dropping it settles the account.
pub(in crate::vendors) struct Ticket<'a> {
    throttle: &'a Throttle,
    sent: Instant,
    cost: Cost,
    /// The account's totals when it was given, without its own cost.
    spent: Cost,
    open: Cost,
    /// `None` if no answer came.
    usage: Option<Usage>,
}

impl State {
    fn wait(&mut self, cost: &Cost, now: Instant) -> Option<(Instant, Cause)> {
        if let Some(until) = self.held_until.filter(|until| *until > now) {
            return Some((until, Cause::Refusals));
        }
        let paced = Meter::ALL.into_iter().flat_map(|meter| {
            let at = meter as usize;
            let configured = self.budgets[at].as_ref().and_then(|budget| {
                Some((budget.wait_for(0.0, now)?, Cause::Configured(meter, budget.per_minute)))
            });
            let reported = self.mirrors[at].as_ref().and_then(|mirror| {
                Some((mirror.wait_for(cost[at], now)?, Cause::Reported(meter, mirror.per_minute())))
            });
            [configured, reported]
        });
        let paced = paced.flatten().max_by_key(|(until, _)| *until);
        self.ramp.wait(now).map(|until| (until, Cause::Refusals)).or(paced)
    }
}

impl Throttle {
    pub(in crate::vendors) fn new(name: String, notices: NoticeSink) -> Self {
        Self { name, notices, state: Mutex::default(), changed: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where actions set different limits, the lowest holds for all.
    pub(in crate::vendors) fn keep_to(&self, limit: RateLimit) {
        let mut state = self.state();
        let limits = [limit.requests_per_minute, limit.tokens_per_minute];
        for (budget, limit) in state.budgets.iter_mut().zip(limits) {
            let is_lower = |limit: &f64| budget.as_ref().is_none_or(|it| *limit < it.per_minute);
            if let Some(limit) = limit.filter(is_lower) {
                let bucket = budget.insert(Bucket::new(limit, 0.0, 0.0, Instant::now()));
                bucket.capacity = bucket.refill(SLACK);
            }
        }
    }

    /// A ticket for a request of this size, if it may go now.
    pub(in crate::vendors) fn admit(
        &self,
        lane: &Lane,
        bytes: usize,
    ) -> Result<Option<Ticket<'_>>, Halt> {
        let (cost, now) = (lane.estimate(bytes), Instant::now());
        let mut state = self.state();
        state.halt.clone().map_or(Ok(()), Err)?;
        if state.wait(&cost, now).is_some() {
            return Ok(None);
        }
        let (spent, open) = (state.spent, state.open);
        state.ramp.sent(now);
        for (at, cost) in cost.into_iter().enumerate() {
            state.budgets[at].iter_mut().for_each(|budget| budget.take(cost, now));
            state.mirrors[at].iter_mut().for_each(|mirror| mirror.take(cost, now));
            state.spent[at] += cost;
            state.open[at] += cost;
        }
        Ok(Some(Ticket { throttle: self, sent: now, cost, spent, open, usage: None }))
    }

    /// Waits until such a request may go.
    pub(in crate::vendors) async fn opening(&self, lane: &Lane, bytes: usize) -> Result<(), Halt> {
        loop {
            let changed = self.changed.notified();
            self.check()?;
            let wait = self.state().wait(&lane.estimate(bytes), Instant::now());
            let Some((until, cause)) = wait else { return Ok(()) };
            self.tell(until, cause);
            let _either = timeout_at(until, changed).await;
        }
    }

    fn tell(&self, until: Instant, cause: Cause) {
        let (meter, limit, whose) = match cause {
            Cause::Refusals => return,
            Cause::Configured(meter, limit) => (meter, limit, "`rate_limit`"),
            Cause::Reported(meter, limit) => (meter, limit, "the server's limit"),
        };
        let (now, mut state) = (Instant::now(), self.state());
        let is_first = !std::mem::replace(&mut state.told_pace, true);
        let is_long = until - now >= NOTICEABLE && state.told_until.is_none_or(|told| told <= now);
        if is_long {
            state.told_until = Some(until);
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

    pub(in crate::vendors) fn check(&self) -> Result<(), Halt> {
        self.state().halt.clone().map_or(Ok(()), Err)
    }

    /// Makes every later call end the same way, with no request.
    pub(in crate::vendors) fn halt(&self, halt: Halt) -> Halt {
        let halt = self.state().halt.get_or_insert(halt).clone();
        self.changed.notify_waiters();
        halt
    }

    pub(in crate::vendors) fn answered(&self) {
        let mut state = self.state();
        state.limited_since = None;
        state.holds = 0;
    }

    /// Notes a refusal for rate, where the server may have `asked` for a wait.
    pub(in crate::vendors) fn limited(&self, asked: Option<Duration>, reason: &str, retry: &Retry) {
        let now = Instant::now();
        let mut state = self.state();
        if now - *state.limited_since.get_or_insert(now) >= PATIENCE {
            drop(state);
            let minutes = PATIENCE.as_secs() / 60;
            self.halt(Halt::quota(
                format!("{} has refused every call for {minutes} minutes: {reason}", self.name),
                "check the account's rate limits, then run again to go on from here",
            ));
            return;
        }
        state.ramp.refused();
        // Requests that were in flight together are refused together. They make one hold.
        let is_new = state.held_until.is_none_or(|until| until <= now);
        state.holds += u32::from(is_new);
        let reported = state.comes_back.filter(|back| *back > now).map(|back| back - now);
        let wait = match asked.or(reported) {
            Some(asked) => asked.min(retry.max_delay),
            None if is_new => retry.backoff(state.holds),
            None => return,
        };
        let wait = wait.clamp(SHORTEST_HOLD, PATIENCE);
        state.held_until = state.held_until.max(Some(now + wait));
        drop(state);
        if is_new {
            let reason = "rate limited".to_owned();
            (self.notices)(Notice::Waiting { endpoint: self.name.clone(), wait, reason });
        }
    }
}

impl Ticket<'_> {
    pub(in crate::vendors) fn note_headers(&self, headers: &HeaderMap) {
        let reports = headers::read(headers);
        if reports == [Report::default(); 4] {
            return;
        }
        let (now, mut state) = (Instant::now(), self.throttle.state());
        let spent_out = (reports.iter().zip(self.cost))
            .filter(|(report, cost)| report.remaining.is_some_and(|left| left < *cost));
        let reset = spent_out.filter_map(|(report, _)| report.reset).max();
        state.comes_back = reset.map(|reset| now + reset.min(PATIENCE));
        for (at, report) in reports.into_iter().enumerate() {
            let seen = Sighting {
                number: self.spent[Meter::Requests as usize] as u64,
                sent: self.sent,
                cost: self.cost[at],
                unsure: self.open[at].max(0.0),
                since: state.spent[at] - (self.spent[at] + self.cost[at]),
            };
            Mirror::update(&mut state.mirrors[at], report, &seen, now);
        }
    }

    pub(in crate::vendors) fn note_usage(&mut self, usage: Usage) {
        self.usage = Some(usage);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let actual = match self.usage {
            Some(Usage { input: 0, .. }) => self.cost,
            Some(usage) => cost(usage.input as f64, usage.output as f64),
            None => cost(0.0, 0.0),
        };
        let (now, mut state) = (Instant::now(), self.throttle.state());
        for (at, (actual, estimate)) in actual.into_iter().zip(self.cost).enumerate() {
            state.open[at] -= estimate;
            state.budgets[at].iter_mut().for_each(|budget| budget.take(actual - estimate, now));
        }
        drop(state);
        self.throttle.changed.notify_waiters();
    }
}
