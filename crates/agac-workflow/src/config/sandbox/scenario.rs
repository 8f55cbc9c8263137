//! Reads `sandbox.yml`, the scenario of a sandbox run: its input, the replies that are scripted for
//! models, the tools that are stubbed, and the faults that are injected.

use std::path::Path;

use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};
use serde_json::Value;

use super::cases::{MATCH_KEY, SandboxCase, read_cases};
use super::file::{load_file, named_entries};
use crate::config::checks::builtin_rule_names;
use crate::config::keys::ValueShape::{Any, Dict, Flag, Integer, List, Map, Number, OneOf, Word};
use crate::config::keys::{KeySpec, ValueShape, key};
use crate::config::project::Project;
use crate::config::yaml_node::{YamlKind, YamlNode};
use crate::plan::{FaultChance, InjectedErrorKind, MockBehavior, ScriptedOutput};

const ERROR_KIND_NAMES: [&str; 7] =
    ["rate_limit", "timeout", "server_error", "refusal", "truncated", "empty", "invalid_json"];
/// The kind that each of [`ERROR_KIND_NAMES`] stands for, in the same order.
const ERROR_KINDS: [InjectedErrorKind; 7] = {
    use InjectedErrorKind::{
        Empty, InvalidJson, RateLimit, Refusal, ServerError, Timeout, Truncated,
    };
    [RateLimit, Timeout, ServerError, Refusal, Truncated, Empty, InvalidJson]
};

const FRACTION: ValueShape = Number(0.0, 1.0);
const FAULT_RATE_KEYS: &[KeySpec] = &[
    key("rate", FRACTION, "the share of calls that it strikes"),
    key("heal_on_attempt", Integer(2, u32::MAX), "the first attempt that it spares"),
];

const FAULT_KEYS: &[KeySpec] = &[
    key(
        "errors",
        Map(&[
            FAULT_RATE_KEYS,
            &[key("kinds", List(&Word(&ERROR_KIND_NAMES)), "a list of kinds of error")],
        ]),
        "a map such as `{rate: 0.1, kinds: [timeout]}`",
    ),
    key(
        "break_rules",
        Map(&[
            FAULT_RATE_KEYS,
            &[key("rules", List(&ValueShape::Text), "`all`, or a list of rule types")],
        ]),
        "a map such as `{rate: 0.2, heal_on_attempt: 2}`",
    ),
    key("latency_ms", List(&Number(0.0, 600_000.0)), "a number of milliseconds, or two bounds"),
];

const JUDGE_KEY: KeySpec = key(
    "judge",
    Map(&[&[key("pass_rate", FRACTION, "the share of votes that pass")]]),
    "a map such as `{pass_rate: 0.5}`",
);

const ANSWER_KEYS: &[KeySpec] = &[
    key("pin", Dict(&Any), "a map of output fields to their values"),
    key("reply", Any, "a whole reply"),
    key("replies", List(&Any), "a list of whole replies, one for each attempt"),
    key("error", Word(&ERROR_KIND_NAMES), "the kind of error that every attempt meets"),
];

const STUB_KEY: KeySpec = key("stub", Flag, "whether a tool's output is made up");

const CASE_KEYS: &[KeySpec] = &[
    MATCH_KEY,
    key("actions", Dict(&Map(&[ANSWER_KEYS, FAULT_KEYS])), "a map of actions to their answers"),
];

const BATCH_KEYS: &[KeySpec] = &[
    key("drop_rate", FRACTION, "the share of results that a batch leaves out"),
    key("fail", List(&ValueShape::Text), "a list of actions whose batches fail"),
    key("polls_until_complete", Integer(0, u32::MAX), "accepted, and has no effect"),
    key("complete_after_seconds", Number(0.0, 1e9), "accepted, and has no effect"),
];

const FILE_SHAPE: ValueShape = Map(&[&[
    key("seed", Integer(0, u32::MAX), "a number that changes every made-up value and fault"),
    key(
        "input",
        OneOf(&[ValueShape::Text, List(&Dict(&Any))]),
        "a file, a folder or a list of rows",
    ),
    key("defaults", Map(&[FAULT_KEYS, &[JUDGE_KEY]]), "the faults of every model action"),
    key(
        "actions",
        Dict(&Map(&[ANSWER_KEYS, FAULT_KEYS, &[JUDGE_KEY, STUB_KEY]])),
        "a map of actions to answers",
    ),
    key("records", List(&Map(&[CASE_KEYS])), "a list of items with `match` and `actions`"),
    key("batch", Map(&[BATCH_KEYS]), "a map such as `{drop_rate: 0.1}`"),
]]);

