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

pub(crate) use course::is_level_idle;
pub use settings::{EngineSettings, ExecutionMode, InputLimits};

use self::course::RunContext;
use self::holdings::PassMemory;
use self::passes::Pass;
use self::prompts::PromptMemory;
use self::slots::SlotScheduler;
use self::turn::OrderingGate;
use self::window::PassWindow;
use crate::actions::{Executor, JudgeBudget, RunStop};
use crate::backlog;
use crate::event::EventSink;
use agac_llm::RunMode;
use agac_store::record::{InvocationId, Outcome, RowId, RowTree, WorkflowGraph};
use agac_store::sqlite::{RowTreeCache, Store, StoreUpgradeState, StoreWriter, TreeSelection};
use agac_workflow::plan::{Action, ActionId, Plan};

/// What a run works with.
pub struct EngineContext<'a> {
    pub plan: &'a Plan,
    pub graph: &'a WorkflowGraph,
    pub settings: &'a EngineSettings,
    /// The rows that a limited run works on, if it leaves some out.
    pub(crate) limited_rows: Option<HashSet<RowId>>,
    pub invocation: InvocationId,
    pub store: &'a Store,
    pub writer: &'a StoreWriter,
    pub(crate) executor: &'a Executor<'a>,
    pub events: EventSink,
    /// Once cancelled, no new work starts. The engine cancels it too, when it cannot go on.
    pub stop: CancellationToken,
    /// Receives each family's records once they are stored.
    pub(crate) backlog: backlog::BacklogSender,
}

struct Engine<'a> {
    context: EngineContext<'a>,
    slot_scheduler: SlotScheduler,
    prompt_memory: PromptMemory,
    /// The families of earlier passes, as far as those read them back from the store.
    tree_cache: Rc<RowTreeCache>,
    /// By action, for those with a `judge_budget`.
    judge_budgets: Vec<Option<JudgeBudget>>,
    run_context: RefCell<RunContext>,
    is_stateful: bool,
    /// Whether any action's outcome rests on many records.
    has_aggregates: bool,
    /// Whether guard expressions and `drop` lists are applied again, once after an upgrade.
    retests_guards: bool,
    changes: RefCell<unchecked::InvocationChanges>,
    /// The actions that have parked a task on a batch. Those below them wait, so that it makes no
    /// difference which batch ends first.
    barriers: RefCell<BTreeSet<ActionId>>,
    /// The first reason to stop.
    stop_reason: RefCell<Option<RunStop>>,
}

/// Does all the work that can be done now. An error says why it ended early.
pub(crate) async fn execute(parts: EngineContext<'_>) -> Result<(), RunStop> {
    let engine = Engine {
        slot_scheduler: SlotScheduler::new(parts.plan, parts.settings),
        prompt_memory: PromptMemory::default(),
        tree_cache: Rc::default(),
        judge_budgets: parts.plan.actions.iter().map(JudgeBudget::for_action).collect(),
        run_context: RunContext::new(parts.plan, parts.store).map_err(RunStop::Fatal)?.into(),
        is_stateful: parts.plan.is_stateful(),
        has_aggregates: parts.plan.actions.iter().any(Action::depends_on_many_records),
        retests_guards: parts
            .store
            .load_setting::<StoreUpgradeState>()
            .map_err(RunStop::Fatal)?
            .retests_guards,
        changes: RefCell::default(),
        barriers: RefCell::default(),
        stop_reason: RefCell::default(),
        context: parts,
    };
    let EngineContext { plan, graph, settings, .. } = &engine.context;
    engine.restore_judge_budgets().map_err(RunStop::Fatal)?;
    let passes = passes::split_into_passes(plan, graph, settings);
    if !engine.is_stateful && settings.only_level.is_none() {
        return engine.run_passes(passes).await;
    }
    let mut passes = passes.into_iter().peekable();
    for (number, level) in plan.levels().enumerate() {
        let is_own = |pass: &Pass| plan.actions[pass.actions[0]].level == number;
        let own: Vec<_> = std::iter::from_fn(|| passes.next_if(is_own)).collect();
        if settings.only_level.is_none_or(|only| only == number)
            && !engine.run_context.borrow().is_blocked
        {
            engine.begin_level(level).await?;
            engine.run_passes(own).await?;
            engine.finish_level(level).await?;
        }
    }
    Ok(())
}

