//! Has other machines do a run's errands, through Temporal. See `docs/temporal.md`.
//!
//! An errand is one request to a model or one call of a tool. All that decides what comes next,
//! such as retries, checks, limits and the budget, stays with the coordinator.

mod dispatch;
mod flight;
mod lane;
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
mod link;
mod manifest;
#[cfg_attr(not(feature = "temporal"), path = "absent.rs")]
mod temporal;
mod voucher;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::Result;
use serde_json::value::to_raw_value;
use tokio::sync::{Mutex, OnceCell, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::lane::{Kind, Order, Reply};
pub(crate) use self::link::{Address, Assignment, Post};
pub(crate) use self::manifest::Manifest;
pub(crate) use self::temporal::{Link, identity};
pub(crate) use self::voucher::Voucher;
pub(crate) use self::wire::{Chunk, Done, Errand, Harvest, MOST_BYTES};
use crate::digest::{Digest, Hasher};
use crate::event::{Event, Events};
use crate::plan::{Action, Plan};
use crate::record::RowId;
use crate::store::{Ledger, Outstanding};
use crate::vendors::{Halt, HaltKind};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Tells workers one command from the next.
static SESSION: LazyLock<String> = LazyLock::new(nonce);

fn nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Where a queue's chunks of Python work wait. They keep a worker busy, so it takes few at a time.
pub(crate) fn function_queue(queue: &str) -> String {
    format!("{queue}/functions")
}

/// What the coordinator works with.
pub(crate) struct Parts<'a> {
    pub(crate) link: &'a Link,
    pub(crate) plan: &'a Plan,
    /// Those of its actions that may do work.
    pub(crate) selected: Vec<&'a Action>,
    /// For the actions that name none.
    pub(crate) queue: &'a str,
    /// The most requests that the run has in flight.
    pub(crate) slots: usize,
    pub(crate) ledger: Ledger,
    pub(crate) events: Events,
    pub(crate) stop: &'a CancellationToken,
}

/// The coordinator's way to its workers, for one drive of the engine.
pub(crate) struct Fleet<'a> {
    parts: Parts<'a>,
    nonce: String,
    manifest: Manifest,
    orders: mpsc::UnboundedSender<Order>,
    inbox: RefCell<Option<mpsc::UnboundedReceiver<Order>>>,
    /// By key, what an earlier run sent and did not live to store.
    inherited: RefCell<HashMap<Digest, Vec<oneshot::Receiver<Reply>>>>,
    prepared: OnceCell<()>,
    held: RefCell<HashMap<RowId, Held>>,
    halt: RefCell<Option<Halt>>,
}

/// What is kept until a row's tasks are stored.
#[derive(Default)]
struct Held {
    vouchers: Vec<Voucher>,
    /// For each conversation, the queue of the worker that has its files.
    pins: HashMap<Digest, Rc<Mutex<Option<String>>>>,
}

/// Why an errand has no result.
#[derive(PartialEq)]
pub(crate) enum Undone {
    /// It or its result is too large to travel, so the coordinator must do it.
    TooLarge,
    /// The only worker that could do it has gone.
    Unclaimed,
    Stopped,
}

pub(crate) type Outcome = Result<(Done, Voucher), Undone>;

impl<'a> Fleet<'a> {
    pub(crate) fn new(parts: Parts<'a>) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (inherited, prepared, held, halt) = Default::default();
        let manifest = Manifest::of(parts.plan);
        Self {
            parts,
            nonce: nonce(),
            manifest,
            orders,
            inbox: Some(inbox).into(),
            inherited,
            prepared,
            held,
            halt,
        }
    }

    /// Sends and collects errands for as long as `work` lasts. `is_whole` says that the work asks
    /// for all that is undone, so that what it leaves of `outstanding` is wanted no more.
    pub(crate) async fn during<T>(
        &self,
        work: impl Future<Output = T>,
        outstanding: Vec<Outstanding>,
        is_whole: bool,
    ) -> (T, Option<Halt>) {
        let stay = self.parts.selected.iter().filter(|it| it.has_tools() && !it.is_spread);
        for name in stay.map(|action| &action.name) {
            (self.parts.events)(Event::Note(format!(
                "The tools of `{name}` run on this machine, as they may keep state; `queue:` or \
                 `record_concurrency:` on the action sends them to workers"
            )));
        }
        let over = CancellationToken::new();
        let inherited = self.inherit(outstanding);
        let vouchers: Vec<_> = inherited.iter().map(|flight| flight.voucher.clone()).collect();
        let work = async {
            let _over = over.drop_guard_ref();
            work.await
        };
        let (result, ()) = tokio::join!(work, self.dispatch(inherited, &over));
        let is_stopped = self.parts.stop.is_cancelled();
        let held = self.held.take().into_values().flat_map(|held| held.vouchers);
        held.filter(|_| is_stopped).for_each(|voucher| voucher.keep());
        vouchers.iter().filter(|_| is_stopped || !is_whole).for_each(Voucher::keep);
        self.inherited.take();
        (result, self.halt.take())
    }

