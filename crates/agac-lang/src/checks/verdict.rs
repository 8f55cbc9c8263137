//! How one output fared against its rules, in the shape that is stored beside it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ExpectRule, FieldSelector, RuleSeverity, short_hash};

/// The field of an action's namespace that holds the verdict.
pub const VERDICT_KEY: &str = "expect";
const STRUCTURAL_RULE_ID: &str = "_structural";
/// The most elements of a list whose faults one detail names.
const MAX_LISTED_FAILURES: usize = 10;

/// How one value fared against one rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckResult {
    Pass(String),
    Fail(String),
    /// The rule does not apply.
    NotApplicable(String),
    /// It applies, but no judge gave an answer.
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
    /// For the feedback only.
    #[serde(skip)]
    pub(super) hint: Option<String>,
}

impl RuleOutcome {
    /// The detail of a rule that `judge_budget` left unjudged. It is stored.
    pub const OVER_BUDGET_DETAIL: &str = "the action's `judge_budget` is used up";

    pub fn new(rule: &ExpectRule, mark: CheckResult) -> Self {
        let (passed, skipped, detail) = match mark {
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

    /// `marks` has one for each value that the rule selected.
    pub fn from_results(rule: &ExpectRule, mut marks: Vec<CheckResult>) -> Self {
        let FieldSelector::EachItem(name) = &rule.selector else {
            return Self::new(rule, marks.pop().unwrap_or(Ok(()).into()));
        };
        let faults = marks.iter().enumerate().filter_map(|(index, mark)| match mark {
            CheckResult::Fail(detail) => Some(format!("{name}[{index}]: {detail}")),
            _ => None,
        });
        let mut faults: Vec<_> = faults.collect();
        if faults.len() > MAX_LISTED_FAILURES {
            let more = faults.split_off(MAX_LISTED_FAILURES).len();
            faults.push(format!("and {more} more"));
        }
        let mark = match marks.into_iter().find(|mark| matches!(mark, CheckResult::Unjudged(_))) {
            _ if !faults.is_empty() => CheckResult::Fail(faults.join("; ")),
            Some(unjudged) => unjudged,
            None => Ok(()).into(),
        };
        Self::new(rule, mark)
    }

    /// It was tested, and it failed.
    pub(crate) fn is_failure(&self) -> bool {
        !self.passed && !self.skipped
    }

    pub(crate) fn is_blocking(&self) -> bool {
        !self.passed && self.severity == RuleSeverity::Error
    }

    /// Whether it can fail the record. Writing a `judge_budget` allows records past it to go on.
    pub fn fails_record(&self) -> bool {
        self.is_blocking() && !(self.skipped && self.detail == Self::OVER_BUDGET_DETAIL)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Verdict {
    pub outcomes: Vec<RuleOutcome>,
}

impl Verdict {
    /// For an output that is not of the shape that `schema` asks for. No rule runs on it.
    pub fn structural_failure(schema: Option<&Value>, detail: String) -> Self {
        let ruling = RuleOutcome {
            id: STRUCTURAL_RULE_ID.into(),
            kind: "schema".into(),
            severity: RuleSeverity::Error,
            passed: false,
            detail,
            definition_hash: short_hash(schema.unwrap_or(&json!({}))),
            skipped: false,
            hint: None,
        };
        Self { outcomes: vec![ruling] }
    }

    /// The verdict that is stored in an output.
    pub fn from_output(output: &Value) -> Option<Self> {
        Self::deserialize(output.get(VERDICT_KEY)?).ok()
    }

    pub fn passed(&self) -> bool {
        !self.outcomes.iter().any(RuleOutcome::is_blocking)
    }

    pub fn is_structural(&self) -> bool {
        self.outcomes.iter().any(|ruling| ruling.id == STRUCTURAL_RULE_ID)
    }

    /// Whether it fails for a reason that another reply could put right.
    pub fn is_repairable(&self) -> bool {
        self.outcomes.iter().any(|ruling| ruling.is_blocking() && ruling.is_failure())
    }

    pub fn attach_to(&self, output: &mut Value) {
        let failed = self.outcomes.iter().filter(|ruling| ruling.is_blocking());
        let skipped = failed.clone().filter(|ruling| ruling.skipped);
        let verdict = json!({
            "overall_pass": self.passed(),
            "failed": failed.map(|ruling| &ruling.id).collect::<Vec<_>>(),
            "skipped": skipped.map(|ruling| &ruling.id).collect::<Vec<_>>(),
            "outcomes": self.outcomes,
        });
        if let Some(fields) = output.as_object_mut() {
            fields.insert(VERDICT_KEY.into(), verdict);
        }
    }
}
