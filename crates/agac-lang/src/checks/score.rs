//! The verdicts of an action's records, added up.

use indexmap::IndexMap;

use super::{RuleSeverity, Verdict};

#[derive(Default)]
pub struct VerdictCounts {
    /// Records with a verdict.
    pub verified: u64,
    pub passed: u64,
    /// Records that the action worked on and that have no verdict, as when they failed.
    pub unverified: u64,
    rules: IndexMap<String, RuleScore>,
}

pub struct RuleScore {
    pub id: String,
    pub kind: String,
    pub severity: RuleSeverity,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl VerdictCounts {
    pub fn add(&mut self, verdict: Option<Verdict>) {
        let Some(verdict) = verdict else { return self.unverified += 1 };
        self.verified += 1;
        self.passed += u64::from(verdict.passed());
        for ruling in verdict.outcomes {
            let rule = self.rules.entry(ruling.id).or_insert_with_key(|id| RuleScore {
                id: id.clone(),
                kind: ruling.kind,
                severity: ruling.severity,
                passed: 0,
                failed: 0,
                skipped: 0,
            });
            *match (ruling.skipped, ruling.passed) {
                (true, _) => &mut rule.skipped,
                (_, true) => &mut rule.passed,
                _ => &mut rule.failed,
            } += 1;
        }
    }

    pub fn total(&self) -> u64 {
        self.verified + self.unverified
    }

    /// Of the records with a verdict.
    pub fn pass_rate(&self) -> Option<f64> {
        rate(self.passed, self.verified)
    }

    /// Whether at least `percent` of all its records passed.
    pub fn meets_threshold(&self, percent: f64) -> bool {
        // One division rounds as the parsing of `percent` does, so 324 of 375 reaches 86.4.
        rate(self.passed * 100, self.total()).is_none_or(|reached| reached >= percent)
    }

    /// The one that failed most comes first.
    pub fn rules(&self) -> Vec<&RuleScore> {
        let mut rules: Vec<_> = self.rules.values().collect();
        rules.sort_by(|a, b| b.failed.cmp(&a.failed).then(a.id.cmp(&b.id)));
        rules
    }
}

impl RuleScore {
    /// Of the records that it was tested on.
    pub fn pass_rate(&self) -> Option<f64> {
        rate(self.passed, self.passed + self.failed)
    }
}

fn rate(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
