//! `sandbox_expected.yml`: what must be true after a sandbox run.

use std::path::Path;

use serde_json::Value;

use super::{MATCH_KEY, SandboxCase, load_file, named_entries, read_cases};
use crate::config::keys::ValueShape::{self, Any, Dict, Integer, List, Map, OneOf, Word};
use crate::config::keys::{KeySpec, key};
use crate::config::node::{YamlKind, YamlNode};
use crate::config::project::Project;
use agac_base::diagnostic::{Code, Findings, Span, SpannedText};
use agac_lang::expr::Expr;

/// The disposition of a record that did not come to an action.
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

/// An action's name, and what is said of a record there.
type ActionAssertions = (SpannedText, Vec<(RecordAssertionConfig, Span)>);

#[derive(Default)]
pub struct SandboxExpectationsConfig {
    /// `exit_code`, and the counts under `scenario`.
    pub run: Vec<ExpectedValue>,
    pub actions: Vec<(SpannedText, Vec<ExpectedValue>)>,
    pub records: Vec<SandboxCase<ActionAssertions>>,
}

/// A count or a word, in its one spelling.
#[derive(Clone)]
pub struct ExpectedValue {
    pub key: String,
    pub value: String,
    pub span: Span,
}

/// One thing that is said of a record at an action.
pub enum RecordAssertionConfig {
    /// Its `disposition`, or its count of `records` or `calls`.
    Equals(ExpectedValue),
    /// Of the output at this position, or of each.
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
        let file = load_file(project, path, (&FILE_SHAPE, "the expectations file"), findings)?;
        let run = file.get("exit_code").map(|code| read_expected_value("exit_code", code));
        let action = |(name, node): (SpannedText, &YamlNode)| {
            let all = read_expected_values(Some(node));
            reject_if_empty(all.is_empty(), &name, "`{status: completed}`", findings);
            (name, all)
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

/// An entry that says nothing would pass for a check that holds.
fn reject_if_empty(is_silent: bool, name: &SpannedText, example: &str, findings: &mut Findings) {
    if is_silent {
        let message = format!("nothing is expected of `{}`", name.value);
        let hint = format!("write what must hold, such as {example}, or remove it");
        findings.push(Code::MissingKey.error_at(&name.span, message).with_hint(hint));
    }
}

fn read_assertions(
    name: SpannedText,
    node: &YamlNode,
    findings: &mut Findings,
) -> ActionAssertions {
    let is = |key: &str, node: &YamlNode| {
        (RecordAssertionConfig::Equals(read_expected_value(key, node)), node.span.clone())
    };
    let mut claims = Vec::from_iter(node.string().map(|_| is("disposition", node)));
    let mut faulty = false;
    for (key, entry) in node.non_null_entries() {
        let texts = node.texts_at(key).into_iter();
        match key {
            "fields" => claims.extend(read_field_assertions(&entry.value)),
            "holds" => claims.extend(texts.filter_map(|text| {
                let parsed = Expr::parse(&text.value).map_err(|error| {
                    faulty = true;
                    Code::Syntax
                        .error_at(&text.span_of(error.span), error.message)
                        .with_hint(error.hint)
                });
                Some((RecordAssertionConfig::Holds(findings.ok_or_report(parsed)?), text.span))
            })),
            "prompt_contains" => claims
                .extend(texts.map(|it| (RecordAssertionConfig::PromptContains(it.value), it.span))),
            "prompt_lacks" => claims
                .extend(texts.map(|it| (RecordAssertionConfig::PromptLacks(it.value), it.span))),
            "reason_contains" => claims
                .extend(texts.map(|it| (RecordAssertionConfig::ReasonContains(it.value), it.span))),
            _ => claims.push(is(key, &entry.value)),
        }
    }
    reject_if_empty(claims.is_empty() && !faulty, &name, "`success` or `filtered`", findings);
    (name, claims)
}

/// A list also says how many outputs there are.
fn read_field_assertions(node: &YamlNode) -> Vec<(RecordAssertionConfig, Span)> {
    let (is_list, mut claims) = (matches!(node.kind, YamlKind::List(_)), Vec::new());
    if is_list {
        let (value, span) = (node.items().len().to_string(), node.span.clone());
        claims.push((
            RecordAssertionConfig::Equals(ExpectedValue {
                key: "records".into(),
                value,
                span: span.clone(),
            }),
            span,
        ));
    }
    for (index, output) in node.items().iter().enumerate() {
        claims.extend(named_entries(Some(output)).map(|(path, value)| {
            let item = is_list.then_some(index);
            (
                RecordAssertionConfig::Field { item, path: path.value, value: value.to_json() },
                value.span.clone(),
            )
        }));
    }
    claims
}
