//! Decides which task runs next. It knows nothing of HTTP or terminals.
//!
//! A run is a series of passes over the input. Each pass streams the families from the store
//! through some of the actions, holding only a window of them in memory.

mod aggregate;
mod course;
mod family;
mod file;
mod holdings;
mod passes;
mod prompts;
mod settings;
mod slots;
mod task;
mod trial;
mod turn;
mod unchecked;
mod window;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

pub(crate) use course::is_idle;
pub(crate) use settings::{Limits, Mode, Settings};

use self::course::Bearing;
use self::holdings::Holdings;
use self::passes::Pass;
use self::prompts::WaitingPrompts;
use self::slots::Dispatcher;
use self::turn::Turnstiles;
use self::window::Window;
use crate::actions::{Allowance, Performer, Stop};
use crate::backlog;
use crate::event::Events;
use crate::plan::{Action, ActionId, Plan};
use crate::record::{Family, Graph, InvocationId, Outcome, RowId};
use crate::store::{KeptFamilies, Part, Store, Upgrade, Writer};
use crate::vendors::RunMode;

/// What a run works with.
pub(crate) struct Parts<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) graph: &'a Graph,
    pub(crate) settings: &'a Settings,
    /// The rows that a limited run works on, if it leaves some out.
    pub(crate) trial_rows: Option<HashSet<RowId>>,
    pub(crate) invocation: InvocationId,
    pub(crate) store: &'a Store,
    pub(crate) writer: &'a Writer,
    pub(crate) performer: &'a Performer<'a>,
    pub(crate) events: Events,
    /// Once cancelled, no new work starts. The engine cancels it too, when it cannot go on.
    pub(crate) stop: CancellationToken,
    /// Receives each family's records once they are stored.
    pub(crate) stored: backlog::Sender,
}

struct Engine<'a> {
    parts: Parts<'a>,
    dispatcher: Dispatcher,
    prompts: WaitingPrompts,
    /// The families of earlier passes, as far as those read them back from the store.
    kept: Rc<KeptFamilies>,
    /// By action, for those with a `judge_budget`.
    allowances: Vec<Option<Allowance>>,
    bearing: RefCell<Bearing>,
    is_stateful: bool,
    /// Whether any action's outcome rests on many records.
    has_aggregates: bool,
    /// Whether guard expressions and `drop` lists are applied again, once after an upgrade.
    retests_guards: bool,
    changes: RefCell<unchecked::Changes>,
    /// The actions that have parked a task on a batch. Those below them wait, so that it makes no
    /// difference which batch ends first.
    barriers: RefCell<BTreeSet<ActionId>>,
    /// The first reason to stop.
    stopped_by: RefCell<Option<Stop>>,
}

/// Does all the work that can be done now. An error says why it ended early.
pub(crate) async fn drive(parts: Parts<'_>) -> Result<(), Stop> {
    let engine = Engine {
        dispatcher: Dispatcher::new(parts.plan, parts.settings),
        prompts: WaitingPrompts::default(),
        kept: Rc::default(),
        allowances: parts.plan.actions.iter().map(Allowance::of).collect(),
        bearing: Bearing::new(parts.plan, parts.store).map_err(Stop::Broken)?.into(),
        is_stateful: parts.plan.is_stateful(),
        has_aggregates: parts.plan.actions.iter().any(Action::rests_on_many_records),
        retests_guards: parts.store.get::<Upgrade>().map_err(Stop::Broken)?.retests_guards,
        changes: RefCell::default(),
        barriers: RefCell::default(),
        stopped_by: RefCell::default(),
        parts,
    };
    let Parts { plan, graph, settings, .. } = &engine.parts;
    engine.resume_allowances().map_err(Stop::Broken)?;
    let passes = passes::of(plan, graph, settings);
    if !engine.is_stateful && settings.level.is_none() {
        return engine.passes(passes).await;
    }
    let mut passes = passes.into_iter().peekable();
    for (number, level) in plan.levels().enumerate() {
        let is_own = |pass: &Pass| plan.actions[pass.actions[0]].level == number;
        let own: Vec<_> = std::iter::from_fn(|| passes.next_if(is_own)).collect();
        if settings.level.is_none_or(|only| only == number) && !engine.bearing.borrow().is_held {
            engine.open(level).await?;
            engine.passes(own).await?;
            engine.close(level).await?;
        }
    }
    Ok(())
}

