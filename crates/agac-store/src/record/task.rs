//! A task is one action on one record. This is how it ended.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{DifferingFields, LazyJson, OutdatedReason, RowId};
use crate::watch::WatchedFile;
use agac_base::digest::Digest;

/// Counts the commands that have worked on a store.
pub type InvocationId = i64;

/// The start of the warning on a review's task that no person decided. It is stored.
pub const AUTO_APPROVED_PREFIX: &str = "auto-approved by";

/// What a task counts for besides its data.
const TASK_OVERHEAD_BYTES: usize = 400;

const KEPT_RESULT_WARNING: &str = "the earlier result is kept until a new one succeeds";

#[derive(Clone, Debug)]
pub struct Task {
    /// The action's definition when the task ran.
    pub definition: Digest,
    /// The whole incoming record. A task with another basis says nothing of today's record.
    pub basis: Digest,
    /// The part of the record that the action saw. While it holds, the outcome does.
    pub observed: Digest,
    pub outcome: Outcome,
    pub notes: TaskNotes,
    /// The model calls behind the outcome, in order.
    pub calls: Vec<CallId>,
    pub outdated: Option<OutdatedReason>,
    /// The invocation that asked for new answers, which the task has yet to get.
    pub redo: Option<InvocationId>,
}

impl Task {
    /// What the actions below are given.
    pub fn effective_outcome(&self) -> &Outcome {
        self.notes.kept_outcome.as_deref().unwrap_or(&self.outcome)
    }

    /// About how much memory it takes, for the bounds on pages and windows.
    pub fn bytes(&self) -> usize {
        let TaskNotes { review_fields: shown, failed_verdict, kept_outcome: kept, .. } =
            &self.notes;
        let noted: usize = shown.iter().chain(failed_verdict).map(|data| data.text().len()).sum();
        TASK_OVERHEAD_BYTES
            + self.outcome.bytes()
            + kept.as_deref().map_or(0, Outcome::bytes)
            + noted
    }

    /// Whether a run may take the outcome for an action that sees what `observed` covers.
    pub fn is_reusable_for(&self, definition: Digest, observed: Digest) -> bool {
        self.is_up_to_date() && self.definition == definition && self.observed == observed
    }

    /// Whether it is neither outdated nor to be redone.
    pub fn is_up_to_date(&self) -> bool {
        self.outdated.is_none() && self.redo.is_none()
    }

    /// Carries over what must outlast `earlier`, which this task replaces. A task that has failed
    /// or is parked keeps the result that it was meant to renew, if that is still `acceptable`.
    pub fn carry_over_from(&mut self, earlier: &Self, acceptable: bool) {
        match self.outcome {
            Outcome::Parked { .. } => self.redo = earlier.redo,
            Outcome::Failed(_) => {}
            _ => return,
        }
        let is_same_work = earlier.outdated.is_none()
            && earlier.definition == self.definition
            && earlier.observed == self.observed
            && self.observed != Digest::default();
        let has_result = matches!(
            earlier.effective_outcome(),
            Outcome::Done(_) | Outcome::Skipped { .. } | Outcome::Consumed | Outcome::Unclaimed
        );
        if is_same_work && has_result && acceptable {
            self.notes.keep_outcome(earlier.effective_outcome());
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Never empty. With several outputs, the record splits.
    Done(Vec<TaskOutput>),
    /// The record goes on, with a null namespace.
    Skipped {
        reason: String,
    },
    /// The record ends here.
    Filtered {
        reason: String,
    },
    /// The record takes another way, and a join may bring it back.
    Elsewhere,
    /// A file tool folded the record into another row.
    Consumed,
    /// A file tool returned no row for the record.
    Unclaimed,
    /// A failed record that the user filtered for good. No edit brings it back.
    Dismissed {
        reason: String,
    },
    /// The record lies past `record_limit` or `file_limit`.
    OverLimit,
    Failed(RecordFailure),
    /// The answer will come from outside this process. The task starts over on the next run, and
    /// gets as far as the answers that are stored by then.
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
    /// Its place among the rows that a file tool returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u64>,
    /// The records that a file tool folded into it, if they are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Uuid>,
    /// It stands for the whole file. It is kept with the file's first record, under an id of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "aggregate")]
    pub is_aggregate: bool,
    /// The tool named its inputs as a list, so it stands for a group, even one of a single record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "group")]
    pub is_group: bool,
    /// The earlier fields on which the records that it was made from differ.
    #[serde(default, skip_serializing_if = "DifferingFields::is_empty")]
    #[serde(rename = "differing")]
    pub differing_fields: DifferingFields,
}

impl TaskOutput {
    /// Whether a file tool made it from a whole file or from a group, and not from one record.
    pub fn is_combined(&self) -> bool {
        self.is_aggregate || self.is_group || !self.sources.is_empty()
    }
}

impl From<LazyJson> for TaskOutput {
    fn from(data: LazyJson) -> Self {
        Self {
            data,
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
    /// Short, and alike for records that fail alike: the summary groups by it.
    pub cause: String,
    /// What is particular to this record.
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The attempts ran out, as opposed to a fault that no attempt could cure.
    pub exhausted: bool,
    /// The workflow asks for the whole action to fail in this case.
    pub fatal: bool,
    /// For a failure that a more lenient setting could waive, the settings at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leniency: Option<Leniency>,
}

/// The faults that an action's settings let a record get away with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leniency {
    /// `passthrough_on_error: true`
    pub guard_errors: bool,
    /// `on_exhausted: return_last` under `reprompt`
    pub failed_validations: bool,
    /// `on_schema_mismatch: warn`
    pub schema_mismatches: bool,
    /// `on_exhausted: return_last` or `repair: none` under `expect`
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

    /// Marks it as a failure that holds only while the action's settings are these.
    pub fn with_leniency(self, leniency: Leniency) -> Self {
        Self { leniency: Some(leniency), ..self }
    }

    /// The cause and the detail as one line.
    pub fn reason(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.cause),
            None => self.cause.clone(),
        }
    }
}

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
    /// The cases that it took from its action's `judge_budget`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "judged")]
    pub judged_cases: Vec<Digest>,
    /// The fields that a reviewer is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "shown")]
    pub review_fields: Option<LazyJson>,
    /// For a record that its rules failed: the verdict, as the only field of an output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_verdict: Option<LazyJson>,
    /// Whether the model was sent the observed fields beside its prompt. The definition leaves this
    /// out, as version 1 always sent them. `None` for its tasks, and where no model was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_context: Option<bool>,
    /// Why the combined rows that a file tool made from this record do not go on. They are stored
    /// all the same, so that giving up a failed record releases them without another call.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "held_back")]
    pub held_back_reason: Option<String>,
    /// The files that an agent read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_read: Vec<WatchedFile>,
    /// The earlier outcome, for as long as the attempt to renew it has failed or is parked.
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

/// A reply that had to be asked for again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepromptSummary {
    pub attempts: u32,
    pub passed: bool,
}

/// Names a stored call. Calls are filed under their row, which keeps a row's data together on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId {
    pub owner: RowId,
    pub key: Digest,
}
