//! Accounts for every record of a run, from the store alone.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use uuid::Uuid;

use super::format::count;
use crate::record::{FailedInput, Failure, Family, Graph, Node, Step, Tally, Task};
use crate::store::Store;

/// Causes and warnings that are told apart for one action. Further ones are only counted.
const DISTINCT_LIMIT: usize = 100;

pub(crate) struct Report {
    pub(crate) actions: Vec<ActionReport>,
    pub(crate) failed_inputs: Vec<FailedInput>,
    /// The files of many records in `target/` that a run has left as they were.
    pub(crate) unwritten_files: Vec<String>,
}

pub(crate) struct ActionReport {
    pub(crate) node: Arc<Node>,
    pub(crate) tally: Tally,
    /// The records that it holds, which a split makes more than came in.
    pub(crate) records: u64,
    /// The waiting records whose stored result is outdated, by reason.
    pub(crate) outdated: IndexMap<&'static str, u64>,
    /// The waiting records whose stored result holds, and was asked for anew.
    to_redo: u64,
    pub(crate) causes: IndexMap<String, Cause>,
    pub(crate) warnings: IndexMap<String, u64>,
    /// Some of its answers come from the fake vendor.
    pub(crate) fake: bool,
    fatal: bool,
    /// Some records were sent elsewhere, here or above.
    bypassed: bool,
}

/// The records that failed for one cause.
pub(crate) struct Cause {
    pub(crate) count: u64,
    pub(crate) first: Failure,
    pub(crate) guid: Uuid,
    pub(crate) file: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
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

impl Status {
    pub(crate) fn name(self) -> &'static str {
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

impl Report {
    pub(crate) fn of(store: &Store, graph: &Graph) -> Result<Self> {
        let mut report = Self::new(graph);
        for family in store.outline(graph)? {
            report.add(&family?);
        }
        report.failed_inputs = store.failed_inputs()?;
        Ok(report)
    }

    pub(crate) fn new(graph: &Graph) -> Self {
        let actions = graph.nodes.iter().map(|node| ActionReport {
            node: node.clone(),
            tally: Tally::default(),
            records: 0,
            outdated: IndexMap::new(),
            to_redo: 0,
            causes: IndexMap::new(),
            warnings: IndexMap::new(),
            fake: false,
            fatal: false,
            bypassed: false,
        });
        Self { actions: actions.collect(), failed_inputs: Vec::new(), unwritten_files: Vec::new() }
    }

    pub(crate) fn add(&mut self, family: &Family) {
        for action in &mut self.actions {
            action.records += family.records(&action.node).count() as u64;
            family.steps(&action.node).iter().for_each(|step| action.add(step));
        }
    }

    /// Whether `agac run` has more to do.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.actions.iter().any(|action| action.tally.waiting() > 0)
    }

    /// Stops counting the waiting records that have a stored result.
    pub(crate) fn leave_out_due_results(&mut self) {
        for action in &mut self.actions {
            action.tally.pending -= action.outdated_count() + action.to_redo;
            action.outdated.clear();
            action.to_redo = 0;
        }
    }

    pub(crate) fn sum(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.actions.iter().map(|action| count(&action.tally)).sum()
    }
}

impl ActionReport {
    fn add(&mut self, step: &Step) {
        self.bypassed |= step.went_elsewhere();
        let Some(disposition) = step.disposition() else { return };
        self.tally.add(disposition);
        if let Some(outdated) = step.outdated() {
            *self.outdated.entry(outdated.reason()).or_default() += 1;
            return;
        }
        if step.awaits_redo() {
            self.to_redo += 1;
            return;
        }
        if let Some((failure, input)) = step.failure().zip(step.arrival.input()) {
            self.fatal |= failure.fatal;
            if let Some(cause) = self.causes.get_mut(&failure.cause) {
                cause.count += 1;
            } else if self.causes.len() < DISTINCT_LIMIT {
                let (guid, file) = (input.identity.guid, input.row.file.clone());
                let cause = Cause { count: 1, first: failure.clone(), guid, file };
                self.causes.insert(failure.cause.clone(), cause);
            }
        }
        let Some(Task { notes, .. }) = step.task.as_deref() else { return };
        self.fake |= notes.origin.as_ref().is_some_and(|origin| origin.fake);
        for warning in notes.warnings.iter().chain(&notes.held_back) {
            if let Some(count) = self.warnings.get_mut(warning) {
                *count += 1;
            } else if self.warnings.len() < DISTINCT_LIMIT {
                self.warnings.insert(warning.clone(), 1);
            }
        }
    }

    pub(crate) fn outdated_count(&self) -> u64 {
        self.outdated.values().sum()
    }

    /// A line for each reason that results are outdated.
    pub(crate) fn outdated_lines(&self) -> impl Iterator<Item = String> {
        self.outdated.iter().map(|(reason, records)| {
            format!("{}, {}: {reason}", self.node.name, count(*records, "outdated result"))
        })
    }

    /// Every record that it worked on failed, which points at the action and not at the records.
    pub(crate) fn failed_throughout(&self) -> bool {
        let tally = &self.tally;
        // One failure among records that a guard turned away says little about the action.
        let telling = tally.failures() > u64::from(tally.filtered > 0 || self.bypassed);
        telling && tally.success + tally.passthrough + tally.waiting() == 0
    }

    pub(crate) fn awaits_review(&self) -> bool {
        self.node.review.is_some() && self.tally.deferred > 0
    }

    /// `busy`: a process is working on the run now.
    pub(crate) fn status(&self, busy: bool) -> Status {
        let tally = &self.tally;
        let undone = tally.pending;
        if self.fatal || self.failed_throughout() {
            Status::Failed
        } else if self.awaits_review() {
            Status::AwaitingReview
        } else if tally.deferred > 0 {
            Status::BatchSubmitted
        } else if undone > 0 && undone + tally.unprocessed == tally.total() {
            Status::Pending
        } else if undone > 0 {
            if busy { Status::Running } else { Status::Interrupted }
        } else if tally.failures() > 0 {
            Status::CompletedWithFailures
        } else if tally.success + tally.passthrough + tally.sent_elsewhere == 0 && tally.total() > 0
        {
            Status::Skipped
        } else {
            Status::Completed
        }
    }
}
