//! Keeps the calls to one model on one account within its rate limits.
//!
//! The [`Throttle`] holds a call back for any of four reasons: the wait that a 429 asks for, the
//! user's `rate_limit` setting, an estimate of the server's own counters that is kept from its
//! headers, and a slow start after a burst of 429s.

mod call_queue;
mod configured_limit;
mod headers;
mod metric;
mod server_limit;
mod slow_start;
#[cfg(test)]
mod tests;
mod throttle;
mod token_bucket;

pub(crate) use self::call_queue::CallQueue;
pub use self::configured_limit::RateLimit;
pub(crate) use self::throttle::{RatePermit, Throttle};
