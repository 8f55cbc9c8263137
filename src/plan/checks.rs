//! What an action's output must meet, and what is done when it does not.

use serde::Serialize;

use super::{FieldRef, PythonFunction};
use crate::checks::{BuiltinCheck, ExpectRule, RepairTemplate};
use crate::vendors::Model;

#[derive(Default)]
pub(crate) struct Checks {
    /// `None` leaves the reply's shape to `expect`. With both, this works within each of its turns.
    pub(crate) reprompt: Option<RepromptPolicy>,
    pub(crate) expect: Option<Expectations>,
}

#[derive(Clone)]
pub(crate) struct RepromptPolicy {
    /// Counts the first call.
    pub(crate) max_attempts: u32,
    pub(crate) validation: Option<PythonFunction>,
    pub(crate) on_mismatch: OnMismatch,
    /// Whether undeclared fields break the schema.
    pub(crate) strict: bool,
    /// `None` where no block is written: the record fails.
    pub(crate) on_exhausted: Option<OnExhausted>,
    pub(crate) reflect: bool,
    /// The first failed attempt that gets a critique.
    pub(crate) critique_from_attempt: Option<u32>,
}

/// What becomes of a reply that parses but breaks the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum OnMismatch {
    Reprompt,
    Reject,
    Warn,
    /// The default beside `validation`: a reply that passes the validation is asked for again if it
    /// breaks the schema. It hashes as `Warn`, so that stored tasks keep their definition.
    #[serde(rename = "Warn")]
    RepromptIfValid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum OnExhausted {
    /// The record fails. It hashes as `ReturnLast`, so that stored tasks keep their definition.
    #[serde(rename = "ReturnLast")]
    Default,
    ReturnLast,
    Fail,
    Raise,
}

pub(crate) struct Expectations {
    /// Where the rules were written.
    pub(crate) suite: String,
    pub(crate) rules: Vec<(ExpectRule, RuleTest)>,
    /// With `None`, no reply is asked for again.
    pub(crate) repair: Option<RepairPolicy>,
    /// For a tool: the ids of the rules that fail its record. Other rules only record a verdict.
    pub(crate) enforced_rule_ids: Vec<String>,
    pub(crate) judge_budget: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct RepairPolicy {
    /// The prompt after a failed rule. `None` sends the first one again.
    pub(crate) rule_failure_prompt: Option<RepairTemplate>,
    /// The same, after a reply of the wrong shape.
    pub(crate) structure_failure_prompt: Option<RepairTemplate>,
    /// Counts the first call.
    pub(crate) max_iterations: u32,
    pub(crate) on_exhausted: OnExhausted,
}

pub(crate) enum RuleTest {
    Builtin(BuiltinCheck),
    Function(PythonFunction),
    Judge(Box<Judge>),
}

pub(crate) struct Judge {
    pub(crate) model: Model,
    pub(crate) rule: String,
    pub(crate) votes: u32,
    /// The action observes each of them.
    pub(crate) context: Vec<FieldRef>,
}

impl Checks {
    pub(crate) fn judge_budget(&self) -> Option<usize> {
        self.expect.as_ref().filter(|expect| expect.judges().next().is_some())?.judge_budget
    }
}

impl Expectations {
    /// Each with its place among the rules.
    pub(crate) fn judges(&self) -> impl Iterator<Item = (usize, &Judge)> {
        self.rules.iter().enumerate().filter_map(|(index, (_, test))| match test {
            RuleTest::Judge(judge) => Some((index, &**judge)),
            _ => None,
        })
    }

    /// Whether an output goes on although it fails an `error` rule.
    pub(crate) fn keeps_failing_output(&self) -> bool {
        match &self.repair {
            Some(repair) => repair.on_exhausted == OnExhausted::ReturnLast,
            None => self.enforced_rule_ids.is_empty(),
        }
    }

    /// Its `repair`, as it is written.
    pub(crate) fn repair_mode(&self) -> &'static str {
        match &self.repair {
            None => "none",
            Some(RepairPolicy { rule_failure_prompt: None, .. }) => "retry",
            Some(_) => "auto",
        }
    }
}
