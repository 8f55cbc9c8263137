//! A task is one action's work on one record. This file has what is stored of a task: the digests
//! of its definition and input, its outcome, and notes on how it went. A "file tool" is an action
//! that is given all the records of an input file at once.

use agac_base::digest::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::special_digests::INVALIDATED_BASIS;
use super::{DifferingFields, LazyJson, OutdatedReason, RowId};
use crate::watch::WatchedFile;

/// The number of an invocation: one command that has worked on a store. They count up from 1.
pub type InvocationId = i64;

/// The start of the warning on a review task that was approved automatically. It is part of the
/// store's format.
pub const AUTO_APPROVED_PREFIX: &str = "auto-approved by";

/// The memory that a task is assumed to take besides its data.
const TASK_OVERHEAD_BYTES: usize = 400;

const KEPT_RESULT_WARNING: &str = "the earlier result is kept until a new one succeeds";

#[derive(Clone, Debug)]
pub struct Task {
    /// The digest of the action's definition when the task ran.
    pub definition: Digest,
    /// The digest of the whole incoming record. A task with another basis does not apply to the
    /// present record.
    pub basis: Digest,
    /// The digest of the part of the record that the action saw. While that is unchanged, the
    /// outcome is still valid.
    pub observed: Digest,
    pub outcome: Outcome,
    pub notes: TaskNotes,
    /// The model calls behind the outcome, in order.
    pub calls: Vec<CallId>,
    /// Why the task must be done again even if its digests match.
    pub outdated: Option<OutdatedReason>,
    /// The invocation that asked for new answers, which the task has yet to get.
    pub redo: Option<InvocationId>,
}

impl Task {
    /// Returns the outcome that the actions below are given, which may be a kept earlier one.
    pub fn effective_outcome(&self) -> &Outcome {
        self.notes.kept_outcome.as_deref().unwrap_or(&self.outcome)
    }

    /// Estimates the memory that the task takes, so that callers can limit how much they load at
    /// once.
    pub fn bytes(&self) -> usize {
        let TaskNotes { review_fields, failed_verdict, kept_outcome, .. } = &self.notes;
        let note_bytes: usize =
            review_fields.iter().chain(failed_verdict).map(|data| data.text().len()).sum();
        TASK_OVERHEAD_BYTES
            + self.outcome.bytes()
            + kept_outcome.as_deref().map_or(0, Outcome::bytes)
            + note_bytes
    }

    /// Returns a copy that applies to the record with the digest `basis`, or `None` if this task
    /// has that basis already.
    pub fn rebased(&self, basis: Digest) -> Option<Self> {
        (self.basis != basis).then(|| Self { basis, ..self.clone() })
    }

    /// Returns a copy that matches no record, or `None` if this task is invalidated already. A
    /// later run may still reuse the copy's outcome.
    pub fn invalidated(&self) -> Option<Self> {
        self.rebased(INVALIDATED_BASIS)
    }

    pub fn is_invalidated(&self) -> bool {
        self.basis == INVALIDATED_BASIS
    }
}

/// How a task ended. The variants' names are part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The action gave at least one output. With several, the record splits.
    Done(Vec<TaskOutput>),
    /// The record goes on, with a null namespace.
    Skipped {
        reason: String,
    },
    /// The record ends here.
    Filtered {
        reason: String,
    },
    /// The record takes another branch, and a join may bring it back.
    Elsewhere,
    /// A file tool folded the record into another row.
    Consumed,
    /// A file tool returned no row for the record.
    Unclaimed,
    /// The record is a group, and too many of the records that belong in it have failed.
    HeldBack {
        reason: String,
    },
    /// The record failed, and the user dismissed it permanently. No edit brings it back.
    Dismissed {
        reason: String,
    },
    /// The record lies past `record_limit` or `file_limit`.
    OverLimit,
    Failed(RecordFailure),
    /// The task waits for an answer from outside this process, such as a batch's or a reviewer's.
    /// It starts over on the next run, and gets as far as the answers that are stored by then.
    Parked {
        on: String,
    },
}

impl Outcome {
    fn bytes(&self) -> usize {
        match self {
            Self::Done(outputs) => outputs
                .iter()
                .map(|output| size_of::<TaskOutput>() + output.data.text().len())
                .sum(),
            Self::Failed(RecordFailure { cause, detail, .. }) => {
                cause.len() + detail.as_ref().map_or(0, String::len)
            }
            _ => 0,
        }
    }

