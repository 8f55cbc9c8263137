//! Checks the results of a sandbox run, which goes through a workflow on fake answers, against the
//! project's expectations file. See `docs/reference/sandbox.md`.

mod assertion;
mod expectations;
mod matching;

pub use self::expectations::{ExpectationResults, ResolvedExpectations};
pub use self::matching::unmatched_case_warnings;
