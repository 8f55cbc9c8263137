//! Takes parked calls to vendors' batch services, and brings the results back as stored calls.
//!
//! A run is a series of rounds: collect what has finished, drive the engine, submit what it parked.
//! Checks, reprompts and retries need no code here, because a parked task starts over.

mod collect;
mod purse;
mod submit;

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use self::purse::BatchBudget;
use super::{BatchWaitOptions, WorkflowRunner};
use crate::actions::RunStop;
use crate::event::{Event, EventSink, notices_to};
use crate::output::TargetDir;
use crate::output::format::{duration, pluralize};
use agac_llm::batch::{Batch, BatchAccount, BatchCallOutcome, BatchClient, BatchState};
use agac_llm::{CallError, CallTotals, FatalError, FatalErrorKind, Transport};
use agac_store::sqlite::{OutboxResult, Store};
use agac_workflow::plan::{Action, Plan};

/// How long `--wait` bears with a service that keeps failing.
const MAX_FAILING_DURATION: Duration = Duration::from_secs(600);

pub struct BatchRunner<'a> {
    /// `None` while the workflow's files are broken, which keeps no batch from being collected.
    plan: Option<&'a Plan>,
    store: &'a Store,
    transport: Transport,
    events: EventSink,
    stop: CancellationToken,
    invocation: i64,
    budget: Option<BatchBudget<'a>>,
    /// What the answers that it collected came to.
    pub spent: CallTotals,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AbandonMode {
    Always,
    /// A batch stays open if a fault, such as a bad key, would also keep it from being replaced.
    UnlessRefused,
}

/// Why a batch got no further.
pub enum BatchError {
    /// The service is failing, or contradicts itself. Later may be better.
    Transient(String),
    Stop(RunStop),
}

impl From<anyhow::Error> for BatchError {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(RunStop::Fatal(error))
    }
}

impl From<FatalError> for BatchError {
    fn from(halt: FatalError) -> Self {
        Self::Stop(RunStop::Vendor(halt))
    }
}

impl From<CallError> for BatchError {
    fn from(fault: CallError) -> Self {
        match fault {
            CallError::Rejected(reason) | CallError::Exhausted(reason) => Self::Transient(reason),
            CallError::Fatal(halt) => halt.into(),
            CallError::Stopped => Self::Stop(RunStop::Cancelled),
        }
    }
}

/// What collecting or submitting came to.
#[derive(Default)]
struct BatchRoundOutcome {
    /// Some task can get further now.
    has_progress: bool,
    error: Option<String>,
}

impl<'a> BatchRunner<'a> {
    /// Collected calls are filed under `invocation`.
    pub fn new(
        plan: Option<&'a Plan>,
        store: &'a Store,
        invocation: i64,
        events: EventSink,
        stop: CancellationToken,
    ) -> Self {
        let (transport, spent) =
            (Transport::new(notices_to(events.clone()), stop.clone()), CallTotals::default());
        Self { plan, store, transport, events, stop, invocation, budget: None, spent }
    }

    fn batch_client(
        &self,
        action: &str,
        account: &BatchAccount,
    ) -> Result<BatchClient, BatchError> {
        let actions = || self.plan.into_iter().flat_map(|plan| &plan.actions);
        let own_first = actions().filter(|it| it.name == action).chain(actions());
        let mut models: Vec<_> = own_first.flat_map(Action::models).collect();
        models.sort_by_key(|model| !model.is_batched());
        // The workflow may have moved on to a vendor with another key.
        let client = self.transport.client(&account.resolve_model(models.into_iter())?).map_err(
            |error| BatchError::Transient(format!("{error:#}; or {}", self.abandon_hint())),
        )?;
        if client.endpoint() != account.endpoint {
            return Err(BatchError::from(FatalError {
                kind: FatalErrorKind::Misconfigured,
                message: format!(
                    "a batch of `{action}` is open at {}, but calls now go to {}",
                    account.endpoint,
                    client.endpoint()
                ),
                hint: format!("set the address back to collect it, or {}", self.abandon_hint()),
            }));
        }
        Ok(BatchClient::new(client))
    }

