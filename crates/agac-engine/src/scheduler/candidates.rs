//! Decides which records a `dedupe` or a `take` keeps. The rows are read twice: once to sort their
//! records on disk, and once to give each record its task.

use std::ops::Range;
use std::sync::Arc;

use agac_store::record::{ActionInput, JoinResult, Key, Outcome, RecordStep, RowTree, Task};
use agac_store::sqlite::{SetEntry, SetRole, SetTable, TakeResult, TaskKey};
use agac_workflow::plan::{Action, ActionWork, Plan, Take};
use anyhow::Result;
use serde_json::json;

use super::decision::TaskDecision;
use super::engine::{Engine, EngineContext};
use super::passes::Pass;
use super::set_operator::UnseenFields;
use crate::actions::{GuardResult, operators};
use crate::event::Event;

/// The tasks of this many rows, or of rows of this size, are committed together.
const MAX_ROWS_PER_COMMIT: usize = 1024;
const MAX_BYTES_PER_COMMIT: usize = 4 << 20;
/// The most duplicates that a kept record lists, so that its size is bounded.
const MAX_LISTED_DUPLICATES: u64 = 10_000;

/// The records that have reached a `dedupe` or a `take` so far.
pub(super) struct Candidates {
    table: SetTable,
    /// How many records have passed the action's guard.
    pub(super) qualified_count: u64,
    /// How many rows were passed over because they are not settled.
    pub(super) skipped_rows: u64,
    /// Whether a kept record's list of duplicates is left as it is stored, as later rows may add
    /// to it.
    pub(super) is_partial: bool,
    pub(super) unseen_fields: UnseenFields,
}

/// How far the reading of some rows came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collected {
    AllRows,
    /// The caller needed only this many rows, counted from the first of the row set.
    Enough(u64),
    /// A record above is not settled, or the run is stopping.
    Unsettled,
}

/// What the action makes of one record, before it looks at the others.
enum Candidacy {
    Unsettled,
    /// The record has ended above, so it gets no task.
    Absent,
    FailedAbove,
    Decided(Outcome),
    /// The action's guard rejects the record.
    Rejected(Outcome),
    /// The record competes with the others that have this key.
    Candidate(Key),
}

impl Candidates {
    pub(super) fn new(plan: &Plan, action: &Action) -> Result<Self> {
        Ok(Self {
            table: SetTable::new()?,
            qualified_count: 0,
            skipped_rows: 0,
            is_partial: false,
            unseen_fields: UnseenFields::new(plan, action),
        })
    }

    /// Adds a record, which is the one with this `index` in its row.
    fn add(
        &mut self,
        action: &Action,
        input: &ActionInput,
        index: u32,
        candidacy: Candidacy,
    ) -> Result<()> {
        self.unseen_fields.note_record(input);
        let (key, role) = match (candidacy, &action.work) {
            (Candidacy::Candidate(key), _) => {
                self.qualified_count += 1;
                (key, SetRole::Member)
            }
            // A value of `per` is short of records also if all of them are rejected or have failed.
            (Candidacy::Rejected(_) | Candidacy::FailedAbove, ActionWork::Take(take))
                if !take.per.is_empty() && operators::has_outputs_for(input, &take.per) =>
            {
                (per_key(take, input), SetRole::Rejected)
            }
            _ => return Ok(()),
        };
        let sort = sort_key(action, input, index);
        let entry = SetEntry { key, sort, role, guid: input.identity.guid, ..SetEntry::default() };
        self.table.insert(&entry, None)
    }

    /// Ranks the first `count` records of each key, and returns how many that were.
    pub(super) fn rank(&self, take: &Take, rows_needed: Option<u64>) -> Result<TakeResult> {
        let mut taken = 0;
        let mut key_count = 0;
        for key in self.table.keys() {
            for (rank, guid) in (1..).zip(self.table.first_guids(&key?, take.count)?) {
                self.table.set_rank(guid, rank)?;
                taken += 1;
            }
            key_count += 1;
        }
        Ok(TakeResult { rows_needed, taken, wanted: take.count.saturating_mul(key_count.max(1)) })
    }

