//! Runs a review action on one record. The task ends with the decision that a person has stored for
//! the record. Until there is one, the task is parked, which means that it is tried again later.

use agac_store::record::{AUTO_APPROVED_PREFIX, LazyJson, Outcome};
use agac_store::sqlite::{ReviewDecision, ReviewSubject};
use agac_workflow::plan::{Action, Review};
use serde_json::{Value, json};

use super::executor::Executor;
use super::flat_item::flatten_context;
use super::mock_rule::MockRule;
use super::required_verdict::{rejection_outcome, stops_own_rejections};
use super::task::{TaskExit, TaskLog, TaskRequest};

impl Executor<'_> {
    pub(super) fn run_review(
        &self,
        action: &Action,
        request: TaskRequest,
        log: &mut TaskLog,
    ) -> Result<Outcome, TaskExit> {
        let shown_fields = LazyJson::from(flatten_context(&action.scope, request.view.context));
        let key = ReviewSubject::compute_key(request.guid, &shown_fields);
        let mut decision = self.call_cache.reader.decision(request.row, &action.name, key)?;
        let auto_approves = action.review().is_some_and(|review| review.auto_approves);
        // A redo discards the earlier decision, but not when a parked task restarts. The decision
        // is also kept under automatic approval, which must never replace what a person decided.
        if let Some(redo) = request.redo
            && !request.was_parked
            && !auto_approves
            && decision.is_some()
        {
            decision = None;
            self.call_cache.writer.reopen_decision(redo, request.row, &action.name, key);
        }
        let outcome = match decision {
            Some(decision) => outcome_from_decision(action, decision),
            None if action.mock_script.is_some() => {
                log.notes.origin = Some(MockRule::stub_origin());
                return Ok(automatic_approval("fake approval"));
            }
            None if auto_approves => {
                log.notes.warnings.push(format!(
                    "{AUTO_APPROVED_PREFIX} {}, and seen by nobody; a run without it asks a person",
                    Review::AUTO_APPROVE_ENV_VAR
                ));
                return Ok(automatic_approval(""));
            }
            None => Outcome::Parked { on: "waiting for a review".into() },
        };
        log.notes.review_fields = Some(shown_fields);
        Ok(outcome)
    }
}

fn automatic_approval(comment: &str) -> Outcome {
    Outcome::Done(vec![json!({"hitl_status": "approved", "user_comment": comment}).into()])
}

fn outcome_from_decision(action: &Action, decision: ReviewDecision) -> Outcome {
    let output = decision_output(decision);
    match rejection_outcome(&action.name, &output) {
        Some(rejection) if stops_own_rejections(action) => rejection,
        _ => Outcome::Done(vec![output.into()]),
    }
}

/// Returns the review's output, as the actions below it see it.
fn decision_output(decision: ReviewDecision) -> Value {
    let mut output = json!({
        "hitl_status": decision.status(),
        "user_comment": decision.comment,
        "timestamp": decision.decided_at,
    });
    if let Some(reason) = decision.reason {
        output["rejection_reason"] = reason.into();
    }
    output
}