#[derive(Default)]
pub struct Scenario {
    /// The seed of every made-up value and fault.
    pub seed: u64,
    pub input: Option<ScenarioInput>,
    /// The faults of every model action.
    pub defaults: MockBehavior,
    pub actions: Vec<ActionMockConfig>,
    /// The replies and faults for particular records.
    pub records: Vec<SandboxCase<ActionMockConfig>>,
    /// The share of results that a batch leaves out.
    pub batch_drop_rate: f64,
    /// The actions whose batches fail.
    pub failing_batch_actions: Vec<SpannedText>,
}

/// The input that replaces the workflow's own.
pub enum ScenarioInput {
    /// A file or a folder, relative to the project's root.
    Path(SpannedText),
    /// Rows that are written in the scenario.
    Inline(Value),
}

/// What a scenario says under the name of an action.
pub struct ActionMockConfig {
    pub name: SpannedText,
    pub mock: MockBehavior,
    /// Whether a tool's output is made up, and its function not run.
    pub stub: Option<bool>,
    /// The keys that are written, for reporting those that do not suit the action.
    pub keys: Vec<SpannedText>,
    /// The output fields that `pin` gives a fixed value.
    pub pinned_fields: Vec<(SpannedText, Value)>,
}

impl Scenario {
    pub fn read(project: &Project, path: &Path, findings: &mut Findings) -> Option<Self> {
        let file = load_file(project, path, &FILE_SHAPE, "the scenario file", findings)?;
        let batch = file.get("batch");
        let input = file.get("input").map(|input| match input.text() {
            Some(path) => ScenarioInput::Path(path),
            None => ScenarioInput::Inline(input.to_json()),
        });
        Some(Self {
            seed: file.number_at("seed").unwrap_or(0.0) as u64,
            input,
            defaults: file
                .get("defaults")
                .map(|node| read_mock(node, findings))
                .unwrap_or_default(),
            actions: named_entries(file.get("actions"))
                .map(|(name, node)| read_action_mock(name, node, findings))
                .collect(),
            records: read_cases(&file, findings, read_action_mock),
            batch_drop_rate: batch.and_then(|batch| batch.number_at("drop_rate")).unwrap_or(0.0),
            failing_batch_actions: batch.map(|batch| batch.texts_at("fail")).unwrap_or_default(),
        })
    }

    /// Removes all faults, and keeps the input, the scripted replies and the stubs.
    pub(crate) fn clear_faults(&mut self) {
        let cases = self.records.iter_mut().flat_map(|case| &mut case.actions);
        for action in self.actions.iter_mut().chain(cases) {
            action.mock =
                MockBehavior { output: action.mock.output.take(), ..MockBehavior::default() };
        }
        self.defaults = MockBehavior::default();
        self.batch_drop_rate = 0.0;
        self.failing_batch_actions.clear();
    }

    /// Replaces the faults with some of each kind that a second attempt gets past, and makes judges
    /// reject some values.
    pub(crate) fn use_chaos_faults(&mut self) {
        use InjectedErrorKind::{Empty, RateLimit, Timeout, Truncated};
        self.clear_faults();
        let once = |rate| FaultChance { rate, recovers_on_attempt: Some(2) };
        self.defaults.errors = Some((once(0.1), vec![RateLimit, Timeout, Truncated, Empty]));
        self.defaults.broken_rules = Some((once(0.2), Vec::new()));
        self.defaults.pass_rate = Some(0.7);
        self.batch_drop_rate = 0.1;
    }
}

fn read_action_mock(
    name: SpannedText,
    node: &YamlNode,
    findings: &mut Findings,
) -> ActionMockConfig {
    for exclusive_keys in [&["pin", "reply", "replies"][..], &["error", "errors"]] {
        let mut written = exclusive_keys.iter().filter_map(|key| Some((key, node.entry(key)?)));
        if let Some((first, _)) = written.next()
            && let Some((second, entry)) = written.next()
        {
            let message = format!("`{first}` and `{second}` say the same thing in two ways");
            findings.push(
                Code::Incompatible
                    .error_at(&entry.key_span, message)
                    .with_hint_text("keep one of them"),
            );
        }
    }
    ActionMockConfig {
        name,
        mock: read_mock(node, findings),
        stub: node.flag_at("stub"),
        keys: named_entries(Some(node))
            .map(|(key, _)| key)
            .filter(|key| node.get(&key.value).is_some())
            .collect(),
        pinned_fields: named_entries(node.get("pin"))
            .map(|(field, value)| (field, value.to_json()))
            .collect(),
    }
}

