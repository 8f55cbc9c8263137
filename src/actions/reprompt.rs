//! `reprompt`, and the schema check of an action that has no block: ask until a reply will do.

use serde::Deserialize;
use serde_json::{Value, json};

use super::llm::{Dialogue, exhaust, unless_refused};
use super::reply::{self, Flaw};
use super::{Exit, is_empty};
use crate::checks::feedback::{CRITIC, CUT_OFF, Correction};
use crate::plan::{Function, OnEmpty, OnExhausted, OnMismatch, Reply, Reprompt};
use crate::pyjson;
use crate::record::Failure;
use crate::vendors::{Finish, Slots};
use crate::workers::Convention;

// Stored tasks are recognized by these warnings, so they must not change.
pub(super) const KEPT_FAILING: &str =
    "a reply that still fails its checks was kept (`on_exhausted: return_last`)";
pub(super) const KEPT_MISMATCH: &str =
    "a reply that breaks the schema was kept (`on_schema_mismatch: warn`)";

#[derive(Deserialize)]
struct Validated {
    passed: bool,
    message: String,
    /// An exception that counts as false.
    raised: Option<String>,
}

/// A reply that will not do.
struct Refusal {
    failure: Failure,
    /// For the model. There are none if the reply was cut off.
    problems: Vec<String>,
}

impl<S: Slots> Dialogue<'_, S> {
    pub(super) async fn reprompted(
        &mut self,
        policy: &Reprompt,
        first: &str,
    ) -> Result<Vec<Value>, Exit> {
        let (mut attempt, mut kept) = (1, None);
        let mut answer = self.ask(first.to_owned()).await?;
        let failure = loop {
            let last = attempt >= policy.attempts;
            let Refusal { failure, problems } = match reply::read(&self.wanted, &answer) {
                Ok(outputs) => {
                    let excused =
                        is_empty(&outputs) && (last || self.task.action.on_empty == OnEmpty::Skip);
                    let refusal = if excused { None } else { self.vet(policy, &outputs).await? };
                    let Some(refusal) = refusal else {
                        self.passed = !is_empty(&outputs);
                        if self.passed {
                            self.unresolved = None;
                        }
                        return self.keep(policy, outputs);
                    };
                    kept = Some(outputs);
                    refusal
                }
                Err(flaw) => Refusal {
                    failure: flaw.failure(),
                    problems: match flaw {
                        Flaw::CutOff => Vec::new(),
                        Flaw::NotJson { problem, .. } => vec![problem],
                    },
                },
            };
            if last {
                break failure;
            }
            let feedback = self.feedback(policy, attempt, &answer.text, &problems).await?;
            match unless_refused(self.ask(format!("{first}\n\n{feedback}")).await)? {
                Ok(next) => answer = next,
                Err(refused) => break refused,
            }
            attempt += 1;
        };
        self.passed = false;
        let Some(on_exhausted) = policy.on_exhausted else { return Err(failure.into()) };
        let outputs = match kept {
            Some(outputs) if on_exhausted == OnExhausted::Default => {
                self.unresolved = Some(failure);
                outputs
            }
            kept => {
                let outputs = exhaust(self.task.action, on_exhausted, failure, kept)?;
                self.trail.notes.warnings.push(KEPT_FAILING.into());
                outputs
            }
        };
        self.keep(policy, outputs)
    }

    async fn vet(&self, policy: &Reprompt, outputs: &[Value]) -> Result<Option<Refusal>, Exit> {
        let mut refusal = match &policy.validation {
            Some(function) => self.validate(function, outputs).await?,
            None => None,
        };
        if policy.on_mismatch == OnMismatch::Reprompt
            || policy.on_mismatch == OnMismatch::RepromptIfValid && refusal.is_none()
        {
            let errors = reply::mismatches(&self.wanted, outputs, policy.strict);
            if !errors.is_empty() {
                let failure = reply::breaks_schema(&errors);
                refusal
                    .get_or_insert(Refusal { failure, problems: Vec::new() })
                    .problems
                    .extend(errors);
            }
        }
        Ok(refusal)
    }

    async fn validate(
        &self,
        function: &Function,
        outputs: &[Value],
    ) -> Result<Option<Refusal>, Exit> {
        let (python, limit) = (self.task.performer.python, self.task.action.function_limit());
        let result = python.call(function, Convention::Validation, [outputs], limit).await?;
        let Validated { passed, message, raised } =
            Validated::deserialize(result).map_err(|error| {
                Failure::new(format!("the message of `{}` is not text", function.name))
                    .detail(error.to_string())
            })?;
        let failure = Failure::new(format!("the reply fails `{}`", function.name))
            .detail(raised.unwrap_or_else(|| message.clone()));
        Ok((!passed).then(|| Refusal { failure, problems: vec![message] }))
    }

    /// Applies `on_schema_mismatch` to the reply that the attempts ended with.
    fn keep(&mut self, policy: &Reprompt, outputs: Vec<Value>) -> Result<Vec<Value>, Exit> {
        if matches!(policy.on_mismatch, OnMismatch::Reprompt | OnMismatch::RepromptIfValid)
            || is_empty(&outputs)
        {
            return Ok(outputs);
        }
        let errors = reply::mismatches(&self.wanted, &outputs, policy.strict);
        if !errors.is_empty() {
            if policy.on_mismatch == OnMismatch::Reject {
                return Err(reply::breaks_schema(&errors).into());
            }
            self.trail.notes.warnings.push(KEPT_MISMATCH.into());
        }
        Ok(outputs)
    }

    async fn feedback(
        &mut self,
        policy: &Reprompt,
        attempt: u32,
        reply: &str,
        problems: &[String],
    ) -> Result<String, Exit> {
        if problems.is_empty() {
            return Ok(CUT_OFF.into());
        }
        let mut critique = None;
        if policy.critique_from.is_some_and(|from| attempt >= from) {
            let context = pyjson::spaced(&json!({"reply": reply, "problems": problems}));
            let answer = Box::pin(self.aside(CRITIC.into(), context)).await;
            // The feedback is of use without it.
            let answer = unless_refused(answer)?.ok().filter(|a| a.finish == Finish::Complete);
            critique = answer.map(|answer| answer.text);
        }
        let json = matches!(self.wanted, Reply::Json { .. });
        let (critique, reflect) = (critique.as_deref(), policy.reflect);
        Ok(Correction { reply, problems, critique, reflect, json }.text())
    }
}
