//! Rules about an action's output, their verdicts, and what a model is told of them. Pure.
//! See `docs/reference/expectations.md`.

mod builtin;
pub mod feedback;
pub mod judgement;
mod pattern;
mod rule;
mod score;
#[cfg(test)]
mod tests;
mod verdict;

pub use builtin::{BuiltinCheck, CountBounds};
pub use feedback::RepairTemplate;
pub use pattern::RulePattern;
pub(crate) use rule::short_hash;
pub use rule::{ExpectRule, FieldSelector, RuleSeverity};
pub use score::{RuleScore, VerdictCounts};
pub use verdict::{CheckResult, RuleOutcome, VERDICT_KEY, Verdict};
