//! The [`Engine`], which holds all the state of one invocation. Its methods are spread over the
//! sibling files, one for each part of the work.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use agac_store::record::{InvocationId, RowId, RowTree, WorkflowGraph};
use agac_store::sqlite::{RowTreeCache, Store, StoreUpgradeState, StoreWriter, TreeSelection};
use agac_workflow::plan::{Action, ActionId, Plan};
use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::passes::Pass;
use super::prompt_memory::PromptMemory;
use super::run_context::RunContext;
use super::settings::EngineSettings;
use super::slots::SlotScheduler;
use crate::actions::{Executor, JudgeBudget, RunStop};
use crate::backlog;
use crate::event::EventSink;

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
    /// Once this is cancelled, no new work starts. The engine cancels it too, when it cannot go on.
    pub stop: CancellationToken,
    /// Receives each row tree's records once they are stored.
    pub(crate) backlog: backlog::BacklogSender,
}

pub(super) struct Engine<'a> {
    pub(super) context: EngineContext<'a>,
    pub(super) slot_scheduler: SlotScheduler,
    pub(super) prompt_memory: PromptMemory,
    /// The row trees (each an input row with the records made from it) that earlier passes read
    /// from the store, kept so that later passes need not read them again.
    pub(super) tree_cache: Rc<RowTreeCache>,
    /// The budget of each action that has a `judge_budget`, indexed by action.
    pub(super) judge_budgets: Vec<Option<JudgeBudget>>,
    pub(super) run_context: RefCell<RunContext>,
    /// Whether the workflow has `state`, and must therefore run one level at a time.
    pub(super) is_stateful: bool,
    /// Whether any action's outcome depends on many records.
    pub(super) has_aggregates: bool,
    /// Whether guard expressions and `drop` lists are applied again, once after an upgrade.
    pub(super) retests_guards: bool,
    pub(super) changes: RefCell<InvocationChanges>,
    /// The actions with a task that waits for a batch or a review. The actions below them wait too,
    /// so that it makes no difference which batch ends first.
    pub(super) barriers: RefCell<BTreeSet<ActionId>>,
    /// The first reason to stop.
    pub(super) stop_reason: RefCell<Option<RunStop>>,
}

/// What this invocation has done at each action.
#[derive(Default)]
pub(super) struct InvocationChanges {
    /// The actions for which it has written a task.
    pub(super) written_actions: BTreeSet<ActionId>,
    /// The actions that it has marked as unchecked in the store, so that their results count as
    /// outdated for now.
    pub(super) marked_unchecked: BTreeSet<ActionId>,
    /// The actions at which it has left an outdated result.
    pub(super) left_outdated: BTreeSet<ActionId>,
}

impl<'a> Engine<'a> {
    pub(super) fn new(context: EngineContext<'a>) -> Result<Self> {
        let EngineContext { plan, settings, store, .. } = context;
        Ok(Self {
            slot_scheduler: SlotScheduler::new(plan, settings),
            prompt_memory: PromptMemory::default(),
            tree_cache: Rc::default(),
            judge_budgets: plan.actions.iter().map(JudgeBudget::for_action).collect(),
            run_context: RefCell::new(RunContext::new(plan, store)?),
            is_stateful: plan.is_stateful(),
            has_aggregates: plan.actions.iter().any(Action::depends_on_many_records),
            retests_guards: store.load_setting::<StoreUpgradeState>()?.retests_guards,
            changes: RefCell::default(),
            barriers: RefCell::default(),
            stop_reason: RefCell::default(),
            context,
        })
    }
}

impl Engine<'_> {
    /// Streams the row trees from the store. Each has the stored tasks of the pass's own actions,
    /// and the records of the actions above them.
    pub(super) fn read_row_trees(
        &self,
        pass: &Pass,
    ) -> Result<impl Iterator<Item = Result<RowTree>> + use<'_>> {
        let selection = TreeSelection {
            to_resolve: pass.earlier_dependencies.clone(),
            to_load: pass.actions.clone(),
            cache: self.tree_cache.clone(),
        };
        self.context.store.selected_row_trees(self.context.graph, selection)
    }

    /// Whether a limited run leaves this row and all its results alone.
    pub(super) fn is_past_limit(&self, row: RowId) -> bool {
        self.context.limited_rows.as_ref().is_some_and(|rows| !rows.contains(&row))
    }

    /// Lets no new work start. The first reason other than a cancellation is the one reported.
    pub(super) fn stop_run(&self, reason: RunStop) {
        if !matches!(reason, RunStop::Cancelled) {
            self.stop_reason.borrow_mut().get_or_insert(reason);
        }
        self.context.stop.cancel();
    }
}
