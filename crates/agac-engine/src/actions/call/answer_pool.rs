//! Gives a call a stored answer to the same request, if no other record needs that answer.
//!
//! An answer is stored under the record and the action that it serves, so that voters and equal
//! rows have answers of their own. When that row leaves the input, that action is renamed, or that
//! record comes to make another request, the answer is *free*. The first call with the same request
//! then takes it over.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use agac_base::digest::Digest;
use agac_llm::ModelAnswer;
use agac_store::record::{
    ActionInput, CallId, InvocationId, JoinResult, NO_ROW, RecordPath, RowId, Task, WorkflowGraph,
};
use agac_store::sqlite::{AnswerMove, RenewedActions, Store, StoredAnswer, TaskPathsByCall};
use agac_workflow::plan::{Action, ActionId, OnFalse, Plan};
use anyhow::Result;

use super::cache::CallCache;
use super::model_call::ModelCall;
use crate::actions::record_view::RecordView;
use crate::actions::run_namespaces::RunNamespaces;

/// A search that passes over this many answers remembers where it ended.
const MIN_SKIPPED_TO_REMEMBER: usize = 8;
/// The most rows whose [`ListedCalls`] and task paths are kept in memory.
const MAX_CACHED_ROWS: usize = 256;

pub(crate) struct AnswerPool<'a> {
    plan: &'a Plan,
    graph: &'a WorkflowGraph,
    store: &'a Store,
    renewed: RenewedActions,
    /// The keys of the calls that running tasks have looked up, by row.
    in_use: RefCell<HashMap<RowId, HashSet<Digest>>>,
    /// The answers whose move is not committed yet.
    moving: RefCell<HashSet<CallId>>,
    /// The last answer that a long search looked at, so that many equal rows take linear time.
    resume_after: RefCell<HashMap<AnswerSearch, StoredAnswer>>,
    listed: RefCell<HashMap<RowId, HashMap<ActionId, Rc<ListedCalls>>>>,
    /// The tasks that must be marked if an answer moves, by row and by action.
    task_paths: RefCell<HashMap<RowId, HashMap<String, TaskPathsByCall>>>,
}

/// Which answers to one request a call can use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AnswerSearch {
    request: Digest,
    /// Only this action's answers, if set.
    action: Option<ActionId>,
    /// Only the answers from this invocation on.
    since: InvocationId,
}

impl AnswerSearch {
    /// Returns the search among the answers of the call's own action.
    pub(super) fn new(pool: &AnswerPool, call: &ModelCall, request: Digest) -> Self {
        let since = call.redo.max(pool.renewed_in(call.action)).unwrap_or(0);
        Self { request, action: Some(call.action.id), since }
    }
}

/// The keys of the calls that one action's tasks in one row list, each with whether its task may
/// still apply.
type ListedCalls = HashMap<Digest, bool>;

/// Whether an answer is free.
enum Availability {
    Free,
    Taken,
    /// The answer's row must be read, once all that was written of it is committed.
    DependsOnRow {
        holder: ActionId,
        position: u64,
    },
}

impl<'a> AnswerPool<'a> {
    pub(crate) fn new(plan: &'a Plan, graph: &'a WorkflowGraph, store: &'a Store) -> Result<Self> {
        Ok(Self {
            plan,
            graph,
            store,
            renewed: store.load_setting()?,
            in_use: RefCell::default(),
            moving: RefCell::default(),
            resume_after: RefCell::default(),
            listed: RefCell::default(),
            task_paths: RefCell::default(),
        })
    }

    /// Returns the invocation that last asked for new answers to all of the action's records.
    pub(in crate::actions) fn renewed_in(&self, action: &Action) -> Option<InvocationId> {
        self.renewed.0.get(&action.name).copied()
    }

    /// Forgets which calls the row's tasks use. Call it once those tasks are committed.
    pub(crate) fn release_row(&self, row: RowId) {
        self.in_use.borrow_mut().remove(&row);
        self.listed.borrow_mut().remove(&row);
        self.task_paths.borrow_mut().remove(&row);
    }

