//! Runs a file tool, which is called once with all the records of an input file that pass its
//! guard. Each record still gets a task of its own. The stored tasks are reused only if all of them
//! are current; otherwise the tool is called again.

use std::mem;
use std::sync::Arc;

use agac_base::digest::{Digest, DigestBuilder};
use agac_store::record::freshness::{self, Facts, ViewFacts};
use agac_store::record::{
    ActionInput, JoinResult, Outcome, OutdatedReason, RecordStep, Task, TaskOutput,
};
use agac_store::sqlite::CommitReceipt;
use agac_workflow::plan::{Action, ToolAction};
use uuid::Uuid;

use super::aggregate::{AncestorFailures, FileToolInputs};
use super::decision::{ScreenedRecord, TaskDecision};
use super::engine::Engine;
use super::limited_run::{self, LimitExclusion};
use crate::actions::{BudgetTurn, RecordView, TaskLog, TaskRequest, outcome_follows_checks};

/// A record that the tool is given.
struct FileToolMember<'a> {
    input: Arc<ActionInput>,
    stored_task: Option<&'a Arc<Task>>,
    /// The warnings that the guard gave.
    warnings: Vec<String>,
    budget_turn: Option<BudgetTurn>,
    /// Where to put the record's final decision.
    decision: &'a mut TaskDecision,
}

/// The records of one file, made ready for one call of the tool.
struct FileToolCall<'a> {
    members: Vec<FileToolMember<'a>>,
    /// The id of each record in `members`, with the fields that the tool sees.
    views: Vec<(Uuid, RecordView)>,
    /// How many other records failed in the tool's own guard or scope.
    failed_count: u64,
}

impl FileToolCall<'_> {
    /// Returns the digest of all that the tool sees, which each member's task stores.
    fn observed_digest(&self) -> Digest {
        let mut hasher = DigestBuilder::new();
        for ((guid, view), member) in self.views.iter().zip(&self.members) {
            hasher.add_part(guid).add_part(view.digest(&member.warnings));
        }
        let first_stored = self.members.first().and_then(|member| member.stored_task);
        freshness::observed_digest(hasher.finish(), first_stored.map(Arc::as_ref), || {
            let mut hasher = DigestBuilder::new();
            for ((guid, view), member) in self.views.iter().zip(&self.members) {
                hasher.add_part(guid).add_part(view.version_1_digest(&member.warnings)?);
            }
            Some(hasher.finish())
        })
    }
}

impl FileToolMember<'_> {
    /// Whether only other records of the file have changed, and the tool made no combined row from
    /// this one. A dry run, which calls no tool, assumes that the tool would return the same for
    /// it.
    fn is_likely_unchanged(&self, action: &Action) -> bool {
        self.stored_task.is_some_and(|task| {
            let has_combined_row = matches!(&task.outcome,
                Outcome::Done(outputs) if outputs.iter().any(TaskOutput::is_combined));
            task.basis == self.input.digest
                && task.definition == action.definition
                && freshness::check(Facts::Marks(task)).is_current()
                && !has_combined_row
        })
    }

    fn has_current_task(&self, action: &Action, observed: Digest) -> bool {
        let Some(task) = self.stored_task else { return false };
        let recheck = &|| {
            let follows_checks = outcome_follows_checks(action, &task.outcome, &task.notes);
            (!follows_checks).then_some(OutdatedReason::Rules)
        };
        let facts = ViewFacts { task, definition: action.definition, observed, recheck };
        freshness::check(Facts::FileToolView(facts)).is_current()
    }
}