    pub fn failure(&self) -> Option<&RecordFailure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskOutput {
    pub data: LazyJson,
    /// What tells an item of an `unnest` from the others, in place of its position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The output's place among the rows that a file tool returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u64>,
    /// The records that a file tool folded into this output, if they are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Uuid>,
    /// Whether the output was made from the whole file. It is then kept with the file's first
    /// record, under an id of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "aggregate")]
    pub is_aggregate: bool,
    /// Whether the tool named the output's inputs as a list. The output then counts as a group,
    /// even if the list has a single record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "group")]
    pub is_group: bool,
    /// The earlier fields on which the records behind this output differ.
    #[serde(default, skip_serializing_if = "DifferingFields::is_empty")]
    #[serde(rename = "differing")]
    pub differing_fields: DifferingFields,
}

impl TaskOutput {
    /// Whether a file tool made the output from a whole file or a group, and not from one record.
    pub fn is_combined(&self) -> bool {
        self.is_aggregate || self.is_group || !self.sources.is_empty()
    }
}

impl From<LazyJson> for TaskOutput {
    fn from(data: LazyJson) -> Self {
        Self {
            data,
            label: None,
            rank: None,
            sources: Vec::new(),
            is_aggregate: false,
            is_group: false,
            differing_fields: DifferingFields::default(),
        }
    }
}

impl From<Value> for TaskOutput {
    fn from(value: Value) -> Self {
        LazyJson::from(value).into()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordFailure {
    /// A short text that is the same for records that fail alike. The summary groups by it.
    pub cause: String,
    /// The details that are specific to this record.
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Whether the attempts ran out, as opposed to an error that no attempt could fix.
    pub exhausted: bool,
    /// Whether the workflow asks for the whole action to fail in this case.
    pub fatal: bool,
    /// Whether a request that equal records share got no answer. Another record may get one later.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_shared_answer: bool,
    /// For a failure that a more lenient setting could waive, the settings at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leniency: Option<Leniency>,
}

/// The kinds of error that an action's settings tolerate in a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leniency {
    /// Whether the guard has `passthrough_on_error: true`.
    pub guard_errors: bool,
    /// Whether `reprompt` has `on_exhausted: return_last`.
    pub failed_validations: bool,
    /// Whether the action has `on_schema_mismatch: warn`.
    pub schema_mismatches: bool,
    /// Whether `expect` has `on_exhausted: return_last` or `repair: none`.
    pub failed_rules: bool,
}

impl RecordFailure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Marks the failure as one that is valid only while the action's settings match `leniency`.
    pub fn with_leniency(self, leniency: Leniency) -> Self {
        Self { leniency: Some(leniency), ..self }
    }

    /// Returns the cause and the detail as one line.
    pub fn reason(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.cause),
            None => self.cause.clone(),
        }
    }
}

/// What is stored with a task besides its outcome.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskNotes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<ModelOrigin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reprompt: Option<RepromptSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What `dispatch_task` calls returned, kept while the task is parked: a function may answer
    /// differently each time, and the task must ask the same question when it starts over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "dispatched")]
    pub dispatch_results: Vec<Value>,
    /// The digests of the judged cases that the task counted against its action's `judge_budget`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "judged")]
    pub judged_cases: Vec<Digest>,
    /// The fields that a reviewer is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "shown")]
    pub review_fields: Option<LazyJson>,
    /// The verdict on a record that failed its rules, as the only field of an output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_verdict: Option<LazyJson>,
    /// Whether the model was sent the observed fields beside its prompt. The definition leaves this
    /// out, as version 1 of the store's format always sent them. It is `None` for that version's
    /// tasks, and where no model was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_context: Option<bool>,
    /// Why the combined rows that a file tool made from this record are withheld from later
    /// actions. They are stored anyway, so that dismissing a failed record releases them without
    /// another call.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "held_back")]
    pub held_back_reason: Option<String>,
    /// The files that an agent read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_read: Vec<WatchedFile>,
    /// The ids of the parts of a `fold` that failed. A retry gets new answers only for those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_parts: Vec<Uuid>,
    /// The earlier outcome, for as long as the attempt to redo the task has failed or is parked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "kept")]
    pub kept_outcome: Option<Box<Outcome>>,
}

impl TaskNotes {
    pub(super) fn keep_outcome(&mut self, result: &Outcome) {
        self.kept_outcome = Some(Box::new(result.clone()));
        self.warnings.push(KEPT_RESULT_WARNING.into());
    }

    pub(crate) fn is_auto_approved(&self) -> bool {
        self.warnings.iter().any(|warning| warning.starts_with(AUTO_APPROVED_PREFIX))
    }
}

/// The model that answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelOrigin {
    pub model: String,
    pub provider: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fake: bool,
}

/// How many attempts were made when a model had to be asked again, and whether the reply passed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepromptSummary {
    pub attempts: u32,
    pub passed: bool,
}

/// Names a stored call. Calls are keyed by their input row, which keeps a row's data together on
/// disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId {
    pub owner: RowId,
    pub key: Digest,
}