    fn abandon_hint(&self) -> String {
        let workflow = self.plan.map_or("WORKFLOW", |plan| &plan.name);
        format!("give it up with `agac retry -a {workflow} --abandon-in-flight`")
    }

    fn print_note(&self, text: String) {
        (self.events)(Event::Note(text));
    }

    async fn sleep(&self, time: Duration) -> Result<(), BatchError> {
        let slept = self.stop.run_until_cancelled(tokio::time::sleep(time)).await;
        slept.ok_or(BatchError::Stop(RunStop::Cancelled))
    }

    /// Stores results as calls, and accounts for them.
    fn store_results(
        &mut self,
        desk: &BatchClient,
        mut batch: Option<&mut Batch>,
        results: impl IntoIterator<Item = (i64, BatchCallOutcome)>,
    ) -> Result<()> {
        let closings = results.into_iter().filter_map(|(number, returned)| {
            let (result, transient) = match returned {
                BatchCallOutcome::Answer(answer) => (Ok(answer), false),
                BatchCallOutcome::Rejected(reason) => (Err(reason), false),
                BatchCallOutcome::Retryable(reason) => (Err(reason), true),
                BatchCallOutcome::Fatal(_) => return None,
            };
            let cost = result.as_ref().ok().and_then(|it| desk.model().billed_cost(it.usage, true));
            Some(OutboxResult { request_id: number, result, is_transient: transient, cost })
        });
        for call in self.store.store_outbox_results(
            self.invocation,
            batch.as_deref(),
            closings.collect(),
        )? {
            let (Ok(answer), Some(batch)) = (call.result, &mut batch) else { continue };
            let (usage, cost) = (answer.usage, call.cost);
            batch.answered_count += 1;
            self.spent += CallTotals::from_call(usage, cost);
            if let Some(purse) = &mut self.budget {
                purse.charge_answer(batch, cost);
            }
            let mut actions = self.plan.into_iter().flat_map(|plan| &plan.actions);
            if let Some(action) = actions.find(|action| action.name == call.action) {
                (self.events)(Event::CallAnswered { action: action.id, usage, cost });
            }
        }
        Ok(())
    }

    pub async fn cancel(&self, batch: &Batch) -> Result<(), BatchError> {
        Ok(self.batch_client(&batch.action, &batch.account)?.cancel(batch).await?)
    }

    /// Gives up every open batch. Its vendor is asked to cancel it, but need not answer.
    async fn abandon_all(&self, how: AbandonMode) -> Result<()> {
        for batch in self.store.open_batches()? {
            let cancelled = self.cancel(&batch).await;
            if how == AbandonMode::UnlessRefused && matches!(cancelled, Err(BatchError::Stop(_))) {
                continue;
            }
            let is_cancelled = cancelled.is_ok();
            let batch = Batch { state: BatchState::Abandoned, ..batch };
            self.store.save_batch(&batch)?;
            (self.events)(Event::Warning(format!(
                "gave up batch {} of `{}`{}; the vendor may bill what it has answered",
                batch.name(),
                batch.action,
                if is_cancelled { "" } else { ", which could not be cancelled" }
            )));
        }
        Ok(())
    }
}

