//! Rules about an action's output, their verdicts, and what a model is told of them. Pure.
//! See `docs/expectations.md`.

mod builtin;
pub(crate) mod feedback;
pub(crate) mod judgement;
mod pattern;
mod rule;
mod score;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use builtin::{BuiltinCheck, CountBounds};
pub(crate) use feedback::RepairTemplate;
pub(crate) use pattern::RulePattern;
pub(crate) use rule::{ExpectRule, FieldSelector, RuleSeverity, short_hash};
pub(crate) use score::{RuleScore, VerdictCounts};
pub(crate) use verdict::{CheckResult, RuleOutcome, VERDICT_KEY, Verdict};
