//! An action's `retry` settings, and the backoff between attempts that follows from them.

use std::time::Duration;

/// How failed calls are retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// The most attempts that are made, including the first.
    pub attempts: u32,
    pub base_delay: Duration,
    /// The longest wait between attempts. It also caps the wait that a server asks for.
    pub max_delay: Duration,
    /// Whether using up the attempts fails the whole action.
    pub raise: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            base_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(60),
            raise: false,
        }
    }
}

impl Retry {
    /// Returns the wait after `failures` failures in a row. It is random, between half and all of a
    /// doubling bound, so that calls which failed together do not return together.
    pub(crate) fn backoff(&self, failures: u32) -> Duration {
        let doubled = self.base_delay.saturating_mul(2u32.saturating_pow(failures - 1));
        (doubled.min(self.max_delay) / 2).mul_f64(1.0 + fastrand::f64())
    }
}
