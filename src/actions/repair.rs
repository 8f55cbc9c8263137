//! `expect` on a model action: ask until a reply meets the rules, and record how it fared.

use std::slice;

use serde_json::Value;

use super::examiner::{Examiner, attach, broken_rules, note_failed_verdict};
use super::judge_reasons::without_judge_secrets;
use super::llm::{Dialogue, exhaust, unless_refused};
use super::reply::{self, Flaw};
use super::{Exit, is_empty};
use crate::checks::feedback::CUT_OFF;
use crate::checks::{Ruling, Verdict};
use crate::plan::{Expect, OnEmpty, Repair, Reply};
use crate::pyjson;
use crate::record::Failure;
use crate::vendors::Slots;

type Draft = Result<Vec<Value>, Flaw>;

impl<S: Slots> Dialogue<'_, S> {
    pub(super) async fn examined(
        &mut self,
        expect: &Expect,
        first: &str,
    ) -> Result<Vec<Value>, Exit> {
        let (outputs, verdicts) = match &expect.repair {
            Some(repair) => self.repaired(expect, repair, first).await?,
            None => self.observed(expect, first).await?,
        };
        self.passed &= verdicts.iter().all(Verdict::passed);
        Ok(attach(outputs, &verdicts, self.trail))
    }

    async fn observed(
        &mut self,
        expect: &Expect,
        prompt: &str,
    ) -> Result<(Vec<Value>, Vec<Verdict>), Exit> {
        let outputs = self.draft(prompt).await?.map_err(|flaw| flaw.failure())?;
        if is_empty(&outputs) {
            return Ok((outputs, Vec::new()));
        }
        if !reply::mismatches(&self.wanted, &outputs, false).is_empty() {
            let warning = "a reply that breaks the schema was kept (`repair: none`)";
            self.trail.notes.warnings.push(warning.into());
        }
        let verdicts = self.verdicts(expect, &outputs, vec![None; outputs.len()]).await?;
        Ok((outputs, verdicts))
    }

    async fn repaired(
        &mut self,
        expect: &Expect,
        repair: &Repair,
        first: &str,
    ) -> Result<(Vec<Value>, Vec<Verdict>), Exit> {
        let warned = self.trail.notes.warnings.len();
        let (mut turn, mut kept) = (1, None);
        let mut draft = self.draft(first).await?;
        let failure = loop {
            let last = turn >= repair.iterations;
            let malformed = |text: &str, problem: &str| {
                next_prompt(repair, first, text, &[self.structural(problem.to_owned())])
            };
            let (failure, prompt) = match draft {
                // The same request would be cut off again, whatever `structural` says.
                Err(Flaw::CutOff) => (Flaw::CutOff.failure(), format!("{first}\n\n{CUT_OFF}")),
                Err(ref flaw @ Flaw::NotJson { ref problem, ref text }) => {
                    (flaw.failure(), malformed(text, problem))
                }
                Ok(outputs) if is_empty(&outputs) => {
                    if self.task.action.on_empty == OnEmpty::Skip || (last && kept.is_none()) {
                        self.passed = false;
                        return Ok((outputs, Vec::new()));
                    }
                    let problem = "the reply is empty";
                    (Failure::new(problem), malformed(&quote(&outputs), problem))
                }
                Ok(outputs) => {
                    let shapes = outputs.iter().map(|output| {
                        let errors =
                            reply::mismatches(&self.wanted, slice::from_ref(output), false);
                        (!errors.is_empty()).then(|| self.structural(errors.join("; ")))
                    });
                    let shapes = shapes.collect();
                    let verdicts = self.verdicts(expect, &outputs, shapes).await?;
                    let Some(failure) = failure(&verdicts) else { return Ok((outputs, verdicts)) };
                    let hopeless = !verdicts.iter().any(Verdict::is_repairable);
                    let reply = quote(&outputs);
                    let view = &self.task.job.view;
                    let shown =
                        without_judge_secrets(self.task.action, view, first, &reply, &verdicts);
                    let prompt = next_prompt(repair, first, &reply, &shown);
                    kept = Some((outputs, verdicts));
                    if hopeless {
                        break failure;
                    }
                    (failure, prompt)
                }
            };
            if last {
                break failure;
            }
            self.trail.notes.warnings.truncate(warned);
            match unless_refused(self.draft(&prompt).await)? {
                Ok(next) => draft = next,
                Err(refused) => break refused,
            }
            turn += 1;
        };
        self.passed = false;
        if !expect.keeps_failing_output()
            && let Some((_, verdicts)) = &kept
            && let Some(verdict) = verdicts.iter().find(|verdict| !verdict.passed())
        {
            note_failed_verdict(verdict, self.trail);
        }
        Ok(exhaust(self.task.action, repair.on_exhausted, failure, kept)?)
    }

    /// One turn's reply.
    async fn draft(&mut self, prompt: &str) -> Result<Draft, Exit> {
        let action = self.task.action;
        if let Some(policy) = &action.checks.reprompt {
            return self.reprompted(policy, prompt).await.map(Ok);
        }
        let answer = self.ask(prompt.to_owned()).await?;
        Ok(reply::read(&self.wanted, &answer))
    }

    fn structural(&self, detail: String) -> Verdict {
        let schema = match &self.wanted {
            Reply::Json { schema } => schema.as_deref().map(|schema| schema.whole()),
            Reply::Text { .. } => None,
        };
        Verdict::structural(schema, detail)
    }

    /// Runs the rules on each output that has no verdict in `shapes` yet.
    async fn verdicts(
        &mut self,
        expect: &Expect,
        outputs: &[Value],
        shapes: Vec<Option<Verdict>>,
    ) -> Result<Vec<Verdict>, Exit> {
        let task = self.task;
        let (performer, action, job, slots) = (task.performer, task.action, &task.job, task.slots);
        let examiner = Examiner { performer, action, expect, job, slots, attempt: self.attempts };
        let sound = outputs.iter().zip(&shapes).filter(|(_, shape)| shape.is_none());
        let sound: Vec<_> = sound.map(|(output, _)| output).collect();
        let mut ruled = examiner.verdicts(&sound, self.trail).await?.into_iter();
        Ok(shapes.into_iter().filter_map(|shape| shape.or_else(|| ruled.next())).collect())
    }
}

fn quote(outputs: &[Value]) -> String {
    match outputs {
        [only] => pyjson::spaced(only),
        all => pyjson::spaced(all),
    }
}

fn next_prompt(repair: &Repair, first: &str, reply: &str, verdicts: &[Verdict]) -> String {
    let structural = verdicts.iter().all(|verdict| verdict.passed() || verdict.is_structural());
    let template = if structural { &repair.after_structure } else { &repair.after_rule };
    template.as_ref().map_or_else(|| first.to_owned(), |t| t.render(first, reply, verdicts))
}

/// `None` if no ruling fails the record.
fn failure(verdicts: &[Verdict]) -> Option<Failure> {
    let verdict =
        verdicts.iter().find(|verdict| verdict.outcomes.iter().any(Ruling::fails_record))?;
    let failed: Vec<_> = verdict.outcomes.iter().filter(|ruling| ruling.fails_record()).collect();
    if verdict.is_structural() {
        let details: Vec<_> = failed.iter().map(|ruling| ruling.detail.clone()).collect();
        return Some(reply::breaks_schema(&details));
    }
    Some(broken_rules("the reply", &failed))
}
