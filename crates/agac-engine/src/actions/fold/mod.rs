//! Runs a model action with `fold` on one group, as a tree of calls.
//!
//! The members are cut into *parts* that fit `max_tokens`, and each part gets a call. The parts'
//! results are then cut and combined in the same way, until one call takes all that are left. Each
//! call is an ordinary [`LlmTask`], so it is checked, stored, batched and resumed like any other.

mod level;
mod partition;

use std::cell::Cell;
use std::future::ready;

use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{Fold, reads_members};
use futures::{StreamExt, stream};
use uuid::Uuid;

use self::level::{FoldLevel, PartResult, json_tokens};
use self::partition::partition;
use super::group::{Group, GroupItem, MemberFields};
use super::llm_task::LlmTask;
use super::task::{RunStop, TaskExit, TaskLog, TaskRequest};
use crate::event::Event;

/// How many parts of one group are worked on at once.
const MAX_PARTS_AT_ONCE: usize = 50;
/// How many members are measured before other tasks get a turn on the scheduler's thread.
const MEMBERS_PER_TURN: usize = 256;

pub(super) struct FoldRun<'a, S> {
    /// The task for the whole group, from which those of the parts are made.
    pub(super) task: &'a LlmTask<'a, S>,
    pub(super) fold: &'a Fold,
    pub(super) group: Group,
}

