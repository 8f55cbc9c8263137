//! Gets the answer to a call from the store if it is there, and stores it if it is new. A call
//! that is for a batch goes into the outbox, and its task is parked.

use std::cell::Cell;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{RunStop, TaskExit, TaskLog, version_1};
use crate::distributed::{ChunkGuard, Coordinator, RemoteError, RemoteOutput, RemoteTask};
use crate::event::{Event, EventSink};
use agac_agent::SecretMask;
use agac_base::digest::{Digest, DigestBuilder};
use agac_llm::batch::BatchAccount;
use agac_llm::fake::MockReply;
use agac_llm::{
    Attachment, Budget, BudgetedCall, CallError, ChatRequest, FinishReason, Model, ModelAnswer,
    ModelClient, ModelQuery, ModelRequest, RelayedAttempt, RequestedFormat, SlotProvider,
    TokenUsage,
};
use agac_store::record::{CallId, InvocationId, Outcome, RecordFailure, RowId};
pub(super) use agac_store::sqlite::CallPurpose;
use agac_store::sqlite::{CallHistory, CallReader, NewOutboxRequest, StoreWriter, StoredCall};
use agac_workflow::plan::Action;

pub struct CallCache<'a> {
    pub reader: CallReader,
    pub writer: &'a StoreWriter,
    pub budget: Option<&'a Budget>,
    /// In a run on many machines.
    pub remote_workers: Option<&'a Coordinator<'a>>,
    /// A call that is not stored is announced in place of being made.
    pub(crate) is_dry_run: bool,
    pub stop: &'a CancellationToken,
    pub events: EventSink,
}

/// One question to a model.
pub(super) struct ModelCall<'a> {
    pub(super) action: &'a Action,
    pub(super) model: &'a Model,
    pub(super) client: &'a ModelClient,
    /// The row that the call is filed under.
    pub(super) owner: RowId,
    /// Tells apart equal questions that must each get an answer of their own.
    pub(super) sample_key: String,
    /// If new answers were asked for: the first invocation whose calls count.
    pub(super) redo: Option<InvocationId>,
    pub(super) prompt: String,
    /// The observed fields, as JSON. Empty if the prompt is sent alone.
    pub(super) context: String,
    /// The context under which an older store may hold the answer. It is never sent.
    pub(super) version_1_context: Option<String>,
    pub(super) format: RequestedFormat<'a>,
    pub(super) attachments: &'a [Attachment],
    pub(super) cache_points: &'a [usize],
    pub(super) attempt: u32,
    pub(super) purpose: CallPurpose,
    /// In a sandbox run.
    pub(super) mock_reply: Option<MockReply>,
    /// For an agent's turn: what is sent in place of the prompt and the context, and what is kept
    /// out of the answer.
    pub(super) chat: Option<(&'a ChatRequest<'a>, &'a SecretMask)>,
}

/// A part of an agent's work that no model did.
pub(super) struct AgentLogEntry<'a> {
    pub(super) purpose: CallPurpose,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) text: &'a str,
    pub(super) is_error: bool,
}

