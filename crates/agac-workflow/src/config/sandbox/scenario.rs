//! `sandbox.yml`: the input, pinned replies, stubs and faults of a sandbox run.

use std::path::Path;

use serde_json::Value;

use super::{MATCH_KEY, SandboxCase, list_at, load_file, named_entries, read_cases};
use crate::config::checks::builtin_rule_names;
use crate::config::keys::ValueShape::{
    self, Any, Dict, Flag, Integer, List, Map, Number, OneOf, Word,
};
use crate::config::keys::{KeySpec, key};
use crate::config::node::{YamlKind, YamlNode};
use crate::config::project::Project;
use crate::plan::{FaultChance, InjectedErrorKind, MockBehavior, ScriptedOutput};
use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};

const ERROR_KIND_NAMES: [&str; 7] =
    ["rate_limit", "timeout", "server_error", "refusal", "truncated", "empty", "invalid_json"];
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
    pub seed: u64,
    pub input: Option<ScenarioInput>,
    pub defaults: MockBehavior,
    pub actions: Vec<ActionMockConfig>,
    pub records: Vec<SandboxCase<ActionMockConfig>>,
    pub batch_drop_rate: f64,
    /// The actions whose batches fail.
    pub failing_batch_actions: Vec<SpannedText>,
}

/// What replaces the workflow's input.
pub enum ScenarioInput {
    /// From the project's root.
    Path(SpannedText),
    Inline(Value),
}

/// What is written under the name of an action.
pub struct ActionMockConfig {
    pub name: SpannedText,
    pub mock: MockBehavior,
    pub stub: Option<bool>,
    pub keys: Vec<SpannedText>,
    pub pinned_fields: Vec<(SpannedText, Value)>,
}

impl Scenario {
    pub fn read(project: &Project, path: &Path, findings: &mut Findings) -> Option<Self> {
        let file = load_file(project, path, (&FILE_SHAPE, "the scenario file"), findings)?;
        let batch = file.get("batch");
        let input = file.get("input").map(|input| match input.text() {
            Some(path) => ScenarioInput::Path(path),
            None => ScenarioInput::Inline(input.to_json()),
        });
        Some(Self {
            seed: file.number_at("seed").unwrap_or(0.0) as u64,
            input,
            defaults: file.get("defaults").map(|it| read_mock(it, findings)).unwrap_or_default(),
            actions: named_entries(file.get("actions"))
                .map(|(name, it)| read_action_mock(name, it, findings))
                .collect(),
            records: read_cases(&file, findings, read_action_mock),
            batch_drop_rate: batch.and_then(|batch| batch.number_at("drop_rate")).unwrap_or(0.0),
            failing_batch_actions: batch.map(|batch| batch.texts_at("fail")).unwrap_or_default(),
        })
    }

    /// Keeps the input, the pinned answers and the stubs.
    pub fn clear_faults(&mut self) {
        let cases = self.records.iter_mut().flat_map(|case| &mut case.actions);
        for role in self.actions.iter_mut().chain(cases) {
            role.mock = MockBehavior { output: role.mock.output.take(), ..MockBehavior::default() };
        }
        (self.defaults, self.batch_drop_rate, self.failing_batch_actions) = Default::default();
    }

    /// Some of each fault that a second attempt gets past, and a judge that is hard to please.
    pub fn use_chaos_faults(&mut self) {
        use InjectedErrorKind::{Empty, RateLimit, Timeout, Truncated};
        self.clear_faults();
        let once = |rate| FaultChance { rate, recovers_on_attempt: Some(2) };
        self.defaults.errors = Some((once(0.1), vec![RateLimit, Timeout, Truncated, Empty]));
        self.defaults.broken_rules = Some((once(0.2), Vec::new()));
        (self.defaults.pass_rate, self.batch_drop_rate) = (Some(0.7), 0.1);
    }
}

fn read_action_mock(
    name: SpannedText,
    node: &YamlNode,
    findings: &mut Findings,
) -> ActionMockConfig {
    for rivals in [&["pin", "reply", "replies"][..], &["error", "errors"]] {
        let mut written = rivals.iter().filter_map(|key| Some((key, node.entry(key)?)));
        if let Some(((first, _), (second, entry))) = written.next().zip(written.next()) {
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
            .filter(|k| node.get(&k.value).is_some())
            .collect(),
        pinned_fields: named_entries(node.get("pin"))
            .map(|(field, value)| (field, value.to_json()))
            .collect(),
    }
}

fn read_mock(node: &YamlNode, findings: &mut Findings) -> MockBehavior {
    let errors = node.get("errors");
    let breaks = node.get("break_rules");
    let lists = [Some((node, "replies")), errors.zip(Some("kinds")), breaks.zip(Some("rules"))];
    for (list, key) in lists.into_iter().flatten().filter_map(|(it, key)| Some((it.get(key)?, key)))
    {
        if matches!(&list.kind, YamlKind::List(items) if items.is_empty()) {
            let finding = Code::InvalidValue.error_at(&list.span, format!("`{key}` is empty"));
            findings.push(finding.with_hint_text("list at least one, or remove the key"));
        }
    }
    let replies: Vec<_> = node
        .get("reply")
        .into_iter()
        .chain(list_at(node, "replies"))
        .map(YamlNode::to_json)
        .collect();
    let given = match node.get("pin").map(YamlNode::to_json) {
        Some(Value::Object(fields)) => Some(ScriptedOutput::Fields(fields)),
        _ => (!replies.is_empty()).then_some(ScriptedOutput::Replies(replies)),
    };
    let always = FaultChance { rate: 1.0, recovers_on_attempt: None };
    MockBehavior {
        output: given,
        errors: match node.get("error") {
            Some(_) => Some((always, read_error_kinds(node, "error"))),
            None => {
                errors.map(|errors| (read_fault_rate(errors), read_error_kinds(errors, "kinds")))
            }
        },
        broken_rules: breaks
            .map(|breaks| (read_fault_rate(breaks), read_rule_types(breaks, findings))),
        latency_range_ms: node.get("latency_ms").and_then(|bounds| read_latency(bounds, findings)),
        pass_rate: node.get("judge").map(|judge| judge.number_at("pass_rate").unwrap_or(1.0)),
    }
}

fn read_fault_rate(node: &YamlNode) -> FaultChance {
    let heals_on = node.number_at("heal_on_attempt").map(|attempt| attempt as u32);
    FaultChance { rate: node.number_at("rate").unwrap_or(0.0), recovers_on_attempt: heals_on }
}

fn read_error_kinds(node: &YamlNode, key: &str) -> Vec<InjectedErrorKind> {
    let written = node.texts_at(key);
    let is_written = |name: &str| written.iter().any(|it| it.value.eq_ignore_ascii_case(name));
    let known = ERROR_KIND_NAMES.into_iter().zip(ERROR_KINDS);
    let kinds: Vec<_> = known.filter(|(name, _)| is_written(name)).map(|(_, kind)| kind).collect();
    if kinds.is_empty() { vec![InjectedErrorKind::RateLimit] } else { kinds }
}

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

fn read_latency(node: &YamlNode, findings: &mut Findings) -> Option<(u64, u64)> {
    let bounds: Vec<_> =
        node.items().iter().filter_map(YamlNode::number).map(|ms| ms as u64).collect();
    match bounds[..] {
        [only] => Some((only, only)),
        [least, most] if least <= most => Some((least, most)),
        _ => {
            let finding = Code::InvalidValue.error_at(&node.span, "`latency_ms` is not a range");
            findings
                .push(finding.with_hint_text("write one number, or the least and then the most"));
            None
        }
    }
}
