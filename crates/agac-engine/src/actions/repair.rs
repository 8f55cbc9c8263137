//! Implements `expect` on a model action: checks each reply against the rules and, if `repair`
//! allows it, asks the model to correct a reply that fails. The verdicts go into the outputs.

use std::slice;

use agac_base::pyjson;
use agac_lang::checks::feedback::TRUNCATED_REPLY_PROMPT;
use agac_lang::checks::{RuleOutcome, Verdict};
use agac_llm::SlotProvider;
use agac_store::record::RecordFailure;
use agac_workflow::plan::{Expectations, ExpectedReply, OnEmpty, RepairPolicy};
use serde_json::Value;

use super::judge_redaction::redact_judge_context;
use super::leniency::apply_on_exhausted;
use super::llm::ReplyLoop;
use super::llm_task::LlmTask;
use super::outputs::is_empty_output;
use super::reply::{self, ExtraFields, ReplyParseError};
use super::rule_checker::{
    RuleChecker, attach_verdicts, failed_rules_failure, record_failed_verdict,
};
use super::task::{TaskExit, catch_permanent_failure};

type ParsedReply = Result<Vec<Value>, ReplyParseError>;

/// The outputs of one reply, with a verdict for each. An empty reply has no verdicts.
struct CheckedReply {
    outputs: Vec<Value>,
    verdicts: Vec<Verdict>,
}

/// A reply that did not pass.
struct RejectedReply {
    /// How the record fails if no better reply follows.
    failure: RecordFailure,
    /// The prompt that asks for a better reply.
    repair_prompt: String,
}

