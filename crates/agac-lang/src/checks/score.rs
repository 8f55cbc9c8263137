//! Counts how many of an action's records passed its `expect` rules, in total and for each rule. A
//! record's "verdict" is its results for all the rules.

use indexmap::IndexMap;

use super::rule::RuleSeverity;
use super::verdict::Verdict;

#[derive(Default)]
pub struct VerdictCounts {
    /// The number of records with a verdict.
    pub verified: u64,
    pub passed: u64,
    /// The number of records that the action worked on and that have no verdict, as when they
    /// failed.
    pub unverified: u64,
    rules: IndexMap<String, RuleScore>,
}

/// How many records passed, failed and skipped one rule.
pub struct RuleScore {
    pub id: String,
    pub kind: String,
    pub severity: RuleSeverity,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl VerdictCounts {
    /// Counts one record.
    pub fn add(&mut self, verdict: Option<Verdict>) {
        let Some(verdict) = verdict else {
            self.unverified += 1;
            return;
        };
        self.verified += 1;
        self.passed += u64::from(verdict.passed());
        for outcome in verdict.outcomes {
            let rule = self.rules.entry(outcome.id).or_insert_with_key(|id| RuleScore {
                id: id.clone(),
                kind: outcome.kind,
                severity: outcome.severity,
                passed: 0,
                failed: 0,
                skipped: 0,
            });
            if outcome.skipped {
                rule.skipped += 1;
            } else if outcome.passed {
                rule.passed += 1;
            } else {
                rule.failed += 1;
            }
        }
    }

    pub fn total(&self) -> u64 {
        self.verified + self.unverified
    }

    /// Returns the fraction of records with a verdict that passed.
    pub fn pass_rate(&self) -> Option<f64> {
        rate(self.passed, self.verified)
    }

    /// Returns whether at least `percent` of all the records passed, counting a record with no
    /// verdict as not passed.
    pub fn meets_threshold(&self, percent: f64) -> bool {
        // Multiply before dividing. A single division rounds exactly as parsing `percent` does, so
        // 324 of 375 meets a threshold of 86.4.
        rate(self.passed * 100, self.total()).is_none_or(|reached| reached >= percent)
    }

    /// Returns the score of each rule, with the one that failed most often first.
    pub fn rules(&self) -> Vec<&RuleScore> {
        let mut rules: Vec<_> = self.rules.values().collect();
        rules.sort_by(|a, b| b.failed.cmp(&a.failed).then(a.id.cmp(&b.id)));
        rules
    }
}

impl RuleScore {
    /// Returns the fraction of tested records that passed. Skipped records do not count.
    pub fn pass_rate(&self) -> Option<f64> {
        rate(self.passed, self.passed + self.failed)
    }
}

fn rate(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
