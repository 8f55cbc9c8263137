//! Keeps the calls to one model on one account within its rate limits.
//!
//! Four things can hold a call back: the wait that a 429 asks for, the user's `rate_limit`, a copy
//! of the server's own counters that is kept from its headers, and a slow start after a run of
//! refusals.

mod bucket;
mod headers;
mod lane;
mod mirror;
mod ramp;
#[cfg(test)]
mod tests;
mod throttle;

pub(super) use lane::CallQueue;
pub(super) use throttle::{RatePermit, Throttle};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateLimit {
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
}

/// What vendors count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RateMetric {
    Requests,
    Tokens,
    InputTokens,
    OutputTokens,
}

impl RateMetric {
    const ALL: [Self; 4] = [Self::Requests, Self::Tokens, Self::InputTokens, Self::OutputTokens];

    fn unit(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Tokens => "tokens",
            Self::InputTokens => "input tokens",
            Self::OutputTokens => "output tokens",
        }
    }
}

/// An amount for each [`Meter`].
type RateCost = [f64; 4];

fn rate_cost(input: f64, output: f64) -> RateCost {
    [1.0, input + output, input, output]
}
