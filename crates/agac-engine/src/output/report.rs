//! Accounts for every record of a run, from the store alone.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use uuid::Uuid;

use super::format::pluralize;
use agac_store::record::{
    ActionNode, DispositionCounts, FailedInput, RecordFailure, RecordStep, RowTree, Task,
    WorkflowGraph,
};
use agac_store::sqlite::Store;

/// Causes and warnings that are told apart for one action. Further ones are only counted.
const MAX_DISTINCT_MESSAGES: usize = 100;

pub struct RunReport {
    pub actions: Vec<ActionReport>,
    pub failed_inputs: Vec<FailedInput>,
    /// The files of many records in `target/` that a run has left as they were.
    pub(crate) unwritten_files: Vec<String>,
}

pub struct ActionReport {
    pub node: Arc<ActionNode>,
    pub counts: DispositionCounts,
    /// The records that it holds, which a split makes more than came in.
    pub records: u64,
    /// The waiting records whose stored result is outdated, by reason.
    pub outdated: IndexMap<&'static str, u64>,
    /// The waiting records whose stored result holds, and was asked for anew.
    to_redo: u64,
    pub causes: IndexMap<String, FailureGroup>,
    pub warnings: IndexMap<String, u64>,
    /// Some of its answers come from the fake vendor.
    pub has_fake_answers: bool,
    has_fatal_failure: bool,
    /// Some records were sent elsewhere, here or above.
    has_records_sent_elsewhere: bool,
}

/// The records that failed for one cause.
pub struct FailureGroup {
    pub count: u64,
    pub first_failure: RecordFailure,
    pub guid: Uuid,
    pub file: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionStatus {
    Pending,
    Running,
    Interrupted,
    BatchSubmitted,
    AwaitingReview,
    Completed,
    CompletedWithFailures,
    Failed,
    Skipped,
}

impl ActionStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::BatchSubmitted => "batch_submitted",
            Self::AwaitingReview => "awaiting_review",
            Self::Completed => "completed",
            Self::CompletedWithFailures => "completed_with_failures",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

impl RunReport {
    pub fn load(store: &Store, graph: &WorkflowGraph) -> Result<Self> {
        let mut report = Self::new(graph);
        for family in store.resolved_row_trees_without_source(graph)? {
            report.add_row_tree(&family?);
        }
        report.failed_inputs = store.failed_inputs()?;
        Ok(report)
    }

    pub fn new(graph: &WorkflowGraph) -> Self {
        let actions = graph.nodes.iter().map(|node| ActionReport {
            node: node.clone(),
            counts: DispositionCounts::default(),
            records: 0,
            outdated: IndexMap::new(),
            to_redo: 0,
            causes: IndexMap::new(),
            warnings: IndexMap::new(),
            has_fake_answers: false,
            has_fatal_failure: false,
            has_records_sent_elsewhere: false,
        });
        Self { actions: actions.collect(), failed_inputs: Vec::new(), unwritten_files: Vec::new() }
    }

    pub fn add_row_tree(&mut self, family: &RowTree) {
        for action in &mut self.actions {
            action.records += family.records(&action.node).count() as u64;
            family.steps(&action.node).iter().for_each(|step| action.add_step(step));
        }
    }

    /// Whether `agac run` has more to do.
    pub fn is_unfinished(&self) -> bool {
        self.actions.iter().any(|action| action.counts.waiting() > 0)
    }

    /// Stops counting the waiting records that have a stored result.
    pub(crate) fn exclude_pending_with_results(&mut self) {
        for action in &mut self.actions {
            action.counts.pending -= action.outdated_count() + action.to_redo;
            action.outdated.clear();
            action.to_redo = 0;
        }
    }

    pub fn sum(&self, count: impl Fn(&DispositionCounts) -> u64) -> u64 {
        self.actions.iter().map(|action| count(&action.counts)).sum()
    }
}

impl ActionReport {
    fn add_step(&mut self, step: &RecordStep) {
        self.has_records_sent_elsewhere |= step.took_other_branch();
        let Some(disposition) = step.disposition() else { return };
        self.counts.add(disposition);
        if let Some(outdated) = step.outdated_reason() {
            *self.outdated.entry(outdated.description()).or_default() += 1;
            return;
        }
        if step.awaits_redo() {
            self.to_redo += 1;
            return;
        }
        if let Some((failure, input)) = step.failure().zip(step.join_result.input()) {
            self.has_fatal_failure |= failure.fatal;
            if let Some(cause) = self.causes.get_mut(&failure.cause) {
                cause.count += 1;
            } else if self.causes.len() < MAX_DISTINCT_MESSAGES {
                let (guid, file) = (input.identity.guid, input.row.file.clone());
                let cause = FailureGroup { count: 1, first_failure: failure.clone(), guid, file };
                self.causes.insert(failure.cause.clone(), cause);
            }
        }
        let Some(Task { notes, .. }) = step.task.as_deref() else { return };
        self.has_fake_answers |= notes.origin.as_ref().is_some_and(|origin| origin.fake);
        for warning in notes.warnings.iter().chain(&notes.held_back_reason) {
            if let Some(count) = self.warnings.get_mut(warning) {
                *count += 1;
            } else if self.warnings.len() < MAX_DISTINCT_MESSAGES {
                self.warnings.insert(warning.clone(), 1);
            }
        }
    }

    pub fn outdated_count(&self) -> u64 {
        self.outdated.values().sum()
    }

    /// A line for each reason that results are outdated.
    pub fn outdated_lines(&self) -> impl Iterator<Item = String> {
        self.outdated.iter().map(|(reason, records)| {
            format!("{}, {}: {reason}", self.node.name, pluralize(*records, "outdated result"))
        })
    }

    /// Every record that it worked on failed, which points at the action and not at the records.
    pub fn has_only_failures(&self) -> bool {
        let tally = &self.counts;
        // One failure among records that a guard turned away says little about the action.
        let telling =
            tally.failures() > u64::from(tally.filtered > 0 || self.has_records_sent_elsewhere);
        telling && tally.success + tally.passthrough + tally.waiting() == 0
    }

    pub fn awaits_review(&self) -> bool {
        self.node.review.is_some() && self.counts.deferred > 0
    }

    /// `busy`: a process is working on the run now.
    pub fn status(&self, busy: bool) -> ActionStatus {
        let tally = &self.counts;
        let undone = tally.pending;
        if self.has_fatal_failure || self.has_only_failures() {
            ActionStatus::Failed
        } else if self.awaits_review() {
            ActionStatus::AwaitingReview
        } else if tally.deferred > 0 {
            ActionStatus::BatchSubmitted
        } else if undone > 0 && undone + tally.unprocessed == tally.total() {
            ActionStatus::Pending
        } else if undone > 0 {
            if busy { ActionStatus::Running } else { ActionStatus::Interrupted }
        } else if tally.failures() > 0 {
            ActionStatus::CompletedWithFailures
        } else if tally.success + tally.passthrough + tally.sent_elsewhere == 0 && tally.total() > 0
        {
            ActionStatus::Skipped
        } else {
            ActionStatus::Completed
        }
    }
}
