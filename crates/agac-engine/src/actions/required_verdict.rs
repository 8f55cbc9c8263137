//! Stops a record that a review rejected, or whose loop ended without meeting its `until`.
//!
//! The compiler lists on each action the reviews and loops above it that a record must have passed.
//! Those are the action's *required verdicts*.

use agac_store::record::{ActionInput, Outcome, RecordFailure};
use agac_workflow::plan::{Action, RequiredVerdict, VerdictKind};
use serde_json::Value;

use super::group::is_member;

// `blocking_reason` recognizes stored outcomes by these prefixes, so they must not change.
const REJECTED_PREFIX: &str = "rejected at the review";
const NEVER_PASSED_PREFIX: &str = "never passed the loop";
const UNTESTABLE_PREFIX: &str = "cannot test the `until` of the loop";

/// Returns the record's outcome at `action`, if one of the action's required verdicts stops it.
/// `namespace` finds the record's namespaces and those of the run.
pub(super) fn blocking_outcome<'a>(
    action: &Action,
    input: &'a ActionInput,
    namespace: &dyn Fn(&str) -> Option<&'a Value>,
) -> Option<Outcome> {
    // With `group_by`, the verdicts stop members and not groups.
    if action.grouping.is_some() && !is_member(action, input) {
        return None;
    }
    action.required_verdicts.iter().find_map(|verdict| check_verdict(verdict, input, namespace))
}

/// Returns `None` if the record passed the review or loop, or never went through it.
fn check_verdict<'a>(
    verdict: &RequiredVerdict,
    input: &'a ActionInput,
    namespace: &dyn Fn(&str) -> Option<&'a Value>,
) -> Option<Outcome> {
    // A verdict of an upstream workflow is read from that workflow's results.
    let find_namespace = |name: &str| {
        if verdict.is_upstream && name != "source" {
            input.upstream_namespaces().find(|(other, _)| *other == name).map(|(_, value)| value)
        } else {
            namespace(name)
        }
    };
    let name = &verdict.action;
    let VerdictKind::Loop { last_result, until, .. } = &verdict.kind else {
        return rejection_outcome(name, find_namespace(name)?);
    };
    // A record that has no result from the loop did not go through it.
    find_namespace(last_result)?;
    match until.evaluate(&find_namespace) {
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
}

/// Whether `action` is a review that itself stops the records which it rejects.
pub(super) fn stops_own_rejections(action: &Action) -> bool {
    let is_own = |verdict: &RequiredVerdict| !verdict.is_upstream && verdict.action == action.name;
    action.review().is_some() && action.required_verdicts.iter().any(is_own)
}

/// Returns the outcome that stops a record, if the `output` of the action `review` rejects it.
pub(super) fn rejection_outcome(review: &str, output: &Value) -> Option<Outcome> {
    if output["hitl_status"] != "rejected" {
        return None;
    }
    let reason = match output["user_comment"].as_str().unwrap_or_default() {
        "" => format!("{REJECTED_PREFIX} `{review}`"),
        comment => format!("{REJECTED_PREFIX} `{review}`: {comment}"),
    };
    Some(Outcome::Filtered { reason })
}

/// Returns the reason in `outcome`, if a review or a loop stopped the record.
pub(super) fn blocking_reason(outcome: &Outcome) -> Option<&str> {
    let reason = match outcome {
        Outcome::Filtered { reason } => reason,
        Outcome::Failed(failure) => &failure.cause,
        _ => return None,
    };
    let prefixes = [REJECTED_PREFIX, NEVER_PASSED_PREFIX, UNTESTABLE_PREFIX];
    prefixes.iter().any(|prefix| reason.starts_with(prefix)).then_some(reason)
}