impl CallCache<'_> {
    pub(super) async fn get_or_call(
        &self,
        inquiry: ModelCall<'_>,
        slots: &impl SlotProvider,
        trail: &mut TaskLog,
    ) -> Result<ModelAnswer, TaskExit> {
        let ModelCall { action, model, client, format, .. } = inquiry;
        let question = ModelQuery {
            prompt: &inquiry.prompt,
            context: &inquiry.context,
            format,
            sample_key: &inquiry.sample_key,
            attachments: inquiry.attachments,
            cache_points: inquiry.cache_points,
            mock_reply: inquiry.mock_reply.as_ref(),
        };
        let talk = inquiry.chat;
        let request = talk
            .map_or_else(|| client.build_request(&question), |it| client.build_chat_request(it.0));
        let id = CallId { owner: inquiry.owner, key: call_key(&request, &inquiry.sample_key) };
        let id = version_1::resolve_call_id(&self.reader, id, &inquiry, &question)?;
        let ModelCall { prompt, context, .. } = inquiry;
        slots.record_request_size(request.body.len() + prompt.len() + context.len());
        trail.calls.push(id);
        let CallHistory { answer, failure_count: failures, last_failure } =
            self.reader.history(id, inquiry.redo)?;
        if let Some(answer) = answer {
            return Ok(answer);
        }
        let parked = || TaskExit::Outcome(Outcome::Parked { on: "waiting for a batch".into() });
        let submitted = self.reader.is_submitted(id)?;
        if self.is_dry_run {
            let text = (!submitted).then(|| prompt + &context);
            (self.events)(Event::UncachedCall { action: action.id, text });
            return Err(TaskExit::parked_for_dry_run());
        }
        if submitted {
            return Err(parked());
        }
        if model.is_batched() {
            match last_failure {
                Some((reason, false)) => return Err(RecordFailure::new(reason).into()),
                Some((reason, true)) if failures >= model.retry.attempts => {
                    return Err(retries_exhausted_failure(model, reason).into());
                }
                _ => {}
            }
            self.writer.queue_batch_request(NewOutboxRequest {
                id,
                action: action.name.clone(),
                account: BatchAccount::from_client(client),
                attempt: inquiry.attempt,
                purpose: inquiry.purpose,
                prompt,
                context,
                body: request.body,
            });
            return Err(parked());
        }

        model.preload_price_table();
        // An agent's turns use alike, whatever their purpose.
        let alike = if talk.is_some() { CallPurpose::Main } else { inquiry.purpose };
        let expense = BudgetedCall {
            budget: self.budget,
            slots,
            model,
            category: (action.id, alike.name()),
            request_bytes: request.body.len(),
            text_bytes: talk.map_or(prompt.len() + context.len(), |_| request.body.len()),
        };
        // Dropped once the answer is stored.
        let voucher = Cell::new(None);
        let send = async {
            let (mut answer, slot) = match (self.remote_workers, talk) {
                (None, None) => return client.send(&request, &expense).await,
                (None, Some(_)) => Box::pin(client.send_chat(&request, &expense, &|_| {})).await?,
                (Some(fleet), _) => {
                    let model = action.models().position(|it| it == model).unwrap_or(usize::MAX);
                    let errand = RemoteTask::Call {
                        model,
                        body: request.body.clone(),
                        is_talk: talk.is_some(),
                    };
                    let relay = async || {
                        remote_attempt(fleet.run_task(action, id.key, &errand).await, &voucher)
                    };
                    Box::pin(client.send_via_relay((&request, talk.is_some()), &expense, relay))
                        .await?
                }
            };
            talk.iter().for_each(|(_, mask)| answer.text = mask.apply(&answer.text));
            Ok((answer, slot))
        };
        let sent = tokio::select! {
            biased;
            halt = expense.wait_for_refusal() => Err(CallError::Fatal(halt)),
            sent = send => sent,
        };
        // The slot is kept until the answer is stored, so a crash repeats no more calls than
        // there are slots.
        let (result, _slot) = match sent {
            Ok((answer, slot)) => (Ok(answer), Some(slot)),
            Err(CallError::Rejected(message)) => (Err(RecordFailure::new(message)), None),
            Err(CallError::Exhausted(message)) => {
                (Err(retries_exhausted_failure(model, message)), None)
            }
            Err(CallError::Fatal(halt)) => return Err(TaskExit::Stop(RunStop::Vendor(halt))),
            Err(CallError::Stopped) => return Err(TaskExit::Stop(RunStop::Cancelled)),
        };
        let cost = result.as_ref().ok().and_then(|answer| model.billed_cost(answer.usage, false));
        if let Ok(&ModelAnswer { usage, .. }) = result.as_ref() {
            expense.record_cost(usage, cost);
            (self.events)(Event::CallAnswered { action: action.id, usage, cost });
            if self.budget.is_some() && cost.is_none() && usage == TokenUsage::default() {
                (self.events)(Event::Warning(format!(
                    "`{}` reported no token counts, so the budget counts only its prompts",
                    model.name
                )));
            }
        }
        let call = StoredCall {
            id,
            created_at: Timestamp::now(),
            action: action.name.clone(),
            attempt: inquiry.attempt,
            purpose: inquiry.purpose,
            vendor: model.provider.clone(),
            model: model.name.clone(),
            is_batched: false,
            cost,
            prompt,
            context,
            result: result.clone().map_err(|failure| failure.cause),
            is_transient: false,
        };
        self.writer.save_call(call).committed().await?;
        Ok(result?)
    }

    /// Whether a tool may be run.
    pub(super) fn check_tools_allowed(&self) -> Result<(), TaskExit> {
        match self.is_dry_run {
            true => Err(TaskExit::parked_for_dry_run()),
            false if self.stop.is_cancelled() => Err(TaskExit::Stop(RunStop::Cancelled)),
            false => Ok(()),
        }
    }

    /// Returns once it is committed. It is stored as a call, so that all that redoes a task's
    /// calls redoes it too.
    pub(super) async fn store_agent_entry(
        &self,
        action: &Action,
        id: CallId,
        note: AgentLogEntry<'_>,
    ) -> Result<(), TaskExit> {
        let finish = if note.is_error {
            FinishReason::Refused(String::new())
        } else {
            FinishReason::Complete
        };
        let (text, usage) = (note.text.into(), TokenUsage::default());
        let call = StoredCall {
            id,
            created_at: Timestamp::now(),
            action: action.name.clone(),
            attempt: 1,
            purpose: note.purpose,
            vendor: String::new(),
            model: String::new(),
            is_batched: false,
            cost: None,
            prompt: note.name.into(),
            context: note.arguments.into(),
            result: Ok(ModelAnswer { text, finish, usage, retries: 0, latency_ms: None }),
            is_transient: false,
        };
        Ok(self.writer.save_call(call).committed().await?)
    }
}

/// `None` if the request is to be made here.
fn remote_attempt(
    outcome: Result<(RemoteOutput, ChunkGuard), RemoteError>,
    kept: &Cell<Option<ChunkGuard>>,
) -> Result<Option<RelayedAttempt>, CallError> {
    match outcome {
        Ok((RemoteOutput::Attempt(attempt), voucher)) => {
            kept.set(Some(voucher));
            Ok(Some(attempt))
        }
        Ok(_) => Err(CallError::Rejected("a worker's result is no model's answer".into())),
        Err(RemoteError::TooLarge) => Ok(None),
        Err(RemoteError::Stopped | RemoteError::Unclaimed) => Err(CallError::Stopped),
    }
}

fn retries_exhausted_failure(model: &Model, reason: String) -> RecordFailure {
    RecordFailure { exhausted: true, fatal: model.retry.raise, ..RecordFailure::new(reason) }
}

pub(super) fn call_key(request: &ModelRequest, sample: &str) -> Digest {
    let ModelRequest { endpoint, body } = request;
    DigestBuilder::new().add_part(endpoint).add_part(body).add_part(sample).finish()
}
