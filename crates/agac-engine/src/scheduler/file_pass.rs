//! Runs a pass whose one action needs all the records of an input file at once. That action is
//! either a file tool (a function that is given a whole file), or an action below a file tool that
//! must process its records in the order in which the tool returned them.

use std::collections::HashSet;
use std::iter::Peekable;

use agac_store::record::freshness::LimitStatus;
use agac_store::record::{ActionInput, ActionNode, JoinResult, RecordStep, RowTree, TasksByPath};
use agac_store::sqlite::TreeSelection;
use agac_workflow::plan::{Action, ActionWork, Granularity, GuardCondition};
use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::aggregate::AncestorFailures;
use super::engine::{Engine, EngineContext};
use super::limited_run::LimitExclusion;
use super::passes::Pass;
use crate::actions::{GuardResult, RunStop, operators};
use crate::event::Event;

/// The most files that remote workers have at once for one tool.
const MAX_REMOTE_FILES: usize = 256;
/// No further file is started while those under way hold this many bytes.
const MAX_REMOTE_FILE_BYTES: usize = 16 << 20;

/// Where a record belongs among the row trees of a file. Places sort in input order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PlaceInFile {
    tree_index: usize,
    record_index: usize,
}

impl Engine<'_> {
    pub(super) async fn run_pass_by_file(&self, pass: &Pass) -> Result<()> {
        let EngineContext { plan, store, settings, stop, .. } = &self.context;
        let action = &plan.actions[pass.actions[0]];
        let max_files =
            if action.is_remote && !settings.is_ordered(action) { MAX_REMOTE_FILES } else { 1 };
        let mut trees = self.read_row_trees(pass, TreeSelection::ALL_ROWS)?.peekable();
        let failed = store.failed_inputs()?.into_iter();
        let partly_read: HashSet<_> =
            failed.filter(|input| !input.is_last_good_reading).map(|input| input.file).collect();
        let mut running = FuturesUnordered::new();
        let mut running_bytes = 0;
        loop {
            while running.len() < max_files
                && running_bytes < MAX_REMOTE_FILE_BYTES
                && !stop.is_cancelled()
            {
                let Some(file) = self.read_next_file(&mut trees) else { break };
                let file_bytes: usize = file.iter().map(RowTree::bytes).sum();
                running_bytes += file_bytes;
                let is_partly_read = partly_read.contains(&*file[0].row.file);
                running.push(async move {
                    (self.process_file(pass, file, is_partly_read).await, file_bytes)
                });
            }
            let Some((result, file_bytes)) = running.next().await else { return Ok(()) };
            running_bytes -= file_bytes;
            // The loop goes on after an error, so that the other files' calls end and are stored.
            if let Err(error) = result {
                self.stop_run(RunStop::Fatal(error));
            }
        }
    }

    /// Returns the row trees of the next file, or `None` at the end of the input or if the run
    /// stops before the whole file is read.
    fn read_next_file(
        &self,
        trees: &mut Peekable<impl Iterator<Item = Result<RowTree>>>,
    ) -> Option<Vec<RowTree>> {
        let mut file: Vec<RowTree> = Vec::new();
        while let Some(tree) = trees.next_if(|next| match (file.first(), next) {
            (Some(first), Ok(next)) => first.row.file_index == next.row.file_index,
            _ => true,
        }) {
            match tree {
                Ok(_) if self.context.stop.is_cancelled() => return None,
                Ok(tree) => file.push(tree),
                Err(error) => {
                    self.stop_run(RunStop::Fatal(error));
                    return None;
                }
            }
        }
        if file.is_empty() { None } else { Some(file) }
    }

    /// Applies the limits and the guard to all the records of one file, does their work, and waits
    /// until that is committed.
    async fn process_file(
        &self,
        pass: &Pass,
        mut trees: Vec<RowTree>,
        is_partly_read: bool,
    ) -> Result<()> {
        let EngineContext { plan, graph, events, .. } = &self.context;
        let action = &plan.actions[pass.actions[0]];
        let node = &graph.nodes[action.id];
        let mut left_out = self.remove_rows_past_limit(action, &mut trees);
        let stored: Vec<TasksByPath> =
            trees.iter_mut().map(|tree| tree.take_stored_tasks(node.id)).collect();
        let join_results = ranked_join_results(&trees, node);
        let inputs = join_results.iter().filter_map(|(_, join_result)| join_result.input());
        let mut failed_above = AncestorFailures::new(&trees, inputs);
        failed_above.is_partly_read = is_partly_read;

        let mut file_record_count = Some(0);
        let mut records_by_tree = vec![0; trees.len()];
        let mut places = Vec::new();
        let mut screened = Vec::new();
        for (place, join_result) in join_results {
            let index = place.tree_index;
            let limit_status =
                self.check_limits(action, &trees[index].row, &join_result, &mut file_record_count);
            if action.granularity == Granularity::File
                && limit_status != LimitStatus::Over
                && self.is_lost_to_failure(action, &join_result).await
            {
                failed_above.add(&join_result);
            }
            let record =
                self.screen_record(action, join_result, limit_status, &stored[index]).await;
            if self.limit_excludes_result(&record) {
                left_out = LimitExclusion::Results;
            }
            records_by_tree[index] += usize::from(record.counts_as_input());
            places.push(place);
            screened.push(record);
        }
        for records in records_by_tree {
            events(Event::RecordsArrived { action: action.id, records });
        }

        let (steps, receipts) = match action.file_tool() {
            Some(tool) => self.run_file_tool(action, tool, screened, failed_above, left_out).await,
            None => self.run_steps(action, screened, None).await,
        };
        for receipt in receipts {
            receipt.committed().await?;
        }
        self.publish_file(pass, trees, places.into_iter().zip(steps).collect()).await;
        Ok(())
    }

    /// Puts each step back into its row tree, and publishes the trees in the order of the input.
    async fn publish_file(
        &self,
        pass: &Pass,
        trees: Vec<RowTree>,
        mut steps: Vec<(PlaceInFile, RecordStep)>,
    ) {
        let node = &self.context.graph.nodes[pass.actions[0]];
        steps.sort_by_key(|(place, _)| *place);
        let mut steps = steps.into_iter().peekable();
        for (index, mut tree) in trees.into_iter().enumerate() {
            let tree_steps =
                std::iter::from_fn(|| steps.next_if(|(place, _)| place.tree_index == index));
            tree.set_steps(node, tree_steps.map(|(_, step)| step).collect());
            self.publish_records(pass, tree).await;
        }
    }

    /// Whether the record failed above, and the action might have been given it otherwise.
    pub(super) async fn is_lost_to_failure(
        &self,
        action: &Action,
        join_result: &JoinResult,
    ) -> bool {
        match join_result {
            JoinResult::Blocked(input, _) => {
                !input.is_left_out()
                    && !self.is_replaced_at_take(input)
                    && !self.guard_excludes(action, input).await
            }
            JoinResult::Unmatched(..) => true,
            JoinResult::Ready(_)
            | JoinResult::Excluded(..)
            | JoinResult::Waiting(_)
            | JoinResult::NotNeeded(_) => false,
        }
    }

    /// Whether the failed record came through a `take` that has all its records without it. With
    /// `per`, the record's value must be known, as it could otherwise be a new one.
    fn is_replaced_at_take(&self, input: &ActionInput) -> bool {
        let results = self.take_results.borrow();
        input.nearest_ancestors().any(|record| {
            let ActionWork::Take(take) = &self.context.plan.actions[record.node.id].work else {
                return false;
            };
            !record.state.continues_downstream()
                && operators::has_outputs_for(input, &take.per)
                && results.0.get(&record.node.name).is_some_and(|result| result.shortfall() == 0)
        })
    }

    /// Whether the guard rejects a failed record on fields that it got before it failed.
    async fn guard_excludes(&self, action: &Action, input: &ActionInput) -> bool {
        let Some(guard) = &action.guard else { return false };
        let is_known = |path: &&[String]| {
            let mut stopped =
                input.nearest_ancestors().filter(|record| !record.state.continues_downstream());
            stopped.all(|record| path.first() != Some(&record.node.name))
        };
        if !matches!(guard.condition, GuardCondition::Expr(_))
            || !guard.field_paths().iter().all(is_known)
        {
            return false;
        }
        let verdict =
            self.context.executor.check_guard(action, input, &self.run_namespaces(action)).await;
        matches!(verdict, Ok(GuardResult::Reject(outcome)) if outcome.failure().is_none())
    }
}

/// Returns the records of one file that reach `node`, in the order in which the last file tool
/// above returned them.
fn ranked_join_results(trees: &[RowTree], node: &ActionNode) -> Vec<(PlaceInFile, JoinResult)> {
    let mut join_results = Vec::new();
    for (tree_index, tree) in trees.iter().enumerate() {
        for (record_index, join_result) in tree.join_results(node).into_iter().enumerate() {
            join_results.push((PlaceInFile { tree_index, record_index }, join_result));
        }
    }
    // A record that is still undecided above may turn out to be the first.
    join_results.sort_by_cached_key(|(_, join_result)| match join_result {
        JoinResult::Waiting(_) => None,
        _ => Some(join_result.rank().unwrap_or(u64::MAX)),
    });
    join_results
}
