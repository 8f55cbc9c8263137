//! Tests one assertion of a sandbox run's expectations file on the records that it applies to, and
//! describes any mismatch. Records are read one row tree at a time: an input row with all the
//! records derived from it.

use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, Span};
use agac_base::field_path::value_at_dotted;
use agac_base::text::truncate_chars;
use agac_lang::expr::Expr;
use agac_store::record::{ActionNode, Disposition, Record, RecordStep, RowTree};
use agac_store::sqlite::{CallPurpose, Store, StoredCall};
use agac_workflow::config::sandbox::{ABSENT_DISPOSITION, ExpectedValue, RecordAssertionConfig};
use agac_workflow::plan::RecordMatcher;
use anyhow::Result;
use serde_json::Value;

use super::matching::is_match;

/// The most characters of a value or a prompt that a message repeats.
const MAX_QUOTED_CHARS: usize = 300;
/// How many characters of a record's id a message shows.
const SHORT_ID_CHARS: usize = 8;

/// One thing that is expected of the matching records at one action, with the mismatches found so
/// far.
pub(super) struct RecordAssertionCheck<'a> {
    node: &'a ActionNode,
    assertion: &'a RecordAssertionConfig,
    span: &'a Span,
    /// Names the first record that fails the assertion, and says how.
    first_mismatch: Option<String>,
    mismatch_count: u64,
}

impl<'a> RecordAssertionCheck<'a> {
    pub(super) fn new(
        node: &'a ActionNode,
        assertion: &'a RecordAssertionConfig,
        span: &'a Span,
    ) -> Self {
        Self { node, assertion, span, first_mismatch: None, mismatch_count: 0 }
    }

    /// Tests each record of `tree` that matches at this action. If no such record reached the
    /// action, it tests the assertion once on an absent record.
    pub(super) fn check_row_tree(
        &mut self,
        store: &Store,
        tree: &RowTree,
        matcher: &RecordMatcher,
    ) -> Result<()> {
        let steps = tree.steps(self.node).iter();
        let steps = steps.filter(|step| step.disposition().is_some() && is_match(step, matcher));
        let mut steps: Vec<_> = steps.map(Some).collect();
        if steps.is_empty() {
            steps.push(None);
        }
        for step in steps {
            let input = step.and_then(|step| step.join_result.input());
            let is_output_of_step = |record: &&Arc<Record>| {
                record.output().is_some()
                    && input.is_some_and(|input| Arc::ptr_eq(&record.input, input))
            };
            let outputs =
                tree.records(self.node).filter(is_output_of_step).map(AsRef::as_ref).collect();
            let record = RecordAtAction { step, outputs };
            let Some(mismatch) = record.describe_mismatch(self.assertion, store)? else { continue };
            self.mismatch_count += 1;
            if self.first_mismatch.is_none() {
                let guid = input.map_or(tree.row.guid, |input| input.identity.guid).to_string();
                self.first_mismatch =
                    Some(format!("record {}: {mismatch}", &guid[..SHORT_ID_CHARS]));
            }
        }
        Ok(())
    }

    /// Returns the error, if any record has failed the assertion.
    pub(super) fn into_finding(self) -> Option<Finding> {
        let first = self.first_mismatch?;
        let others = match self.mismatch_count - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        Some(Code::Unmet.error_at(self.span, format!("`{}`, {first}{others}", self.node.name)))
    }
}

/// What happened to one record at one action.
struct RecordAtAction<'a> {
    /// The action's step on the record, or `None` if the record did not reach the action.
    step: Option<&'a RecordStep>,
    outputs: Vec<&'a Record>,
}

