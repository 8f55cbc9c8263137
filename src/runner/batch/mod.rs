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

use self::purse::Purse;
use super::{Runner, Wait};
use crate::actions::Stop;
use crate::event::{Event, Events, notices_to};
use crate::output::Target;
use crate::output::format::{count, duration};
use crate::plan::{Action, Plan};
use crate::store::{Closing, Store};
use crate::vendors::batch::{Account, Batch, Desk, Returned, State};
use crate::vendors::{Fault, Halt, HaltKind, Spent, Transport};

/// How long `--wait` bears with a service that keeps failing.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Courier<'a> {
    /// `None` while the workflow's files are broken, which keeps no batch from being collected.
    plan: Option<&'a Plan>,
    store: &'a Store,
    transport: Transport,
    events: Events,
    stop: CancellationToken,
    invocation: i64,
    purse: Option<Purse<'a>>,
    /// What the answers that it collected came to.
    pub(crate) spent: Spent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Abandon {
    Always,
    /// A batch stays open if a fault, such as a bad key, would also keep it from being replaced.
    UnlessRefused,
}

/// Why a batch got no further.
pub(crate) enum Snag {
    /// The service is failing, or contradicts itself. Later may be better.
    Trouble(String),
    Stop(Stop),
}

impl From<anyhow::Error> for Snag {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(Stop::Broken(error))
    }
}

impl From<Halt> for Snag {
    fn from(halt: Halt) -> Self {
        Self::Stop(Stop::Vendor(halt))
    }
}

impl From<Fault> for Snag {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Rejected(reason) | Fault::Exhausted(reason) => Self::Trouble(reason),
            Fault::Halt(halt) => halt.into(),
            Fault::Stopped => Self::Stop(Stop::Cancelled),
        }
    }
}

/// What collecting or submitting came to.
#[derive(Default)]
struct Errand {
    /// Some task can get further now.
    changed: bool,
    trouble: Option<String>,
}

impl<'a> Courier<'a> {
    /// Collected calls are filed under `invocation`.
    pub(crate) fn new(
        plan: Option<&'a Plan>,
        store: &'a Store,
        invocation: i64,
        events: Events,
        stop: CancellationToken,
    ) -> Self {
        let (transport, spent) =
            (Transport::new(notices_to(events.clone()), stop.clone()), Spent::default());
        Self { plan, store, transport, events, stop, invocation, purse: None, spent }
    }

    fn desk(&self, action: &str, account: &Account) -> Result<Desk, Snag> {
        let actions = || self.plan.into_iter().flat_map(|plan| &plan.actions);
        let own_first = actions().filter(|it| it.name == action).chain(actions());
        let mut models: Vec<_> = own_first.flat_map(Action::models).collect();
        models.sort_by_key(|model| !model.is_batched());
        // The workflow may have moved on to a vendor with another key.
        let client = self
            .transport
            .client(&account.model(models.into_iter())?)
            .map_err(|error| Snag::Trouble(format!("{error:#}; or {}", self.way_out())))?;
        if client.endpoint() != account.endpoint {
            return Err(Snag::from(Halt {
                kind: HaltKind::Misconfigured,
                message: format!(
                    "a batch of `{action}` is open at {}, but calls now go to {}",
                    account.endpoint,
                    client.endpoint()
                ),
                hint: format!("set the address back to collect it, or {}", self.way_out()),
            }));
        }
        Ok(Desk::new(client))
    }

    fn way_out(&self) -> String {
        let workflow = self.plan.map_or("WORKFLOW", |plan| &plan.name);
        format!("give it up with `agac retry -a {workflow} --abandon-in-flight`")
    }

    fn note(&self, text: String) {
        (self.events)(Event::Note(text));
    }

    async fn sleep(&self, time: Duration) -> Result<(), Snag> {
        let slept = self.stop.run_until_cancelled(tokio::time::sleep(time)).await;
        slept.ok_or(Snag::Stop(Stop::Cancelled))
    }

    /// Stores results as calls, and accounts for them.
    fn file(
        &mut self,
        desk: &Desk,
        mut batch: Option<&mut Batch>,
        results: impl IntoIterator<Item = (i64, Returned)>,
    ) -> Result<()> {
        let closings = results.into_iter().filter_map(|(number, returned)| {
            let (result, transient) = match returned {
                Returned::Answer(answer) => (Ok(answer), false),
                Returned::Rejected(reason) => (Err(reason), false),
                Returned::Lost(reason) => (Err(reason), true),
                Returned::Halt(_) => return None,
            };
            let cost = result.as_ref().ok().and_then(|it| desk.model().charge(it.usage, true));
            Some(Closing { number, result, transient, cost })
        });
        for call in self.store.close(self.invocation, batch.as_deref(), closings.collect())? {
            let (Ok(answer), Some(batch)) = (call.result, &mut batch) else { continue };
            let (usage, cost) = (answer.usage, call.cost);
            batch.answered += 1;
            self.spent += Spent::call(usage, cost);
            if let Some(purse) = &mut self.purse {
                purse.answered(batch, cost);
            }
            let mut actions = self.plan.into_iter().flat_map(|plan| &plan.actions);
            if let Some(action) = actions.find(|action| action.name == call.action) {
                (self.events)(Event::Answered { action: action.id, usage, cost });
            }
        }
        Ok(())
    }

