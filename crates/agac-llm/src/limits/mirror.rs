//! Our copy of one of the server's counters, kept true by the headers of its replies.

use std::time::Duration;

use tokio::time::Instant;

use super::bucket::TokenBucket;
use super::headers::RateLimitReport;

/// Allowance that is left unused, so that requests which bunch up on their way still pass.
const SAFETY_MARGIN: Duration = Duration::from_millis(100);

/// However wrong the copy is, a request goes out this often to correct it.
const MAX_REQUEST_GAP: Duration = Duration::from_secs(60);

pub(super) struct ServerLimitEstimate {
    bucket: TokenBucket,
    /// When the next request may go whatever the bucket says. A limit may be for less than a
    /// minute, or come back all at once.
    opens_at: Instant,
    /// The number of the latest request whose reply was read.
    latest_request: u64,
}

/// The request that a report came back for.
pub(super) struct RateLimitObservation {
    pub(super) request_number: u64,
    pub(super) sent_at: Instant,
    pub(super) cost: f64,
    /// The cost of earlier requests that the server may not have counted yet.
    pub(super) earlier_in_flight_cost: f64,
    /// The cost of later requests.
    pub(super) later_cost: f64,
}

impl ServerLimitEstimate {
    pub(super) fn update(
        known: &mut Option<Self>,
        report: RateLimitReport,
        seen: &RateLimitObservation,
        now: Instant,
    ) {
        let RateLimitReport { limit: Some(limit), remaining: Some(remaining), reset } = report
        else {
            return;
        };
        let least = remaining - seen.later_cost - seen.earlier_in_flight_cost;
        let mirror = known.get_or_insert_with(|| Self {
            bucket: TokenBucket::new(limit, remaining, least, now),
            opens_at: now + MAX_REQUEST_GAP,
            latest_request: 0,
        });
        let bucket = &mut mirror.bucket;
        bucket.capacity = bucket.capacity.max(remaining + seen.cost).min(limit);
        if seen.request_number < mirror.latest_request {
            return;
        }
        (mirror.latest_request, bucket.per_minute) = (seen.request_number, limit);
        let most = remaining - seen.later_cost + bucket.refill_amount(now - seen.sent_at);
        bucket.set_level(bucket.level(now).min(most).max(least), now);
        if let Some(reset) = reset.filter(|_| seen.later_cost == 0.0) {
            mirror.opens_at = now + reset.min(MAX_REQUEST_GAP);
        }
    }

    pub(super) fn per_minute(&self) -> f64 {
        self.bucket.per_minute
    }

    pub(super) fn available_at(&self, cost: f64, now: Instant) -> Option<Instant> {
        let margin = self.bucket.refill_amount(SAFETY_MARGIN).min(self.bucket.capacity / 10.0);
        Some(self.bucket.available_at(cost + margin, now)?.min(self.opens_at))
            .filter(|until| *until > now)
    }

    pub(super) fn take(&mut self, cost: f64, now: Instant) {
        self.bucket.take(cost, now);
        self.opens_at = now + MAX_REQUEST_GAP;
    }
}
