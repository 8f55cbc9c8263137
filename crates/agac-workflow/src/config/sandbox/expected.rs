//! Reads `sandbox_expected.yml`, which says what must be true after a sandbox run: its exit code,
//! each action's counts, and what became of particular records.

use std::path::Path;

use agac_base::diagnostic::{Code, Finding, Findings, Span, SpannedText};
use agac_lang::expr::Expr;
use serde_json::Value;

use super::cases::{MATCH_KEY, SandboxCase, read_cases};
use super::file::{load_file, named_entries};
use crate::config::keys::ValueShape::{Any, Dict, Integer, List, Map, OneOf, Word};
use crate::config::keys::{KeySpec, ValueShape, key};
use crate::config::project::Project;
use crate::config::yaml_node::{YamlKind, YamlNode};

/// The disposition (the outcome at an action) of a record that did not reach that action.
pub const ABSENT_DISPOSITION: &str = "absent";

const COUNT: ValueShape = Integer(0, u32::MAX);

const fn count_key(name: &'static str) -> KeySpec {
    key(name, COUNT, "a count")
}

const STATUSES: &[&str] = &[
    "completed",
    "completed_with_failures",
    "failed",
    "skipped",
    "interrupted",
    "pending",
    "running",
    "batch_submitted",
    "checking_batch",
    "awaiting_review",
];

const ACTION_KEYS: &[KeySpec] = &[
    key("status", Word(STATUSES), "what `agac status` says of the action"),
    count_key("total"),
    count_key("records"),
    count_key("success"),
    count_key("failed"),
    count_key("exhausted"),
    count_key("unprocessed"),
    count_key("passthrough"),
    count_key("filtered"),
    count_key("sent_elsewhere"),
    count_key("not_needed"),
    count_key("deferred"),
    count_key("skipped"),
    count_key("guard_skipped"),
    count_key("failed_checks"),
    count_key("calls"),
];

const DISPOSITION_SHAPE: ValueShape = Word(&[
    "success",
    "filtered",
    "sent_elsewhere",
    "not_needed",
    "passthrough",
    "failed",
    "exhausted",
    "unprocessed",
    ABSENT_DISPOSITION,
]);

const RECORD_KEYS: &[KeySpec] = &[
    key("disposition", DISPOSITION_SHAPE, "what became of the record"),
    key(
        "fields",
        OneOf(&[Dict(&Any), List(&Dict(&Any))]),
        "a map of output fields to values, or one for each output",
    ),
    key("holds", List(&ValueShape::Text), "a condition such as `rate.stars >= 4`"),
    key("prompt_contains", List(&ValueShape::Text), "text that the model must have been sent"),
    key("prompt_lacks", List(&ValueShape::Text), "text that no model may have been sent"),
    key("reason_contains", List(&ValueShape::Text), "text in the reason for having no output"),
    count_key("records"),
    count_key("calls"),
];

const CASE_KEYS: &[KeySpec] = &[
    MATCH_KEY,
    key(
        "actions",
        Dict(&OneOf(&[DISPOSITION_SHAPE, Map(&[RECORD_KEYS])])),
        "a map of actions to outcomes",
    ),
];

const INJECTED_FAULT_KEYS: &[KeySpec] =
    &[count_key("errors"), count_key("rules_broken"), count_key("batch_results_dropped")];

const FILE_SHAPE: ValueShape = Map(&[&[
    key("exit_code", Word(&["0", "1", "3", "4", "5"]), "the exit code of the run"),
    key("scenario", Map(&[INJECTED_FAULT_KEYS]), "a map such as `{errors: 2}`"),
    key("actions", Dict(&Map(&[ACTION_KEYS])), "a map of actions to their status and counts"),
    key("records", List(&Map(&[CASE_KEYS])), "a list of items with `match` and `actions`"),
]]);

/// An action's name, and what is expected of a record there.
type ActionAssertions = (SpannedText, Vec<(RecordAssertionConfig, Span)>);

#[derive(Default)]
pub struct SandboxExpectationsConfig {
    /// The expected `exit_code`, and the counts of injected faults under `scenario`.
    pub run: Vec<ExpectedValue>,
    /// The status and counts that are expected of each action.
    pub actions: Vec<(SpannedText, Vec<ExpectedValue>)>,
    pub records: Vec<SandboxCase<ActionAssertions>>,
}

/// A count or a word that is expected under `key`, normalised so that it can be compared as text.
#[derive(Clone)]
pub struct ExpectedValue {
    pub key: String,
    pub value: String,
    pub span: Span,
}

/// One thing that is expected of a record at an action.
pub enum RecordAssertionConfig {
    /// The record has this `disposition`, or this count of `records` or `calls`.
    Equals(ExpectedValue),
    /// A field has this value, in the output at the position `item`, or else in each output.
    Field {
        item: Option<usize>,
        path: String,
        value: Value,
    },
    Holds(Expr),
    PromptContains(String),
    PromptLacks(String),
    ReasonContains(String),
}

