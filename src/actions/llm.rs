//! A model action: render the prompt, and ask until a reply will do.

use super::agent::Conversation;
use super::journal::{Inquiry, Purpose};
use super::policy::leniency;
use super::{Exit, Job, Performer, Trail, conclude, is_empty};
use crate::event::Event;
use crate::plan::{Action, Checks, Llm, OnExhausted, Reply};
use crate::pyjson;
use crate::record::{Failure, Origin, Outcome, Recovery};
use crate::template::cache_point;
use crate::vendors::{Answer, Attachment, Client, Finish, Format, Slots};

pub(super) struct Task<'a, S> {
    pub(super) performer: &'a Performer<'a>,
    pub(super) action: &'a Action,
    pub(super) llm: &'a Llm,
    pub(super) client: &'a Client,
    pub(super) job: Job,
    pub(super) slots: &'a S,
}

/// The calls of one task, one after another.
pub(super) struct Dialogue<'a, S> {
    pub(super) task: &'a Task<'a, S>,
    opening: Opening<'a>,
    pub(super) wanted: Reply,
    pub(super) trail: &'a mut Trail,
    /// How many replies have been asked for.
    pub(super) attempts: u32,
    /// False if the reply that is kept fails a check.
    pub(super) passed: bool,
    /// What `reprompt` still found wrong with the latest reply. It fails the record, unless a later
    /// turn of `expect` gets a better one.
    pub(super) unresolved: Option<Failure>,
    /// An agent's, once it has begun.
    pub(super) conversation: Option<Box<Conversation>>,
}

/// The first question, which later ones build on.
#[derive(Clone, Copy)]
struct Opening<'a> {
    prompt: &'a str,
    cache_points: &'a [usize],
    attachments: &'a [Attachment],
}

impl<S: Slots> Task<'_, S> {
    pub(super) async fn run(self, trail: &mut Trail) -> Result<Outcome, Exit> {
        let Self { action, llm, .. } = self;
        let attached = self.job.view.attached.load(&llm.model).await?;
        let (mut first, wanted) = self.prepare(trail).await?;
        let cache_points = &cache_point::take(&mut first);
        if first.trim().is_empty() && !action.scope.sends_context {
            let failure = Failure::new("the prompt is blank, so there is nothing to send");
            return Err(failure
                .hint("add an instruction, or a guard on the field that it prints")
                .into());
        }
        if llm.prompt_debug {
            (self.performer.events)(Event::Prompt { action: action.id, text: first.clone() });
        }
        trail.notes.sent_context = Some(action.scope.sends_context);
        trail.notes.origin = Some(Origin {
            model: llm.model.name.clone(),
            provider: llm.model.provider.clone(),
            fake: llm.model.vendor.is_fake(),
        });

        let opening = Opening { prompt: &first, cache_points, attachments: &attached.files };
        let mut dialogue = Dialogue {
            task: &self,
            opening,
            wanted,
            trail,
            attempts: 0,
            passed: true,
            unresolved: None,
            conversation: None,
        };
        let outputs = match &action.checks {
            // Boxed, so that an action with no rules does not carry their state.
            Checks { expect: Some(expect), .. } => {
                Box::pin(dialogue.examined(expect, &first)).await
            }
            Checks { reprompt: Some(policy), .. } => dialogue.reprompted(policy, &first).await,
            _ => unreachable!("a model action with no `expect` is given a `reprompt`"),
        };
        let outputs = outputs.and_then(|outputs| match dialogue.unresolved.take() {
            Some(failure) if !is_empty(&outputs) => Err(failure.under(leniency(action)).into()),
            _ => Ok(outputs),
        });
        let (attempts, passed) = (dialogue.attempts, dialogue.passed && outputs.is_ok());
        if attempts > 1 {
            trail.notes.reprompt = Some(Recovery { attempts, passed });
        }
        Ok(conclude(action, outputs?))
    }
}

impl<S: Slots> Dialogue<'_, S> {
    /// Asks for the action's own reply.
    pub(super) async fn ask(&mut self, prompt: String) -> Result<Answer, Exit> {
        self.attempts += 1;
        let Task { performer, action, llm, job, .. } = self.task;
        if let Some(agent) = llm.agent.as_ref().zip(performer.crew(action)) {
            return Box::pin(self.converse(agent, self.opening.prompt, &prompt)).await;
        }
        let format = match &self.wanted {
            Reply::Text { .. } => Format::Text,
            Reply::Json { schema } => Format::Json(schema.as_deref()),
        };
        let Opening { prompt: first, cache_points, attachments } = self.opening;
        let cache_points = if prompt.starts_with(first) { cache_points } else { &[] };
        let played = (job.view.cue.as_ref())
            .map(|cue| cue.play((action, &llm.model), &self.wanted, &job.view.context));
        let inquiry = Inquiry {
            played,
            format,
            attachments,
            cache_points,
            version_1_context: self.task.version_1_context(),
            ..inquiry(self.task, prompt, self.attempts)
        };
        let answer = self.task.performer.journal.ask(inquiry, self.task.slots, self.trail).await?;
        match &answer.finish {
            Finish::Refused(why) => Err(Failure::new("the model refused").detail(why).into()),
            Finish::Complete | Finish::CutOff => Ok(answer),
        }
    }

    /// Asks the same model for plain text about its latest reply, without showing it the record.
    pub(super) async fn aside(&mut self, prompt: String, context: String) -> Result<Answer, Exit> {
        let inquiry = inquiry(self.task, prompt, self.attempts);
        let inquiry = Inquiry { context, purpose: Purpose::Repair, ..inquiry };
        self.task.performer.journal.ask(inquiry, self.task.slots, self.trail).await
    }
}

pub(super) fn inquiry<'a, S>(task: &'a Task<'a, S>, prompt: String, attempt: u32) -> Inquiry<'a> {
    let Task { action, llm, client, job, .. } = task;
    Inquiry {
        action,
        model: &llm.model,
        client,
        owner: job.row,
        redo: job.redo,
        // Three voters stay three calls, and a reprompt never gets the bad answer back.
        sample: format!("{}/{}/{attempt}", job.guid, action.name),
        prompt,
        context: if action.scope.sends_context {
            pyjson::spaced(&job.view.context)
        } else {
            String::new()
        },
        version_1_context: None,
        format: Format::Text,
        attachments: &[],
        cache_points: &[],
        played: None,
        talk: None,
        attempt,
        purpose: if attempt == 1 { Purpose::Main } else { Purpose::Repair },
    }
}

/// Sets apart a call that was refused for good, which the task may do without. An outage still
/// ends the task, so that it never decides a result.
pub(super) fn unless_refused<T>(result: Result<T, Exit>) -> Result<Result<T, Failure>, Exit> {
    match result {
        Err(Exit::With(Outcome::Failed(failure))) if !failure.exhausted => Ok(Err(failure)),
        other => other.map(Ok),
    }
}

/// What is left when no reply passed. `kept` is the last one that parsed.
pub(super) fn exhaust<T>(
    action: &Action,
    policy: OnExhausted,
    failure: Failure,
    kept: Option<T>,
) -> Result<T, Failure> {
    let failure = failure.under(leniency(action));
    match policy {
        OnExhausted::Default => Err(failure),
        OnExhausted::ReturnLast => kept.ok_or(failure),
        OnExhausted::Fail => Err(Failure { exhausted: true, ..failure }),
        OnExhausted::Raise => Err(Failure { exhausted: true, fatal: true, ..failure }),
    }
}
