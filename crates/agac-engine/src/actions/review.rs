//! A review's task: it ends with a person's stored decision, and is parked until there is one.

use serde_json::{Value, json};

use super::cue::MockRule;
use super::file_tool::flatten_context;
use super::{Executor, TaskExit, TaskLog, TaskRequest, verdict};
use agac_store::record::{AUTO_APPROVED_PREFIX, LazyJson, Outcome};
use agac_store::sqlite::{ReviewDecision, ReviewSubject};
use agac_workflow::plan::{Action, Review};

impl Executor<'_> {
    pub(super) fn run_review(
        &self,
        action: &Action,
        job: TaskRequest,
        trail: &mut TaskLog,
    ) -> Result<Outcome, TaskExit> {
        let shown = LazyJson::from(flatten_context(&action.scope, job.view.context));
        let subject = ReviewSubject::compute_key(job.guid, &shown);
        let mut decision = self.call_cache.reader.decision(job.row, &action.name, subject)?;
        let auto_approves = action.review().is_some_and(|review| review.auto_approves);
        // An automatic approval never replaces what a person decided.
        if let Some(redo) = job.redo.filter(|_| !job.was_parked && !auto_approves)
            && decision.take().is_some()
        {
            self.call_cache.writer.reopen_decision(redo, job.row, &action.name, subject);
        }
        let outcome = match decision {
            Some(decision) => outcome_from_decision(action, decision_output(decision)),
            None if action.mock_script.is_some() => {
                trail.notes.origin = Some(MockRule::stub_origin());
                let approval = json!({"hitl_status": "approved", "user_comment": "fake approval"});
                return Ok(Outcome::Done(vec![approval.into()]));
            }
            None if auto_approves => {
                trail.notes.warnings.push(format!(
                    "{AUTO_APPROVED_PREFIX} {}, and seen by nobody; a run without it asks a person",
                    Review::AUTO_APPROVE_ENV_VAR
                ));
                let approval = json!({"hitl_status": "approved", "user_comment": ""});
                return Ok(Outcome::Done(vec![approval.into()]));
            }
            None => Outcome::Parked { on: "waiting for a review".into() },
        };
        trail.notes.review_fields = Some(shown);
        Ok(outcome)
    }
}

fn outcome_from_decision(action: &Action, output: Value) -> Outcome {
    let rejection = verdict::rejection_outcome(&action.name, &output);
    let stop = rejection.filter(|_| verdict::stops_own_rejections(action));
    stop.unwrap_or_else(|| Outcome::Done(vec![output.into()]))
}

fn decision_output(decision: ReviewDecision) -> Value {
    let mut namespace = json!({
        "hitl_status": decision.status(),
        "user_comment": decision.comment,
        "timestamp": decision.decided_at,
    });
    if let Some(reason) = decision.reason {
        namespace["rejection_reason"] = reason.into();
    }
    namespace
}
