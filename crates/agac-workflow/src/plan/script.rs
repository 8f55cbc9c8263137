//! What stands in for models and stubbed tools in a sandbox run. See `docs/reference/sandbox.md`.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Map, Value};

use agac_base::diagnostic::Span;
use agac_base::field_path::value_at;
use agac_base::scratch::ScratchDir;
use agac_lang::expr;

/// Marks a plan as a sandbox run's.
pub struct Sandbox {
    /// By action: its definition in a real run.
    pub real_definitions: Vec<agac_base::digest::Digest>,
    /// The preset or the file, for showing.
    pub scenario_label: String,
    /// `--scenario`, as it was given.
    pub scenario_argument: Option<String>,
    pub injected_faults: Arc<InjectedFaults>,
    /// The scenario's `records`, each of which should match some record.
    pub record_matchers: Vec<(RecordMatcher, Span)>,
    /// The copy of the project in which its functions work, if it has any.
    pub copied_root: Option<std::path::PathBuf>,
    /// Holds the rows that the scenario lists, for as long as the plan lives.
    pub _rows_dir: Option<ScratchDir>,
}

/// The faults that this process has acted out.
#[derive(Debug, Default)]
pub struct InjectedFaults {
    pub errors: AtomicU64,
    pub rules_broken: AtomicU64,
    pub results_dropped: AtomicU64,
}

impl InjectedFaults {
    pub fn counts(&self) -> [u64; 3] {
        [&self.errors, &self.rules_broken, &self.results_dropped].map(|count| count.load(Relaxed))
    }
}

/// One action's share of the scenario.
pub struct MockScript {
    pub seed: u64,
    pub default_behavior: MockBehavior,
    /// For single records. Of those that match, the first to set a key decides it.
    pub record_overrides: Vec<(RecordMatcher, MockBehavior)>,
    /// The action is a tool whose code does not run.
    pub is_stubbed: bool,
    /// For an action whose real calls go in batches.
    pub batch_faults: Option<BatchFaults>,
    /// The command is `retry`, by which time the faults that heal have healed.
    pub is_retry: bool,
    pub injected_faults: Arc<InjectedFaults>,
}

#[derive(Clone, Copy, Debug)]
pub struct BatchFaults {
    pub drop_rate: f64,
    pub fails: bool,
}

/// How calls are answered. `None` leaves a key to the level below.
#[derive(Clone, Debug, Default)]
pub struct MockBehavior {
    pub output: Option<ScriptedOutput>,
    pub errors: Option<(FaultChance, Vec<InjectedErrorKind>)>,
    /// With the types of rule to break. With none, it is one rule of severity `error`.
    pub broken_rules: Option<(FaultChance, Vec<String>)>,
    /// The least and the most, in milliseconds.
    pub latency_range_ms: Option<(u64, u64)>,
    pub pass_rate: Option<f64>,
}

impl MockBehavior {
    pub fn with_fallback(self, below: &Self) -> Self {
        Self {
            output: self.output.or_else(|| below.output.clone()),
            errors: self.errors.or_else(|| below.errors.clone()),
            broken_rules: self.broken_rules.or_else(|| below.broken_rules.clone()),
            latency_range_ms: self.latency_range_ms.or(below.latency_range_ms),
            pass_rate: self.pass_rate.or(below.pass_rate),
        }
    }
}

#[derive(Clone, Debug)]
pub enum ScriptedOutput {
    /// The other fields are made up.
    Fields(Map<String, Value>),
    /// Whole replies in turn, of which the last repeats. Never empty.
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
