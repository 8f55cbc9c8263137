//! Stops a record that a review rejected, or whose loop never passed.

use serde_json::Value;

use crate::plan::{Action, RequiredVerdict, VerdictKind};
use crate::record::{Failure, Input, Outcome};

// A stored outcome is known as a verdict's by how its reason starts.
const REJECTED: &str = "rejected at the review";
const NEVER_PASSED: &str = "never passed the loop";
const UNTESTABLE: &str = "cannot test the `until` of the loop";

/// The outcome of a record that a verdict from above stops at `action`. `namespace` finds the
/// record's namespaces and those of the run.
pub(super) fn stop<'a>(
    action: &Action,
    input: &'a Input,
    namespace: &dyn Fn(&str) -> Option<&'a Value>,
) -> Option<Outcome> {
    action.required_verdicts.iter().find_map(|verdict| {
        let root = |name: &str| match verdict.is_upstream && name != "source" {
            true => input.carried().find(|(own, _)| *own == name).map(|(_, value)| value),
            false => namespace(name),
        };
        let name = &verdict.action;
        let VerdictKind::Loop { last_result, until, .. } = &verdict.kind else {
            return rejection(name, root(name)?);
        };
        root(last_result)?;
        match until.holds(&root) {
            Ok(true) => None,
            Ok(false) => {
                let reason = format!("{NEVER_PASSED} `{name}`: `{until}` does not hold");
                Some(Outcome::Filtered { reason })
            }
            Err(error) => {
                let failure = Failure::new(format!("{UNTESTABLE} `{name}`"));
                Some(Outcome::Failed(failure.detail(error.to_string())))
            }
        }
    })
}

/// Whether `action` is a review that stops the records which it rejects.
pub(super) fn stops_own_rejections(action: &Action) -> bool {
    let is_own = |verdict: &RequiredVerdict| !verdict.is_upstream && verdict.action == action.name;
    action.review().is_some() && action.required_verdicts.iter().any(is_own)
}

/// The outcome that stops a record, if `output` of the action `review` rejects it.
pub(super) fn rejection(review: &str, output: &Value) -> Option<Outcome> {
    (output["hitl_status"] == "rejected").then(|| {
        let reason = match output["user_comment"].as_str().unwrap_or_default() {
            "" => format!("{REJECTED} `{review}`"),
            comment => format!("{REJECTED} `{review}`: {comment}"),
        };
        Outcome::Filtered { reason }
    })
}

/// Why a verdict stopped the record, if that is the outcome.
pub(super) fn reason(outcome: &Outcome) -> Option<&str> {
    let reason = match outcome {
        Outcome::Filtered { reason } => reason,
        Outcome::Failed(failure) => &failure.cause,
        _ => return None,
    };
    let starts = [REJECTED, NEVER_PASSED, UNTESTABLE];
    starts.iter().any(|start| reason.starts_with(start)).then_some(reason)
}