    fn outcome(&self, action: &Action, key: &Key, input: &ActionInput) -> Result<Outcome> {
        let guid = input.identity.guid;
        if let ActionWork::Take(take) = &action.work {
            return Ok(match self.table.rank(guid)? {
                Some(rank) => Outcome::Done(vec![json!({ "rank": rank }).into()]),
                None => Outcome::Filtered {
                    reason: format!("it is not among the first {}", take.count),
                },
            });
        }
        if let Some(first) = self.table.first_guids(key, 1)?.pop().filter(|first| *first != guid) {
            return Ok(Outcome::Filtered { reason: format!("it is a duplicate of {first}") });
        }
        let listed = self.table.first_guids(key, 1 + MAX_LISTED_DUPLICATES)?;
        let duplicates = listed.get(1..).unwrap_or_default();
        let output = json!({"count": self.table.count(key)?, "duplicates": duplicates});
        Ok(Outcome::Done(vec![output.into()]))
    }
}

impl Engine<'_> {
    /// Adds the records of these rows to `candidates`, until `is_enough` says so after some row.
    pub(super) async fn collect_candidates(
        &self,
        pass: &Pass,
        rows: Range<u64>,
        candidates: &mut Candidates,
        is_enough: impl Fn(&Candidates) -> bool,
    ) -> Result<Collected> {
        let EngineContext { plan, graph, store, stop, .. } = &self.context;
        let action = &plan.actions[pass.actions[0]];
        let mut trees = self.tree_selection(pass, rows);
        trees.to_load.clear();
        for tree in store.selected_row_trees(graph, trees)? {
            let tree = tree?;
            let mut is_settled = true;
            for (index, join_result) in (0..).zip(tree.join_results(&graph.nodes[action.id])) {
                match (self.candidacy(action, &join_result).await, join_result.input()) {
                    (Candidacy::Unsettled, _) => is_settled = false,
                    (candidacy, Some(input)) => candidates.add(action, input, index, candidacy)?,
                    (_, None) => {}
                }
            }
            // A dry run and a limited run go on with the records that they know.
            let may_skip = self.is_dry_run() || self.is_past_limit(&tree.row);
            if stop.is_cancelled() || !is_settled && !may_skip {
                return Ok(Collected::Unsettled);
            }
            candidates.skipped_rows += u64::from(!is_settled);
            if is_enough(candidates) {
                return Ok(Collected::Enough(tree.row.number() + 1));
            }
        }
        Ok(Collected::AllRows)
    }

    /// Gives each record of these rows its task, and returns once those are committed. A limited
    /// run does so past its limit too, since a change within the limit may affect any record.
    pub(super) async fn store_selection(
        &self,
        pass: &Pass,
        rows: Range<u64>,
        candidates: &Candidates,
    ) -> Result<()> {
        let EngineContext { stop, writer, .. } = &self.context;
        let mut trees = self.read_row_trees(pass, rows)?.peekable();
        while trees.peek().is_some() && !stop.is_cancelled() {
            let mut page = Vec::new();
            let mut writes = Vec::new();
            let mut bytes = 0;
            while page.len() < MAX_ROWS_PER_COMMIT && bytes < MAX_BYTES_PER_COMMIT {
                let Some(mut tree) = trees.next().transpose()? else { break };
                bytes += tree.bytes();
                self.select_in_tree(pass, candidates, &mut tree, &mut writes).await?;
                page.push(tree);
            }
            writer.save_tasks(writes).committed().await?;
            for tree in page {
                self.publish_records(pass, tree).await;
            }
        }
        Ok(())
    }

    async fn select_in_tree(
        &self,
        pass: &Pass,
        candidates: &Candidates,
        tree: &mut RowTree,
        writes: &mut Vec<(TaskKey, Arc<Task>)>,
    ) -> Result<()> {
        let action = &self.context.plan.actions[pass.actions[0]];
        let node = &self.context.graph.nodes[action.id];
        let stored_tasks = tree.take_stored_tasks(action.id);
        let mut steps: Vec<RecordStep> = Vec::new();
        let join_results = tree.join_results(node);
        let records = join_results.iter().filter(|result| result.input().is_some()).count();
        self.report_progress(Event::RecordsArrived { action: action.id, records });
        for join_result in join_results {
            let mut decision = TaskDecision::Keep(None);
            if let Some(input) = join_result.ready_input() {
                let stored = stored_tasks.get(&input.identity.path);
                let outcome = match self.candidacy(action, &join_result).await {
                    Candidacy::Unsettled | Candidacy::Absent | Candidacy::FailedAbove => None,
                    Candidacy::Decided(outcome) | Candidacy::Rejected(outcome) => Some(outcome),
                    Candidacy::Candidate(key) => Some(candidates.outcome(action, &key, input)?),
                };
                if let Some(outcome) = outcome {
                    let outcome = keep_partial_list(outcome, stored, candidates);
                    decision = TaskDecision::from_early_outcome(action, input, outcome)
                        .keep_dismissal(stored, input)
                        .skip_unchanged_write(stored);
                }
            }
            steps.push(self.finish_step(action, join_result, decision, writes));
        }
        tree.set_steps(node, steps);
        Ok(())
    }

    async fn candidacy(&self, action: &Action, join_result: &JoinResult) -> Candidacy {
        if self.is_unsettled_for_set(action, join_result) {
            return Candidacy::Unsettled;
        }
        let input = match join_result {
            JoinResult::Ready(input) => input,
            JoinResult::Blocked(input, _) if !input.is_left_out() => return Candidacy::FailedAbove,
            _ => return Candidacy::Absent,
        };
        match (self.screen_set_record(action, input).await, &action.work) {
            (None, _) => Candidacy::Unsettled,
            (Some(GuardResult::Reject(outcome @ Outcome::Filtered { .. })), _) => {
                Candidacy::Rejected(outcome)
            }
            (Some(GuardResult::Reject(outcome)), _) => Candidacy::Decided(outcome),
            (Some(GuardResult::Pass(_)), ActionWork::Dedupe(dedupe)) => {
                match operators::duplicate_key(dedupe, input) {
                    Ok(key) => Candidacy::Candidate(key),
                    Err(failure) => Candidacy::Decided(Outcome::Failed(failure)),
                }
            }
            (Some(GuardResult::Pass(_)), ActionWork::Take(take)) => {
                Candidacy::Candidate(per_key(take, input))
            }
            _ => unreachable!("only `dedupe` and `take` select records"),
        }
    }
}

