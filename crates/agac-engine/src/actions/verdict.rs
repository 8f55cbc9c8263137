//! Stops a record that a review rejected, or whose loop never passed.

use serde_json::Value;

use agac_store::record::{ActionInput, Outcome, RecordFailure};
use agac_workflow::plan::{Action, RequiredVerdict, VerdictKind};

// A stored outcome is known as a verdict's by how its reason starts.
const REJECTED_PREFIX: &str = "rejected at the review";
const NEVER_PASSED_PREFIX: &str = "never passed the loop";
const UNTESTABLE_PREFIX: &str = "cannot test the `until` of the loop";

/// The outcome of a record that a verdict from above stops at `action`. `namespace` finds the
/// record's namespaces and those of the run.
pub(super) fn blocking_outcome<'a>(
    action: &Action,
    input: &'a ActionInput,
    namespace: &dyn Fn(&str) -> Option<&'a Value>,
) -> Option<Outcome> {
    action.required_verdicts.iter().find_map(|verdict| {
        let root = |name: &str| match verdict.is_upstream && name != "source" {
            true => {
                input.upstream_namespaces().find(|(own, _)| *own == name).map(|(_, value)| value)
            }
            false => namespace(name),
        };
        let name = &verdict.action;
        let VerdictKind::Loop { last_result, until, .. } = &verdict.kind else {
            return rejection_outcome(name, root(name)?);
        };
        root(last_result)?;
        match until.evaluate(&root) {
            Ok(true) => None,
            Ok(false) => {
                let reason = format!("{NEVER_PASSED_PREFIX} `{name}`: `{until}` does not hold");
                Some(Outcome::Filtered { reason })
            }
            Err(error) => {
                let failure = RecordFailure::new(format!("{UNTESTABLE_PREFIX} `{name}`"));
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
pub(super) fn rejection_outcome(review: &str, output: &Value) -> Option<Outcome> {
    (output["hitl_status"] == "rejected").then(|| {
        let reason = match output["user_comment"].as_str().unwrap_or_default() {
            "" => format!("{REJECTED_PREFIX} `{review}`"),
            comment => format!("{REJECTED_PREFIX} `{review}`: {comment}"),
        };
        Outcome::Filtered { reason }
    })
}

/// Why a verdict stopped the record, if that is the outcome.
pub(super) fn blocking_reason(outcome: &Outcome) -> Option<&str> {
    let reason = match outcome {
        Outcome::Filtered { reason } => reason,
        Outcome::Failed(failure) => &failure.cause,
        _ => return None,
    };
    let starts = [REJECTED_PREFIX, NEVER_PASSED_PREFIX, UNTESTABLE_PREFIX];
    starts.iter().any(|start| reason.starts_with(start)).then_some(reason)
}