impl RecordAtAction<'_> {
    /// Says how the record fails `assertion`, or returns `None` if the assertion holds.
    fn describe_mismatch(
        &self,
        assertion: &RecordAssertionConfig,
        store: &Store,
    ) -> Result<Option<String>> {
        Ok(match assertion {
            RecordAssertionConfig::Equals(expected) => self.value_mismatch(expected),
            RecordAssertionConfig::Field { .. } | RecordAssertionConfig::Holds(_)
                if self.outputs.is_empty() =>
            {
                Some(self.describe_lack_of("output"))
            }
            RecordAssertionConfig::Field { item: Some(item), path, value } => {
                match self.outputs.get(*item) {
                    Some(record) => field_mismatch(record, path, value),
                    None => Some(format!("it has no output number {}", item + 1)),
                }
            }
            RecordAssertionConfig::Field { item: None, path, value } => {
                self.outputs.iter().find_map(|record| field_mismatch(record, path, value))
            }
            RecordAssertionConfig::Holds(condition) => {
                self.outputs.iter().find_map(|record| condition_mismatch(record, condition))
            }
            RecordAssertionConfig::ReasonContains(text) => {
                match self.step.and_then(RecordStep::reason) {
                    Some(reason) if reason.contains(text) => None,
                    _ => Some(format!("it is {}, with no word of {text:?}", self.describe_state())),
                }
            }
            RecordAssertionConfig::PromptContains(text) => {
                self.unsent_text_mismatch(text, store)?
            }
            RecordAssertionConfig::PromptLacks(text) => self.sent_text_mismatch(text, store)?,
        })
    }

    /// Compares the number of outputs, the number of calls or the disposition.
    fn value_mismatch(&self, expected: &ExpectedValue) -> Option<String> {
        match expected.key.as_str() {
            "records" => describe_difference(expected, &self.outputs.len().to_string()),
            "calls" => describe_difference(expected, &self.step.map_or(0, call_count).to_string()),
            _ if self.disposition_name() == expected.value => None,
            _ => Some(format!("it is {}, not {}", self.describe_state(), expected.value)),
        }
    }

    /// Finds a mismatch unless the action's own model, and not only a judge, was sent `text`.
    fn unsent_text_mismatch(&self, text: &str, store: &Store) -> Result<Option<String>> {
        let calls = self.calls(store)?;
        let Some(first) = calls.first() else { return Ok(Some(self.describe_lack_of("call"))) };
        if calls
            .iter()
            .any(|call| !matches!(call.purpose, CallPurpose::Judge) && was_sent(call, text))
        {
            return Ok(None);
        }
        let sent = format!("{}\n{}", first.prompt, first.context);
        let sent = truncate_chars(&sent, MAX_QUOTED_CHARS);
        Ok(Some(format!("the model was not sent {text:?}, but {sent:?}")))
    }

    /// Finds a mismatch if any model was sent `text`, or if there was no call to look at.
    fn sent_text_mismatch(&self, text: &str, store: &Store) -> Result<Option<String>> {
        let calls = self.calls(store)?;
        Ok(if calls.is_empty() {
            Some(self.describe_lack_of("call"))
        } else if calls.iter().any(|call| was_sent(call, text)) {
            Some(format!("a model was sent {text:?}"))
        } else {
            None
        })
    }

    fn calls(&self, store: &Store) -> Result<Vec<StoredCall>> {
        let Some(task) = self.step.and_then(|step| step.task.as_ref()) else {
            return Ok(Vec::new());
        };
        task.calls.iter().filter_map(|&id| store.latest_call(id).transpose()).collect()
    }

    fn disposition_name(&self) -> &'static str {
        self.step.and_then(RecordStep::disposition).map_or(ABSENT_DISPOSITION, Disposition::name)
    }

    /// Returns the disposition, such as `failed`, with its reason if it has one.
    fn describe_state(&self) -> String {
        let disposition = self.disposition_name();
        match self.step.and_then(RecordStep::reason) {
            Some(reason) => {
                format!("{disposition} ({})", truncate_chars(&reason, MAX_QUOTED_CHARS))
            }
            None => disposition.to_owned(),
        }
    }

    fn describe_lack_of(&self, what: &str) -> String {
        format!("it has no {what}, as it is {}", self.describe_state())
    }
}

/// Says how `actual` differs from the expected value, or returns `None` if it does not.
pub(super) fn describe_difference(expected: &ExpectedValue, actual: &str) -> Option<String> {
    let ExpectedValue { key, value, .. } = expected;
    (actual != value).then(|| format!("`{key}` is {actual}, not {value}"))
}

pub(super) fn call_count(step: &RecordStep) -> usize {
    step.task.as_ref().map_or(0, |task| task.calls.len())
}

fn field_mismatch(record: &Record, path: &str, expected: &Value) -> Option<String> {
    match value_at_dotted(record.value(), path) {
        Some(found) if RecordMatcher::values_equal(found, expected) => None,
        Some(found) => {
            Some(format!("`{path}` is {}, not {}", display_value(found), display_value(expected)))
        }
        None => Some(format!("there is no `{path}` in {}", display_value(record.value()))),
    }
}

fn condition_mismatch(record: &Record, condition: &Expr) -> Option<String> {
    // A name is a namespace of the record, or else a field of this action's output.
    let look_up = |name: &str| match record.content().find(|(namespace, _)| *namespace == name) {
        Some((_, value)) => Some(value),
        None => record.value().get(name),
    };
    match condition.evaluate(&look_up) {
        Ok(true) => None,
        Ok(false) => Some(format!("`{condition}` is false of {}", display_value(record.value()))),
        Err(error) => Some(format!("`{condition}` cannot be tested: {error}")),
    }
}

/// Whether a call sent `text`. The observed fields go as JSON, in which the same text may be
/// spelled with escapes.
fn was_sent(call: &StoredCall, text: &str) -> bool {
    let quoted = agac_base::pyjson::to_spaced_json(text);
    let escaped = &quoted[1..quoted.len() - 1];
    [&call.prompt, &call.context].iter().any(|sent| sent.contains(text) || sent.contains(escaped))
}

fn display_value(value: &Value) -> String {
    truncate_chars(&value.to_string(), MAX_QUOTED_CHARS).into_owned()
}
