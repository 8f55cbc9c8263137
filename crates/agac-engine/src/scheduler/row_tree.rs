//! Takes one row tree (an input row with the records made from it) through the actions of a pass.
//! Each action starts as soon as the actions that it depends on have finished with this row.

use std::collections::HashMap;

use agac_store::record::{InputRow, JoinResult, RecordStep, RowTree, TasksByPath};
use agac_store::sqlite::CommitReceipt;
use agac_workflow::plan::{Action, ActionId};
use anyhow::Result;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use super::decision::ScreenedRecord;
use super::engine::{Engine, EngineContext};
use super::ordering::OrderingTurn;
use super::pass_memory::PassMemory;
use super::passes::Pass;
use super::slots::WindowKind;
use crate::event::Event;

impl Engine<'_> {
    /// Runs the pass's actions on `tree`, and returns once their tasks are committed. `turns` holds
    /// the tree's place in the queue of each action that must process its records in order.
    pub(super) async fn process_row_tree(
        &self,
        pass: &Pass,
        mut tree: RowTree,
        mut turns: HashMap<ActionId, OrderingTurn>,
        memory: &PassMemory,
    ) -> Result<()> {
        let EngineContext { plan, graph, .. } = &self.context;
        let row = tree.row.clone();
        let mut unfinished_branches = pass.dependency_counts.clone();
        let mut ready: Vec<_> = (0..unfinished_branches.len())
            .filter(|&index| unfinished_branches[index] == 0)
            .collect();
        let mut running = FuturesUnordered::new();
        let mut receipts = Vec::new();
        loop {
            for index in ready.drain(..) {
                let id = pass.actions[index];
                let join_results = tree.join_results(&graph.nodes[id]);
                let tasks = tree.take_stored_tasks(id);
                let turn = turns.remove(&id);
                let work =
                    self.process_action(&plan.actions[id], &row, join_results, tasks, turn, memory);
                running.push(work.map(move |result| (index, result)));
            }
            let Some((index, (steps, written))) = running.next().await else { break };
            tree.set_steps(&graph.nodes[pass.actions[index]], steps);
            receipts.extend(written);
            for &dependent in &pass.dependents[index] {
                unfinished_branches[dependent] -= 1;
                if unfinished_branches[dependent] == 0 {
                    ready.push(dependent);
                }
            }
        }
        // Waiting here is what keeps a slow disk from filling memory.
        let committed = wait_for_commits(receipts).await;
        if committed.is_ok() {
            self.context.executor.release_remote_results(row.id);
            self.publish_records(pass, tree).await;
        }
        memory.release_row_tree(row.position);
        committed
    }

    /// Sends the pass's records to be written to `target/`, and caches the rest of the tree for the
    /// next pass.
    pub(super) async fn publish_records(&self, pass: &Pass, mut tree: RowTree) {
        let EngineContext { graph, backlog, stop, executor, .. } = &self.context;
        executor.call_cache.answer_pool.release_row(tree.row.id);
        let records = pass.actions.iter().flat_map(|&id| tree.records(&graph.nodes[id]));
        if backlog.send(records.cloned().collect()).await.is_err() {
            // The receiver has failed, and will say why.
            stop.cancel();
        }
        if !pass.is_last {
            // A later pass reads these actions' results from the store, as it does for a tree that
            // is not cached.
            for &action in &pass.actions {
                tree.remove_action(action);
            }
            self.tree_cache.insert_if_room(tree);
        }
    }

    /// Applies the limits and the guard to the records of one row that reach `action`, and does the
    /// work that they need.
    async fn process_action(
        &self,
        action: &Action,
        row: &InputRow,
        join_results: Vec<JoinResult>,
        stored: TasksByPath,
        mut turn: Option<OrderingTurn>,
        memory: &PassMemory,
    ) -> (Vec<RecordStep>, Vec<CommitReceipt>) {
        let mut file_record_count = match &mut turn {
            Some(turn) => turn.wait().await,
            None => Some(0),
        };
        let mut screened = Vec::with_capacity(join_results.len());
        for join_result in join_results {
            let limit_status = self.check_limits(action, row, &join_result, &mut file_record_count);
            screened.push(self.screen_record(action, join_result, limit_status, &stored).await);
        }
        let records = screened.iter().filter(|screened| screened.counts_as_input()).count();
        self.report_progress(Event::RecordsArrived { action: action.id, records });
        // The next row may start once these records are counted, unless the work itself is ordered.
        if !action.is_sequential()
            && let Some(turn) = turn.take()
        {
            turn.release(file_record_count);
        }
        let (steps, receipts) = self.run_steps(action, screened, Some(memory)).await;
        if let Some(turn) = turn {
            turn.release(file_record_count);
        }
        (steps, receipts)
    }

    /// Does what is left to do for these records, and returns their steps in the same order. A pass
    /// that takes a whole file at a time has no `memory`.
    pub(super) async fn run_steps(
        &self,
        action: &Action,
        screened: Vec<ScreenedRecord<'_>>,
        memory: Option<&PassMemory>,
    ) -> (Vec<RecordStep>, Vec<CommitReceipt>) {
        // A single record is the usual case, and needs no queue.
        let screened = match <[_; 1]>::try_from(screened) {
            Ok([only]) => {
                let (step, receipt) = self.run_step(action, only, memory).await;
                return (vec![step], receipt.into_iter().collect());
            }
            Err(several) => several,
        };
        let mut receipts = Vec::new();
        let concurrency = if action.is_sequential() {
            1
        } else {
            self.slot_scheduler.window_size(WindowKind::Unchained)
        };
        let mut steps = Vec::new();
        let mut results = stream::iter(screened)
            .map(|screened| self.run_step(action, screened, memory))
            .buffered(concurrency);
        while let Some((step, receipt)) = results.next().await {
            steps.push(step);
            receipts.extend(receipt);
        }
        (steps, receipts)
    }
}

async fn wait_for_commits(receipts: Vec<CommitReceipt>) -> Result<()> {
    for receipt in receipts {
        receipt.committed().await?;
    }
    Ok(())
}
