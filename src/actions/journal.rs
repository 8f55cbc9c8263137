//! Gets the answer to a call from the store if it is there, and stores it if it is new. A call
//! that is for a batch goes into the outbox, and its task is parked.

use std::cell::Cell;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Exit, Stop, Trail, version_1};
use crate::agent::Mask;
use crate::digest::{Digest, Hasher};
use crate::event::{Event, Events};
use crate::fleet::{Done, Errand, Fleet, Undone, Voucher};
use crate::plan::Action;
use crate::record::{CallId, Failure, InvocationId, Outcome, RowId};
pub(super) use crate::store::Purpose;
use crate::store::{Call, CallLog, History, Queued, Writer};
use crate::vendors::batch::Account;
use crate::vendors::fake::Played;
use crate::vendors::{
    Answer, Attachment, Attempt, Budget, Client, Expense, Fault, Finish, Format, Model, Question,
    Request, Slots, Talk, Usage,
};

pub(crate) struct Journal<'a> {
    pub(crate) log: CallLog,
    pub(crate) writer: &'a Writer,
    pub(crate) budget: Option<&'a Budget>,
    /// In a run on many machines.
    pub(crate) fleet: Option<&'a Fleet<'a>>,
    /// A call that is not stored is announced in place of being made.
    pub(crate) rehearsal: bool,
    pub(crate) stop: &'a CancellationToken,
    pub(crate) events: Events,
}

/// One question to a model.
pub(super) struct Inquiry<'a> {
    pub(super) action: &'a Action,
    pub(super) model: &'a Model,
    pub(super) client: &'a Client,
    /// The row that the call is filed under.
    pub(super) owner: RowId,
    /// Tells apart equal questions that must each get an answer of their own.
    pub(super) sample: String,
    /// If new answers were asked for: the first invocation whose calls count.
    pub(super) redo: Option<InvocationId>,
    pub(super) prompt: String,
    /// The observed fields, as JSON. Empty if the prompt is sent alone.
    pub(super) context: String,
    /// The context under which an older store may hold the answer. It is never sent.
    pub(super) version_1_context: Option<String>,
    pub(super) format: Format<'a>,
    pub(super) attachments: &'a [Attachment],
    pub(super) cache_points: &'a [usize],
    pub(super) attempt: u32,
    pub(super) purpose: Purpose,
    /// In a sandbox run.
    pub(super) played: Option<Played>,
    /// For an agent's turn: what is sent in place of the prompt and the context, and what is kept
    /// out of the answer.
    pub(super) talk: Option<(&'a Talk<'a>, &'a Mask)>,
}

/// A part of an agent's work that no model did.
pub(super) struct Note<'a> {
    pub(super) purpose: Purpose,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) text: &'a str,
    pub(super) is_error: bool,
}

