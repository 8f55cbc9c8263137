//! A model action: render the prompt, and ask until a reply will do.

use super::agent::AgentConversation;
use super::journal::{CallPurpose, ModelCall};
use super::policy::action_leniency;
use super::{Executor, TaskExit, TaskLog, TaskRequest, is_empty_output, outcome_from_outputs};
use crate::event::Event;
use agac_base::pyjson;
use agac_lang::template::cache_point;
use agac_llm::{Attachment, FinishReason, ModelAnswer, ModelClient, RequestedFormat, SlotProvider};
use agac_store::record::{ModelOrigin, Outcome, RecordFailure, RepromptSummary};
use agac_workflow::plan::{Action, Checks, ExpectedReply, LlmAction, OnExhausted};

pub(super) struct LlmTask<'a, S> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) action: &'a Action,
    pub(super) llm: &'a LlmAction,
    pub(super) client: &'a ModelClient,
    pub(super) job: TaskRequest,
    pub(super) slots: &'a S,
}

/// The calls of one task, one after another.
pub(super) struct ReplyLoop<'a, S> {
    pub(super) task: &'a LlmTask<'a, S>,
    first_request: FirstRequest<'a>,
    pub(super) reply_format: ExpectedReply,
    pub(super) task_log: &'a mut TaskLog,
    /// How many replies have been asked for.
    pub(super) attempts: u32,
    /// False if the reply that is kept fails a check.
    pub(super) passed_checks: bool,
    /// What `reprompt` still found wrong with the latest reply. It fails the record, unless a later
    /// turn of `expect` gets a better one.
    pub(super) unresolved_failure: Option<RecordFailure>,
    /// An agent's, once it has begun.
    pub(super) conversation: Option<Box<AgentConversation>>,
}

/// The first question, which later ones build on.
#[derive(Clone, Copy)]
struct FirstRequest<'a> {
    prompt: &'a str,
    cache_points: &'a [usize],
    attachments: &'a [Attachment],
}

impl<S: SlotProvider> LlmTask<'_, S> {
    pub(super) async fn run(self, trail: &mut TaskLog) -> Result<Outcome, TaskExit> {
        let Self { action, llm, .. } = self;
        let attached = self.job.view.attachments.load(&llm.model).await?;
        let (mut first, wanted) = self.render_prompt_and_schema(trail).await?;
        let cache_points = &cache_point::extract_offsets(&mut first);
        if first.trim().is_empty() && !action.scope.sends_context {
            let failure = RecordFailure::new("the prompt is blank, so there is nothing to send");
            return Err(failure
                .hint("add an instruction, or a guard on the field that it prints")
                .into());
        }
        if llm.prompt_debug {
            (self.executor.events)(Event::Prompt { action: action.id, text: first.clone() });
        }
        trail.notes.sent_context = Some(action.scope.sends_context);
        trail.notes.origin = Some(ModelOrigin {
            model: llm.model.name.clone(),
            provider: llm.model.provider.clone(),
            fake: llm.model.vendor.is_fake(),
        });

        let opening = FirstRequest { prompt: &first, cache_points, attachments: &attached.files };
        let mut dialogue = ReplyLoop {
            task: &self,
            first_request: opening,
            reply_format: wanted,
            task_log: trail,
            attempts: 0,
            passed_checks: true,
            unresolved_failure: None,
            conversation: None,
        };
        let outputs = match &action.checks {
            // Boxed, so that an action with no rules does not carry their state.
            Checks { expect: Some(expect), .. } => {
                Box::pin(dialogue.ask_with_expect(expect, &first)).await
            }
            Checks { reprompt: Some(policy), .. } => {
                dialogue.ask_with_reprompt(policy, &first).await
            }
            _ => unreachable!("a model action with no `expect` is given a `reprompt`"),
        };
        let outputs = outputs.and_then(|outputs| match dialogue.unresolved_failure.take() {
            Some(failure) if !is_empty_output(&outputs) => {
                Err(failure.with_leniency(action_leniency(action)).into())
            }
            _ => Ok(outputs),
        });
        let (attempts, passed) = (dialogue.attempts, dialogue.passed_checks && outputs.is_ok());
        if attempts > 1 {
            trail.notes.reprompt = Some(RepromptSummary { attempts, passed });
        }
        Ok(outcome_from_outputs(action, outputs?))
    }
}

