//! The fake answers and injected faults that stand in for models and stubbed tools in a sandbox
//! run. They come from a scenario, which is a file or a preset. See `docs/reference/sandbox.md`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use agac_base::diagnostic::Span;
use agac_base::digest::Digest;
use agac_base::field_path::value_at;
use agac_base::scratch::ScratchDir;
use agac_lang::expr;
use serde_json::{Map, Value};

/// The parts of a plan that only a sandbox run has.
pub struct Sandbox {
    /// The definition digest that each action has in a real run, by action id.
    pub real_definitions: Vec<Digest>,
    /// The name of the scenario's preset or file, for display.
    pub scenario_label: String,
    /// The value of `--scenario`, as it was given.
    pub scenario_argument: Option<String>,
    pub injected_faults: Arc<InjectedFaults>,
    /// The scenario's `records`, each of which should match some record.
    pub record_matchers: Vec<(RecordMatcher, Span)>,
    /// The copy of the project in which the plan's Python functions work, if it has any.
    pub copied_root: Option<PathBuf>,
    /// The folder of the input rows that the scenario lists. It is deleted with the plan.
    pub _rows_dir: Option<ScratchDir>,
}

/// Counts the faults that this process has injected.
#[derive(Debug, Default)]
pub struct InjectedFaults {
    pub errors: AtomicU64,
    pub rules_broken: AtomicU64,
    pub results_dropped: AtomicU64,
}

impl InjectedFaults {
    /// Returns the numbers of errors, broken rules and dropped results, in that order.
    pub fn counts(&self) -> [u64; 3] {
        [&self.errors, &self.rules_broken, &self.results_dropped].map(|count| count.load(Relaxed))
    }
}

/// The part of the scenario that applies to one action.
pub struct MockScript {
    pub seed: u64,
    pub default_behavior: MockBehavior,
    /// The behavior for single records. Of those that match, the first to set a key decides it.
    pub record_overrides: Vec<(RecordMatcher, MockBehavior)>,
    /// Whether the action is a tool whose code does not run.
    pub is_stubbed: bool,
    /// The faults of the fake batch service, for an action whose real calls go in batches.
    pub batch_faults: Option<BatchFaults>,
    /// Whether the command is `retry`, in which temporary faults do not happen again.
    pub is_retry: bool,
    pub injected_faults: Arc<InjectedFaults>,
}

#[derive(Clone, Copy, Debug)]
pub struct BatchFaults {
    /// The share of results that a batch leaves out.
    pub drop_rate: f64,
    /// Whether the whole batch fails.
    pub fails: bool,
}

/// How calls are answered. A field that is `None` is taken from a less specific behavior.
#[derive(Clone, Debug, Default)]
pub struct MockBehavior {
    pub output: Option<ScriptedOutput>,
    /// How often a call fails, and in which ways.
    pub errors: Option<(FaultChance, Vec<InjectedErrorKind>)>,
    /// How often a rule is broken, and the types of rule to break. With no types, it is one rule of
    /// severity `error`.
    pub broken_rules: Option<(FaultChance, Vec<String>)>,
    /// The shortest and the longest time that a call takes.
    pub latency_range_ms: Option<(u64, u64)>,
    /// The share of outputs that a fake judge passes.
    pub pass_rate: Option<f64>,
}

impl MockBehavior {
    /// Fills the fields that are `None` from `fallback`.
    pub fn with_fallback(self, fallback: &Self) -> Self {
        Self {
            output: self.output.or_else(|| fallback.output.clone()),
            errors: self.errors.or_else(|| fallback.errors.clone()),
            broken_rules: self.broken_rules.or_else(|| fallback.broken_rules.clone()),
            latency_range_ms: self.latency_range_ms.or(fallback.latency_range_ms),
            pass_rate: self.pass_rate.or(fallback.pass_rate),
        }
    }
}

#[derive(Clone, Debug)]
pub enum ScriptedOutput {
    /// Fixed values for some fields. The other fields are generated.
    Fields(Map<String, Value>),
    /// Whole replies in turn, of which the last repeats. There is at least one.
    Replies(Vec<Value>),
}

#[derive(Clone, Copy, Debug)]
pub struct FaultChance {
    pub rate: f64,
    /// The first attempt that is safe from the fault.
    pub recovers_on_attempt: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedErrorKind {
    RateLimit,
    Timeout,
    ServerError,
    Refusal,
    Truncated,
    Empty,
    InvalidJson,
}

/// Picks records by their values. Each path starts with a namespace.
#[derive(Clone, Debug)]
pub struct RecordMatcher(pub Vec<(Vec<String>, Value)>);

impl RecordMatcher {
    /// Whether every path has its wanted value in the record whose namespaces `namespace` looks up.
    pub fn matches<'a>(&self, namespace: impl Fn(&str) -> Option<&'a Value>) -> bool {
        self.0.iter().all(|(path, wanted)| {
            let found =
                path.split_first().and_then(|(name, rest)| value_at(namespace(name)?, rest));
            match (found, wanted) {
                // A table's cells are text, and nobody should have to know that to name a row.
                (Some(Value::String(text)), Value::Number(number)) => text == number.as_str(),
                (Some(found), _) => Self::values_equal(found, wanted),
                (None, _) => wanted.is_null(),
            }
        })
    }

    /// Whether two values are equal, where `1` is `1.0` but not `true`.
    pub fn values_equal(left: &Value, right: &Value) -> bool {
        left.is_boolean() == right.is_boolean() && expr::loosely_equal(left, right)
    }
}