impl WorkflowRunner<'_> {
    fn batch_runner(&self, invocation: i64) -> BatchRunner<'_> {
        let (events, stop) = (self.events.clone(), self.stop.clone());
        let purse = self.options.budget.as_ref().map(BatchBudget::new);
        BatchRunner {
            budget: purse,
            ..BatchRunner::new(Some(self.plan), &self.store, invocation, events, stop)
        }
    }

    pub fn abandon_batches(&self, how: AbandonMode) -> Result<()> {
        self.runtime.block_on(self.batch_runner(0).abandon_all(how))
    }

    /// Calls `drive` as often as batches bring something new. An error says why it ended early.
    pub(super) fn run_rounds(
        &self,
        invocation: i64,
        target: &TargetDir,
        drive: impl Fn() -> Result<Result<(), RunStop>>,
    ) -> Result<(), RunStop> {
        let mut courier = self.batch_runner(invocation);
        let mut vigil = PollTimer {
            wait: self.options.batch_wait,
            started_at: Instant::now(),
            failing_since: None,
        };
        self.runtime.block_on(courier.collect_batches())?;
        loop {
            self.report_start().map_err(RunStop::Fatal)?;
            self.store.delete_unsent_requests().map_err(RunStop::Fatal)?;
            drive().map_err(RunStop::Fatal)??;
            if self.stop.is_cancelled() {
                return Err(RunStop::Cancelled);
            }
            if !self.submit_and_wait(&mut courier, &mut vigil, target)? {
                return Ok(());
            }
        }
    }

    /// Submits what is parked, and waits if that is wanted. Returns whether a task can go on.
    fn submit_and_wait(
        &self,
        courier: &mut BatchRunner,
        vigil: &mut PollTimer,
        target: &TargetDir,
    ) -> Result<bool, RunStop> {
        let mut announced = false;
        loop {
            let sent = self.runtime.block_on(courier.submit_outbox())?;
            if sent.has_progress {
                return Ok(true);
            }
            let open = self.store.open_batches().map_err(RunStop::Fatal)?.len() as u64;
            let mut pause = vigil.next_delay().filter(|_| open > 0 || sent.error.is_some());
            // The wait may be long, so `target/` is brought up to date before it.
            if let Some(poll) = pause.filter(|_| !announced) {
                let parked =
                    target.sync_and_report().map_err(RunStop::Fatal)?.sum(|tally| tally.deferred);
                pause = pause.filter(|_| parked > 0);
                if parked > 0 {
                    let (parked, poll) = (pluralize(parked, "record"), duration(poll));
                    courier.print_note(format!(
                        "Waiting for the batches of {parked}; next look in {poll}"
                    ));
                }
                announced = true;
            }
            let Some(pause) = pause else {
                let refusal = courier.budget.as_ref().and_then(BatchBudget::exhausted_error);
                let halt = sent.error.map(resumable_error).or(refusal);
                return halt.map_or(Ok(false), |halt| Err(RunStop::Vendor(halt)));
            };
            if let Some(trouble) = &sent.error {
                (self.events)(Event::Warning(trouble.clone()));
            }
            self.runtime.block_on(courier.sleep(pause)).map_err(|_| RunStop::Cancelled)?;
            let looked = self.runtime.block_on(courier.collect_batches())?;
            if looked.has_progress {
                vigil.failing_since = None;
                return Ok(true);
            }
            vigil.record_poll(sent.error.or(looked.error)).map_err(RunStop::Vendor)?;
        }
    }
}

/// The state of `--wait`.
struct PollTimer {
    wait: Option<BatchWaitOptions>,
    started_at: Instant,
    /// Since when every look has met trouble.
    failing_since: Option<Instant>,
}

impl PollTimer {
    /// The time until the next look, if there is to be one.
    fn next_delay(&self) -> Option<Duration> {
        let BatchWaitOptions { poll_interval: poll, timeout } = self.wait?;
        let left = timeout.unwrap_or(Duration::MAX).checked_sub(self.started_at.elapsed())?;
        Some(poll.min(left))
    }

    fn record_poll(&mut self, trouble: Option<String>) -> Result<(), FatalError> {
        self.failing_since =
            trouble.as_ref().map(|_| self.failing_since.unwrap_or_else(Instant::now));
        let lasting = trouble
            .filter(|_| self.failing_since.is_some_and(|at| at.elapsed() >= MAX_FAILING_DURATION));
        lasting.map_or(Ok(()), |trouble| {
            Err(FatalError { kind: FatalErrorKind::Quota, ..resumable_error(trouble) })
        })
    }
}

fn resumable_error(trouble: String) -> FatalError {
    let hint = "nothing is lost; run again to go on from here".into();
    FatalError { kind: FatalErrorKind::Misconfigured, message: trouble, hint }
}
