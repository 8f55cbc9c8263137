//! Implements `reprompt`: asks a model again, with feedback, until its reply parses and passes the
//! schema and the project's validation function.
//!
//! A model action with neither `reprompt` nor `expect` gets its schema check here too.

use agac_base::pyjson;
use agac_lang::checks::feedback::{CRITIQUE_PROMPT, RepromptFeedback, TRUNCATED_REPLY_PROMPT};
use agac_llm::{FinishReason, SlotProvider};
use agac_store::record::RecordFailure;
use agac_workflow::plan::{
    ExpectedReply, OnEmpty, OnExhausted, OnMismatch, PythonFunction, RepromptPolicy,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::leniency::{KEPT_FAILING_WARNING, KEPT_MISMATCH_WARNING, apply_on_exhausted};
use super::llm::ReplyLoop;
use super::outputs::is_empty_output;
use super::reply::{self, ExtraFields, ReplyParseError};
use super::task::{TaskExit, catch_permanent_failure};
use crate::workers::CallConvention;

/// What the Python worker reports for a validation function.
#[derive(Deserialize)]
struct ValidatorResult {
    passed: bool,
    /// The feedback for the model.
    message: String,
    /// The exception that the function raised, which counts as a failed validation.
    #[serde(rename = "raised")]
    exception: Option<String>,
}

/// Why a reply did not pass.
struct ReplyCheckError {
    /// How the record fails if no better reply follows.
    failure: RecordFailure,
    /// What the model is told. The list is empty if the reply was cut off.
    problems: Vec<String>,
}

impl From<ReplyParseError> for ReplyCheckError {
    fn from(error: ReplyParseError) -> Self {
        let failure = error.to_failure();
        let problems = match error {
            ReplyParseError::CutOff => Vec::new(),
            ReplyParseError::NotJson { problem, .. } => vec![problem],
        };
        Self { failure, problems }
    }
}

impl<S: SlotProvider> ReplyLoop<'_, S> {
    /// Returns the outputs of the first reply that passes, or else follows `on_exhausted`.
    pub(super) async fn ask_with_reprompt(
        &mut self,
        policy: &RepromptPolicy,
        first_prompt: &str,
    ) -> Result<Vec<Value>, TaskExit> {
        let mut attempt = 1;
        let mut last_parsed = None;
        let mut answer = self.request_reply(first_prompt.to_owned()).await?;
        let failure = loop {
            let is_last = attempt >= policy.max_attempts;
            let error = match reply::parse_outputs(&self.reply_format, &answer) {
                Ok(outputs) => {
                    let leaves_to_on_empty = is_empty_output(&outputs)
                        && (is_last || self.task.action.on_empty == OnEmpty::Skip);
                    if leaves_to_on_empty {
                        return self.accept_reply(policy, outputs);
                    }
                    let Some(error) = self.check_reply(policy, &outputs).await? else {
                        return self.accept_reply(policy, outputs);
                    };
                    last_parsed = Some(outputs);
                    error
                }
                Err(error) => error.into(),
            };
            if is_last {
                break error.failure;
            }
            let feedback =
                self.build_feedback(policy, attempt, &answer.text, &error.problems).await?;
            let next = self.request_reply(format!("{first_prompt}\n\n{feedback}")).await;
            match catch_permanent_failure(next)? {
                Ok(next) => answer = next,
                Err(call_failure) => break call_failure,
            }
            attempt += 1;
        };
        self.finish_without_passing(policy, failure, last_parsed)
    }

    fn accept_reply(
        &mut self,
        policy: &RepromptPolicy,
        outputs: Vec<Value>,
    ) -> Result<Vec<Value>, TaskExit> {
        self.passed_checks = !is_empty_output(&outputs);
        if self.passed_checks {
            self.unresolved_failure = None;
        }
        self.apply_mismatch_policy(policy, outputs)
    }

    /// Decides the result when no reply passed. `last_parsed` is the last reply that was parsed.
    fn finish_without_passing(
        &mut self,
        policy: &RepromptPolicy,
        failure: RecordFailure,
        last_parsed: Option<Vec<Value>>,
    ) -> Result<Vec<Value>, TaskExit> {
        self.passed_checks = false;
        let Some(on_exhausted) = policy.on_exhausted else { return Err(failure.into()) };
        let outputs = match last_parsed {
            // The failure is deferred, because `expect` may still get a better reply.
            Some(outputs) if on_exhausted == OnExhausted::Default => {
                self.unresolved_failure = Some(failure);
                outputs
            }
            last_parsed => {
                let action = self.task.action;
                let outputs = apply_on_exhausted(action, on_exhausted, failure, last_parsed)?;
                self.task_log.notes.warnings.push(KEPT_FAILING_WARNING.into());
                outputs
            }
        };
        self.apply_mismatch_policy(policy, outputs)
    }

    /// Runs the checks whose failure leads to another attempt. Returns `None` if they pass.
    async fn check_reply(
        &self,
        policy: &RepromptPolicy,
        outputs: &[Value],
    ) -> Result<Option<ReplyCheckError>, TaskExit> {
        let mut error = match &policy.validation {
            Some(function) => self.run_validator(function, outputs).await?,
            None => None,
        };
        let checks_schema = match policy.on_mismatch {
            OnMismatch::Reprompt => true,
            OnMismatch::RepromptIfValid => error.is_none(),
            OnMismatch::Reject | OnMismatch::Warn => false,
        };
        if checks_schema {
            let schema_errors = self.schema_errors(policy, outputs);
            if !schema_errors.is_empty() {
                let error = error.get_or_insert_with(|| ReplyCheckError {
                    failure: reply::schema_failure(&schema_errors),
                    problems: Vec::new(),
                });
                error.problems.extend(schema_errors);
            }
        }
        Ok(error)
    }

    fn schema_errors(&self, policy: &RepromptPolicy, outputs: &[Value]) -> Vec<String> {
        let extra_fields =
            if policy.strict { ExtraFields::Forbidden } else { ExtraFields::Allowed };
        reply::schema_errors(&self.reply_format, outputs, extra_fields)
    }

    /// Calls the project's validation function. Returns `None` if the reply passes.
    async fn run_validator(
        &self,
        function: &PythonFunction,
        outputs: &[Value],
    ) -> Result<Option<ReplyCheckError>, TaskExit> {
        let python = self.task.executor.python;
        let timeout = self.task.action.function_timeout();
        let returned =
            python.call(function, CallConvention::Validation, [outputs], timeout).await?;
        let ValidatorResult { passed, message, exception } = ValidatorResult::deserialize(returned)
            .map_err(|error| {
                RecordFailure::new(format!("the message of `{}` is not text", function.name))
                    .detail(error.to_string())
            })?;
        if passed {
            return Ok(None);
        }
        let failure = RecordFailure::new(format!("the reply fails `{}`", function.name))
            .detail(exception.unwrap_or_else(|| message.clone()));
        Ok(Some(ReplyCheckError { failure, problems: vec![message] }))
    }

    /// Applies `on_schema_mismatch` to the reply that the attempts ended with.
    fn apply_mismatch_policy(
        &mut self,
        policy: &RepromptPolicy,
        outputs: Vec<Value>,
    ) -> Result<Vec<Value>, TaskExit> {
        let is_checked_already =
            matches!(policy.on_mismatch, OnMismatch::Reprompt | OnMismatch::RepromptIfValid);
        if is_checked_already || is_empty_output(&outputs) {
            return Ok(outputs);
        }
        let errors = self.schema_errors(policy, &outputs);
        if !errors.is_empty() {
            if policy.on_mismatch == OnMismatch::Reject {
                return Err(reply::schema_failure(&errors).into());
            }
            self.task_log.notes.warnings.push(KEPT_MISMATCH_WARNING.into());
        }
        Ok(outputs)
    }

    /// Returns the text that follows the first prompt in the next attempt.
    async fn build_feedback(
        &mut self,
        policy: &RepromptPolicy,
        attempt: u32,
        reply: &str,
        problems: &[String],
    ) -> Result<String, TaskExit> {
        let was_cut_off = problems.is_empty();
        if was_cut_off {
            return Ok(TRUNCATED_REPLY_PROMPT.into());
        }
        let mut critique = None;
        if policy.critique_from_attempt.is_some_and(|first| attempt >= first) {
            let context = pyjson::to_spaced_json(&json!({"reply": reply, "problems": problems}));
            let answer = Box::pin(self.request_critique(CRITIQUE_PROMPT.into(), context)).await;
            // The feedback is useful even without a critique.
            if let Ok(answer) = catch_permanent_failure(answer)?
                && answer.finish == FinishReason::Complete
            {
                critique = Some(answer.text);
            }
        }
        let feedback = RepromptFeedback {
            reply,
            problems,
            critique: critique.as_deref(),
            reflect: policy.reflect,
            expects_json: matches!(self.reply_format, ExpectedReply::Json { .. }),
        };
        Ok(feedback.render())
    }
}
