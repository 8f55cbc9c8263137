//! A task is one action on one record. This is how it ended.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Data, DifferingFields, Outdated, RowId};
use crate::digest::Digest;
use crate::watch::WatchedFile;

/// Counts the commands that have worked on a store.
pub(crate) type InvocationId = i64;

/// The start of the warning on a review's task that no person decided. It is stored.
pub(crate) const AUTO_APPROVED: &str = "auto-approved by";

/// What a task counts for besides its data.
const FIXED_BYTES: usize = 400;

const KEPT_WARNING: &str = "the earlier result is kept until a new one succeeds";

#[derive(Clone, Debug)]
pub(crate) struct Task {
    /// The action's definition when the task ran.
    pub(crate) definition: Digest,
    /// The whole incoming record. A task with another basis says nothing of today's record.
    pub(crate) basis: Digest,
    /// The part of the record that the action saw. While it holds, the outcome does.
    pub(crate) observed: Digest,
    pub(crate) outcome: Outcome,
    pub(crate) notes: Notes,
    /// The model calls behind the outcome, in order.
    pub(crate) calls: Vec<CallId>,
    pub(crate) outdated: Option<Outdated>,
    /// The invocation that asked for new answers, which the task has yet to get.
    pub(crate) redo: Option<InvocationId>,
}

impl Task {
    /// What the actions below are given.
    pub(crate) fn result(&self) -> &Outcome {
        self.notes.kept.as_deref().unwrap_or(&self.outcome)
    }

    /// About how much memory it takes, for the bounds on pages and windows.
    pub(crate) fn bytes(&self) -> usize {
        let Notes { shown, failed_verdict, kept, .. } = &self.notes;
        let noted: usize = shown.iter().chain(failed_verdict).map(|data| data.text().len()).sum();
        FIXED_BYTES + self.outcome.bytes() + kept.as_deref().map_or(0, Outcome::bytes) + noted
    }

    /// Whether a run may take the outcome for an action that sees what `observed` covers.
    pub(crate) fn answers(&self, definition: Digest, observed: Digest) -> bool {
        self.is_settled() && self.definition == definition && self.observed == observed
    }

    /// Whether it is neither outdated nor to be redone.
    pub(crate) fn is_settled(&self) -> bool {
        self.outdated.is_none() && self.redo.is_none()
    }

    /// Carries over what must outlast `earlier`, which this task replaces. A task that has failed
    /// or is parked keeps the result that it was meant to renew, if that is still `acceptable`.
    pub(crate) fn replace(&mut self, earlier: &Self, acceptable: bool) {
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
            earlier.result(),
            Outcome::Done(_) | Outcome::Skipped { .. } | Outcome::Consumed | Outcome::Unclaimed
        );
        if is_same_work && has_result && acceptable {
            self.notes.keep(earlier.result());
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// Never empty. With several outputs, the record splits.
    Done(Vec<Output>),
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
    Failed(Failure),
    /// The answer will come from outside this process. The task starts over on the next run, and
    /// gets as far as the answers that are stored by then.
    Parked {
        on: String,
    },
}

impl Outcome {
    fn bytes(&self) -> usize {
        match self {
            Self::Done(outputs) => {
                outputs.iter().map(|output| size_of::<Output>() + output.data.text().len()).sum()
            }
            Self::Failed(Failure { cause, detail, .. }) => {
                cause.len() + detail.as_ref().map_or(0, String::len)
            }
            _ => 0,
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    pub(crate) data: Data,
    /// Its place among the rows that a file tool returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rank: Option<u64>,
    /// The records that a file tool folded into it, if they are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<Uuid>,
    /// It stands for the whole file. It is kept with the file's first record, under an id of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) aggregate: bool,
    /// The tool named its inputs as a list, so it stands for a group, even one of a single record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) group: bool,
    /// The earlier fields on which the records that it was made from differ.
    #[serde(default, skip_serializing_if = "DifferingFields::is_empty")]
    pub(crate) differing: DifferingFields,
}

impl Output {
    /// Whether a file tool made it from a whole file or from a group, and not from one record.
    pub(crate) fn is_combined(&self) -> bool {
        self.aggregate || self.group || !self.sources.is_empty()
    }
}

impl From<Data> for Output {
    fn from(data: Data) -> Self {
        Self {
            data,
            rank: None,
            sources: Vec::new(),
            aggregate: false,
            group: false,
            differing: DifferingFields::default(),
        }
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Data::from(value).into()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Failure {
    /// Short, and alike for records that fail alike: the summary groups by it.
    pub(crate) cause: String,
    /// What is particular to this record.
    pub(crate) detail: Option<String>,
    pub(crate) hint: Option<String>,
    /// The attempts ran out, as opposed to a fault that no attempt could cure.
    pub(crate) exhausted: bool,
    /// The workflow asks for the whole action to fail in this case.
    pub(crate) fatal: bool,
    /// For a failure that a more lenient setting could waive, the settings at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leniency: Option<Leniency>,
}

/// The faults that an action's settings let a record get away with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Leniency {
    /// `passthrough_on_error: true`
    pub(crate) guard_errors: bool,
    /// `on_exhausted: return_last` under `reprompt`
    pub(crate) failed_validations: bool,
    /// `on_schema_mismatch: warn`
    pub(crate) schema_mismatches: bool,
    /// `on_exhausted: return_last` or `repair: none` under `expect`
    pub(crate) failed_rules: bool,
}

impl Failure {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    pub(crate) fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Marks it as a failure that holds only while the action's settings are these.
    pub(crate) fn under(self, leniency: Leniency) -> Self {
        Self { leniency: Some(leniency), ..self }
    }

    /// The cause and the detail as one line.
    pub(crate) fn reason(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.cause),
            None => self.cause.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reprompt: Option<Recovery>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    /// What `dispatch_task` calls returned, kept while the task is parked: a function may answer
    /// differently each time, and the task must ask the same question when it starts over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dispatched: Vec<Value>,
    /// The cases that it took from its action's `judge_budget`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) judged: Vec<Digest>,
    /// The fields that a reviewer is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shown: Option<Data>,
    /// For a record that its rules failed: the verdict, as the only field of an output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failed_verdict: Option<Data>,
    /// Whether the model was sent the observed fields beside its prompt. The definition leaves this
    /// out, as version 1 always sent them. `None` for its tasks, and where no model was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sent_context: Option<bool>,
    /// Why the combined rows that a file tool made from this record do not go on. They are stored
    /// all the same, so that giving up a failed record releases them without another call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) held_back: Option<String>,
    /// The files that an agent read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) files_read: Vec<WatchedFile>,
    /// The earlier outcome, for as long as the attempt to renew it has failed or is parked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kept: Option<Box<Outcome>>,
}

impl Notes {
    pub(super) fn keep(&mut self, result: &Outcome) {
        self.kept = Some(Box::new(result.clone()));
        self.warnings.push(KEPT_WARNING.into());
    }

    pub(crate) fn is_auto_approved(&self) -> bool {
        self.warnings.iter().any(|warning| warning.starts_with(AUTO_APPROVED))
    }
}

/// The model that answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) model: String,
    pub(crate) provider: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) fake: bool,
}

/// A reply that had to be asked for again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recovery {
    pub(crate) attempts: u32,
    pub(crate) passed: bool,
}

/// Names a stored call. Calls are filed under their row, which keeps a row's data together on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId {
    pub(crate) owner: RowId,
    pub(crate) key: Digest,
}
