//! The `max_failed` setting: how many failed records a result over many records may leave out.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxFailed {
    Count(u64),
    /// A share, from 0 to 1, of all the records that should be in the result.
    Fraction(f64),
}

#[derive(Debug, thiserror::Error)]
#[error("expected a count or a share for `max_failed`")]
pub struct ParseMaxFailedError;

impl MaxFailed {
    /// Whether `failed` records may be left out of `total`, which includes them.
    pub fn allows(self, failed: u64, total: u64) -> bool {
        match self {
            Self::Count(max) => failed <= max,
            Self::Fraction(max) => failed == 0 || failed as f64 / total as f64 <= max,
        }
    }

    /// Whether a group may go without `own` of its `size` records. `keyless` of all the `total`
    /// records failed before they had a key, so any of those may belong to it too.
    pub fn allows_in_group(self, own: u64, size: u64, keyless: u64, total: u64) -> bool {
        let share = |failed: u64, of: u64| failed as f64 / of.max(1) as f64;
        match self {
            Self::Count(max) => own + keyless <= max,
            Self::Fraction(max) => share(own, size) + share(keyless, total) <= max,
        }
    }
}

impl FromStr for MaxFailed {
    type Err = ParseMaxFailedError;

    /// Reads `2`, `0.05` or `5%`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(count) = text.parse() {
            return Ok(Self::Count(count));
        }
        let share = match text.strip_suffix('%') {
            // Dividing by 100 would round a second time.
            Some(percent) => format!("{}e-2", percent.trim_end()).parse(),
            None => text.parse(),
        };
        let share = share.ok().filter(|share| (0.0..=1.0).contains(share));
        share.map(Self::Fraction).ok_or(ParseMaxFailedError)
    }
}

/// The text is part of an action's definition digest.
impl fmt::Display for MaxFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Fraction(share) => write!(f, "{share:?}"),
        }
    }
}
