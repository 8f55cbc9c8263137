//! One record's passage through one action: what it passes to later actions, and how it is
//! described to the user.

use std::sync::Arc;

use super::disposition::SENT_ELSEWHERE;
use super::identity::RecordIdentity;
use super::path_entry::{ExclusionReason, PathEntry};
use super::{
    ActionInput, ActionNode, Disposition, JoinResult, Outcome, OutdatedReason, Record,
    RecordFailure, RecordState, Task, TaskOutput,
};

/// What came to an action, and the task that dealt with it, if one has.
#[derive(Debug)]
pub struct RecordStep {
    pub join_result: JoinResult,
    pub task: Option<Arc<Task>>,
}

impl RecordStep {
    /// Adds what this step hands to the actions below.
    pub(super) fn append_entries(&self, node: &Arc<ActionNode>, entries: &mut Vec<PathEntry>) {
        let task = self.task.as_ref();
        let unsplit = |input: &Arc<ActionInput>, state| {
            PathEntry::Record(Record::new(node, input, input.identity.clone(), state, task))
        };
        let input = match &self.join_result {
            JoinResult::Ready(input) => input,
            JoinResult::Blocked(input, reason) => {
                return entries
                    .push(unsplit(input, RecordState::Unprocessed { reason: reason.clone() }));
            }
            JoinResult::Unmatched(input, failure) => {
                return entries.push(unsplit(input, RecordState::Failed(failure.clone())));
            }
            JoinResult::Excluded(path, reason) => {
                return entries.push(PathEntry::Excluded(path.clone(), *reason));
            }
            JoinResult::NotNeeded(path) => {
                return entries.push(PathEntry::Excluded(path.clone(), ExclusionReason::NotNeeded));
            }
            JoinResult::Waiting(path) => return entries.push(PathEntry::Waiting(path.clone())),
        };
        let path = input.identity.path.clone();
        let entry = match task.map(|task| task.effective_outcome()) {
            None | Some(Outcome::Parked { .. }) => PathEntry::Waiting(path),
            Some(Outcome::Filtered { .. } | Outcome::Dismissed { .. } | Outcome::Consumed) => {
                PathEntry::Excluded(path, ExclusionReason::Filtered)
            }
            Some(Outcome::Elsewhere) => PathEntry::Excluded(path, ExclusionReason::OtherBranch),
            Some(Outcome::Unclaimed) => unsplit(
                input,
                RecordState::Unprocessed { reason: format!("left out by {}", node.name) },
            ),
            Some(Outcome::HeldBack { reason }) => {
                unsplit(input, RecordState::Unprocessed { reason: reason.clone() })
            }
            Some(Outcome::OverLimit) => PathEntry::Excluded(path, ExclusionReason::OverLimit),
            Some(Outcome::Skipped { reason }) => {
                unsplit(input, RecordState::Skipped { reason: reason.clone() })
            }
            Some(Outcome::Failed(failure)) => {
                unsplit(input, RecordState::Failed(failure.clone().into()))
            }
            Some(Outcome::Done(outputs)) => {
                return self.append_outputs(node, input, outputs, entries);
            }
        };
        entries.push(entry);
    }

    /// Adds a record for each output. Several outputs split the record, and an aggregate gets an
    /// identity of its own.
    fn append_outputs(
        &self,
        node: &Arc<ActionNode>,
        input: &Arc<ActionInput>,
        outputs: &[TaskOutput],
        entries: &mut Vec<PathEntry>,
    ) {
        let own_count = outputs.iter().filter(|output| !output.is_aggregate).count();
        let mut own_index = 0;
        let mut aggregate_index = 0;
        for output in outputs {
            let identity = if output.is_aggregate {
                RecordIdentity::for_aggregate(&input.row.file, &node.name, aggregate_index)
            } else if let Some(label) = &output.label {
                input.identity.split_child(&node.name, label)
            } else if own_count == 1 {
                input.identity.clone()
            } else {
                input.identity.split_child(&node.name, own_index)
            };
            if output.is_aggregate {
                aggregate_index += 1;
            } else {
                own_index += 1;
            }
            let record = Record::from_output(node, input, identity, output, self.task.as_ref());
            entries.push(PathEntry::Record(record));
        }
        if own_count == 0 {
            entries
                .push(PathEntry::Excluded(input.identity.path.clone(), ExclusionReason::Filtered));
        }
    }

    /// Whether the record took another branch, here or above.
    pub fn took_other_branch(&self) -> bool {
        matches!(self.join_result, JoinResult::Excluded(_, ExclusionReason::OtherBranch))
            || self.disposition() == Some(Disposition::SentElsewhere)
    }