impl<S: SlotProvider> FoldRun<'_, S> {
    pub(super) async fn run(mut self, log: &mut TaskLog) -> Result<Outcome, TaskExit> {
        let mut level = self.measure_members().await?;
        loop {
            let parts = partition(&level.items, self.fold.max_tokens);
            if parts.len() > 1 {
                let parts = parts.into_iter().map(|range| &level.items[range]);
                level = self.reduce_level(&level, parts, log).await?;
                continue;
            }
            let guid = self.part_guid(&level, &level.items);
            let outcome = self.call_part(&level, &level.items, log).await;
            let outcome = outcome.or_else(|exit| exit.into_outcome().map_err(TaskExit::Stop))?;
            if let Outcome::Failed(_) | Outcome::Parked { .. } = outcome {
                self.note_unfinished(guid, &outcome, log);
            }
            return Ok(outcome);
        }
    }

    /// Counts each member's tokens, and fails the group before any call if one is too long.
    async fn measure_members(&mut self) -> Result<FoldLevel, TaskExit> {
        let mut items = std::mem::take(&mut self.group.members);
        for page in items.chunks_mut(MEMBERS_PER_TURN) {
            for member in page {
                for MemberFields { context, variables } in self.group.load_members(&[*member])? {
                    member.tokens = context.iter().chain(&variables).map(json_tokens).sum();
                }
                if u64::from(member.tokens) > self.fold.max_tokens {
                    let failure = RecordFailure::new("a member is longer than `fold.max_tokens`")
                        .detail(format!("it has {} tokens", member.tokens))
                        .hint("raise `max_tokens`, or shorten the members in an earlier action");
                    return Err(failure.into());
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(FoldLevel::from_members(items))
    }

    /// Gets a result for each part, and returns those as the next level. If a part fails or waits,
    /// the others are still done, since the group will need them.
    async fn reduce_level<'l>(
        &self,
        level: &'l FoldLevel,
        parts: impl Iterator<Item = &'l [GroupItem]>,
        log: &mut TaskLog,
    ) -> Result<FoldLevel, TaskExit> {
        let is_stopped = Cell::new(false);
        let mut reduced = stream::iter(parts)
            .take_while(|_| ready(!is_stopped.get()))
            .map(|part| async move {
                let mut part_log = TaskLog::default();
                let result = self.reduce_part(level, part, &mut part_log).await;
                (part, result, part_log)
            })
            .buffered(MAX_PARTS_AT_ONCE);
        let mut next = FoldLevel::default();
        let mut exit = None;
        // The loop takes every part that has begun, so that no paid answer is dropped.
        while let Some((part, result, part_log)) = reduced.next().await {
            merge_log(log, part_log);
            let problem = match result {
                Ok(_) if exit.is_some() => continue,
                Ok(result) => match next.add_result(part[0], result, self.fold.max_tokens) {
                    Ok(()) => continue,
                    Err(oversize) => {
                        is_stopped.set(true);
                        log.notes.failed_parts.push(oversize.part_guid);
                        oversize.failure.into()
                    }
                },
                Err(TaskExit::Outcome(outcome)) => {
                    self.note_unfinished(self.part_guid(level, part), &outcome, log);
                    TaskExit::Outcome(outcome)
                }
                Err(stop) => {
                    is_stopped.set(true);
                    stop
                }
            };
            exit = [exit, Some(problem)].into_iter().flatten().min_by_key(exit_precedence);
        }
        let Some(exit) = exit else { return Ok(next) };
        if self.task.executor.call_cache.is_dry_run {
            // The forecast gets one call for the levels above, whose prompts are not known yet.
            let text = Some(self.task.llm.prompt.source().to_owned());
            (self.task.executor.events)(Event::UncachedCall { action: self.task.action.id, text });
        }
        Err(exit)
    }

    async fn reduce_part(
        &self,
        level: &FoldLevel,
        part: &[GroupItem],
        log: &mut TaskLog,
    ) -> Result<PartResult, TaskExit> {
        if let [only] = part
            && let Some(result) = level.result(only)
        {
            return Ok(result.clone());
        }
        let outputs = match Box::pin(self.call_part(level, part, log)).await? {
            Outcome::Done(outputs) => outputs,
            outcome @ (Outcome::Failed(_) | Outcome::Parked { .. }) => {
                return Err(TaskExit::Outcome(outcome));
            }
            _ => {
                let failure = RecordFailure::new("the reply for a part of the group is empty");
                return Err(failure.hint("ask for a result in every case").into());
            }
        };
        let has_verdicts = self.task.action.checks.expect.is_some();
        let guid = self.part_guid(level, part);
        Ok(PartResult::new(guid, level.member_count(part), &outputs, has_verdicts))
    }

    /// Asks the model about one part. Its `group.count` is the number of members in that part, so
    /// that a change elsewhere in the group leaves its request as it is.
    async fn call_part(
        &self,
        level: &FoldLevel,
        part: &[GroupItem],
        log: &mut TaskLog,
    ) -> Result<Outcome, TaskExit> {
        let LlmTask { executor, action, llm, client, request, slots } = self.task;
        let guid = self.part_guid(level, part);
        let mut view = request.view.copy_for_part(guid);
        let members = if level.has_members() {
            self.group.load_members(part)?
        } else {
            let is_printed = self.fold.prompt.as_ref().is_some_and(reads_members);
            view.combines_results = true;
            view.sends_context |= !is_printed;
            let to_member = |result: &PartResult| {
                let value = result.to_json();
                let (context, variables) =
                    if is_printed { (None, Some(value)) } else { (Some(value), None) };
                MemberFields { context, variables }
            };
            part.iter().filter_map(|item| level.result(item)).map(to_member).collect()
        };
        view.set_group(action, &self.group.key, level.member_count(part), members);
        // A retry asks again only for the parts that failed, unless all answers are to be renewed.
        let failed_parts = &self.group.failed_parts;
        let redo = match request.redo {
            Some(_) if !failed_parts.is_empty() && !failed_parts.contains(&guid) => {
                executor.call_cache.answer_pool.renewed_in(action)
            }
            redo => redo,
        };
        let request = TaskRequest { redo, ..TaskRequest::new(request.row, guid, view) };
        let task = LlmTask { executor, action, llm, client, request, slots: *slots };
        let mut outcome = task.run(log).await?;
        if let Outcome::Done(outputs) = &mut outcome {
            for output in outputs {
                level.pass_on_failed_rules(part, output);
            }
        }
        Ok(outcome)
    }

    /// Returns the id that tells a part's calls from those of an equal part. A group that fits in
    /// one call has its own id, as it would with no `fold`.
    fn part_guid(&self, level: &FoldLevel, part: &[GroupItem]) -> Uuid {
        let group = self.task.request.guid;
        if level.has_members() && part.len() == level.items.len() {
            return group;
        }
        let is_upper = u8::from(!level.has_members());
        Uuid::new_v5(&group, &[&part[0].id.to_le_bytes()[..], &[is_upper]].concat())
    }

    /// Remembers a part that has failed, or whose new answer after a failure is still awaited.
    fn note_unfinished(&self, guid: Uuid, outcome: &Outcome, log: &mut TaskLog) {
        if outcome.failure().is_some() || self.group.failed_parts.contains(&guid) {
            log.notes.failed_parts.push(guid);
        }
    }
}

/// Orders the ways in which parts can end. A waiting part comes before a failed one, so that the
/// group fails only when all its answers are in.
fn exit_precedence(exit: &TaskExit) -> u8 {
    match exit {
        TaskExit::Stop(RunStop::Vendor(_) | RunStop::Fatal(_)) => 0,
        TaskExit::Stop(RunStop::Cancelled) => 1,
        TaskExit::Outcome(Outcome::Parked { .. }) => 2,
        TaskExit::Outcome(_) => 3,
    }
}

fn merge_log(log: &mut TaskLog, part_log: TaskLog) {
    let TaskLog { notes, calls } = part_log;
    log.calls.extend(calls);
    log.notes.origin = log.notes.origin.take().or(notes.origin);
    for warning in notes.warnings {
        log.warn_once(warning);
    }
}
