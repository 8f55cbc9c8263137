//! Keeps a limited run from replacing what a file tool made of a whole file.

use super::Engine;
use super::family::Admission;
use super::task::{Decision, Screened};
use crate::plan::Action;
use crate::record::{Family, Outcome, Task};

/// What a limit from the command line leaves out of one file. Later variants leave out more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LeftOut {
    Nothing,
    /// Rows that the action has no result for.
    Rows,
    /// Records that it has results for.
    Results,
}

impl Engine<'_> {
    /// Removes the families that lie past the limit.
    pub(super) fn leave_out_rows(&self, action: &Action, families: &mut Vec<Family>) -> LeftOut {
        let past = families.extract_if(.., |family| self.is_past_limit(family.row.id));
        let each = past.map(|family| match has_result(&family, action) {
            true => LeftOut::Results,
            false => LeftOut::Rows,
        });
        each.max().unwrap_or(LeftOut::Nothing)
    }

    /// Whether the limit leaves out a piece of a split row that has a result.
    pub(super) fn leaves_out_result(&self, record: &Screened) -> bool {
        self.parts.settings.is_limited()
            && record.admission == Admission::Over
            && record.stored.is_some_and(|task| is_result(task))
    }
}

/// Has every record keep what is stored for it, as outdated where the record has changed.
pub(super) fn leave_alone(records: &mut [Screened]) {
    for record in records {
        let stored = record.stored.zip(record.arrival.ready());
        record.decision = stored.map_or(Decision::Keep(None), |(task, input)| {
            Decision::reuse(task, input.digest).provisional()
        });
    }
}

fn has_result(family: &Family, action: &Action) -> bool {
    family.stored(action.id).any(|(_, task)| is_result(task))
}

fn is_result(task: &Task) -> bool {
    !matches!(task.outcome, Outcome::OverLimit)
}