fn per_key(take: &Take, input: &ActionInput) -> Key {
    Key::from_values(operators::key_values(input, &take.per))
}

/// Orders the records by `order_by`, and then as they are in the input. Below a file tool, a file's
/// records are in the order in which the tool returned them. `index` counts a row's records.
fn sort_key(action: &Action, input: &ActionInput, index: u32) -> Key {
    let mut sort = match &action.work {
        ActionWork::Take(take) => operators::sort_key(input, &take.order_by),
        _ => Key::default(),
    };
    let rank = input.rank().map_or(u32::MAX, |rank| rank as u32);
    sort.push_bytes((input.row.file_index as u32).to_be_bytes());
    sort.push_bytes(rank.to_be_bytes());
    sort.push_bytes(input.row.position.to_be_bytes());
    sort.push_bytes(index.to_be_bytes());
    sort
}

/// Returns the stored outcome in place of one with a partial list of duplicates, so that a rerun
/// does not rewrite the list twice.
fn keep_partial_list(
    outcome: Outcome,
    stored: Option<&Arc<Task>>,
    candidates: &Candidates,
) -> Outcome {
    match (&outcome, stored.map(|task| &task.outcome)) {
        (Outcome::Done(_), Some(stored @ Outcome::Done(_))) if candidates.is_partial => {
            stored.clone()
        }
        _ => outcome,
    }
}
