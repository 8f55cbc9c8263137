//! Estimates how many records will reach each action from work that a dry run could not do, such as
//! a model's call or a tool. It goes by the share of records that each action kept, split, or
//! worked on in the stored results.

use agac_workflow::plan::{Action, ActionWork, Plan};

use super::report::{ActionReport, RunReport};

/// What one action has done with the records that reached it.
#[derive(Clone, Copy)]
struct PastCounts {
    arrived: f64,
    worked_on: f64,
    /// The records that it handed on, and those of them that came from its own work.
    handed_on: f64,
    produced: f64,
}

impl PastCounts {
    fn from_report(report: &ActionReport) -> Option<Self> {
        let counts = &report.counts;
        let arrived = counts.total() - counts.waiting() - counts.not_needed;
        // A file tool's or an operator's records that came to nothing were worked on too.
        let worked_on = counts.success + counts.failures();
        (arrived > 0).then(|| Self {
            arrived: arrived as f64,
            worked_on: worked_on as f64,
            handed_on: report.records as f64,
            produced: report.records.saturating_sub(counts.skipped()) as f64,
        })
    }
}

/// Replaces, in the report on a dry run, the records that wait for earlier actions with the number
/// that is expected to need work. `past` is the report on the store before the dry run.
pub(crate) fn estimate_waiting_records(plan: &Plan, report: &mut RunReport, past: &RunReport) {
    let past_of = |action: &Action| {
        let mut reports = past.actions.iter();
        reports.find(|past| past.node.name == action.name).and_then(PastCounts::from_report)
    };
    let past: Vec<_> = plan.actions.iter().map(past_of).collect();
    // For each action, the records that it will hand on besides those that it has.
    let mut coming = vec![0.0; plan.actions.len()];
    for (action, report) in plan.actions.iter().zip(&mut report.actions) {
        let own_past = past[action.id];
        let from_branch = |&branch: &usize| match (own_past, past[branch]) {
            (Some(own), Some(above)) if action.grouping.is_none() => {
                coming[branch] * share(own.arrived, above.handed_on)
            }
            _ => coming[branch],
        };
        let mut arriving = report.node.branches.iter().map(from_branch).fold(0.0, f64::max);
        if let Some(grouping) = &action.grouping {
            // Each coming record may change another group, as far as there are that many.
            let most_groups = match own_past {
                _ if grouping.fields.is_empty() => 1.0,
                Some(own) => own.arrived,
                None => f64::MAX,
            };
            arriving = (arriving.min(most_groups) - report.without_outcome as f64).max(0.0);
        }
        let without_outcome = report.without_outcome as f64;
        let (to_work_on, mut handed_on) = match own_past {
            Some(own) => (
                arriving * share(own.worked_on, own.arrived),
                arriving * share(own.handed_on, own.arrived)
                    + without_outcome * share(own.produced, own.worked_on),
            ),
            None => (arriving, arriving + without_outcome),
        };
        if let ActionWork::Take(take) = &action.work
            && take.per.is_empty()
        {
            handed_on = handed_on.min(take.count as f64);
        }
        coming[action.id] = handed_on;
        report.counts.pending = report.counts.pending - report.waiting_above + round_up(to_work_on);
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 1.0 }
}

/// Rounds up, except for the small excess that floating-point arithmetic may leave.
fn round_up(count: f64) -> u64 {
    (count - 1e-6).ceil() as u64
}
