//! One record's passage through one action.

use std::sync::Arc;

use super::family::{Entry, Gone};
use super::identity::Identity;
use super::{Arrival, Failure, Input, Node, Outcome, Outdated, Output, Record, State, Task};

const ELSEWHERE: &str = "sent_elsewhere";

/// What came to an action, and the task that dealt with it, if one has.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) arrival: Arrival,
    pub(crate) task: Option<Arc<Task>>,
}

impl Step {
    /// Adds what this step hands to the actions below.
    pub(super) fn leave(&self, node: &Arc<Node>, entries: &mut Vec<Entry>) {
        let task = self.task.as_ref();
        let whole = |input: &Arc<Input>, state| {
            Entry::Record(Record::new(node, input, input.identity.clone(), state, task))
        };
        let input = match &self.arrival {
            Arrival::Ready(input) => input,
            Arrival::Blocked(input, reason) => {
                return entries.push(whole(input, State::Unprocessed { reason: reason.clone() }));
            }
            Arrival::Unmatched(input, failure) => {
                return entries.push(whole(input, State::Failed(failure.clone())));
            }
            Arrival::Gone(path, why) => return entries.push(Entry::Gone(path.clone(), *why)),
            Arrival::Waiting(path) => return entries.push(Entry::Waiting(path.clone())),
        };
        let path = input.identity.path.clone();
        let entry = match task.map(|task| task.result()) {
            None | Some(Outcome::Parked { .. }) => Entry::Waiting(path),
            Some(Outcome::Filtered { .. } | Outcome::Dismissed { .. } | Outcome::Consumed) => {
                Entry::Gone(path, Gone::Filtered)
            }
            Some(Outcome::Elsewhere) => Entry::Gone(path, Gone::Elsewhere),
            Some(Outcome::Unclaimed) => {
                whole(input, State::Unprocessed { reason: format!("left out by {}", node.name) })
            }
            Some(Outcome::OverLimit) => Entry::Gone(path, Gone::OverLimit),
            Some(Outcome::Skipped { reason }) => {
                whole(input, State::Skipped { reason: reason.clone() })
            }
            Some(Outcome::Failed(failure)) => whole(input, State::Failed(failure.clone().into())),
            Some(Outcome::Done(outputs)) => {
                let own = outputs.iter().filter(|output| !output.aggregate).count();
                let mut counts = [0, 0];
                for output in outputs {
                    let count = &mut counts[usize::from(output.aggregate)];
                    let identity = match own {
                        _ if output.aggregate => {
                            Identity::aggregate(&input.row.file, &node.name, *count)
                        }
                        1 => input.identity.clone(),
                        _ => input.identity.split(&node.name, *count),
                    };
                    *count += 1;
                    let record = Record::of_output(node, input, identity, output, task);
                    entries.push(Entry::Record(record));
                }
                if own > 0 {
                    return;
                }
                Entry::Gone(path, Gone::Filtered)
            }
        };
        entries.push(entry);
    }

    /// Whether the record took another way, here or above.
    pub(crate) fn went_elsewhere(&self) -> bool {
        matches!(self.arrival, Arrival::Gone(_, Gone::Elsewhere))
            || self.disposition() == Some(Disposition::SentElsewhere)
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        match (&self.arrival, self.task.as_deref().map(|task| &task.outcome)) {
            (Arrival::Unmatched(_, failure), _) => Some(failure),
            (_, Some(Outcome::Failed(failure))) => Some(failure),
            _ => None,
        }
    }

    /// Why what is stored for this step is not what a run would give now.
    pub(crate) fn outdated(&self) -> Option<Outdated> {
        let input = self.arrival.input()?;
        let above = || input.is_outdated().then_some(Outdated::Input);
        match self.task.as_deref() {
            None if self.arrival.ready().is_some() => None,
            None => above(),
            Some(task) => match task.outcome {
                Outcome::OverLimit | Outcome::Dismissed { .. } => None,
                Outcome::Parked { .. } => task.outdated,
                _ => task.outdated.or_else(above),
            },
        }
    }

    /// Whether new answers were asked for, and no run has begun to get them.
    pub(crate) fn awaits_redo(&self) -> bool {
        self.task.as_ref().is_some_and(|task| {
            task.redo.is_some()
                && !matches!(task.outcome, Outcome::Parked { .. } | Outcome::OverLimit)
        })
    }

    /// Why nothing that a file tool made from the record goes on, if it is all held back.
    pub(crate) fn held_back(&self) -> Option<&str> {
        let task = self.task.as_deref()?;
        let reason = task.notes.held_back.as_deref()?;
        match &task.outcome {
            Outcome::Done(outputs) if !outputs.iter().all(Output::is_combined) => None,
            _ => Some(reason),
        }
    }

    /// `None` for a record that ended above, or lies past a limit: it does not count as coming in.
    pub(crate) fn disposition(&self) -> Option<Disposition> {
        if self.outdated().is_some() || self.awaits_redo() {
            return Some(Disposition::Pending);
        }
        if let Some(failure) = self.failure() {
            return Some(if failure.exhausted {
                Disposition::Exhausted
            } else {
                Disposition::Failed
            });
        }
        match (&self.arrival, self.task.as_deref().map(|task| &task.outcome)) {
            (Arrival::Gone(..), _) | (_, Some(Outcome::OverLimit)) => None,
            (Arrival::Blocked(..), _) | (_, Some(Outcome::Unclaimed)) => {
                Some(Disposition::Unprocessed)
            }
            _ if self.held_back().is_some() => Some(Disposition::Unprocessed),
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

    /// Why the record has no current output here.
    pub(crate) fn reason(&self) -> Option<String> {
        if let Some(outdated) = self.outdated() {
            return Some(format!("outdated: {}", outdated.reason()));
        }
        match (&self.arrival, self.task.as_deref().map(|task| &task.outcome)) {
            (Arrival::Blocked(_, reason), _)
            | (
                _,
                Some(
                    Outcome::Skipped { reason }
                    | Outcome::Filtered { reason }
                    | Outcome::Dismissed { reason }
                    | Outcome::Parked { on: reason },
                ),
            ) => Some(reason.clone()),
            (_, Some(Outcome::Elsewhere)) => Some(ELSEWHERE.into()),
            (_, Some(Outcome::Unclaimed)) => Some("the tool returned no row for it".into()),
            _ => self.failure().map(Failure::reason).or(self.held_back().map(str::to_owned)),
        }
    }
}

/// What became of one incoming record at one action, in Agent Actions' words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Success,
    Failed,
    Exhausted,
    /// It failed further up, or a file tool left it out or holds its aggregate back.
    Unprocessed,
    /// Skipped here, and passed on.
    Passthrough,
    Filtered,
    /// It took another branch of a route, or left a loop before this round.
    SentElsewhere,
    /// Parked.
    Deferred,
    /// Not reached yet, outdated, or to be redone.
    Pending,
}

impl Disposition {
    /// Whether the action has yet to give a result.
    pub(crate) fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Deferred)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Exhausted => "exhausted",
            Self::Unprocessed => "unprocessed",
            Self::Passthrough => "passthrough",
            Self::Filtered => "filtered",
            Self::SentElsewhere => ELSEWHERE,
            Self::Deferred => "deferred",
            Self::Pending => "pending",
        }
    }
}