impl<S: SlotProvider> ReplyLoop<'_, S> {
    /// Asks for the action's own reply.
    pub(super) async fn request_reply(&mut self, prompt: String) -> Result<ModelAnswer, TaskExit> {
        self.attempts += 1;
        let LlmTask { executor: performer, action, llm, job, .. } = self.task;
        if let Some(agent) = llm.agent.as_ref().zip(performer.agent_resources_for(action)) {
            return Box::pin(self.ask_agent(agent, self.first_request.prompt, &prompt)).await;
        }
        let format = match &self.reply_format {
            ExpectedReply::Text { .. } => RequestedFormat::Text,
            ExpectedReply::Json { schema } => RequestedFormat::Json(schema.as_deref()),
        };
        let FirstRequest { prompt: first, cache_points, attachments } = self.first_request;
        let cache_points = if prompt.starts_with(first) { cache_points } else { &[] };
        let played = (job.view.mock.as_ref())
            .map(|cue| cue.next_reply((action, &llm.model), &self.reply_format, &job.view.context));
        let inquiry = ModelCall {
            mock_reply: played,
            format,
            attachments,
            cache_points,
            version_1_context: self.task.version_1_context(),
            ..new_model_call(self.task, prompt, self.attempts)
        };
        let answer = self
            .task
            .executor
            .call_cache
            .get_or_call(inquiry, self.task.slots, self.task_log)
            .await?;
        match &answer.finish {
            FinishReason::Refused(why) => {
                Err(RecordFailure::new("the model refused").detail(why).into())
            }
            FinishReason::Complete | FinishReason::CutOff => Ok(answer),
        }
    }

    /// Asks the same model for plain text about its latest reply, without showing it the record.
    pub(super) async fn request_critique(
        &mut self,
        prompt: String,
        context: String,
    ) -> Result<ModelAnswer, TaskExit> {
        let inquiry = new_model_call(self.task, prompt, self.attempts);
        let inquiry = ModelCall { context, purpose: CallPurpose::Repair, ..inquiry };
        self.task.executor.call_cache.get_or_call(inquiry, self.task.slots, self.task_log).await
    }
}

pub(super) fn new_model_call<'a, S>(
    task: &'a LlmTask<'a, S>,
    prompt: String,
    attempt: u32,
) -> ModelCall<'a> {
    let LlmTask { action, llm, client, job, .. } = task;
    ModelCall {
        action,
        model: &llm.model,
        client,
        owner: job.row,
        redo: job.redo,
        // Three voters stay three calls, and a reprompt never gets the bad answer back.
        sample_key: format!("{}/{}/{attempt}", job.guid, action.name),
        prompt,
        context: if action.scope.sends_context {
            pyjson::to_spaced_json(&job.view.context)
        } else {
            String::new()
        },
        version_1_context: None,
        format: RequestedFormat::Text,
        attachments: &[],
        cache_points: &[],
        mock_reply: None,
        chat: None,
        attempt,
        purpose: if attempt == 1 { CallPurpose::Main } else { CallPurpose::Repair },
    }
}

/// Sets apart a call that was refused for good, which the task may do without. An outage still
/// ends the task, so that it never decides a result.
pub(super) fn catch_permanent_failure<T>(
    result: Result<T, TaskExit>,
) -> Result<Result<T, RecordFailure>, TaskExit> {
    match result {
        Err(TaskExit::Outcome(Outcome::Failed(failure))) if !failure.exhausted => Ok(Err(failure)),
        other => other.map(Ok),
    }
}

/// What is left when no reply passed. `kept` is the last one that parsed.
pub(super) fn apply_on_exhausted<T>(
    action: &Action,
    policy: OnExhausted,
    failure: RecordFailure,
    kept: Option<T>,
) -> Result<T, RecordFailure> {
    let failure = failure.with_leniency(action_leniency(action));
    match policy {
        OnExhausted::Default => Err(failure),
        OnExhausted::ReturnLast => kept.ok_or(failure),
        OnExhausted::Fail => Err(RecordFailure { exhausted: true, ..failure }),
        OnExhausted::Raise => Err(RecordFailure { exhausted: true, fatal: true, ..failure }),
    }
}
