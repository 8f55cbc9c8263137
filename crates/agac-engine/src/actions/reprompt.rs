//! `reprompt`, and the schema check of an action that has no block: ask until a reply will do.

use serde::Deserialize;
use serde_json::{Value, json};

use super::llm::{ReplyLoop, apply_on_exhausted, catch_permanent_failure};
use super::reply::{self, ReplyParseError};
use super::{TaskExit, is_empty_output};
use crate::workers::CallConvention;
use agac_base::pyjson;
use agac_lang::checks::feedback::{CRITIQUE_PROMPT, RepromptFeedback, TRUNCATED_REPLY_PROMPT};
use agac_llm::{FinishReason, SlotProvider};
use agac_store::record::RecordFailure;
use agac_workflow::plan::{
    ExpectedReply, OnEmpty, OnExhausted, OnMismatch, PythonFunction, RepromptPolicy,
};

// Stored tasks are recognized by these warnings, so they must not change.
pub(super) const KEPT_FAILING_WARNING: &str =
    "a reply that still fails its checks was kept (`on_exhausted: return_last`)";
pub(super) const KEPT_MISMATCH_WARNING: &str =
    "a reply that breaks the schema was kept (`on_schema_mismatch: warn`)";

#[derive(Deserialize)]
struct ValidatorResult {
    passed: bool,
    message: String,
    /// An exception that counts as false.
    #[serde(rename = "raised")]
    exception: Option<String>,
}

/// A reply that will not do.
struct ReplyCheckError {
    failure: RecordFailure,
    /// For the model. There are none if the reply was cut off.
    problems: Vec<String>,
}

impl<S: SlotProvider> ReplyLoop<'_, S> {
    pub(super) async fn ask_with_reprompt(
        &mut self,
        policy: &RepromptPolicy,
        first: &str,
    ) -> Result<Vec<Value>, TaskExit> {
        let (mut attempt, mut kept) = (1, None);
        let mut answer = self.request_reply(first.to_owned()).await?;
        let failure = loop {
            let last = attempt >= policy.max_attempts;
            let ReplyCheckError { failure, problems } =
                match reply::parse_outputs(&self.reply_format, &answer) {
                    Ok(outputs) => {
                        let excused = is_empty_output(&outputs)
                            && (last || self.task.action.on_empty == OnEmpty::Skip);
                        let refusal =
                            if excused { None } else { self.check_reply(policy, &outputs).await? };
                        let Some(refusal) = refusal else {
                            self.passed_checks = !is_empty_output(&outputs);
                            if self.passed_checks {
                                self.unresolved_failure = None;
                            }
                            return self.apply_mismatch_policy(policy, outputs);
                        };
                        kept = Some(outputs);
                        refusal
                    }
                    Err(flaw) => ReplyCheckError {
                        failure: flaw.to_failure(),
                        problems: match flaw {
                            ReplyParseError::CutOff => Vec::new(),
                            ReplyParseError::NotJson { problem, .. } => vec![problem],
                        },
                    },
                };
            if last {
                break failure;
            }
            let feedback = self.build_feedback(policy, attempt, &answer.text, &problems).await?;
            match catch_permanent_failure(
                self.request_reply(format!("{first}\n\n{feedback}")).await,
            )? {
                Ok(next) => answer = next,
                Err(refused) => break refused,
            }
            attempt += 1;
        };
        self.passed_checks = false;
        let Some(on_exhausted) = policy.on_exhausted else { return Err(failure.into()) };
        let outputs = match kept {
            Some(outputs) if on_exhausted == OnExhausted::Default => {
                self.unresolved_failure = Some(failure);
                outputs
            }
            kept => {
                let outputs = apply_on_exhausted(self.task.action, on_exhausted, failure, kept)?;
                self.task_log.notes.warnings.push(KEPT_FAILING_WARNING.into());
                outputs
            }
        };
        self.apply_mismatch_policy(policy, outputs)
    }

    async fn check_reply(
        &self,
        policy: &RepromptPolicy,
        outputs: &[Value],
    ) -> Result<Option<ReplyCheckError>, TaskExit> {
        let mut refusal = match &policy.validation {
            Some(function) => self.run_validator(function, outputs).await?,
            None => None,
        };
        if policy.on_mismatch == OnMismatch::Reprompt
            || policy.on_mismatch == OnMismatch::RepromptIfValid && refusal.is_none()
        {
            let errors = reply::schema_errors(&self.reply_format, outputs, policy.strict);
            if !errors.is_empty() {
                let failure = reply::schema_failure(&errors);
                refusal
                    .get_or_insert(ReplyCheckError { failure, problems: Vec::new() })
                    .problems
                    .extend(errors);
            }
        }
        Ok(refusal)
    }

    async fn run_validator(
        &self,
        function: &PythonFunction,
        outputs: &[Value],
    ) -> Result<Option<ReplyCheckError>, TaskExit> {
        let (python, limit) = (self.task.executor.python, self.task.action.function_timeout());
        let result = python.call(function, CallConvention::Validation, [outputs], limit).await?;
        let ValidatorResult { passed, message, exception: raised } =
            ValidatorResult::deserialize(result).map_err(|error| {
                RecordFailure::new(format!("the message of `{}` is not text", function.name))
                    .detail(error.to_string())
            })?;
        let failure = RecordFailure::new(format!("the reply fails `{}`", function.name))
            .detail(raised.unwrap_or_else(|| message.clone()));
        Ok((!passed).then(|| ReplyCheckError { failure, problems: vec![message] }))
    }

    /// Applies `on_schema_mismatch` to the reply that the attempts ended with.
    fn apply_mismatch_policy(
        &mut self,
        policy: &RepromptPolicy,
        outputs: Vec<Value>,
    ) -> Result<Vec<Value>, TaskExit> {
        if matches!(policy.on_mismatch, OnMismatch::Reprompt | OnMismatch::RepromptIfValid)
            || is_empty_output(&outputs)
        {
            return Ok(outputs);
        }
        let errors = reply::schema_errors(&self.reply_format, &outputs, policy.strict);
        if !errors.is_empty() {
            if policy.on_mismatch == OnMismatch::Reject {
                return Err(reply::schema_failure(&errors).into());
            }
            self.task_log.notes.warnings.push(KEPT_MISMATCH_WARNING.into());
        }
        Ok(outputs)
    }

    async fn build_feedback(
        &mut self,
        policy: &RepromptPolicy,
        attempt: u32,
        reply: &str,
        problems: &[String],
    ) -> Result<String, TaskExit> {
        if problems.is_empty() {
            return Ok(TRUNCATED_REPLY_PROMPT.into());
        }
        let mut critique = None;
        if policy.critique_from_attempt.is_some_and(|from| attempt >= from) {
            let context = pyjson::to_spaced_json(&json!({"reply": reply, "problems": problems}));
            let answer = Box::pin(self.request_critique(CRITIQUE_PROMPT.into(), context)).await;
            // The feedback is of use without it.
            let answer = catch_permanent_failure(answer)?
                .ok()
                .filter(|a| a.finish == FinishReason::Complete);
            critique = answer.map(|answer| answer.text);
        }
        let json = matches!(self.reply_format, ExpectedReply::Json { .. });
        let (critique, reflect) = (critique.as_deref(), policy.reflect);
        Ok(RepromptFeedback { reply, problems, critique, reflect, expects_json: json }.render())
    }
}