fn read_mock(node: &YamlNode, findings: &mut Findings) -> MockBehavior {
    let errors = node.get("errors");
    let break_rules = node.get("break_rules");
    for (block, key) in [(Some(node), "replies"), (errors, "kinds"), (break_rules, "rules")] {
        let Some(list) = block.and_then(|block| block.get(key)) else { continue };
        if matches!(&list.kind, YamlKind::List(items) if items.is_empty()) {
            let finding = Code::InvalidValue.error_at(&list.span, format!("`{key}` is empty"));
            findings.push(finding.with_hint_text("list at least one, or remove the key"));
        }
    }
    let replies: Vec<_> = node
        .get("reply")
        .into_iter()
        .chain(node.items_at("replies"))
        .map(YamlNode::to_json)
        .collect();
    let output = match node.get("pin").map(YamlNode::to_json) {
        Some(Value::Object(fields)) => Some(ScriptedOutput::Fields(fields)),
        _ => (!replies.is_empty()).then_some(ScriptedOutput::Replies(replies)),
    };
    let always = FaultChance { rate: 1.0, recovers_on_attempt: None };
    MockBehavior {
        output,
        errors: match node.get("error") {
            Some(_) => Some((always, read_error_kinds(node, "error"))),
            None => {
                errors.map(|errors| (read_fault_rate(errors), read_error_kinds(errors, "kinds")))
            }
        },
        broken_rules: break_rules.map(|break_rules| {
            (read_fault_rate(break_rules), read_rule_types(break_rules, findings))
        }),
        latency_range_ms: node.get("latency_ms").and_then(|bounds| read_latency(bounds, findings)),
        pass_rate: node.get("judge").map(|judge| judge.number_at("pass_rate").unwrap_or(1.0)),
    }
}

fn read_fault_rate(node: &YamlNode) -> FaultChance {
    let recovers_on_attempt = node.number_at("heal_on_attempt").map(|attempt| attempt as u32);
    FaultChance { rate: node.number_at("rate").unwrap_or(0.0), recovers_on_attempt }
}

fn read_error_kinds(node: &YamlNode, key: &str) -> Vec<InjectedErrorKind> {
    let written = node.texts_at(key);
    let is_written = |name: &str| written.iter().any(|kind| kind.value.eq_ignore_ascii_case(name));
    let known = ERROR_KIND_NAMES.into_iter().zip(ERROR_KINDS);
    let kinds: Vec<_> = known.filter(|(name, _)| is_written(name)).map(|(_, kind)| kind).collect();
    if kinds.is_empty() { vec![InjectedErrorKind::RateLimit] } else { kinds }
}

/// Reads the types of rule that are to be broken. An empty list stands for all.
fn read_rule_types(node: &YamlNode, findings: &mut Findings) -> Vec<String> {
    let mut written = node.texts_at("rules");
    written.retain(|name| name.value != "all");
    for name in written.iter().filter(|name| !builtin_rule_names().any(|known| known == name.value))
    {
        let message = format!("there is no built-in rule type `{}`", name.value);
        let hint = unknown_name_hint(&name.value, builtin_rule_names(), "write `all`");
        findings.push(Code::InvalidRule.error_at(&name.span, message).with_hint(hint));
    }
    written.into_iter().map(|name| name.value).collect()
}

/// Reads `latency_ms` as the shortest and the longest delay.
fn read_latency(node: &YamlNode, findings: &mut Findings) -> Option<(u64, u64)> {
    let bounds: Vec<_> =
        node.items().iter().filter_map(YamlNode::number).map(|ms| ms as u64).collect();
    match bounds[..] {
        [only] => Some((only, only)),
        [min, max] if min <= max => Some((min, max)),
        _ => {
            let finding = Code::InvalidValue.error_at(&node.span, "`latency_ms` is not a range");
            findings
                .push(finding.with_hint_text("write one number, or the least and then the most"));
            None
        }
    }
}