    pub fn failure(&self) -> Option<&RecordFailure> {
        match (&self.join_result, self.task.as_deref().map(|task| &task.outcome)) {
            (JoinResult::Unmatched(_, failure), _) => Some(failure),
            (_, Some(Outcome::Failed(failure))) => Some(failure),
            _ => None,
        }
    }

    /// Returns why what is stored for this step is not what a run would give now. A step is
    /// outdated with its task, or with any result above it.
    pub fn outdated_reason(&self) -> Option<OutdatedReason> {
        let input = self.join_result.input()?;
        let outdated_above = || input.is_outdated().then_some(OutdatedReason::Input);
        match self.task.as_deref() {
            None if self.join_result.ready_input().is_some() => None,
            None => outdated_above(),
            Some(task) => match task.outcome {
                Outcome::OverLimit | Outcome::Dismissed { .. } => None,
                Outcome::Parked { .. } => task.outdated,
                _ => task.outdated.or_else(outdated_above),
            },
        }
    }

    /// Whether new answers were asked for, and no run has begun to get them.
    pub fn awaits_redo(&self) -> bool {
        self.task.as_ref().is_some_and(|task| {
            task.redo.is_some()
                && !matches!(task.outcome, Outcome::Parked { .. } | Outcome::OverLimit)
        })
    }

    /// If a group, or all that a file tool made from the record, is withheld from later actions,
    /// returns the reason.
    pub fn held_back_reason(&self) -> Option<&str> {
        let task = self.task.as_deref()?;
        if let Outcome::HeldBack { reason } = &task.outcome {
            return Some(reason);
        }
        let reason = task.notes.held_back_reason.as_deref()?;
        match &task.outcome {
            Outcome::Done(outputs) if !outputs.iter().all(TaskOutput::is_combined) => None,
            _ => Some(reason),
        }
    }

    /// Returns what happened to the record. That is `None` if it ended at an earlier action or is
    /// past a limit, since such a record does not count as an input of this action.
    pub fn disposition(&self) -> Option<Disposition> {
        if self.outdated_reason().is_some() || self.awaits_redo() {
            return Some(Disposition::Pending);
        }
        if let Some(failure) = self.failure() {
            return Some(if failure.exhausted {
                Disposition::Exhausted
            } else {
                Disposition::Failed
            });
        }
        match (&self.join_result, self.task.as_deref().map(|task| &task.outcome)) {
            (JoinResult::Excluded(..), _) | (_, Some(Outcome::OverLimit)) => None,
            (JoinResult::NotNeeded(_), _) => Some(Disposition::NotNeeded),
            (JoinResult::Blocked(..), _)
            | (_, Some(Outcome::Unclaimed | Outcome::HeldBack { .. })) => {
                Some(Disposition::Unprocessed)
            }
            _ if self.held_back_reason().is_some() => Some(Disposition::Unprocessed),
            (_, Some(Outcome::Done(_) | Outcome::Consumed)) => Some(Disposition::Success),
            (_, Some(Outcome::Elsewhere)) => Some(Disposition::SentElsewhere),
            (_, Some(Outcome::Skipped { .. })) => Some(Disposition::Passthrough),
            (_, Some(Outcome::Filtered { .. } | Outcome::Dismissed { .. })) => {
                Some(Disposition::Filtered)
            }
            (_, Some(Outcome::Parked { .. })) => Some(Disposition::Deferred),
            (_, Some(Outcome::Failed(_)) | None) => Some(Disposition::Pending),
        }
    }

    /// Returns why the record has no current output here.
    pub fn reason(&self) -> Option<String> {
        if let Some(outdated) = self.outdated_reason() {
            return Some(format!("outdated: {}", outdated.description()));
        }
        match (&self.join_result, self.task.as_deref().map(|task| &task.outcome)) {
            (JoinResult::Blocked(_, reason), _)
            | (
                _,
                Some(
                    Outcome::Skipped { reason }
                    | Outcome::Filtered { reason }
                    | Outcome::Dismissed { reason }
                    | Outcome::HeldBack { reason }
                    | Outcome::Parked { on: reason },
                ),
            ) => Some(reason.clone()),
            (JoinResult::NotNeeded(_), _) => Some("a `take` has enough records".into()),
            (_, Some(Outcome::Elsewhere)) => Some(SENT_ELSEWHERE.into()),
            (_, Some(Outcome::Unclaimed)) => Some("the tool returned no row for it".into()),
            _ => self
                .failure()
                .map(RecordFailure::reason)
                .or(self.held_back_reason().map(str::to_owned)),
        }
    }
}
