//! How one output fared against its rules, in the shape that is stored beside it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Rule, Selector, Severity, short_hash};

/// The field of an action's namespace that holds the verdict.
pub(crate) const VERDICT_KEY: &str = "expect";
const STRUCTURAL: &str = "_structural";
/// The most elements of a list whose faults one detail names.
const SHOWN_FAULTS: usize = 10;

/// How one value fared against one rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Pass(String),
    Fail(String),
    /// The rule does not apply.
    Waived(String),
    /// It applies, but no judge gave an answer.
    Unjudged(String),
}

impl From<Result<(), String>> for Mark {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Fail, |()| Self::Pass(String::new()))
    }
}

/// One rule's outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ruling {
    pub(crate) id: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) severity: Severity,
    pub(crate) passed: bool,
    pub(crate) detail: String,
    definition_hash: String,
    pub(crate) skipped: bool,
    /// For the feedback only.
    #[serde(skip)]
    pub(super) hint: Option<String>,
}

impl Ruling {
    /// The detail of a rule that `judge_budget` left unjudged. It is stored.
    pub(crate) const PAST_BUDGET: &str = "the action's `judge_budget` is used up";

    pub(crate) fn new(rule: &Rule, mark: Mark) -> Self {
        let (passed, skipped, detail) = match mark {
            Mark::Pass(detail) => (true, false, detail),
            Mark::Fail(detail) => (false, false, detail),
            Mark::Waived(detail) => (true, true, detail),
            Mark::Unjudged(detail) => (false, true, detail),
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
    pub(crate) fn of_values(rule: &Rule, mut marks: Vec<Mark>) -> Self {
        let Selector::Each(name) = &rule.selector else {
            return Self::new(rule, marks.pop().unwrap_or(Ok(()).into()));
        };
        let faults = marks.iter().enumerate().filter_map(|(index, mark)| match mark {
            Mark::Fail(detail) => Some(format!("{name}[{index}]: {detail}")),
            _ => None,
        });
        let mut faults: Vec<_> = faults.collect();
        if faults.len() > SHOWN_FAULTS {
            let more = faults.split_off(SHOWN_FAULTS).len();
            faults.push(format!("and {more} more"));
        }
        let mark = match marks.into_iter().find(|mark| matches!(mark, Mark::Unjudged(_))) {
            _ if !faults.is_empty() => Mark::Fail(faults.join("; ")),
            Some(unjudged) => unjudged,
            None => Ok(()).into(),
        };
        Self::new(rule, mark)
    }

    /// It was tested, and it failed.
    pub(crate) fn is_fault(&self) -> bool {
        !self.passed && !self.skipped
    }

    pub(crate) fn blocks(&self) -> bool {
        !self.passed && self.severity == Severity::Error
    }

    /// Whether it can fail the record. Writing a `judge_budget` allows records past it to go on.
    pub(crate) fn fails_record(&self) -> bool {
        self.blocks() && !(self.skipped && self.detail == Self::PAST_BUDGET)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) outcomes: Vec<Ruling>,
}

impl Verdict {
    /// For an output that is not of the shape that `schema` asks for. No rule runs on it.
    pub(crate) fn structural(schema: Option<&Value>, detail: String) -> Self {
        let ruling = Ruling {
            id: STRUCTURAL.into(),
            kind: "schema".into(),
            severity: Severity::Error,
            passed: false,
            detail,
            definition_hash: short_hash(schema.unwrap_or(&json!({}))),
            skipped: false,
            hint: None,
        };
        Self { outcomes: vec![ruling] }
    }

    /// The verdict that is stored in an output.
    pub(crate) fn of_output(output: &Value) -> Option<Self> {
        Self::deserialize(output.get(VERDICT_KEY)?).ok()
    }

    pub(crate) fn passed(&self) -> bool {
        !self.outcomes.iter().any(Ruling::blocks)
    }

    pub(crate) fn is_structural(&self) -> bool {
        self.outcomes.iter().any(|ruling| ruling.id == STRUCTURAL)
    }

    /// Whether it fails for a reason that another reply could put right.
    pub(crate) fn is_repairable(&self) -> bool {
        self.outcomes.iter().any(|ruling| ruling.blocks() && ruling.is_fault())
    }

    pub(crate) fn attach(&self, output: &mut Value) {
        let failed = self.outcomes.iter().filter(|ruling| ruling.blocks());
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
