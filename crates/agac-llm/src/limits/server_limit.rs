//! Estimates one of the server's rate limit counters, so that calls wait instead of getting a 429.
//! Each request lowers the estimate, and the headers of each reply correct it.

use std::time::Duration;

use tokio::time::Instant;

use super::headers::RateLimitReport;
use super::token_bucket::TokenBucket;

/// The allowance that refills in this much time is left unused, so that requests which bunch up in
/// transit are still accepted.
const SAFETY_MARGIN: Duration = Duration::from_millis(100);

/// The margin is at most the bucket's capacity divided by this.
const MAX_MARGIN_DIVISOR: f64 = 10.0;

/// However wrong the estimate is, a request goes out this often to correct it.
const MAX_REQUEST_GAP: Duration = Duration::from_secs(60);

pub(super) struct ServerLimitEstimate {
    bucket: TokenBucket,
    /// When the next request may be sent even if the bucket is empty. The bucket can be too
    /// pessimistic, since a limit may cover less than a minute, or reset all at once.
    opens_at: Instant,
    /// The number of the latest request whose reply was read.
    latest_request: u64,
}

/// Describes the request whose reply carried a [`RateLimitReport`].
pub(super) struct RateLimitObservation {
    pub(super) request_number: u64,
    pub(super) sent_at: Instant,
    pub(super) cost: f64,
    /// The cost of earlier requests that the server may not have counted yet.
    pub(super) earlier_in_flight_cost: f64,
    /// The cost of the requests that were sent after this one.
    pub(super) later_cost: f64,
}

impl ServerLimitEstimate {
    /// Corrects the estimate from a report, or creates it from the first complete one.
    pub(super) fn update(
        estimate: &mut Option<Self>,
        report: RateLimitReport,
        request: &RateLimitObservation,
        now: Instant,
    ) {
        let RateLimitReport { limit: Some(limit), remaining: Some(remaining), reset } = report
        else {
            return;
        };
        // The lowest plausible level: the server has counted none of the other requests yet.
        let min_level = remaining - request.later_cost - request.earlier_in_flight_cost;
        let estimate = estimate.get_or_insert_with(|| Self {
            bucket: TokenBucket::new(limit, remaining, min_level, now),
            opens_at: now + MAX_REQUEST_GAP,
            latest_request: 0,
        });
        let bucket = &mut estimate.bucket;
        bucket.capacity = bucket.capacity.max(remaining + request.cost).min(limit);
        // A reply that was overtaken by a later request's has an outdated count.
        if request.request_number < estimate.latest_request {
            return;
        }
        estimate.latest_request = request.request_number;
        bucket.per_minute = limit;
        // The highest plausible level: the server had counted all earlier requests, and has been
        // refilling since this one was sent.
        let max_level =
            remaining - request.later_cost + bucket.refill_amount(now - request.sent_at);
        bucket.set_level(bucket.level(now).min(max_level).max(min_level), now);
        // The reset time is current only if no request was sent after this one.
        if let Some(reset) = reset
            && request.later_cost == 0.0
        {
            estimate.opens_at = now + reset.min(MAX_REQUEST_GAP);
        }
    }

    pub(super) fn per_minute(&self) -> f64 {
        self.bucket.per_minute
    }

    /// Returns when a request of this cost may go, or `None` if it may go now.
    pub(super) fn available_at(&self, cost: f64, now: Instant) -> Option<Instant> {
        let margin =
            self.bucket.refill_amount(SAFETY_MARGIN).min(self.bucket.capacity / MAX_MARGIN_DIVISOR);
        let until = self.bucket.available_at(cost + margin, now)?.min(self.opens_at);
        (until > now).then_some(until)
    }

    pub(super) fn take(&mut self, cost: f64, now: Instant) {
        self.bucket.take(cost, now);
        self.opens_at = now + MAX_REQUEST_GAP;
    }
}