impl<S: SlotProvider> ReplyLoop<'_, S> {
    /// Returns the outputs to keep, each with its verdict inside it.
    pub(super) async fn ask_with_expect(
        &mut self,
        expect: &Expectations,
        prompt: &str,
    ) -> Result<Vec<Value>, TaskExit> {
        let CheckedReply { outputs, verdicts } = match &expect.repair {
            Some(repair) => self.ask_with_repair(expect, repair, prompt).await?,
            None => self.ask_without_repair(expect, prompt).await?,
        };
        self.passed_checks &= verdicts.iter().all(Verdict::passed);
        Ok(attach_verdicts(outputs, &verdicts, self.task_log))
    }

    async fn ask_without_repair(
        &mut self,
        expect: &Expectations,
        prompt: &str,
    ) -> Result<CheckedReply, TaskExit> {
        let outputs =
            self.request_parsed_reply(prompt).await?.map_err(|error| error.to_failure())?;
        if is_empty_output(&outputs) {
            return Ok(CheckedReply { outputs, verdicts: Vec::new() });
        }
        if !reply::schema_errors(&self.reply_format, &outputs, ExtraFields::Allowed).is_empty() {
            let warning = "a reply that breaks the schema was kept (`repair: none`)";
            self.task_log.notes.warnings.push(warning.into());
        }
        let verdicts = self.check_rules(expect, &outputs, vec![None; outputs.len()]).await?;
        Ok(CheckedReply { outputs, verdicts })
    }

    async fn ask_with_repair(
        &mut self,
        expect: &Expectations,
        repair: &RepairPolicy,
        first_prompt: &str,
    ) -> Result<CheckedReply, TaskExit> {
        let action = self.task.action;
        let earlier_warning_count = self.task_log.notes.warnings.len();
        let mut iteration = 1;
        let mut last_checked = None;
        let mut parsed = self.request_parsed_reply(first_prompt).await?;
        let failure = loop {
            let is_last = iteration >= repair.max_iterations;
            let rejected = match parsed {
                Err(error) => self.reject_unparsed(repair, first_prompt, &error),
                Ok(outputs) if is_empty_output(&outputs) => {
                    if action.on_empty == OnEmpty::Skip || (is_last && last_checked.is_none()) {
                        self.passed_checks = false;
                        return Ok(CheckedReply { outputs, verdicts: Vec::new() });
                    }
                    self.reject_empty(repair, first_prompt, &outputs)
                }
                Ok(outputs) => {
                    let checked = self.check_schema_and_rules(expect, outputs).await?;
                    let Some(rejected) = self.reject_if_failing(repair, first_prompt, &checked)
                    else {
                        return Ok(checked);
                    };
                    let is_repairable = checked.verdicts.iter().any(Verdict::is_repairable);
                    last_checked = Some(checked);
                    if !is_repairable {
                        break rejected.failure;
                    }
                    rejected
                }
            };
            if is_last {
                break rejected.failure;
            }
            // The warnings about this reply do not apply to the one that replaces it.
            self.task_log.notes.warnings.truncate(earlier_warning_count);
            let next = self.request_parsed_reply(&rejected.repair_prompt).await;
            match catch_permanent_failure(next)? {
                Ok(next) => parsed = next,
                Err(call_failure) => break call_failure,
            }
            iteration += 1;
        };
        self.passed_checks = false;
        if !expect.keeps_failing_output()
            && let Some(checked) = &last_checked
            && let Some(verdict) = checked.verdicts.iter().find(|verdict| !verdict.passed())
        {
            record_failed_verdict(verdict, self.task_log);
        }
        Ok(apply_on_exhausted(action, repair.on_exhausted, failure, last_checked)?)
    }

    fn reject_unparsed(
        &self,
        repair: &RepairPolicy,
        first_prompt: &str,
        error: &ReplyParseError,
    ) -> RejectedReply {
        let repair_prompt = match error {
            // The same request would be cut off again, so this prompt is used whatever the repair
            // policy says.
            ReplyParseError::CutOff => format!("{first_prompt}\n\n{TRUNCATED_REPLY_PROMPT}"),
            ReplyParseError::NotJson { problem, text } => {
                let verdicts = [self.structural_verdict(problem.clone())];
                build_repair_prompt(repair, first_prompt, text, &verdicts)
            }
        };
        RejectedReply { failure: error.to_failure(), repair_prompt }
    }

    fn reject_empty(
        &self,
        repair: &RepairPolicy,
        first_prompt: &str,
        outputs: &[Value],
    ) -> RejectedReply {
        let problem = "the reply is empty";
        let reply = outputs_as_json(outputs);
        let verdicts = [self.structural_verdict(problem.into())];
        RejectedReply {
            failure: RecordFailure::new(problem),
            repair_prompt: build_repair_prompt(repair, first_prompt, &reply, &verdicts),
        }
    }

    /// Returns `None` if no verdict fails the record.
    fn reject_if_failing(
        &self,
        repair: &RepairPolicy,
        first_prompt: &str,
        checked: &CheckedReply,
    ) -> Option<RejectedReply> {
        let failure = failure_from_verdicts(&checked.verdicts)?;
        let LlmTask { action, request, .. } = self.task;
        let reply = outputs_as_json(&checked.outputs);
        let verdicts =
            redact_judge_context(action, &request.view, first_prompt, &reply, &checked.verdicts);
        let repair_prompt = build_repair_prompt(repair, first_prompt, &reply, &verdicts);
        Some(RejectedReply { failure, repair_prompt })
    }

    /// Gets the reply for one iteration, through the `reprompt` loop if the action has that too.
    async fn request_parsed_reply(&mut self, prompt: &str) -> Result<ParsedReply, TaskExit> {
        let action = self.task.action;
        if let Some(policy) = &action.checks.reprompt {
            return self.ask_with_reprompt(policy, prompt).await.map(Ok);
        }
        let answer = self.request_reply(prompt.to_owned()).await?;
        Ok(reply::parse_outputs(&self.reply_format, &answer))
    }

    /// Returns the verdict on a reply that has the wrong shape, so that no rule can be run on it.
    fn structural_verdict(&self, detail: String) -> Verdict {
        let schema = match &self.reply_format {
            ExpectedReply::Json { schema } => schema.as_deref().map(|schema| schema.json_schema()),
            ExpectedReply::Text { .. } => None,
        };
        Verdict::structural_failure(schema, detail)
    }

    /// Checks each output against the schema and, if it meets that, against the rules.
    async fn check_schema_and_rules(
        &mut self,
        expect: &Expectations,
        outputs: Vec<Value>,
    ) -> Result<CheckedReply, TaskExit> {
        let schema_verdict = |output| {
            let output = slice::from_ref(output);
            let errors = reply::schema_errors(&self.reply_format, output, ExtraFields::Allowed);
            if errors.is_empty() { None } else { Some(self.structural_verdict(errors.join("; "))) }
        };
        let schema_verdicts = outputs.iter().map(schema_verdict).collect();
        let verdicts = self.check_rules(expect, &outputs, schema_verdicts).await?;
        Ok(CheckedReply { outputs, verdicts })
    }

    /// Returns a verdict for each output: the one in `schema_verdicts`, or else that of the rules.
    async fn check_rules(
        &mut self,
        expect: &Expectations,
        outputs: &[Value],
        schema_verdicts: Vec<Option<Verdict>>,
    ) -> Result<Vec<Verdict>, TaskExit> {
        let LlmTask { executor, action, request, slots, .. } = self.task;
        let checker = RuleChecker {
            executor,
            action,
            expect,
            request,
            slots: *slots,
            attempt: self.attempts,
        };
        let mut well_formed = Vec::new();
        for (output, schema_verdict) in outputs.iter().zip(&schema_verdicts) {
            if schema_verdict.is_none() {
                well_formed.push(output);
            }
        }
        let mut rule_verdicts =
            checker.check_outputs(&well_formed, self.task_log).await?.into_iter();
        Ok(schema_verdicts
            .into_iter()
            .filter_map(|schema_verdict| schema_verdict.or_else(|| rule_verdicts.next()))
            .collect())
    }
}

fn outputs_as_json(outputs: &[Value]) -> String {
    match outputs {
        [only] => pyjson::to_spaced_json(only),
        all => pyjson::to_spaced_json(all),
    }
}

/// Renders the policy's template for this kind of failure. Without a template, the first prompt is
/// repeated.
fn build_repair_prompt(
    repair: &RepairPolicy,
    first_prompt: &str,
    reply: &str,
    verdicts: &[Verdict],
) -> String {
    let is_structural = verdicts.iter().all(|verdict| verdict.passed() || verdict.is_structural());
    let template =
        if is_structural { &repair.structure_failure_prompt } else { &repair.rule_failure_prompt };
    match template {
        Some(template) => template.render(first_prompt, reply, verdicts),
        None => first_prompt.to_owned(),
    }
}

/// Returns the record's failure for the first verdict that fails it, if one does.
fn failure_from_verdicts(verdicts: &[Verdict]) -> Option<RecordFailure> {
    let verdict =
        verdicts.iter().find(|verdict| verdict.outcomes.iter().any(RuleOutcome::fails_record))?;
    let failed: Vec<_> = verdict.outcomes.iter().filter(|outcome| outcome.fails_record()).collect();
    if verdict.is_structural() {
        let details: Vec<_> = failed.iter().map(|outcome| outcome.detail.clone()).collect();
        return Some(reply::schema_failure(&details));
    }
    Some(failed_rules_failure("the reply", &failed))
}
