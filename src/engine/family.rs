//! Takes one family through the actions of a pass.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::holdings::Holdings;
use super::task::Screened;
use super::turn::{Count, Turn};
use super::{Engine, Parts, Pass};
use crate::event::Event;
use crate::plan::{Action, ActionId};
use crate::record::{Arrival, Family, Row, Step, Tasks};
use crate::store::Receipt;

/// Where a record stands with regard to an action's limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    Within,
    Over,
    Unknown,
}

impl Engine<'_> {
    pub(super) async fn family(
        &self,
        pass: &Pass,
        mut family: Family,
        mut turns: HashMap<ActionId, Turn>,
        holdings: &Holdings,
    ) -> Result<()> {
        let Parts { plan, graph, .. } = &self.parts;
        let row = family.row.clone();
        let mut waits_for = pass.waits_for.clone();
        let mut ready: Vec<_> =
            (0..waits_for.len()).filter(|&place| waits_for[place] == 0).collect();
        let mut working = FuturesUnordered::new();
        let mut receipts = Vec::new();
        loop {
            for place in ready.drain(..) {
                let id = pass.actions[place];
                let arrivals = family.arrivals(&graph.nodes[id]);
                let tasks = family.take_stored(id);
                let turn = turns.remove(&id);
                let work = self.action(&plan.actions[id], &row, arrivals, tasks, turn, holdings);
                working.push(work.map(move |done| (place, done)));
            }
            let Some((place, (steps, written))) = working.next().await else { break };
            family.settle(&graph.nodes[pass.actions[place]], steps);
            receipts.extend(written);
            for &dependent in &pass.dependents[place] {
                waits_for[dependent] -= 1;
                ready.extend((waits_for[dependent] == 0).then_some(dependent));
            }
        }
        // Waiting here is what keeps a slow disk from filling memory.
        let committed = stream::iter(receipts).map(Ok).try_for_each(Receipt::committed).await;
        if committed.is_ok() {
            self.parts.performer.release(row.id);
            self.publish(pass, family).await;
        }
        holdings.release(row.position);
        committed
    }

    /// Hands the pass's records on to `target/`, and what lies above them to the next pass.
    pub(super) async fn publish(&self, pass: &Pass, mut family: Family) {
        let Parts { graph, stored, stop, .. } = &self.parts;
        let records = pass.actions.iter().flat_map(|&id| family.records(&graph.nodes[id]));
        if stored.send(records.cloned().collect()).await.is_err() {
            // The receiver has failed, and will say why.
            stop.cancel();
        }
        if !pass.is_last {
            // A later pass takes these from the store, as it does for a family that is not kept.
            for &action in &pass.actions {
                family.forget(action);
            }
            self.kept.offer(family);
        }
    }

    async fn action(
        &self,
        action: &Action,
        row: &Row,
        arrivals: Vec<Arrival>,
        stored: Tasks,
        mut turn: Option<Turn>,
        holdings: &Holdings,
    ) -> (Vec<Step>, Vec<Receipt>) {
        let mut count = match &mut turn {
            Some(turn) => turn.wait().await,
            None => Some(0),
        };
        let mut screened = Vec::with_capacity(arrivals.len());
        for arrival in arrivals {
            let admission = self.admit(action, row, &arrival, &mut count);
            screened.push(self.screen(action, arrival, admission, &stored).await);
        }
        let records = screened.iter().filter(|screened| screened.counts()).count();
        (self.parts.events)(Event::Arrived { action: action.id, records });
        if let Some(turn) = turn.take_if(|_| !action.works_in_order()) {
            turn.pass(count);
        }
        let (steps, receipts) = self.steps(action, screened, Some(holdings)).await;
        if let Some(turn) = turn {
            turn.pass(count);
        }
        (steps, receipts)
    }

    /// Does what is left to do for these records. The steps come in the same order. A pass that
    /// takes a whole file at a time has no `holdings`.
    pub(super) async fn steps(
        &self,
        action: &Action,
        screened: Vec<Screened<'_>>,
        holdings: Option<&Holdings>,
    ) -> (Vec<Step>, Vec<Receipt>) {
        // The usual case is worth sparing the queue.
        let screened = match <[_; 1]>::try_from(screened) {
            Ok([only]) => {
                let (step, receipt) = self.step(action, only, holdings).await;
                return (vec![step], receipt.into_iter().collect());
            }
            Err(several) => several,
        };
        let mut receipts = Vec::new();
        let steps = stream::iter(screened)
            .map(|screened| self.step(action, screened, holdings))
            .buffered(if action.works_in_order() { 1 } else { self.dispatcher.window(false) })
            .map(|(step, receipt)| {
                receipts.extend(receipt);
                step
            })
            .collect()
            .await;
        (steps, receipts)
    }

    /// Records that failed above count towards a limit, so that mending one displaces no other.
    pub(super) fn admit(
        &self,
        action: &Action,
        row: &Row,
        arrival: &Arrival,
        count: &mut Count,
    ) -> Admission {
        let turns_away =
            |input: &Arc<_>| self.bearing.borrow().turns_away(self.parts.plan, action, input);
        // The limits of one case must not hold back the records of another.
        if arrival.ready().is_some_and(turns_away) {
            return Admission::Within;
        }
        let settings = self.parts.settings;
        if settings.file_limit(action).is_some_and(|limit| row.file_index >= limit) {
            return Admission::Over;
        }
        let Some(limit) = settings.record_limit(action) else { return Admission::Within };
        let Some(seen) = *count else { return Admission::Unknown };
        if seen >= limit {
            return Admission::Over;
        }
        *count = match arrival {
            Arrival::Gone(..) => Some(seen),
            Arrival::Waiting(_) => None,
            _ => Some(seen + 1),
        };
        Admission::Within
    }
}