    /// Has a worker do it. `key` covers all that shapes the result.
    pub(crate) async fn ask(&self, action: &Action, key: Digest, errand: &Errand) -> Outcome {
        let kind = match errand {
            Errand::Function(_) => {
                Kind::Function { action: action.id, processes: action.processes() }
            }
            _ => Kind::Call,
        };
        self.fetch(action, kind, key, errand).await
    }

    /// As [`Self::ask`], on the worker that has done the conversation's other errands. If that one
    /// has gone, `moved` is called and another takes over.
    pub(crate) async fn ask_the_same(
        &self,
        (action, row, conversation): (&Action, RowId, Digest),
        (key, errand): (Digest, &Errand),
        moved: impl Fn(),
    ) -> Outcome {
        let pin = self
            .held
            .borrow_mut()
            .entry(row)
            .or_default()
            .pins
            .entry(conversation)
            .or_default()
            .clone();
        loop {
            let mut pinned = pin.lock().await;
            if pinned.is_none() {
                let key = Hasher::new().part(conversation).part("claim").finish();
                match self.ask(action, key, &Errand::Claim).await? {
                    (Done::Claimed(queue), voucher) => {
                        *pinned = Some(queue);
                        self.hold(row, voucher);
                    }
                    other => return Ok(other),
                }
            }
            let queue = pinned.clone().unwrap_or_default();
            drop(pinned);
            match self.fetch(action, Kind::Pinned(queue.clone()), key, errand).await {
                Err(Undone::Unclaimed) => drop(pin.lock().await.take_if(|it| *it == queue)),
                outcome => return outcome,
            }
            moved();
        }
    }

    /// For a result that is safe only once its row's tasks are stored.
    pub(crate) fn hold(&self, row: RowId, voucher: Voucher) {
        self.held.borrow_mut().entry(row).or_default().vouchers.push(voucher);
    }

    pub(crate) fn release(&self, row: RowId) {
        if !self.parts.stop.is_cancelled() {
            self.held.borrow_mut().remove(&row);
        }
    }

    async fn fetch(&self, action: &Action, kind: Kind, key: Digest, errand: &Errand) -> Outcome {
        let inherited = self.inherited.borrow_mut().remove(&key).unwrap_or_default();
        for reply in inherited {
            match reply.await {
                Ok(Reply::Done(done, voucher)) if done.is_lasting() => return Ok((done, voucher)),
                _ => {}
            }
        }
        self.prepared.get_or_init(|| self.prepare()).await;
        self.send(action, kind, Some(key), errand).await
    }

    /// Waits until a worker is ready for each action. If none is, the run is stopped.
    async fn prepare(&self) {
        let actions = self.parts.selected.iter().filter(|action| action.has_errands());
        let asked = actions.map(|action| self.send(action, Kind::Greeting, None, &Errand::Prepare));
        futures::future::join_all(asked).await;
    }

    async fn send(
        &self,
        action: &Action,
        kind: Kind,
        key: Option<Digest>,
        errand: &Errand,
    ) -> Outcome {
        let mut is_alone = false;
        while !self.parts.stop.is_cancelled() {
            let errand = to_raw_value(&(&action.name, errand)).or(Err(Undone::TooLarge))?;
            if errand.get().len() > MOST_BYTES {
                return Err(self.too_large(action));
            }
            let (reply, replied) = oneshot::channel();
            let (queue, kind) =
                (action.queue.as_deref().unwrap_or(self.parts.queue).into(), kind.clone());
            let order = Order { queue, kind, key, errand, is_alone, reply };
            self.orders.send(order).or(Err(Undone::Stopped))?;
            match replied.await {
                Ok(Reply::Done(Done::TooLarge, _)) => return Err(self.too_large(action)),
                Ok(Reply::Done(Done::Crowded, _)) => is_alone = true,
                Ok(Reply::Done(done, voucher)) => return Ok((done, voucher)),
                Ok(Reply::Unclaimed) => return Err(Undone::Unclaimed),
                // Its chunk ended before it was begun.
                Err(_) => {}
            }
        }
        Err(Undone::Stopped)
    }

    fn too_large(&self, action: &Action) -> Undone {
        self.warn(format!(
            "work of `{}` that is too large for Temporal runs on this machine",
            action.name
        ));
        Undone::TooLarge
    }

    fn warn(&self, warning: String) {
        (self.parts.events)(Event::Warning(warning));
    }

    /// Stops the run, which fails no record.
    fn give_up(&self, message: String, hint: impl Into<String>) {
        if !self.parts.stop.is_cancelled() {
            let message = crate::text::printable(&message).into();
            self.halt.replace(Some(Halt {
                kind: HaltKind::Misconfigured,
                message,
                hint: hint.into(),
            }));
            self.parts.stop.cancel();
        }
    }
}
