//! Takes the records of one input file at a time through an action that needs them all at once.

use std::collections::HashSet;
use std::iter::Peekable;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::aggregate::{FailedAbove, Members};
use super::family::Admission;
use super::task::{Decision, Screened, observed_digest};
use super::trial::{self, LeftOut};
use super::{Engine, Parts, Pass};
use crate::actions::{Job, Stop, Ticket, Trail, Verdict, View, outcome_follows_checks};
use crate::digest::{Digest, Hasher};
use crate::event::Event;
use crate::plan::{Action, Condition, Tool};
use crate::record::{Arrival, Family, Input, Outcome, Step, Task, Tasks};
use crate::store::Receipt;

/// Bounds the files of a tool that workers have at once, and the bytes of their rows.
const SPREAD_FILES: usize = 256;
const SPREAD_BYTES: usize = 16 << 20;

impl Engine<'_> {
    pub(super) async fn by_file(&self, pass: &Pass) -> Result<()> {
        let Parts { plan, store, settings, stop, .. } = &self.parts;
        let action = &plan.actions[pass.actions[0]];
        let most = if action.is_spread && !settings.is_ordered(action) { SPREAD_FILES } else { 1 };
        let mut families = self.families(pass)?.peekable();
        let failed = store.failed_inputs()?.into_iter();
        let partly_read: HashSet<_> =
            failed.filter(|input| !input.is_last_good_reading).map(|input| input.file).collect();
        let (mut working, mut bytes) = (FuturesUnordered::new(), 0);
        loop {
            while working.len() < most && bytes < SPREAD_BYTES && !stop.is_cancelled() {
                let Some(file) = self.next_file(&mut families) else { break };
                let size: usize = file.iter().map(Family::bytes).sum();
                bytes += size;
                let is_partly_read = partly_read.contains(&*file[0].row.file);
                working.push(async move { (self.file(pass, file, is_partly_read).await, size) });
            }
            let Some((ended, size)) = working.next().await else { return Ok(()) };
            bytes -= size;
            // The other files' calls are seen through and stored.
            ended.unwrap_or_else(|error| self.stop(Stop::Broken(error)));
        }
    }

    /// `None` also if the run stops before the file is whole.
    fn next_file(
        &self,
        families: &mut Peekable<impl Iterator<Item = Result<Family>>>,
    ) -> Option<Vec<Family>> {
        let mut file: Vec<Family> = Vec::new();
        while let Some(family) = families.next_if(|next| match (file.first(), next) {
            (Some(first), Ok(next)) => first.row.file_index == next.row.file_index,
            _ => true,
        }) {
            let family = family.map_err(|error| self.stop(Stop::Broken(error)));
            file.push(family.ok().filter(|_| !self.parts.stop.is_cancelled())?);
        }
        (!file.is_empty()).then_some(file)
    }

    async fn file(
        &self,
        pass: &Pass,
        mut families: Vec<Family>,
        is_partly_read: bool,
    ) -> Result<()> {
        let Parts { plan, graph, events, .. } = &self.parts;
        let (action, node) = (&plan.actions[pass.actions[0]], &graph.nodes[pass.actions[0]]);
        let mut left_out = self.leave_out_rows(action, &mut families);
        let stored: Vec<Tasks> =
            families.iter_mut().map(|family| family.take_stored(node.id)).collect();
        let mut arrivals = Vec::new();
        for (index, family) in families.iter().enumerate() {
            let own = family.arrivals(node).into_iter().enumerate();
            arrivals.extend(own.map(|(nth, arrival)| ((index, nth), arrival)));
        }
        // A record that is still undecided above may turn out to be the first.
        arrivals.sort_by_cached_key(|(_, arrival)| match arrival {
            Arrival::Waiting(_) => None,
            _ => Some(arrival.rank().unwrap_or(u64::MAX)),
        });

        let (mut count, mut came) = (Some(0), vec![0; families.len()]);
        let (mut places, mut screened) = (Vec::new(), Vec::new());
        let inputs = arrivals.iter().filter_map(|(_, arrival)| arrival.input());
        let mut failed_above = FailedAbove::new(&families, inputs);
        failed_above.is_partly_read = is_partly_read;
        for (place @ (index, _), arrival) in arrivals {
            let admission = self.admit(action, &families[index].row, &arrival, &mut count);
            if action.file_tool().is_some()
                && admission != Admission::Over
                && self.is_missed(action, &arrival).await
            {
                failed_above.add(&arrival);
            }
            let record = self.screen(action, arrival, admission, &stored[index]).await;
            if self.leaves_out_result(&record) {
                left_out = LeftOut::Results;
            }
            came[index] += usize::from(record.counts());
            places.push(place);
            screened.push(record);
        }
        came.into_iter().for_each(|records| events(Event::Arrived { action: action.id, records }));
        let (steps, receipts) = match action.file_tool() {
            Some(tool) => self.file_tool(action, tool, screened, failed_above, left_out).await,
            None => self.steps(action, screened, None).await,
        };
        for receipt in receipts {
            receipt.committed().await?;
        }

        let mut steps: Vec<_> = places.into_iter().zip(steps).collect();
        steps.sort_by_key(|(place, _)| *place);
        let mut steps = steps.into_iter().peekable();
        for (index, mut family) in families.into_iter().enumerate() {
            let own = std::iter::from_fn(|| steps.next_if(|((of, _), _)| *of == index));
            family.settle(node, own.map(|(_, step)| step).collect());
            self.publish(pass, family).await;
        }
        Ok(())
    }

    /// Whether the record failed above, and the tool might have been given it otherwise.
    async fn is_missed(&self, action: &Action, arrival: &Arrival) -> bool {
        match arrival {
            Arrival::Blocked(input, _) => {
                !input.is_left_out() && !self.guard_excludes(action, input).await
            }
            Arrival::Unmatched(..) => true,
            Arrival::Ready(_) | Arrival::Gone(..) | Arrival::Waiting(_) => false,
        }
    }

    /// Whether the guard turns a failed record away on fields that it got before it failed.
    async fn guard_excludes(&self, action: &Action, input: &Input) -> bool {
        let Some(guard) = &action.guard else { return false };
        let is_known = |path: &&[String]| {
            let mut stopped = input.nearest_ancestors().filter(|record| !record.state.goes_on());
            stopped.all(|record| path.first() != Some(&record.node.name))
        };
        if !matches!(guard.condition, Condition::Expr(_)) || !guard.fields().iter().all(is_known) {
            return false;
        }
        let verdict = self.parts.performer.guard(action, input, &self.globals(action)).await;
        matches!(verdict, Ok(Verdict::Turn(outcome)) if outcome.failure().is_none())
    }

    /// All of a file's tasks are committed together, so no reader sees half of one call's rows.
    async fn file_tool(
        &self,
        action: &Action,
        tool: &Tool,
        mut records: Vec<Screened<'_>>,
        failed_above: FailedAbove,
        left_out: LeftOut,
    ) -> (Vec<Step>, Vec<Receipt>) {
        let mut inputs = records.iter().filter_map(|record| record.arrival.input());
        if left_out == LeftOut::Results || inputs.any(|input| input.row.waits_upstream()) {
            trial::leave_alone(&mut records);
        } else {
            self.decide_file(action, tool, &mut records, failed_above, left_out).await;
        }
        let mut writes = Vec::new();
        let steps = (records.into_iter())
            .map(|record| self.conclude(action, record.arrival, record.decision, &mut writes))
            .collect();
        (steps, vec![self.parts.writer.tasks(writes)])
    }

    async fn decide_file(
        &self,
        action: &Action,
        tool: &Tool,
        records: &mut [Screened<'_>],
        failed_above: FailedAbove,
        left_out: LeftOut,
    ) {
        let mut inputs = records.iter().filter_map(|record| record.arrival.input());
        let is_provisional = left_out == LeftOut::Rows || inputs.any(|input| input.is_outdated());
        let undecided = records.iter().any(|record| matches!(record.arrival, Arrival::Waiting(_)));
        let (mut given, mut items, mut hasher) = (Vec::new(), Vec::new(), Hasher::new());
        let mut failed = 0;
        for record in records {
            let ticket = record.ticket.take();
            if let Decision::Keep(Some(task)) | Decision::Write(task) = &record.decision {
                failed += u64::from(task.result().failure().is_some());
            }
            let (Decision::Pass(warnings), Some(input)) =
                (&mut record.decision, record.arrival.ready().cloned())
            else {
                continue;
            };
            match View::new(action, &input, &self.globals(action)) {
                Ok(view) => {
                    let warnings = mem::take(warnings);
                    hasher.part(input.identity.guid).part(view.digest(&warnings));
                    items.push((input.identity.guid, view));
                    given.push((record, input, warnings, ticket));
                }
                Err(failure) => {
                    failed += 1;
                    record.decision = Decision::unseen(action, &input, Outcome::Failed(failure));
                }
            }
        }
        let first_stored = given.first().and_then(|(record, ..)| record.stored);
        let observed = observed_digest(hasher.finish(), first_stored, || {
            let mut hasher = Hasher::new();
            for ((guid, view), (_, _, warnings, _)) in items.iter().zip(&given) {
                hasher.part(guid).part(view.version_1_digest(warnings)?);
            }
            Some(hasher.finish())
        });
        let unaffected = given.iter().all(|(record, ..)| {
            record.stored.is_some_and(|task| {
                task.answers(action.definition, observed)
                    && outcome_follows_checks(action, &task.outcome, &task.notes)
            })
        });
        let mut outcomes = None;
        if !(undecided || unaffected || self.parts.stop.is_cancelled()) {
            given.iter().for_each(|(record, ..)| self.announce(action, record.stored));
            let made = self.parts.performer.file_tool(action, tool, items).await;
            outcomes = made.map_err(|why| self.stop(why)).ok().map(Vec::into_iter);
        }
        let inputs: Vec<_> = given.iter().map(|(_, input, ..)| input.clone()).collect();
        let members = Members::new(&inputs, failed, &failed_above, action.max_failed);
        for (record, input, warnings, ticket) in given {
            record.decision = match (outcomes.as_mut().and_then(Iterator::next), record.stored) {
                (Some((outcome, warning)), _) => {
                    self.stop_if_fatal(action, &outcome);
                    let mut trail = Trail::default();
                    trail.notes.warnings = warnings.into_iter().chain(warning).collect();
                    match self
                        .examine(action, (&input, record.stored), outcome, ticket, &mut trail)
                        .await
                    {
                        Some(outcome) => {
                            let done = Decision::done(action, &input, observed, outcome, trail);
                            let done =
                                members.settle(done.replacing(record.stored, action, &input));
                            if is_provisional { done.provisional() } else { done }
                        }
                        None => Decision::Keep(None),
                    }
                }
                (None, Some(task)) if unaffected && !undecided => {
                    ticket.into_iter().for_each(|ticket| ticket.settle(&task.notes.judged));
                    members.settle(Decision::reuse(task, input.digest))
                }
                // What the tool made of another set of records must not pass for today's result.
                (None, Some(task)) if task.basis != Digest::default() => {
                    Decision::reuse(task, Digest::default())
                }
                (None, _) => Decision::Keep(None),
            };
        }
    }

    /// Runs the tool's rules on one record's rows. `None` if the run stops first.
    async fn examine(
        &self,
        action: &Action,
        (input, stored): (&Input, Option<&Arc<Task>>),
        outcome: Outcome,
        ticket: Option<Ticket>,
        trail: &mut Trail,
    ) -> Option<Outcome> {
        if action.checks.expect.is_none() {
            return Some(outcome);
        }
        let (row, guid) = (input.row.id, input.identity.guid);
        let view = View::new(action, input, &self.globals(action)).ok()?;
        let redo = stored.and_then(|task| task.redo);
        let job = Job { row, guid, view, dispatched: Vec::new(), ticket, redo, was_parked: false };
        let slots = self.dispatcher.claimant(action.id, input.row.position);
        let examined = self.parts.performer.examine_tool(action, outcome, &job, &slots, trail);
        examined.await.map_err(|why| self.stop(why)).ok()
    }
}
