//! Post-processes the rows that a file tool made from several records. A file tool is an action
//! that is given all the records of a file at once.
//!
//! This file works out which earlier fields such rows keep, and whether they are held back from
//! later actions because too many of the file's records failed.
//!
//! Both depend on more than the tool's input, so each run recomputes them without calling the tool.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use agac_store::record::{
    ActionInput, ActionNode, DifferingFields, JoinResult, Outcome, RecordState, RowTree, Task,
    TaskOutput,
};
use agac_workflow::plan::MaxFailed;
use uuid::Uuid;

use super::decision::TaskDecision;

/// Earlier versions stored this warning, which no longer applies.
const OBSOLETE_WARNING: &str = "the tool returned several rows that name no input, so each carries";

/// The records of one file that failed above a file tool, and might have been given to it
/// otherwise.
pub(super) struct AncestorFailures {
    count: u64,
    /// The first file tool above that made rows from several records.
    first_merge: Option<Arc<ActionNode>>,
    /// How many of `count` failed before that tool could merge them.
    failed_before_merge: u64,
    /// How many records that tool merged into a row that is assigned to another record.
    merged_count: u64,
    /// Whether reading the file failed, so that its rows do not all come from one complete read.
    pub(super) is_partly_read: bool,
}

impl AncestorFailures {
    pub(super) fn new<'a>(
        trees: &[RowTree],
        inputs: impl Iterator<Item = &'a Arc<ActionInput>>,
    ) -> Self {
        let combined = inputs
            .flat_map(|input| input.nearest_ancestors())
            .filter(|record| record.output().is_some_and(TaskOutput::is_combined));
        let first_merge = combined.map(|record| &record.node).min_by_key(|node| node.id).cloned();
        let merged_count = first_merge.as_ref().map_or(0, |node| {
            let steps = trees.iter().flat_map(|tree| tree.steps(node));
            let tasks = steps.filter_map(|step| step.task.as_ref());
            tasks.filter(|task| matches!(task.effective_outcome(), Outcome::Consumed)).count()
                as u64
        });
        Self { count: 0, first_merge, failed_before_merge: 0, merged_count, is_partly_read: false }
    }

    /// Counts one more record that failed above.
    pub(super) fn add(&mut self, join_result: &JoinResult) {
        self.count += 1;
        let Some(input) = join_result.input() else { return };
        let Some(node) = &self.first_merge else { return };
        let mut at_merge = input.nearest_ancestors().filter(|record| record.node.id == node.id);
        let is_unmerged = at_merge
            .any(|record| record.task.is_none() || matches!(record.state, RecordState::Failed(_)));
        self.failed_before_merge += u64::from(is_unmerged);
    }
}

/// The records of one file that a file tool is given.
pub(super) struct FileToolInputs<'a> {
    inputs: &'a [Arc<ActionInput>],
    by_guid: OnceCell<HashMap<Uuid, &'a ActionInput>>,
    /// The fields on which any of `inputs` differ, which a row for the whole file loses.
    differing_in_all: OnceCell<DifferingFields>,
    /// Why rows made from several records are held back, if they are.
    held_back_reason: Option<String>,
}

impl<'a> FileToolInputs<'a> {
    /// Decides whether the tool's combined rows are held back. `failed_here` counts the records
    /// that failed in the tool's own guard or scope.
    pub(super) fn new(
        inputs: &'a [Arc<ActionInput>],
        failed_here: u64,
        above: &AncestorFailures,
        max_failed: Option<MaxFailed>,
    ) -> Self {
        let held_back_reason = if above.is_partly_read {
            Some("the aggregate is held back, as its input file was not read whole".to_owned())
        } else {
            too_many_failures(inputs.len() as u64, failed_here, above, max_failed)
        };
        Self {
            inputs,
            by_guid: OnceCell::new(),
            differing_in_all: OnceCell::new(),
            held_back_reason,
        }
    }

    /// Brings the differing fields and the held-back reason of one record's task up to date.
    pub(super) fn update_decision(&self, decision: TaskDecision) -> TaskDecision {
        match &decision {
            TaskDecision::Keep(Some(task)) | TaskDecision::Write(task) => {
                self.updated_task(task).map_or(decision, |task| TaskDecision::Write(task.into()))
            }
            TaskDecision::Keep(None) | TaskDecision::Execute(_) => decision,
        }
    }

    /// Returns the updated task, or `None` if it needs no change.
    fn updated_task(&self, task: &Task) -> Option<Task> {
        let outputs = match task.effective_outcome() {
            Outcome::Done(outputs) if outputs.iter().any(TaskOutput::is_combined) => &outputs[..],
            Outcome::Consumed => &[],
            _ => return None,
        };
        let differing: Vec<_> =
            outputs.iter().map(|output| self.differing_fields(output)).collect();
        if task.notes.held_back_reason == self.held_back_reason
            && outputs.iter().map(|output| &output.differing_fields).eq(&differing)
        {
            return None;
        }
        let mut task = task.clone();
        task.notes.held_back_reason.clone_from(&self.held_back_reason);
        task.notes.warnings.retain(|warning| !warning.starts_with(OBSOLETE_WARNING));
        if let Outcome::Done(outputs) =
            task.notes.kept_outcome.as_deref_mut().unwrap_or(&mut task.outcome)
        {
            for (output, differing) in outputs.iter_mut().zip(differing) {
                output.differing_fields = differing;
            }
        }
        Some(task)
    }

    fn differing_fields(&self, output: &TaskOutput) -> DifferingFields {
        let all = || self.inputs.iter().map(Arc::as_ref);
        if output.is_aggregate {
            let among_all = || DifferingFields::from_inputs(&all().collect::<Vec<_>>());
            return self.differing_in_all.get_or_init(among_all).clone();
        }
        let by_guid =
            self.by_guid.get_or_init(|| all().map(|input| (input.identity.guid, input)).collect());
        let members = output.sources.iter().filter_map(|guid| by_guid.get(guid).copied());
        DifferingFields::from_inputs(&members.collect::<Vec<_>>())
    }
}

/// Returns the reason to hold an aggregate back if more records failed than `max_failed` allows.
fn too_many_failures(
    given_count: u64,
    failed_here: u64,
    above: &AncestorFailures,
    max_failed: Option<MaxFailed>,
) -> Option<String> {
    let failed = failed_here + above.count;
    let rows = given_count + failed;
    // Below another aggregate, two ratios are tested: all failures against all records, including
    // the merged ones, and the failures since the merge against the rows since the merge. Without
    // an earlier aggregate the two are equal.
    let shares = [
        (failed, rows + above.merged_count),
        (failed - above.failed_before_merge, rows - above.failed_before_merge),
    ];
    let (failed, total) = shares.into_iter().find(|&(failed, total)| {
        !max_failed.map_or(failed == 0, |limit| limit.allows(failed, total))
    })?;
    Some(format!(
        "the aggregate is held back, as {failed} of its {total} records failed; \
         retry them, or allow that many with `max_failed`"
    ))
}