    pub(crate) async fn cancel(&self, batch: &Batch) -> Result<(), Snag> {
        Ok(self.desk(&batch.action, &batch.account)?.cancel(batch).await?)
    }

    /// Gives up every open batch. Its vendor is asked to cancel it, but need not answer.
    async fn abandon(&self, how: Abandon) -> Result<()> {
        for batch in self.store.open_batches()? {
            let cancelled = self.cancel(&batch).await;
            if how == Abandon::UnlessRefused && matches!(cancelled, Err(Snag::Stop(_))) {
                continue;
            }
            let is_cancelled = cancelled.is_ok();
            let batch = Batch { state: State::Abandoned, ..batch };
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

impl Runner<'_> {
    fn courier(&self, invocation: i64) -> Courier<'_> {
        let (events, stop) = (self.events.clone(), self.stop.clone());
        let purse = self.terms.budget.as_ref().map(Purse::new);
        Courier { purse, ..Courier::new(Some(self.plan), &self.store, invocation, events, stop) }
    }

    pub(crate) fn abandon_batches(&self, how: Abandon) -> Result<()> {
        self.runtime.block_on(self.courier(0).abandon(how))
    }

    /// Calls `drive` as often as batches bring something new. An error says why it ended early.
    pub(super) fn rounds(
        &self,
        invocation: i64,
        target: &Target,
        drive: impl Fn() -> Result<Result<(), Stop>>,
    ) -> Result<(), Stop> {
        let mut courier = self.courier(invocation);
        let mut vigil = Vigil { wait: self.terms.wait, since: Instant::now(), troubled: None };
        self.runtime.block_on(courier.collect())?;
        loop {
            self.announce().map_err(Stop::Broken)?;
            self.store.drop_unsent().map_err(Stop::Broken)?;
            drive().map_err(Stop::Broken)??;
            if self.stop.is_cancelled() {
                return Err(Stop::Cancelled);
            }
            if !self.deliver(&mut courier, &mut vigil, target)? {
                return Ok(());
            }
        }
    }

    /// Submits what is parked, and waits if that is wanted. Returns whether a task can go on.
    fn deliver(
        &self,
        courier: &mut Courier,
        vigil: &mut Vigil,
        target: &Target,
    ) -> Result<bool, Stop> {
        let mut announced = false;
        loop {
            let sent = self.runtime.block_on(courier.submit())?;
            if sent.changed {
                return Ok(true);
            }
            let open = self.store.open_batches().map_err(Stop::Broken)?.len() as u64;
            let mut pause = vigil.pause().filter(|_| open > 0 || sent.trouble.is_some());
            // The wait may be long, so `target/` is brought up to date before it.
            if let Some(poll) = pause.filter(|_| !announced) {
                let parked = target.settle().map_err(Stop::Broken)?.sum(|tally| tally.deferred);
                pause = pause.filter(|_| parked > 0);
                if parked > 0 {
                    let (parked, poll) = (count(parked, "record"), duration(poll));
                    courier
                        .note(format!("Waiting for the batches of {parked}; next look in {poll}"));
                }
                announced = true;
            }
            let Some(pause) = pause else {
                let refusal = courier.purse.as_ref().and_then(Purse::refusal);
                let halt = sent.trouble.map(gave_up).or(refusal);
                return halt.map_or(Ok(false), |halt| Err(Stop::Vendor(halt)));
            };
            if let Some(trouble) = &sent.trouble {
                (self.events)(Event::Warning(trouble.clone()));
            }
            self.runtime.block_on(courier.sleep(pause)).map_err(|_| Stop::Cancelled)?;
            let looked = self.runtime.block_on(courier.collect())?;
            if looked.changed {
                vigil.troubled = None;
                return Ok(true);
            }
            vigil.bear(sent.trouble.or(looked.trouble)).map_err(Stop::Vendor)?;
        }
    }
}

/// The state of `--wait`.
struct Vigil {
    wait: Option<Wait>,
    since: Instant,
    /// Since when every look has met trouble.
    troubled: Option<Instant>,
}

impl Vigil {
    /// The time until the next look, if there is to be one.
    fn pause(&self) -> Option<Duration> {
        let Wait { poll, timeout } = self.wait?;
        let left = timeout.unwrap_or(Duration::MAX).checked_sub(self.since.elapsed())?;
        Some(poll.min(left))
    }

    fn bear(&mut self, trouble: Option<String>) -> Result<(), Halt> {
        self.troubled = trouble.as_ref().map(|_| self.troubled.unwrap_or_else(Instant::now));
        let lasting = trouble.filter(|_| self.troubled.is_some_and(|at| at.elapsed() >= PATIENCE));
        lasting.map_or(Ok(()), |trouble| Err(Halt { kind: HaltKind::Quota, ..gave_up(trouble) }))
    }
}

fn gave_up(trouble: String) -> Halt {
    let hint = "nothing is lost; run again to go on from here".into();
    Halt { kind: HaltKind::Misconfigured, message: trouble, hint }
}