impl SandboxExpectationsConfig {
    pub fn read(project: &Project, path: &Path, findings: &mut Findings) -> Option<Self> {
        let file = load_file(project, path, &FILE_SHAPE, "the expectations file", findings)?;
        let run = file.get("exit_code").map(|code| read_expected_value("exit_code", code));
        let action = |(name, node): (SpannedText, &YamlNode)| {
            let values = read_expected_values(Some(node));
            if values.is_empty() {
                findings.push(nothing_expected_error(&name, "`{status: completed}`"));
            }
            (name, values)
        };
        let actions = named_entries(file.get("actions")).map(action).collect();
        let expected = Self {
            run: run.into_iter().chain(read_expected_values(file.get("scenario"))).collect(),
            actions,
            records: read_cases(&file, findings, read_assertions),
        };
        if expected.run.is_empty() && expected.actions.is_empty() && expected.records.is_empty() {
            let finding = Code::MissingKey.error_at(&file.span, "the file expects nothing");
            findings.push(finding.with_hint_text("start with `exit_code: 0`"));
        }
        Some(expected)
    }
}

fn read_expected_value(key: &str, node: &YamlNode) -> ExpectedValue {
    let word = || node.string().unwrap_or_default().to_lowercase();
    let value = node.number().map_or_else(word, |number| number.to_string());
    ExpectedValue { key: key.to_owned(), value, span: node.span.clone() }
}

fn read_expected_values(map: Option<&YamlNode>) -> Vec<ExpectedValue> {
    map.into_iter()
        .flat_map(YamlNode::non_null_entries)
        .map(|(key, entry)| read_expected_value(key, &entry.value))
        .collect()
}

/// Describes an entry that says nothing, which would otherwise pass for a check that holds.
fn nothing_expected_error(name: &SpannedText, example: &str) -> Finding {
    let message = format!("nothing is expected of `{}`", name.value);
    let hint = format!("write what must hold, such as {example}, or remove it");
    Code::MissingKey.error_at(&name.span, message).with_hint(hint)
}

/// Reads what is expected of a record at the action `name`: a disposition alone, or a map.
fn read_assertions(
    name: SpannedText,
    node: &YamlNode,
    findings: &mut Findings,
) -> ActionAssertions {
    let equals = |key: &str, node: &YamlNode| {
        (RecordAssertionConfig::Equals(read_expected_value(key, node)), node.span.clone())
    };
    let text_assertions = |key: &str, assertion: fn(String) -> RecordAssertionConfig| {
        node.texts_at(key).into_iter().map(move |text| (assertion(text.value), text.span))
    };
    let mut assertions = Vec::new();
    if node.string().is_some() {
        assertions.push(equals("disposition", node));
    }
    let mut has_errors = false;
    for (key, entry) in node.non_null_entries() {
        match key {
            "fields" => assertions.extend(read_field_assertions(&entry.value)),
            "holds" => {
                for text in node.texts_at(key) {
                    match Expr::parse(&text.value) {
                        Ok(condition) => {
                            assertions.push((RecordAssertionConfig::Holds(condition), text.span));
                        }
                        Err(error) => {
                            has_errors = true;
                            let finding =
                                Code::Syntax.error_at(&text.span_of(error.span), error.message);
                            findings.push(finding.with_hint(error.hint));
                        }
                    }
                }
            }
            "prompt_contains" => {
                assertions.extend(text_assertions(key, RecordAssertionConfig::PromptContains));
            }
            "prompt_lacks" => {
                assertions.extend(text_assertions(key, RecordAssertionConfig::PromptLacks));
            }
            "reason_contains" => {
                assertions.extend(text_assertions(key, RecordAssertionConfig::ReasonContains));
            }
            _ => assertions.push(equals(key, &entry.value)),
        }
    }
    if assertions.is_empty() && !has_errors {
        findings.push(nothing_expected_error(&name, "`success` or `filtered`"));
    }
    (name, assertions)
}

/// Reads `fields`. A map holds for every output. A list has a map for each output, and so also says
/// how many there are.
fn read_field_assertions(node: &YamlNode) -> Vec<(RecordAssertionConfig, Span)> {
    let is_list = matches!(node.kind, YamlKind::List(_));
    let mut assertions = Vec::new();
    if is_list {
        let count = ExpectedValue {
            key: "records".into(),
            value: node.items().len().to_string(),
            span: node.span.clone(),
        };
        assertions.push((RecordAssertionConfig::Equals(count), node.span.clone()));
    }
    for (index, output) in node.items().iter().enumerate() {
        let item = is_list.then_some(index);
        for (path, value) in named_entries(Some(output)) {
            let assertion =
                RecordAssertionConfig::Field { item, path: path.value, value: value.to_json() };
            assertions.push((assertion, value.span.clone()));
        }
    }
    assertions
}
