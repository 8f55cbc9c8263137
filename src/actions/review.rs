//! A review's task: it ends with a person's stored decision, and is parked until there is one.

use serde_json::{Value, json};

use super::cue::Cue;
use super::file_tool::flatten;
use super::{Exit, Job, Performer, Trail, verdict};
use crate::plan::{Action, Review};
use crate::record::{AUTO_APPROVED, Data, Outcome};
use crate::store::{Decision, Subject};

impl Performer<'_> {
    pub(super) fn review(
        &self,
        action: &Action,
        job: Job,
        trail: &mut Trail,
    ) -> Result<Outcome, Exit> {
        let shown = Data::from(flatten(&action.scope, job.view.context));
        let subject = Subject::key(job.guid, &shown);
        let mut decision = self.journal.log.decision(job.row, &action.name, subject)?;
        let auto_approves = action.review().is_some_and(|review| review.auto_approves);
        // An automatic approval never replaces what a person decided.
        if let Some(redo) = job.redo.filter(|_| !job.was_parked && !auto_approves)
            && decision.take().is_some()
        {
            self.journal.writer.reopen_decision(redo, job.row, &action.name, subject);
        }
        let outcome = match decision {
            Some(decision) => decided(action, namespace(decision)),
            None if action.script.is_some() => {
                trail.notes.origin = Some(Cue::origin());
                let approval = json!({"hitl_status": "approved", "user_comment": "fake approval"});
                return Ok(Outcome::Done(vec![approval.into()]));
            }
            None if auto_approves => {
                trail.notes.warnings.push(format!(
                    "{AUTO_APPROVED} {}, and seen by nobody; a run without it asks a person",
                    Review::AUTO_APPROVE
                ));
                let approval = json!({"hitl_status": "approved", "user_comment": ""});
                return Ok(Outcome::Done(vec![approval.into()]));
            }
            None => Outcome::Parked { on: "waiting for a review".into() },
        };
        trail.notes.shown = Some(shown);
        Ok(outcome)
    }
}

fn decided(action: &Action, output: Value) -> Outcome {
    let rejection = verdict::rejection(&action.name, &output);
    let stop = rejection.filter(|_| verdict::stops_own_rejections(action));
    stop.unwrap_or_else(|| Outcome::Done(vec![output.into()]))
}

fn namespace(decision: Decision) -> Value {
    let mut namespace = json!({
        "hitl_status": decision.status(),
        "user_comment": decision.comment,
        "timestamp": decision.at,
    });
    if let Some(reason) = decision.reason {
        namespace["rejection_reason"] = reason.into();
    }
    namespace
}
