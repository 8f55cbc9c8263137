//! `expect` on a model action: ask until a reply meets the rules, and record how it fared.

use std::slice;

use serde_json::Value;

use super::examiner::{RuleChecker, attach_verdicts, failed_rules_failure, record_failed_verdict};
use super::judge_reasons::redact_judge_context;
use super::llm::{ReplyLoop, apply_on_exhausted, catch_permanent_failure};
use super::reply::{self, ReplyParseError};
use super::{TaskExit, is_empty_output};
use agac_base::pyjson;
use agac_lang::checks::feedback::TRUNCATED_REPLY_PROMPT;
use agac_lang::checks::{RuleOutcome, Verdict};
use agac_llm::SlotProvider;
use agac_store::record::RecordFailure;
use agac_workflow::plan::{Expectations, ExpectedReply, OnEmpty, RepairPolicy};

type ParsedReply = Result<Vec<Value>, ReplyParseError>;

impl<S: SlotProvider> ReplyLoop<'_, S> {
    pub(super) async fn ask_with_expect(
        &mut self,
        expect: &Expectations,
        first: &str,
    ) -> Result<Vec<Value>, TaskExit> {
        let (outputs, verdicts) = match &expect.repair {
            Some(repair) => self.ask_with_repair(expect, repair, first).await?,
            None => self.ask_without_repair(expect, first).await?,
        };
        self.passed_checks &= verdicts.iter().all(Verdict::passed);
        Ok(attach_verdicts(outputs, &verdicts, self.task_log))
    }

    async fn ask_without_repair(
        &mut self,
        expect: &Expectations,
        prompt: &str,
    ) -> Result<(Vec<Value>, Vec<Verdict>), TaskExit> {
        let outputs = self.request_parsed_reply(prompt).await?.map_err(|flaw| flaw.to_failure())?;
        if is_empty_output(&outputs) {
            return Ok((outputs, Vec::new()));
        }
        if !reply::schema_errors(&self.reply_format, &outputs, false).is_empty() {
            let warning = "a reply that breaks the schema was kept (`repair: none`)";
            self.task_log.notes.warnings.push(warning.into());
        }
        let verdicts = self.check_outputs(expect, &outputs, vec![None; outputs.len()]).await?;
        Ok((outputs, verdicts))
    }

    async fn ask_with_repair(
        &mut self,
        expect: &Expectations,
        repair: &RepairPolicy,
        first: &str,
    ) -> Result<(Vec<Value>, Vec<Verdict>), TaskExit> {
        let warned = self.task_log.notes.warnings.len();
        let (mut turn, mut kept) = (1, None);
        let mut draft = self.request_parsed_reply(first).await?;
        let failure = loop {
            let last = turn >= repair.max_iterations;
            let malformed = |text: &str, problem: &str| {
                repair_prompt(repair, first, text, &[self.structural_verdict(problem.to_owned())])
            };
            let (failure, prompt) = match draft {
                // The same request would be cut off again, whatever `structural` says.
                Err(ReplyParseError::CutOff) => (
                    ReplyParseError::CutOff.to_failure(),
                    format!("{first}\n\n{TRUNCATED_REPLY_PROMPT}"),
                ),
                Err(ref flaw @ ReplyParseError::NotJson { ref problem, ref text }) => {
                    (flaw.to_failure(), malformed(text, problem))
                }
                Ok(outputs) if is_empty_output(&outputs) => {
                    if self.task.action.on_empty == OnEmpty::Skip || (last && kept.is_none()) {
                        self.passed_checks = false;
                        return Ok((outputs, Vec::new()));
                    }
                    let problem = "the reply is empty";
                    (RecordFailure::new(problem), malformed(&outputs_as_json(&outputs), problem))
                }
                Ok(outputs) => {
                    let shapes = outputs.iter().map(|output| {
                        let errors = reply::schema_errors(
                            &self.reply_format,
                            slice::from_ref(output),
                            false,
                        );
                        (!errors.is_empty()).then(|| self.structural_verdict(errors.join("; ")))
                    });
                    let shapes = shapes.collect();
                    let verdicts = self.check_outputs(expect, &outputs, shapes).await?;
                    let Some(failure) = failure_from_verdicts(&verdicts) else {
                        return Ok((outputs, verdicts));
                    };
                    let hopeless = !verdicts.iter().any(Verdict::is_repairable);
                    let reply = outputs_as_json(&outputs);
                    let view = &self.task.job.view;
                    let shown =
                        redact_judge_context(self.task.action, view, first, &reply, &verdicts);
                    let prompt = repair_prompt(repair, first, &reply, &shown);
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
            self.task_log.notes.warnings.truncate(warned);
            match catch_permanent_failure(self.request_parsed_reply(&prompt).await)? {
                Ok(next) => draft = next,
                Err(refused) => break refused,
            }
            turn += 1;
        };
        self.passed_checks = false;
        if !expect.keeps_failing_output()
            && let Some((_, verdicts)) = &kept
            && let Some(verdict) = verdicts.iter().find(|verdict| !verdict.passed())
        {
            record_failed_verdict(verdict, self.task_log);
        }
        Ok(apply_on_exhausted(self.task.action, repair.on_exhausted, failure, kept)?)
    }

    /// One turn's reply.
    async fn request_parsed_reply(&mut self, prompt: &str) -> Result<ParsedReply, TaskExit> {
        let action = self.task.action;
        if let Some(policy) = &action.checks.reprompt {
            return self.ask_with_reprompt(policy, prompt).await.map(Ok);
        }
        let answer = self.request_reply(prompt.to_owned()).await?;
        Ok(reply::parse_outputs(&self.reply_format, &answer))
    }

    fn structural_verdict(&self, detail: String) -> Verdict {
        let schema = match &self.reply_format {
            ExpectedReply::Json { schema } => schema.as_deref().map(|schema| schema.json_schema()),
            ExpectedReply::Text { .. } => None,
        };
        Verdict::structural_failure(schema, detail)
    }

    /// Runs the rules on each output that has no verdict in `shapes` yet.
    async fn check_outputs(
        &mut self,
        expect: &Expectations,
        outputs: &[Value],
        shapes: Vec<Option<Verdict>>,
    ) -> Result<Vec<Verdict>, TaskExit> {
        let task = self.task;
        let (performer, action, job, slots) = (task.executor, task.action, &task.job, task.slots);
        let examiner =
            RuleChecker { executor: performer, action, expect, job, slots, attempt: self.attempts };
        let sound = outputs.iter().zip(&shapes).filter(|(_, shape)| shape.is_none());
        let sound: Vec<_> = sound.map(|(output, _)| output).collect();
        let mut ruled = examiner.check_outputs(&sound, self.task_log).await?.into_iter();
        Ok(shapes.into_iter().filter_map(|shape| shape.or_else(|| ruled.next())).collect())
    }
}

fn outputs_as_json(outputs: &[Value]) -> String {
    match outputs {
        [only] => pyjson::to_spaced_json(only),
        all => pyjson::to_spaced_json(all),
    }
}

fn repair_prompt(repair: &RepairPolicy, first: &str, reply: &str, verdicts: &[Verdict]) -> String {
    let structural = verdicts.iter().all(|verdict| verdict.passed() || verdict.is_structural());
    let template =
        if structural { &repair.structure_failure_prompt } else { &repair.rule_failure_prompt };
    template.as_ref().map_or_else(|| first.to_owned(), |t| t.render(first, reply, verdicts))
}

/// `None` if no ruling fails the record.
fn failure_from_verdicts(verdicts: &[Verdict]) -> Option<RecordFailure> {
    let verdict =
        verdicts.iter().find(|verdict| verdict.outcomes.iter().any(RuleOutcome::fails_record))?;
    let failed: Vec<_> = verdict.outcomes.iter().filter(|ruling| ruling.fails_record()).collect();
    if verdict.is_structural() {
        let details: Vec<_> = failed.iter().map(|ruling| ruling.detail.clone()).collect();
        return Some(reply::schema_failure(&details));
    }
    Some(failed_rules_failure("the reply", &failed))
}
