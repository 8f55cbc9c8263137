//! Takes the records of one input file at a time through an action that needs them all at once.

use std::collections::HashSet;
use std::iter::Peekable;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::aggregate::{AncestorFailures, FileToolInputs};
use super::family::LimitStatus;
use super::task::{ScreenedRecord, TaskDecision, observed_digest};
use super::trial::{self, LimitExclusion};
use super::{Engine, EngineContext, Pass};
use crate::actions::{
    BudgetTurn, GuardResult, RecordView, RunStop, TaskLog, TaskRequest, outcome_follows_checks,
};
use crate::event::Event;
use agac_base::digest::{Digest, DigestBuilder};
use agac_store::record::{
    ActionInput, JoinResult, Outcome, RecordStep, RowTree, Task, TasksByPath,
};
use agac_store::sqlite::CommitReceipt;
use agac_workflow::plan::{Action, GuardCondition, ToolAction};

/// Bounds the files of a tool that workers have at once, and the bytes of their rows.
const MAX_REMOTE_FILES: usize = 256;
const MAX_REMOTE_FILE_BYTES: usize = 16 << 20;

impl Engine<'_> {
    pub(super) async fn run_pass_by_file(&self, pass: &Pass) -> Result<()> {
        let EngineContext { plan, store, settings, stop, .. } = &self.context;
        let action = &plan.actions[pass.actions[0]];
        let most =
            if action.is_remote && !settings.is_ordered(action) { MAX_REMOTE_FILES } else { 1 };
        let mut families = self.read_row_trees(pass)?.peekable();
        let failed = store.failed_inputs()?.into_iter();
        let partly_read: HashSet<_> =
            failed.filter(|input| !input.is_last_good_reading).map(|input| input.file).collect();
        let (mut working, mut bytes) = (FuturesUnordered::new(), 0);
        loop {
            while working.len() < most && bytes < MAX_REMOTE_FILE_BYTES && !stop.is_cancelled() {
                let Some(file) = self.read_next_file(&mut families) else { break };
                let size: usize = file.iter().map(RowTree::bytes).sum();
                bytes += size;
                let is_partly_read = partly_read.contains(&*file[0].row.file);
                working.push(
                    async move { (self.process_file(pass, file, is_partly_read).await, size) },
                );
            }
            let Some((ended, size)) = working.next().await else { return Ok(()) };
            bytes -= size;
            // The other files' calls are seen through and stored.
            ended.unwrap_or_else(|error| self.stop_run(RunStop::Fatal(error)));
        }
    }

    /// `None` also if the run stops before the file is whole.
    fn read_next_file(
        &self,
        families: &mut Peekable<impl Iterator<Item = Result<RowTree>>>,
    ) -> Option<Vec<RowTree>> {
        let mut file: Vec<RowTree> = Vec::new();
        while let Some(family) = families.next_if(|next| match (file.first(), next) {
            (Some(first), Ok(next)) => first.row.file_index == next.row.file_index,
            _ => true,
        }) {
            let family = family.map_err(|error| self.stop_run(RunStop::Fatal(error)));
            file.push(family.ok().filter(|_| !self.context.stop.is_cancelled())?);
        }
        (!file.is_empty()).then_some(file)
    }

    async fn process_file(
        &self,
        pass: &Pass,
        mut families: Vec<RowTree>,
        is_partly_read: bool,
    ) -> Result<()> {
        let EngineContext { plan, graph, events, .. } = &self.context;
        let (action, node) = (&plan.actions[pass.actions[0]], &graph.nodes[pass.actions[0]]);
        let mut left_out = self.remove_rows_past_limit(action, &mut families);
        let stored: Vec<TasksByPath> =
            families.iter_mut().map(|family| family.take_stored_tasks(node.id)).collect();
        let mut arrivals = Vec::new();
        for (index, family) in families.iter().enumerate() {
            let own = family.join_results(node).into_iter().enumerate();
            arrivals.extend(own.map(|(nth, arrival)| ((index, nth), arrival)));
        }
        // A record that is still undecided above may turn out to be the first.
        arrivals.sort_by_cached_key(|(_, arrival)| match arrival {
            JoinResult::Waiting(_) => None,
            _ => Some(arrival.rank().unwrap_or(u64::MAX)),
        });

        let (mut count, mut came) = (Some(0), vec![0; families.len()]);
        let (mut places, mut screened) = (Vec::new(), Vec::new());
        let inputs = arrivals.iter().filter_map(|(_, arrival)| arrival.input());
        let mut failed_above = AncestorFailures::new(&families, inputs);
        failed_above.is_partly_read = is_partly_read;
        for (place @ (index, _), arrival) in arrivals {
            let admission = self.check_limits(action, &families[index].row, &arrival, &mut count);
            if action.file_tool().is_some()
                && admission != LimitStatus::Over
                && self.is_lost_to_failure(action, &arrival).await
            {
                failed_above.add(&arrival);
            }
            let record = self.screen_record(action, arrival, admission, &stored[index]).await;
            if self.limit_excludes_result(&record) {
                left_out = LimitExclusion::Results;
            }
            came[index] += usize::from(record.counts_as_input());
            places.push(place);
            screened.push(record);
        }
        came.into_iter()
            .for_each(|records| events(Event::RecordsArrived { action: action.id, records }));
        let (steps, receipts) = match action.file_tool() {
            Some(tool) => self.run_file_tool(action, tool, screened, failed_above, left_out).await,
            None => self.run_steps(action, screened, None).await,
        };
        for receipt in receipts {
            receipt.committed().await?;
        }

        let mut steps: Vec<_> = places.into_iter().zip(steps).collect();
        steps.sort_by_key(|(place, _)| *place);
        let mut steps = steps.into_iter().peekable();
        for (index, mut family) in families.into_iter().enumerate() {
            let own = std::iter::from_fn(|| steps.next_if(|((of, _), _)| *of == index));
            family.set_steps(node, own.map(|(_, step)| step).collect());
            self.publish_records(pass, family).await;
        }
        Ok(())
    }

    /// Whether the record failed above, and the tool might have been given it otherwise.
    async fn is_lost_to_failure(&self, action: &Action, arrival: &JoinResult) -> bool {
        match arrival {
            JoinResult::Blocked(input, _) => {
                !input.is_left_out() && !self.guard_excludes(action, input).await
            }
            JoinResult::Unmatched(..) => true,
            JoinResult::Ready(_) | JoinResult::Excluded(..) | JoinResult::Waiting(_) => false,
        }
    }

    /// Whether the guard turns a failed record away on fields that it got before it failed.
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

    /// All of a file's tasks are committed together, so no reader sees half of one call's rows.
    async fn run_file_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        mut records: Vec<ScreenedRecord<'_>>,
        failed_above: AncestorFailures,
        left_out: LimitExclusion,
    ) -> (Vec<RecordStep>, Vec<CommitReceipt>) {
        let mut inputs = records.iter().filter_map(|record| record.join_result.input());
        if left_out == LimitExclusion::Results
            || inputs.any(|input| input.row.is_waiting_on_upstream())
        {
            trial::keep_stored_tasks(&mut records);
        } else {
            self.decide_file_tasks(action, tool, &mut records, failed_above, left_out).await;
        }
        let mut writes = Vec::new();
        let steps = (records.into_iter())
            .map(|record| {
                self.finish_step(action, record.join_result, record.decision, &mut writes)
            })
            .collect();
        (steps, vec![self.context.writer.save_tasks(writes)])
    }

    async fn decide_file_tasks(
        &self,
        action: &Action,
        tool: &ToolAction,
        records: &mut [ScreenedRecord<'_>],
        failed_above: AncestorFailures,
        left_out: LimitExclusion,
    ) {
        let mut inputs = records.iter().filter_map(|record| record.join_result.input());
        let is_provisional =
            left_out == LimitExclusion::Rows || inputs.any(|input| input.is_outdated());
        let undecided =
            records.iter().any(|record| matches!(record.join_result, JoinResult::Waiting(_)));
        let (mut given, mut items, mut hasher) = (Vec::new(), Vec::new(), DigestBuilder::new());
        let mut failed = 0;
        for record in records {
            let ticket = record.budget_turn.take();
            if let TaskDecision::Keep(Some(task)) | TaskDecision::Write(task) = &record.decision {
                failed += u64::from(task.effective_outcome().failure().is_some());
            }
            let (TaskDecision::Execute(warnings), Some(input)) =
                (&mut record.decision, record.join_result.ready_input().cloned())
            else {
                continue;
            };
            match RecordView::new(action, &input, &self.run_namespaces(action)) {
                Ok(view) => {
                    let warnings = mem::take(warnings);
                    hasher.add_part(input.identity.guid).add_part(view.digest(&warnings));
                    items.push((input.identity.guid, view));
                    given.push((record, input, warnings, ticket));
                }
                Err(failure) => {
                    failed += 1;
                    record.decision =
                        TaskDecision::from_early_outcome(action, &input, Outcome::Failed(failure));
                }
            }
        }
        let first_stored = given.first().and_then(|(record, ..)| record.stored_task);
        let observed = observed_digest(hasher.finish(), first_stored, || {
            let mut hasher = DigestBuilder::new();
            for ((guid, view), (_, _, warnings, _)) in items.iter().zip(&given) {
                hasher.add_part(guid).add_part(view.version_1_digest(warnings)?);
            }
            Some(hasher.finish())
        });
        let unaffected = given.iter().all(|(record, ..)| {
            record.stored_task.is_some_and(|task| {
                task.is_reusable_for(action.definition, observed)
                    && outcome_follows_checks(action, &task.outcome, &task.notes)
            })
        });
        let mut outcomes = None;
        if !(undecided || unaffected || self.context.stop.is_cancelled()) {
            given.iter().for_each(|(record, ..)| self.report_task_due(action, record.stored_task));
            let made = self.context.executor.run_file_tool(action, tool, items).await;
            outcomes = made.map_err(|why| self.stop_run(why)).ok().map(Vec::into_iter);
        }
        let inputs: Vec<_> = given.iter().map(|(_, input, ..)| input.clone()).collect();
        let members = FileToolInputs::new(&inputs, failed, &failed_above, action.max_failed);
        for (record, input, warnings, ticket) in given {
            record.decision = match (outcomes.as_mut().and_then(Iterator::next), record.stored_task)
            {
                (Some((outcome, warning)), _) => {
                    self.stop_if_fatal(action, &outcome);
                    let mut trail = TaskLog::default();
                    trail.notes.warnings = warnings.into_iter().chain(warning).collect();
                    match self
                        .check_file_tool_rows(
                            action,
                            (&input, record.stored_task),
                            outcome,
                            ticket,
                            &mut trail,
                        )
                        .await
                    {
                        Some(outcome) => {
                            let done = TaskDecision::from_outcome(
                                action, &input, observed, outcome, trail,
                            );
                            let done = members.update_decision(done.carry_over_from(
                                record.stored_task,
                                action,
                                &input,
                            ));
                            if is_provisional { done.mark_provisional() } else { done }
                        }
                        None => TaskDecision::Keep(None),
                    }
                }
                (None, Some(task)) if unaffected && !undecided => {
                    ticket.into_iter().for_each(|ticket| {
                        ticket.finish_with_stored_cases(&task.notes.judged_cases)
                    });
                    members.update_decision(TaskDecision::reuse(task, input.digest))
                }
                // What the tool made of another set of records must not pass for today's result.
                (None, Some(task)) if task.basis != Digest::default() => {
                    TaskDecision::reuse(task, Digest::default())
                }
                (None, _) => TaskDecision::Keep(None),
            };
        }
    }

    /// Runs the tool's rules on one record's rows. `None` if the run stops first.
    async fn check_file_tool_rows(
        &self,
        action: &Action,
        (input, stored): (&ActionInput, Option<&Arc<Task>>),
        outcome: Outcome,
        ticket: Option<BudgetTurn>,
        trail: &mut TaskLog,
    ) -> Option<Outcome> {
        if action.checks.expect.is_none() {
            return Some(outcome);
        }
        let (row, guid) = (input.row.id, input.identity.guid);
        let view = RecordView::new(action, input, &self.run_namespaces(action)).ok()?;
        let redo = stored.and_then(|task| task.redo);
        let job = TaskRequest {
            row,
            guid,
            view,
            dispatch_results: Vec::new(),
            budget_turn: ticket,
            redo,
            was_parked: false,
        };
        let slots = self.slot_scheduler.requester(action.id, input.row.position);
        let examined =
            self.context.executor.check_tool_outputs(action, outcome, &job, &slots, trail);
        examined.await.map_err(|why| self.stop_run(why)).ok()
    }
}
