//! Takes one family through the actions of a pass.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::holdings::PassMemory;
use super::task::ScreenedRecord;
use super::turn::{FileRecordCount, OrderingTurn};
use super::{Engine, EngineContext, Pass};
use crate::event::Event;
use agac_store::record::{InputRow, JoinResult, RecordStep, RowTree, TasksByPath};
use agac_store::sqlite::CommitReceipt;
use agac_workflow::plan::{Action, ActionId};

/// Where a record stands with regard to an action's limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LimitStatus {
    Within,
    Over,
    Unknown,
}

impl Engine<'_> {
    pub(super) async fn process_row_tree(
        &self,
        pass: &Pass,
        mut family: RowTree,
        mut turns: HashMap<ActionId, OrderingTurn>,
        holdings: &PassMemory,
    ) -> Result<()> {
        let EngineContext { plan, graph, .. } = &self.context;
        let row = family.row.clone();
        let mut waits_for = pass.dependency_counts.clone();
        let mut ready: Vec<_> =
            (0..waits_for.len()).filter(|&place| waits_for[place] == 0).collect();
        let mut working = FuturesUnordered::new();
        let mut receipts = Vec::new();
        loop {
            for place in ready.drain(..) {
                let id = pass.actions[place];
                let arrivals = family.join_results(&graph.nodes[id]);
                let tasks = family.take_stored_tasks(id);
                let turn = turns.remove(&id);
                let work =
                    self.process_action(&plan.actions[id], &row, arrivals, tasks, turn, holdings);
                working.push(work.map(move |done| (place, done)));
            }
            let Some((place, (steps, written))) = working.next().await else { break };
            family.set_steps(&graph.nodes[pass.actions[place]], steps);
            receipts.extend(written);
            for &dependent in &pass.dependents[place] {
                waits_for[dependent] -= 1;
                ready.extend((waits_for[dependent] == 0).then_some(dependent));
            }
        }
        // Waiting here is what keeps a slow disk from filling memory.
        let committed = stream::iter(receipts).map(Ok).try_for_each(CommitReceipt::committed).await;
        if committed.is_ok() {
            self.context.executor.release_remote_results(row.id);
            self.publish_records(pass, family).await;
        }
        holdings.release_row_tree(row.position);
        committed
    }

    /// Hands the pass's records on to `target/`, and what lies above them to the next pass.
    pub(super) async fn publish_records(&self, pass: &Pass, mut family: RowTree) {
        let EngineContext { graph, backlog: stored, stop, .. } = &self.context;
        let records = pass.actions.iter().flat_map(|&id| family.records(&graph.nodes[id]));
        if stored.send(records.cloned().collect()).await.is_err() {
            // The receiver has failed, and will say why.
            stop.cancel();
        }
        if !pass.is_last {
            // A later pass takes these from the store, as it does for a family that is not kept.
            for &action in &pass.actions {
                family.remove_action(action);
            }
            self.tree_cache.insert_if_room(family);
        }
    }

    async fn process_action(
        &self,
        action: &Action,
        row: &InputRow,
        arrivals: Vec<JoinResult>,
        stored: TasksByPath,
        mut turn: Option<OrderingTurn>,
        holdings: &PassMemory,
    ) -> (Vec<RecordStep>, Vec<CommitReceipt>) {
        let mut count = match &mut turn {
            Some(turn) => turn.wait().await,
            None => Some(0),
        };
        let mut screened = Vec::with_capacity(arrivals.len());
        for arrival in arrivals {
            let admission = self.check_limits(action, row, &arrival, &mut count);
            screened.push(self.screen_record(action, arrival, admission, &stored).await);
        }
        let records = screened.iter().filter(|screened| screened.counts_as_input()).count();
        (self.context.events)(Event::RecordsArrived { action: action.id, records });
        if let Some(turn) = turn.take_if(|_| !action.is_sequential()) {
            turn.release(count);
        }
        let (steps, receipts) = self.run_steps(action, screened, Some(holdings)).await;
        if let Some(turn) = turn {
            turn.release(count);
        }
        (steps, receipts)
    }

    /// Does what is left to do for these records. The steps come in the same order. A pass that
    /// takes a whole file at a time has no `holdings`.
    pub(super) async fn run_steps(
        &self,
        action: &Action,
        screened: Vec<ScreenedRecord<'_>>,
        holdings: Option<&PassMemory>,
    ) -> (Vec<RecordStep>, Vec<CommitReceipt>) {
        // The usual case is worth sparing the queue.
        let screened = match <[_; 1]>::try_from(screened) {
            Ok([only]) => {
                let (step, receipt) = self.run_step(action, only, holdings).await;
                return (vec![step], receipt.into_iter().collect());
            }
            Err(several) => several,
        };
        let mut receipts = Vec::new();
        let steps = stream::iter(screened)
            .map(|screened| self.run_step(action, screened, holdings))
            .buffered(if action.is_sequential() {
                1
            } else {
                self.slot_scheduler.window_size(false)
            })
            .map(|(step, receipt)| {
                receipts.extend(receipt);
                step
            })
            .collect()
            .await;
        (steps, receipts)
    }

    /// Records that failed above count towards a limit, so that mending one displaces no other.
    pub(super) fn check_limits(
        &self,
        action: &Action,
        row: &InputRow,
        arrival: &JoinResult,
        count: &mut FileRecordCount,
    ) -> LimitStatus {
        let turns_away = |input: &Arc<_>| {
            self.run_context.borrow().excludes_record(self.context.plan, action, input)
        };
        // The limits of one case must not hold back the records of another.
        if arrival.ready_input().is_some_and(turns_away) {
            return LimitStatus::Within;
        }
        let settings = self.context.settings;
        if settings.file_limit(action).is_some_and(|limit| row.file_index >= limit) {
            return LimitStatus::Over;
        }
        let Some(limit) = settings.record_limit(action) else { return LimitStatus::Within };
        let Some(seen) = *count else { return LimitStatus::Unknown };
        if seen >= limit {
            return LimitStatus::Over;
        }
        *count = match arrival {
            JoinResult::Excluded(..) => Some(seen),
            JoinResult::Waiting(_) => None,
            _ => Some(seen + 1),
        };
        LimitStatus::Within
    }
}
