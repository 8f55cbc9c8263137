//! The `expect` rules on an action's output. See `docs/reference/expectations.md`.
//!
//! Each rule is tested on an output and gives an outcome; the outcomes of one output are its
//! "verdict". A rule is built in, or is decided by a Python function or by a model (a "judge").
//! This module does no I/O: the engine makes those calls.

mod builtin;
pub mod feedback;
pub mod judgement;
mod pattern;
mod rule;
mod score;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::builtin::{BuiltinCheck, CountBounds};
pub use self::feedback::RepairTemplate;
pub use self::pattern::RulePattern;
pub use self::rule::{ExpectRule, FieldSelector, RuleSeverity};
pub use self::score::{RuleScore, VerdictCounts};
pub use self::verdict::{CheckResult, RuleOutcome, VERDICT_KEY, Verdict};
