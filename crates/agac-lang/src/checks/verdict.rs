//! The results of testing one output against its action's `expect` rules.
//!
//! Each rule gives a [`RuleOutcome`]. Together those are the output's [`Verdict`], which is stored
//! as JSON in the output itself.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rule::{ExpectRule, FieldSelector, RuleSeverity, short_hash};

/// The field of an action's output that contains the verdict.
pub const VERDICT_KEY: &str = "expect";
/// The id of the outcome that reports a violation of the output's schema.
const STRUCTURAL_RULE_ID: &str = "_structural";
/// The maximum number of failed items of a list that one outcome's detail names.
const MAX_LISTED_FAILURES: usize = 10;

/// The result of testing one value against one rule. Each variant carries an explanation for the
/// user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckResult {
    Pass(String),
    Fail(String),
    /// The rule does not apply.
    NotApplicable(String),
    /// The rule applies, but the model that was to judge it gave no answer.
    Unjudged(String),
}

impl From<Result<(), String>> for CheckResult {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Fail, |()| Self::Pass(String::new()))
    }
}

/// One rule's outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleOutcome {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub severity: RuleSeverity,
    pub passed: bool,
    pub detail: String,
    definition_hash: String,
    pub skipped: bool,
    /// The rule's hint, which goes into feedback to the model and is not stored.
    #[serde(skip)]
    pub(super) hint: Option<String>,
}

impl RuleOutcome {
    /// The detail of a rule that was not judged because the action's `judge_budget` (its limit on
    /// judging by a model) was used up. Stored verdicts are recognised by this text, so it must not
    /// change.
    pub const OVER_BUDGET_DETAIL: &str = "the action's `judge_budget` is used up";

    pub fn new(rule: &ExpectRule, result: CheckResult) -> Self {
        let (passed, skipped, detail) = match result {
            CheckResult::Pass(detail) => (true, false, detail),
            CheckResult::Fail(detail) => (false, false, detail),
            CheckResult::NotApplicable(detail) => (true, true, detail),
            CheckResult::Unjudged(detail) => (false, true, detail),
        };
        Self {
            id: rule.id.clone(),
            kind: rule.kind.clone(),
            severity: rule.severity,
            passed,
            detail,
            definition_hash: rule.hash.clone(),
            skipped,
            hint: rule.hint.clone(),
        }
    }

    /// Combines the results of a rule, one for each value that it selected. For the items of a
    /// list, any failure fails the rule; otherwise any unjudged item leaves it unjudged.
    pub fn from_results(rule: &ExpectRule, mut results: Vec<CheckResult>) -> Self {
        let pass = CheckResult::Pass(String::new());
        let FieldSelector::EachItem(name) = &rule.selector else {
            return Self::new(rule, results.pop().unwrap_or(pass));
        };
        let mut failures = Vec::new();
        for (index, result) in results.iter().enumerate() {
            if let CheckResult::Fail(detail) = result {
                failures.push(format!("{name}[{index}]: {detail}"));
            }
        }
        if failures.len() > MAX_LISTED_FAILURES {
            let more = failures.len() - MAX_LISTED_FAILURES;
            failures.truncate(MAX_LISTED_FAILURES);
            failures.push(format!("and {more} more"));
        }
        if !failures.is_empty() {
            return Self::new(rule, CheckResult::Fail(failures.join("; ")));
        }
        let unjudged =
            results.into_iter().find(|result| matches!(result, CheckResult::Unjudged(_)));
        Self::new(rule, unjudged.unwrap_or(pass))
    }

    /// Returns whether the rule was tested, and failed.
    pub(crate) fn is_failure(&self) -> bool {
        !self.passed && !self.skipped
    }

    /// Returns whether the rule keeps the verdict from passing: its severity is `error`, and it
    /// failed or was not judged.
    pub(crate) fn is_blocking(&self) -> bool {
        !self.passed && self.severity == RuleSeverity::Error
    }

    /// Returns whether this outcome can fail the record. A rule that was skipped because
    /// `judge_budget` ran out does not, since setting a budget means accepting unjudged records.
    pub fn fails_record(&self) -> bool {
        self.is_blocking() && !(self.skipped && self.detail == Self::OVER_BUDGET_DETAIL)
    }
}

/// The outcomes of all the rules for one output.
#[derive(Clone, Debug, Deserialize)]
pub struct Verdict {
    pub outcomes: Vec<RuleOutcome>,
}

impl Verdict {
    /// Creates the verdict on an output that does not have the shape that `schema` asks for. No
    /// rule runs on such an output.
    pub fn structural_failure(schema: Option<&Value>, detail: String) -> Self {
        let outcome = RuleOutcome {
            id: STRUCTURAL_RULE_ID.into(),
            kind: "schema".into(),
            severity: RuleSeverity::Error,
            passed: false,
            detail,
            definition_hash: short_hash(schema.unwrap_or(&json!({}))),
            skipped: false,
            hint: None,
        };
        Self { outcomes: vec![outcome] }
    }

    /// Reads the verdict that is stored in an output.
    pub fn from_output(output: &Value) -> Option<Self> {
        Self::deserialize(output.get(VERDICT_KEY)?).ok()
    }

    pub fn passed(&self) -> bool {
        !self.outcomes.iter().any(RuleOutcome::is_blocking)
    }

    /// Returns whether this verdict comes from [`Self::structural_failure`].
    pub fn is_structural(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.id == STRUCTURAL_RULE_ID)
    }

    /// Returns whether the verdict fails for a reason that another reply could fix.
    pub fn is_repairable(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.is_blocking() && outcome.is_failure())
    }

    /// Stores the verdict in `output`, under [`VERDICT_KEY`].
    pub fn attach_to(&self, output: &mut Value) {
        let failed = self.outcomes.iter().filter(|outcome| outcome.is_blocking());
        let skipped = failed.clone().filter(|outcome| outcome.skipped);
        let verdict = json!({
            "overall_pass": self.passed(),
            "failed": failed.map(|outcome| &outcome.id).collect::<Vec<_>>(),
            "skipped": skipped.map(|outcome| &outcome.id).collect::<Vec<_>>(),
            "outcomes": self.outcomes,
        });
        if let Some(fields) = output.as_object_mut() {
            fields.insert(VERDICT_KEY.into(), verdict);
        }
    }
}