impl Engine<'_> {
    /// Finishes the screened records of one file. Their tasks are committed together, so no reader
    /// sees half of one call's rows.
    pub(super) async fn run_file_tool(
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
            limited_run::keep_stored_tasks(&mut records);
        } else {
            self.decide_file_tasks(action, tool, &mut records, failed_above, left_out).await;
        }
        let mut writes = Vec::new();
        let mut steps = Vec::with_capacity(records.len());
        for record in records {
            steps.push(self.finish_step(action, record.join_result, record.decision, &mut writes));
        }
        (steps, vec![self.context.writer.save_tasks(writes)])
    }

    /// Replaces the decision of each record that passed the guard, calling the tool if need be.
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
        let is_incomplete =
            records.iter().any(|record| matches!(record.join_result, JoinResult::Waiting(_)));
        let call = self.prepare_file_tool_call(action, records);
        let observed = call.observed_digest();
        let FileToolCall { members, views, failed_count } = call;
        let are_all_current =
            members.iter().all(|member| member.has_current_task(action, observed));

        let mut results = Vec::new();
        if !(is_incomplete || are_all_current || self.context.stop.is_cancelled()) {
            for member in &members {
                self.report_task_due(action, member.stored_task);
            }
            match self.context.executor.run_file_tool(action, tool, views).await {
                Ok(returned) => results = returned,
                Err(reason) => self.stop_run(reason),
            }
        }

        let inputs: Vec<_> = members.iter().map(|member| member.input.clone()).collect();
        let tool_inputs =
            FileToolInputs::new(&inputs, failed_count, &failed_above, action.max_failed);
        let mut results = results.into_iter();
        for mut member in members {
            *member.decision = match (results.next(), member.stored_task) {
                (_, Some(task))
                    if self.is_dry_run()
                        && !are_all_current
                        && member.is_likely_unchanged(action) =>
                {
                    TaskDecision::Keep(Some(task.clone()))
                }
                (Some((outcome, warning)), _) => {
                    member.warnings.extend(warning);
                    let decision =
                        self.decide_new_task(action, &mut member, observed, outcome).await;
                    let decision = tool_inputs.update_decision(decision);
                    if is_provisional { decision.mark_provisional() } else { decision }
                }
                (None, Some(task)) if are_all_current && !is_incomplete => {
                    if let Some(turn) = member.budget_turn {
                        turn.finish_with_stored_cases(&task.notes.judged_cases);
                    }
                    tool_inputs.update_decision(TaskDecision::reuse(task, &member.input))
                }
                // The tool's output for another set of records must not be used as the current
                // result.
                (None, stored) => TaskDecision::invalidate(stored),
            };
        }
    }

    /// Builds the tool's view of each record that passed the guard. A record whose view cannot be
    /// built fails here.
    fn prepare_file_tool_call<'a>(
        &self,
        action: &Action,
        records: &'a mut [ScreenedRecord<'_>],
    ) -> FileToolCall<'a> {
        let mut call = FileToolCall { members: Vec::new(), views: Vec::new(), failed_count: 0 };
        for record in records {
            let budget_turn = record.budget_turn.take();
            if let TaskDecision::Keep(Some(task)) | TaskDecision::Write(task) = &record.decision {
                call.failed_count += u64::from(task.effective_outcome().failure().is_some());
            }
            let TaskDecision::Execute(warnings) = &mut record.decision else { continue };
            let Some(input) = record.join_result.ready_input() else { continue };
            match RecordView::new(action, input, &self.run_namespaces(action)) {
                Ok(view) => {
                    call.views.push((input.identity.guid, view));
                    call.members.push(FileToolMember {
                        input: input.clone(),
                        stored_task: record.stored_task,
                        warnings: mem::take(warnings),
                        budget_turn,
                        decision: &mut record.decision,
                    });
                }
                Err(failure) => {
                    call.failed_count += 1;
                    record.decision =
                        TaskDecision::from_early_outcome(action, input, Outcome::Failed(failure));
                }
            }
        }
        call
    }

    /// Makes a task of the `outcome` that the tool has just given for one member.
    async fn decide_new_task(
        &self,
        action: &Action,
        member: &mut FileToolMember<'_>,
        observed: Digest,
        outcome: Outcome,
    ) -> TaskDecision {
        self.stop_if_fatal(action, &outcome);
        let mut log = TaskLog::default();
        log.notes.warnings = mem::take(&mut member.warnings);
        let Some(outcome) = self.check_file_tool_rows(action, member, outcome, &mut log).await
        else {
            return TaskDecision::Keep(None);
        };
        let decision = TaskDecision::from_outcome(action, &member.input, observed, outcome, log);
        decision.carry_over_from(member.stored_task, action, &member.input)
    }

    /// Runs the action's `expect` rules on one member's rows. Returns `None` if the run stops
    /// first.
    async fn check_file_tool_rows(
        &self,
        action: &Action,
        member: &mut FileToolMember<'_>,
        outcome: Outcome,
        log: &mut TaskLog,
    ) -> Option<Outcome> {
        let budget_turn = member.budget_turn.take();
        if action.checks.expect.is_none() {
            return Some(outcome);
        }
        let input = &member.input;
        let view = RecordView::new(action, input, &self.run_namespaces(action)).ok()?;
        let request = TaskRequest {
            budget_turn,
            redo: member.stored_task.and_then(|task| task.redo),
            ..TaskRequest::new(input.row.id, input.storage_guid(), view)
        };
        let slots = self.slot_scheduler.requester(action.id, input.row.position);
        match self.context.executor.check_tool_outputs(action, outcome, &request, &slots, log).await
        {
            Ok(outcome) => Some(outcome),
            Err(reason) => {
                self.stop_run(reason);
                None
            }
        }
    }
}
