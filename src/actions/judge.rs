//! `llm_judge`: has a model vote on values. All records of an action share its verdicts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::examiner::Examiner;
use super::journal::{Inquiry, Purpose};
use super::llm::unless_refused;
use super::{Exit, Trail, cue};
use crate::checks::{Mark, Ruling, judgement};
use crate::digest::{Digest, Hasher};
use crate::plan::{ActionId, Judge, Plan};
use crate::record::{NO_ROW, Outcome};
use crate::vendors::{Client, Finish, Format, Slots, Transport, Vendor};

/// A case, and the number of one of its votes.
type VoteId = (Digest, u32);

pub(super) struct Judges {
    /// By action and rule.
    clients: HashMap<(ActionId, usize), Client>,
    /// The votes being asked for. Whoever wants the same one waits, and then finds it stored.
    asking: RefCell<HashMap<VoteId, Rc<Mutex<()>>>>,
}

/// One value before one judge.
pub(super) struct Case<'a> {
    judge: &'a Judge,
    client: &'a Client,
    context: String,
    key: Digest,
}

impl Judges {
    pub(super) fn new(plan: &Plan, transport: &Transport) -> Result<Self> {
        let mut clients = HashMap::new();
        for action in &plan.actions {
            for (index, judge) in action.checks.expect.iter().flat_map(|expect| expect.judges()) {
                clients.insert((action.id, index), transport.client(&judge.model)?);
            }
        }
        Ok(Self { clients, asking: RefCell::default() })
    }

    async fn alone<T>(&self, vote: VoteId, ask: impl Future<Output = T>) -> T {
        let lock = self.asking.borrow_mut().entry(vote).or_default().clone();
        let guard = lock.lock().await;
        let answer = ask.await;
        drop(guard);
        if Rc::strong_count(&lock) == 2 {
            self.asking.borrow_mut().remove(&vote);
        }
        answer
    }
}

impl<'a, S: Slots> Examiner<'a, S> {
    pub(super) fn case(&self, rule: usize, judge: &'a Judge, value: &Value) -> Case<'a> {
        let shown = self.job.view.context_for_judges();
        let grounds = judge.context.iter().map(|reference| {
            let name =
                [std::slice::from_ref(&reference.namespace), &reference.path].concat().join(".");
            (name, shown.get(reference).unwrap_or_default().into_owned())
        });
        let context = judgement::context(value, &grounds.collect::<Map<_, _>>());
        let key =
            (Hasher::new().part(&self.action.name).part(judge.model.definition().to_string()))
                .part(&judge.rule)
                .part(&context)
                .finish();
        Case {
            judge,
            client: &self.performer.judges.clients[&(self.action.id, rule)],
            context,
            key,
        }
    }

    /// A mark for each case.
    pub(super) async fn judge(
        &self,
        cases: Vec<Case<'_>>,
        trail: &mut Trail,
    ) -> Result<Vec<Mark>, Exit> {
        let keys: Vec<_> = cases.iter().map(|case| case.key).collect();
        let afforded = match &self.job.ticket {
            Some(ticket) if !keys.is_empty() => ticket.spend(&keys, &mut trail.notes.judged).await,
            _ => vec![true; keys.len()],
        };
        let heard = cases.iter().zip(&afforded).filter(|(_, afforded)| **afforded);
        let votes =
            heard.flat_map(|(case, _)| (1..=case.judge.votes).map(move |n| self.vote(case, n)));
        // Every vote is seen through, so that what was paid for is stored, and parked ones share a batch.
        let (votes, trails): (Vec<_>, Vec<_>) = join_all(votes).await.into_iter().unzip();
        for call in trails.into_iter().flat_map(|own: Trail| own.calls) {
            if !trail.calls.contains(&call) {
                trail.calls.push(call);
            }
        }
        let mut votes = gather(votes)?.into_iter();
        let marks = cases.iter().zip(afforded).map(|(case, afforded)| match afforded {
            true => judgement::majority(votes.by_ref().take(case.judge.votes as usize).collect()),
            false => Mark::Unjudged(Ruling::PAST_BUDGET.into()),
        });
        Ok(marks.collect())
    }

    async fn vote(&self, case: &Case<'_>, number: u32) -> (Result<Mark, Exit>, Trail) {
        let Self { performer, action, slots, attempt, .. } = *self;
        let inquiry = Inquiry {
            attachments: &[],
            cache_points: &[],
            action,
            model: &case.judge.model,
            client: case.client,
            owner: NO_ROW,
            redo: self.job.redo,
            sample: format!("{}/judge/{number}", action.name),
            prompt: judgement::prompt(&case.judge.rule),
            context: case.context.clone(),
            version_1_context: None,
            format: format(case.judge.model.vendor),
            attempt,
            purpose: Purpose::Judge,
            talk: None,
            played: action.script.as_ref().map(|script| cue::vote(script, case.key, number)),
        };
        let mut trail = Trail::default();
        let ask = performer.journal.ask(inquiry, slots, &mut trail);
        let answer = performer.judges.alone((case.key, number), ask).await;
        let mark = unless_refused(answer).map(|answer| match answer {
            Ok(answer) => match answer.finish {
                Finish::Complete => judgement::vote(&answer.text),
                Finish::CutOff => {
                    Mark::Unjudged("the judge was cut off; raise `max_tokens`".into())
                }
                Finish::Refused(why) => Mark::Unjudged(format!("the judge refused: {why}")),
            },
            Err(failure) => {
                Mark::Unjudged(format!("the judge's call failed: {}", failure.reason()))
            }
        });
        (mark, trail)
    }
}

/// The models that run in process cannot be trusted to write JSON unless they are held to it.
fn format(vendor: Vendor) -> Format<'static> {
    if vendor == Vendor::Embedded || vendor.is_fake() {
        Format::Json(Some(&judgement::SCHEMA))
    } else {
        Format::Text
    }
}

/// All the marks, or the gravest way out that any vote took.
fn gather(votes: Vec<Result<Mark, Exit>>) -> Result<Vec<Mark>, Exit> {
    let (mut marks, mut exits) = (Vec::new(), Vec::new());
    for vote in votes {
        match vote {
            Ok(mark) => marks.push(mark),
            Err(exit) => exits.push(exit),
        }
    }
    let gravest = exits.into_iter().min_by_key(|exit| match exit {
        Exit::Stop(super::Stop::Vendor(_) | super::Stop::Broken(_)) => 0,
        Exit::Stop(_) => 1,
        Exit::With(Outcome::Parked { .. }) => 2,
        Exit::With(_) => 3,
    });
    gravest.map_or(Ok(marks), Err)
}