impl Engine<'_> {
    async fn passes(&self, passes: Vec<Pass>) -> Result<(), Stop> {
        for pass in passes {
            let Some(pass) = pass.short_of(self.parts.graph, &self.barriers.borrow()) else {
                continue;
            };
            let done =
                if pass.by_file { self.by_file(&pass).await } else { self.stream(&pass).await };
            if let Err(error) = done {
                self.stop(Stop::Broken(error));
            }
            if self.parts.stop.is_cancelled() {
                return Err(self.stopped_by.take().unwrap_or(Stop::Cancelled));
            }
            self.note_pass(&pass).map_err(Stop::Broken)?;
        }
        Ok(())
    }

    async fn stream(&self, pass: &Pass) -> Result<()> {
        let Parts { plan, settings, stop, .. } = &self.parts;
        let ordered = pass.actions.iter().copied();
        let ordered = ordered.filter(|&id| settings.is_ordered(&plan.actions[id]));
        let mut turnstiles = Turnstiles::new(ordered);
        let usual = self.dispatcher.window(pass.is_chained());
        let holdings = Holdings::new(usual, self.dispatcher.slots());
        let mut window = Window::new(self, pass, &holdings);
        let mut families = self.families(pass)?;
        let mut admitted = FuturesUnordered::new();
        loop {
            while window.has_room(admitted.len()) && !stop.is_cancelled() {
                match families.next() {
                    Some(Ok(family)) if self.is_past_limit(family.row.id) => {}
                    Some(Ok(family)) => {
                        holdings.admit(&family);
                        let turns = turnstiles.admit(family.row.file_index);
                        admitted.push(self.family(pass, family, turns, &holdings));
                    }
                    Some(Err(error)) => self.stop(Stop::Broken(error)),
                    None => break,
                }
            }
            let count = admitted.len();
            // Even after an error, the calls in flight are seen through and stored.
            let ended = tokio::select! {
                biased;
                ended = admitted.next() => ended,
                () = window.growth(count) => continue,
            };
            window.release();
            match ended {
                Some(Err(error)) => self.stop(Stop::Broken(error)),
                Some(Ok(())) => {}
                None => return Ok(()),
            }
        }
    }

    /// The families with the pass's own tasks read, and all the actions above settled.
    fn families(&self, pass: &Pass) -> Result<impl Iterator<Item = Result<Family>> + use<'_>> {
        let part = Part {
            settled: pass.earlier.clone(),
            unsettled: pass.actions.clone(),
            kept: self.kept.clone(),
        };
        self.parts.store.families_in_part(self.parts.graph, part)
    }

    /// In a batch, an early record's repair comes a round after a later record's judging, so what
    /// is already spent must be known before the first record asks.
    fn resume_allowances(&self) -> Result<()> {
        let Parts { plan, graph, store, .. } = &self.parts;
        for (action, allowance) in plan.actions.iter().zip(&self.allowances) {
            let is_batched = action.models().any(|model| model.run_mode == RunMode::Batch);
            let Some(allowance) = allowance.as_ref().filter(|_| is_batched) else { continue };
            let (mut spent, mut parked) = (Vec::new(), false);
            for family in store.outline(graph)? {
                let family = family?;
                let tasks =
                    family.steps(&graph.nodes[action.id]).iter().flat_map(|step| &step.task);
                for task in tasks.filter(|task| task.definition == action.definition) {
                    parked |= matches!(task.outcome, Outcome::Parked { .. });
                    spent.extend(&task.notes.judged);
                }
            }
            if parked {
                allowance.resume(spent);
            }
        }
        Ok(())
    }

    /// Whether a limited run leaves this row and all its results alone.
    fn is_past_limit(&self, row: RowId) -> bool {
        self.parts.trial_rows.as_ref().is_some_and(|rows| !rows.contains(&row))
    }

    fn stop(&self, why: Stop) {
        if !matches!(why, Stop::Cancelled) {
            self.stopped_by.borrow_mut().get_or_insert(why);
        }
        self.parts.stop.cancel();
    }
}