impl Engine<'_> {
    async fn run_passes(&self, passes: Vec<Pass>) -> Result<(), RunStop> {
        for pass in passes {
            let Some(pass) =
                pass.without_blocked_actions(self.context.graph, &self.barriers.borrow())
            else {
                continue;
            };
            let done = if pass.is_by_file {
                self.run_pass_by_file(&pass).await
            } else {
                self.run_streaming_pass(&pass).await
            };
            if let Err(error) = done {
                self.stop_run(RunStop::Fatal(error));
            }
            if self.context.stop.is_cancelled() {
                return Err(self.stop_reason.take().unwrap_or(RunStop::Cancelled));
            }
            self.mark_pass_checked(&pass).map_err(RunStop::Fatal)?;
        }
        Ok(())
    }

    async fn run_streaming_pass(&self, pass: &Pass) -> Result<()> {
        let EngineContext { plan, settings, stop, .. } = &self.context;
        let ordered = pass.actions.iter().copied();
        let ordered = ordered.filter(|&id| settings.is_ordered(&plan.actions[id]));
        let mut turnstiles = OrderingGate::new(ordered);
        let usual = self.slot_scheduler.window_size(pass.is_chained());
        let holdings = PassMemory::new(usual, self.slot_scheduler.slot_count());
        let mut window = PassWindow::new(self, pass, &holdings);
        let mut families = self.read_row_trees(pass)?;
        let mut admitted = FuturesUnordered::new();
        loop {
            while window.has_room(admitted.len()) && !stop.is_cancelled() {
                match families.next() {
                    Some(Ok(family)) if self.is_past_limit(family.row.id) => {}
                    Some(Ok(family)) => {
                        holdings.add_row_tree(&family);
                        let turns = turnstiles.issue_turns(family.row.file_index);
                        admitted.push(self.process_row_tree(pass, family, turns, &holdings));
                    }
                    Some(Err(error)) => self.stop_run(RunStop::Fatal(error)),
                    None => break,
                }
            }
            let count = admitted.len();
            // Even after an error, the calls in flight are seen through and stored.
            let ended = tokio::select! {
                biased;
                ended = admitted.next() => ended,
                () = window.wait_for_growth(count) => continue,
            };
            window.shrink();
            match ended {
                Some(Err(error)) => self.stop_run(RunStop::Fatal(error)),
                Some(Ok(())) => {}
                None => return Ok(()),
            }
        }
    }

    /// The families with the pass's own tasks read, and all the actions above settled.
    fn read_row_trees(
        &self,
        pass: &Pass,
    ) -> Result<impl Iterator<Item = Result<RowTree>> + use<'_>> {
        let part = TreeSelection {
            to_resolve: pass.earlier_dependencies.clone(),
            to_load: pass.actions.clone(),
            cache: self.tree_cache.clone(),
        };
        self.context.store.selected_row_trees(self.context.graph, part)
    }

    /// In a batch, an early record's repair comes a round after a later record's judging, so what
    /// is already spent must be known before the first record asks.
    fn restore_judge_budgets(&self) -> Result<()> {
        let EngineContext { plan, graph, store, .. } = &self.context;
        for (action, allowance) in plan.actions.iter().zip(&self.judge_budgets) {
            let is_batched = action.models().any(|model| model.run_mode == RunMode::Batch);
            let Some(allowance) = allowance.as_ref().filter(|_| is_batched) else { continue };
            let (mut spent, mut parked) = (Vec::new(), false);
            for family in store.resolved_row_trees_without_source(graph)? {
                let family = family?;
                let tasks =
                    family.steps(&graph.nodes[action.id]).iter().flat_map(|step| &step.task);
                for task in tasks.filter(|task| task.definition == action.definition) {
                    parked |= matches!(task.outcome, Outcome::Parked { .. });
                    spent.extend(&task.notes.judged_cases);
                }
            }
            if parked {
                allowance.restore_charged_cases(spent);
            }
        }
        Ok(())
    }

    /// Whether a limited run leaves this row and all its results alone.
    fn is_past_limit(&self, row: RowId) -> bool {
        self.context.limited_rows.as_ref().is_some_and(|rows| !rows.contains(&row))
    }

    fn stop_run(&self, why: RunStop) {
        if !matches!(why, RunStop::Cancelled) {
            self.stop_reason.borrow_mut().get_or_insert(why);
        }
        self.context.stop.cancel();
    }
}