    pub(super) fn fits(&self, search: AnswerSearch, answer: &StoredAnswer) -> bool {
        let is_of_action = |id: ActionId| self.plan.actions[id].name == answer.action;
        !answer.is_new
            && answer.invocation >= search.since
            && search.action.is_none_or(is_of_action)
    }

    /// Returns the paths of the tasks that were made from `answer`.
    fn paths_of_tasks(&self, answer: &StoredAnswer) -> Result<Vec<RecordPath>> {
        let mut cache = self.task_paths.borrow_mut();
        if cache.len() >= MAX_CACHED_ROWS {
            cache.clear();
        }
        let row = answer.id.owner;
        let paths = match cache.entry(row).or_default().entry(answer.action.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(self.store.task_paths_by_call(row, &answer.action)?)
            }
        };
        Ok(paths.remove(&answer.id).unwrap_or_default())
    }

    /// Whether some action may look up this answer, which is stored under no row.
    fn is_shared_answer_needed(&self, answer: &StoredAnswer, holder: Option<&Action>) -> bool {
        if answer.is_vote {
            return holder.is_some();
        }
        holder.is_some_and(Action::is_run_level)
            || self.plan.actions.iter().any(Action::shares_answers)
    }

    fn availability(
        &self,
        answer: &StoredAnswer,
        action: &Action,
        id: CallId,
    ) -> Result<Availability> {
        let CallId { owner, key } = answer.id;
        let is_in_use = self.in_use.borrow().get(&owner).is_some_and(|keys| keys.contains(&key));
        if is_in_use || self.moving.borrow().contains(&answer.id) {
            return Ok(Availability::Taken);
        }
        let holder = self.plan.actions.iter().find(|holder| holder.name == answer.action);
        if owner == NO_ROW && self.is_shared_answer_needed(answer, holder) {
            return Ok(Availability::Taken);
        }
        let Some(holder) = holder.filter(|_| owner != NO_ROW) else {
            return Ok(Availability::Free);
        };
        // A key holds its record's id, so this is the same record under another row, as when the
        // row that carries an aggregate changes.
        let is_same_record = key == id.key;
        let is_same_group =
            holder.grouping.is_some() && holder.id == action.id && owner == id.owner;
        Ok(match self.store.position_of_row(self.graph, owner)? {
            Some(position) if !is_same_record && !is_same_group => {
                Availability::DependsOnRow { holder: holder.id, position }
            }
            _ => Availability::Free,
        })
    }

    fn listed_calls(&self, row: RowId, holder: ActionId, position: u64) -> Result<Rc<ListedCalls>> {
        let mut cache = self.listed.borrow_mut();
        if let Some(listed) = cache.get(&row).and_then(|by_action| by_action.get(&holder)) {
            return Ok(listed.clone());
        }
        let node = &self.graph.nodes[holder];
        let mut listed = ListedCalls::new();
        if let Some(tree) = self.store.row_tree_above(self.graph, node, position)? {
            let join_results = tree.join_results(node);
            let is_settled = !join_results.iter().any(JoinResult::is_unsettled);
            let by_path: HashMap<_, _> =
                join_results.iter().map(|result| (result.path(), result)).collect();
            for (path, task) in tree.stored_tasks(holder) {
                let may_apply = match by_path.get(path) {
                    Some(JoinResult::Ready(input)) => self.may_apply(holder, task, input),
                    Some(other) => !other.is_filtered_or_routed_away(),
                    None => !is_settled,
                };
                for call in &task.calls {
                    *listed.entry(call.key).or_default() |= may_apply;
                }
            }
        }
        if cache.len() >= MAX_CACHED_ROWS {
            cache.clear();
        }
        let listed = Rc::new(listed);
        cache.entry(row).or_default().insert(holder, listed.clone());
        Ok(listed)
    }

    /// Returns false only if the action is sure to see something else of `input` than `task` saw.
    fn may_apply(&self, holder: ActionId, task: &Task, input: &ActionInput) -> bool {
        let action = &self.plan.actions[holder];
        let has_other_inputs = action.depends_on_run_state()
            || action.grouping.is_some()
            || action.guard.as_ref().is_some_and(|guard| guard.on_false == OnFalse::Warn);
        if has_other_inputs
            || input.is_outdated()
            || task.definition != action.definition
            || task.basis == input.digest
        {
            return true;
        }
        let workflow = RunNamespaces::workflow_namespace(self.plan, self.store);
        let namespaces = RunNamespaces::new(&workflow, action, &self.plan.initial_state);
        let view = RecordView::new(action, input, &namespaces);
        view.is_ok_and(|view| view.digest(&[]) == task.observed)
    }
}

