//! The checks on an action's output, `reprompt` and `expect`, and what is done when they fail.

use agac_lang::checks::{BuiltinCheck, ExpectRule, RepairTemplate};
use agac_llm::Model;
use serde::Serialize;

use super::field_ref::FieldRef;
use super::function::PythonFunction;

#[derive(Default)]
pub struct Checks {
    /// With `None`, `expect` checks the reply's shape. If an action has both, reprompting happens
    /// within each iteration of `expect`.
    pub reprompt: Option<RepromptPolicy>,
    pub expect: Option<Expectations>,
}

/// When and how a model is asked again after an invalid reply.
#[derive(Clone)]
pub struct RepromptPolicy {
    /// The most calls to make, including the first.
    pub max_attempts: u32,
    pub validation: Option<PythonFunction>,
    pub on_mismatch: OnMismatch,
    /// Whether undeclared fields break the schema.
    pub strict: bool,
    /// What happens after the last attempt. It is `None` if the action has no `reprompt` block, and
    /// the record then fails.
    pub on_exhausted: Option<OnExhausted>,
    /// Whether the feedback also tells the model to work out its mistake.
    pub reflect: bool,
    /// The first failed attempt that gets a critique.
    pub critique_from_attempt: Option<u32>,
}

/// What becomes of a reply that parses but breaks the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum OnMismatch {
    Reprompt,
    Reject,
    Warn,
    /// The default beside `validation`: a reply that passes the validation is asked for again if it
    /// breaks the schema. It hashes as `Warn`, so that stored tasks keep their definition.
    #[serde(rename = "Warn")]
    RepromptIfValid,
}

/// What happens when the last attempt still fails its checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum OnExhausted {
    /// The record fails. It hashes as `ReturnLast`, so that stored tasks keep their definition.
    #[serde(rename = "ReturnLast")]
    Default,
    ReturnLast,
    Fail,
    Raise,
}

/// An action's `expect` block: the rules that its output is tested against.
pub struct Expectations {
    /// Where the rules were written.
    pub suite: String,
    pub rules: Vec<(ExpectRule, RuleTest)>,
    /// How a failing reply is repaired. With `None`, no reply is asked for again.
    pub repair: Option<RepairPolicy>,
    /// The ids of the rules that fail a tool's record. Its other rules only record a verdict.
    pub enforced_rule_ids: Vec<String>,
    pub judge_budget: Option<usize>,
}

/// How a model is asked again after its reply fails an expectation.
#[derive(Clone)]
pub struct RepairPolicy {
    /// The prompt after a failed rule. `None` sends the first one again.
    pub rule_failure_prompt: Option<RepairTemplate>,
    /// The prompt after a reply of the wrong shape. `None` sends the first one again.
    pub structure_failure_prompt: Option<RepairTemplate>,
    /// The most calls to make, including the first.
    pub max_iterations: u32,
    pub on_exhausted: OnExhausted,
}

/// How one rule is tested.
pub enum RuleTest {
    Builtin(BuiltinCheck),
    Function(PythonFunction),
    Judge(Box<Judge>),
}

/// A model that decides whether an output meets a rule written in plain language.
pub struct Judge {
    pub model: Model,
    pub rule: String,
    pub votes: u32,
    /// The fields that the judge is shown besides the output. The action's scope observes each.
    pub context: Vec<FieldRef>,
}

impl Checks {
    /// Returns the action's `judge_budget`, if it has any judge to spend it on.
    pub fn judge_budget(&self) -> Option<usize> {
        let expect = self.expect.as_ref()?;
        let has_judges = expect.judges().next().is_some();
        if has_judges { expect.judge_budget } else { None }
    }
}

impl Expectations {
    /// Returns each judge with its index in `rules`.
    pub fn judges(&self) -> impl Iterator<Item = (usize, &Judge)> {
        self.rules.iter().enumerate().filter_map(|(index, (_, test))| match test {
            RuleTest::Judge(judge) => Some((index, &**judge)),
            _ => None,
        })
    }

    /// Whether an output goes on although it fails an `error` rule.
    pub fn keeps_failing_output(&self) -> bool {
        match &self.repair {
            Some(repair) => repair.on_exhausted == OnExhausted::ReturnLast,
            None => self.enforced_rule_ids.is_empty(),
        }
    }

    /// Returns the value of `repair` as a workflow spells it.
    pub fn repair_mode(&self) -> &'static str {
        match &self.repair {
            None => "none",
            Some(RepairPolicy { rule_failure_prompt: None, .. }) => "retry",
            Some(_) => "auto",
        }
    }
}