impl Journal<'_> {
    pub(super) async fn ask(
        &self,
        inquiry: Inquiry<'_>,
        slots: &impl Slots,
        trail: &mut Trail,
    ) -> Result<Answer, Exit> {
        let Inquiry { action, model, client, format, .. } = inquiry;
        let question = Question {
            prompt: &inquiry.prompt,
            context: &inquiry.context,
            format,
            sample: &inquiry.sample,
            attachments: inquiry.attachments,
            cache_points: inquiry.cache_points,
            played: inquiry.played.as_ref(),
        };
        let talk = inquiry.talk;
        let request =
            talk.map_or_else(|| client.request(&question), |it| client.talk_request(it.0));
        let id = CallId { owner: inquiry.owner, key: key(&request, &inquiry.sample) };
        let id = version_1::call_id(&self.log, id, &inquiry, &question)?;
        let Inquiry { prompt, context, .. } = inquiry;
        slots.note_request(request.body.len() + prompt.len() + context.len());
        trail.calls.push(id);
        let History { answer, failures, last_failure } = self.log.history(id, inquiry.redo)?;
        if let Some(answer) = answer {
            return Ok(answer);
        }
        let parked = || Exit::With(Outcome::Parked { on: "waiting for a batch".into() });
        let submitted = self.log.is_submitted(id)?;
        if self.rehearsal {
            let text = (!submitted).then(|| prompt + &context);
            (self.events)(Event::Unasked { action: action.id, text });
            return Err(Exit::rehearsed());
        }
        if submitted {
            return Err(parked());
        }
        if model.is_batched() {
            match last_failure {
                Some((reason, false)) => return Err(Failure::new(reason).into()),
                Some((reason, true)) if failures >= model.retry.attempts => {
                    return Err(exhausted(model, reason).into());
                }
                _ => {}
            }
            self.writer.queue(Queued {
                id,
                action: action.name.clone(),
                account: Account::of(client),
                attempt: inquiry.attempt,
                purpose: inquiry.purpose,
                prompt,
                context,
                body: request.body,
            });
            return Err(parked());
        }

        model.load_price();
        // An agent's turns use alike, whatever their purpose.
        let alike = if talk.is_some() { Purpose::Main } else { inquiry.purpose };
        let expense = Expense {
            budget: self.budget,
            slots,
            model,
            kind: (action.id, alike.name()),
            bytes: request.body.len(),
            text_bytes: talk.map_or(prompt.len() + context.len(), |_| request.body.len()),
        };
        // Dropped once the answer is stored.
        let voucher = Cell::new(None);
        let send = async {
            let (mut answer, slot) = match (self.fleet, talk) {
                (None, None) => return client.send(&request, &expense).await,
                (None, Some(_)) => Box::pin(client.send_talk(&request, &expense, &|_| {})).await?,
                (Some(fleet), _) => {
                    let model = action.models().position(|it| it == model).unwrap_or(usize::MAX);
                    let errand =
                        Errand::Call { model, body: request.body.clone(), is_talk: talk.is_some() };
                    let relay =
                        async || relayed(fleet.ask(action, id.key, &errand).await, &voucher);
                    Box::pin(client.send_by((&request, talk.is_some()), &expense, relay)).await?
                }
            };
            talk.iter().for_each(|(_, mask)| answer.text = mask.apply(&answer.text));
            Ok((answer, slot))
        };
        let sent = tokio::select! {
            biased;
            halt = expense.refused() => Err(Fault::Halt(halt)),
            sent = send => sent,
        };
        // The slot is kept until the answer is stored, so a crash repeats no more calls than
        // there are slots.
        let (result, _slot) = match sent {
            Ok((answer, slot)) => (Ok(answer), Some(slot)),
            Err(Fault::Rejected(message)) => (Err(Failure::new(message)), None),
            Err(Fault::Exhausted(message)) => (Err(exhausted(model, message)), None),
            Err(Fault::Halt(halt)) => return Err(Exit::Stop(Stop::Vendor(halt))),
            Err(Fault::Stopped) => return Err(Exit::Stop(Stop::Cancelled)),
        };
        let cost = result.as_ref().ok().and_then(|answer| model.charge(answer.usage, false));
        if let Ok(&Answer { usage, .. }) = result.as_ref() {
            expense.settle(usage, cost);
            (self.events)(Event::Answered { action: action.id, usage, cost });
            if self.budget.is_some() && cost.is_none() && usage == Usage::default() {
                (self.events)(Event::Warning(format!(
                    "`{}` reported no token counts, so the budget counts only its prompts",
                    model.name
                )));
            }
        }
        let call = Call {
            id,
            created_at: Timestamp::now(),
            action: action.name.clone(),
            attempt: inquiry.attempt,
            purpose: inquiry.purpose,
            vendor: model.provider.clone(),
            model: model.name.clone(),
            batched: false,
            cost,
            prompt,
            context,
            result: result.clone().map_err(|failure| failure.cause),
            transient: false,
        };
        self.writer.call(call).committed().await?;
        Ok(result?)
    }

    /// Whether a tool may be run.
    pub(super) fn may_work(&self) -> Result<(), Exit> {
        match self.rehearsal {
            true => Err(Exit::rehearsed()),
            false if self.stop.is_cancelled() => Err(Exit::Stop(Stop::Cancelled)),
            false => Ok(()),
        }
    }

    /// Returns once it is committed. It is stored as a call, so that all that redoes a task's
    /// calls redoes it too.
    pub(super) async fn note(
        &self,
        action: &Action,
        id: CallId,
        note: Note<'_>,
    ) -> Result<(), Exit> {
        let finish = if note.is_error { Finish::Refused(String::new()) } else { Finish::Complete };
        let (text, usage) = (note.text.into(), Usage::default());
        let call = Call {
            id,
            created_at: Timestamp::now(),
            action: action.name.clone(),
            attempt: 1,
            purpose: note.purpose,
            vendor: String::new(),
            model: String::new(),
            batched: false,
            cost: None,
            prompt: note.name.into(),
            context: note.arguments.into(),
            result: Ok(Answer { text, finish, usage, retries: 0, latency_ms: None }),
            transient: false,
        };
        Ok(self.writer.call(call).committed().await?)
    }
}

/// `None` if the request is to be made here.
fn relayed(
    outcome: Result<(Done, Voucher), Undone>,
    kept: &Cell<Option<Voucher>>,
) -> Result<Option<Attempt>, Fault> {
    match outcome {
        Ok((Done::Attempt(attempt), voucher)) => {
            kept.set(Some(voucher));
            Ok(Some(attempt))
        }
        Ok(_) => Err(Fault::Rejected("a worker's result is no model's answer".into())),
        Err(Undone::TooLarge) => Ok(None),
        Err(Undone::Stopped | Undone::Unclaimed) => Err(Fault::Stopped),
    }
}

fn exhausted(model: &Model, reason: String) -> Failure {
    Failure { exhausted: true, fatal: model.retry.raise, ..Failure::new(reason) }
}

pub(super) fn key(request: &Request, sample: &str) -> Digest {
    let Request { endpoint, body } = request;
    Hasher::new().part(endpoint).part(body).part(sample).finish()
}
