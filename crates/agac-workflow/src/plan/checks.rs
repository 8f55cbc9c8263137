//! What an action's output must meet, and what is done when it does not.

use serde::Serialize;

use super::{FieldRef, PythonFunction};
use agac_lang::checks::{BuiltinCheck, ExpectRule, RepairTemplate};
use agac_llm::Model;

#[derive(Default)]
pub struct Checks {
    /// `None` leaves the reply's shape to `expect`. With both, this works within each of its turns.
    pub reprompt: Option<RepromptPolicy>,
    pub expect: Option<Expectations>,
}

#[derive(Clone)]
pub struct RepromptPolicy {
    /// Counts the first call.
    pub max_attempts: u32,
    pub validation: Option<PythonFunction>,
    pub on_mismatch: OnMismatch,
    /// Whether undeclared fields break the schema.
    pub strict: bool,
    /// `None` where no block is written: the record fails.
    pub on_exhausted: Option<OnExhausted>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum OnExhausted {
    /// The record fails. It hashes as `ReturnLast`, so that stored tasks keep their definition.
    #[serde(rename = "ReturnLast")]
    Default,
    ReturnLast,
    Fail,
    Raise,
}

pub struct Expectations {
    /// Where the rules were written.
    pub suite: String,
    pub rules: Vec<(ExpectRule, RuleTest)>,
    /// With `None`, no reply is asked for again.
    pub repair: Option<RepairPolicy>,
    /// For a tool: the ids of the rules that fail its record. Other rules only record a verdict.
    pub enforced_rule_ids: Vec<String>,
    pub judge_budget: Option<usize>,
}

#[derive(Clone)]
pub struct RepairPolicy {
    /// The prompt after a failed rule. `None` sends the first one again.
    pub rule_failure_prompt: Option<RepairTemplate>,
    /// The same, after a reply of the wrong shape.
    pub structure_failure_prompt: Option<RepairTemplate>,
    /// Counts the first call.
    pub max_iterations: u32,
    pub on_exhausted: OnExhausted,
}

pub enum RuleTest {
    Builtin(BuiltinCheck),
    Function(PythonFunction),
    Judge(Box<Judge>),
}

pub struct Judge {
    pub model: Model,
    pub rule: String,
    pub votes: u32,
    /// The action observes each of them.
    pub context: Vec<FieldRef>,
}

impl Checks {
    pub fn judge_budget(&self) -> Option<usize> {
        self.expect.as_ref().filter(|expect| expect.judges().next().is_some())?.judge_budget
    }
}

impl Expectations {
    /// Each with its place among the rules.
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

    /// Its `repair`, as it is written.
    pub fn repair_mode(&self) -> &'static str {
        match &self.repair {
            None => "none",
            Some(RepairPolicy { rule_failure_prompt: None, .. }) => "retry",
            Some(_) => "auto",
        }
    }
}