impl CallCache<'_> {
    /// Keeps other calls from taking over the answer under `id`, until its row is committed.
    pub(super) async fn reserve_answer(&self, id: CallId) -> Result<()> {
        let pool = &self.answer_pool;
        if id.owner == NO_ROW || !self.reader.has_calls() {
            return Ok(());
        }
        pool.in_use.borrow_mut().entry(id.owner).or_default().insert(id.key);
        let is_moving = pool.moving.borrow().contains(&id);
        if is_moving {
            self.writer.flush().committed().await?;
        }
        Ok(())
    }

    /// Moves a free answer to `request` under `id`, and returns it. The action's own answers are
    /// tried first, so that each voter keeps its vote.
    pub(super) async fn take_free_answer(
        &self,
        call: &ModelCall<'_>,
        id: CallId,
        request: Digest,
    ) -> Result<Option<ModelAnswer>> {
        let search = async {
            let own = AnswerSearch::new(&self.answer_pool, call, request);
            match self.find_free_answer(call, id, own).await? {
                None => self.find_free_answer(call, id, AnswerSearch { action: None, ..own }).await,
                found => Ok(found),
            }
        };
        // Equal requests search in turn, so that their records get the answers in the old order.
        let found = self.locks.with_lock(CallId { owner: NO_ROW, key: request }, search).await?;
        let Some(from) = found else { return Ok(None) };
        let old_id = from.id;
        let answer = self.reader.history(old_id, None)?.answer;
        self.answer_pool.moving.borrow_mut().insert(old_id);
        let old_task_paths = self.answer_pool.paths_of_tasks(&from)?;
        let change = AnswerMove { from, to: id, action: call.action.name.clone(), old_task_paths };
        self.writer.move_answer(change).committed().await?;
        self.answer_pool.moving.borrow_mut().remove(&old_id);
        Ok(answer)
    }

    /// Returns the first free answer that fits `search`. It never waits between judging an answer
    /// and returning it, so no other task can take that answer meanwhile.
    async fn find_free_answer(
        &self,
        call: &ModelCall<'_>,
        id: CallId,
        search: AnswerSearch,
    ) -> Result<Option<StoredAnswer>> {
        let pool = &self.answer_pool;
        let mut after = pool.resume_after.borrow().get(&search).cloned();
        let mut skipped_count = 0;
        let mut is_flushed = false;
        loop {
            let Some(answer) = self.reader.next_answer(search.request, after.as_ref())? else {
                return Ok(None);
            };
            let availability = match pool.fits(search, &answer) {
                true => pool.availability(&answer, call.action, id)?,
                false => Availability::Taken,
            };
            let is_free = match availability {
                Availability::Free => true,
                Availability::Taken => false,
                Availability::DependsOnRow { .. } if !is_flushed => {
                    self.writer.flush().committed().await?;
                    is_flushed = true;
                    continue;
                }
                Availability::DependsOnRow { holder, position } => {
                    match pool.listed_calls(answer.id.owner, holder, position)?.get(&answer.id.key)
                    {
                        Some(may_apply) => !may_apply,
                        // With no later task, a crash may have come between answer and task.
                        None => self.reader.has_later_task(&answer)?,
                    }
                }
            };
            if is_free {
                return Ok(Some(answer));
            }
            skipped_count += 1;
            if skipped_count >= MIN_SKIPPED_TO_REMEMBER {
                pool.resume_after.borrow_mut().insert(search, answer.clone());
            }
            after = Some(answer);
        }
    }
}
