//! `llm_judge`: has a model vote on values. All records of an action share its verdicts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::examiner::RuleChecker;
use super::journal::{CallPurpose, ModelCall};
use super::llm::catch_permanent_failure;
use super::{TaskExit, TaskLog, cue};
use agac_base::digest::{Digest, DigestBuilder};
use agac_lang::checks::{CheckResult, RuleOutcome, judgement};
use agac_llm::{FinishReason, ModelClient, RequestedFormat, SlotProvider, Transport, Vendor};
use agac_store::record::{NO_ROW, Outcome};
use agac_workflow::plan::{ActionId, Judge, Plan};

/// A case, and the number of one of its votes.
type VoteId = (Digest, u32);

pub(super) struct JudgeClients {
    /// By action and rule.
    clients: HashMap<(ActionId, usize), ModelClient>,
    /// The votes being asked for. Whoever wants the same one waits, and then finds it stored.
    vote_locks: RefCell<HashMap<VoteId, Rc<Mutex<()>>>>,
}

/// One value before one judge.
pub(super) struct JudgeCase<'a> {
    judge: &'a Judge,
    client: &'a ModelClient,
    context: String,
    key: Digest,
}

impl JudgeClients {
    pub(super) fn new(plan: &Plan, transport: &Transport) -> Result<Self> {
        let mut clients = HashMap::new();
        for action in &plan.actions {
            for (index, judge) in action.checks.expect.iter().flat_map(|expect| expect.judges()) {
                clients.insert((action.id, index), transport.client(&judge.model)?);
            }
        }
        Ok(Self { clients, vote_locks: RefCell::default() })
    }

    async fn with_vote_lock<T>(&self, vote: VoteId, ask: impl Future<Output = T>) -> T {
        let lock = self.vote_locks.borrow_mut().entry(vote).or_default().clone();
        let guard = lock.lock().await;
        let answer = ask.await;
        drop(guard);
        if Rc::strong_count(&lock) == 2 {
            self.vote_locks.borrow_mut().remove(&vote);
        }
        answer
    }
}

impl<'a, S: SlotProvider> RuleChecker<'a, S> {
    pub(super) fn judge_case(&self, rule: usize, judge: &'a Judge, value: &Value) -> JudgeCase<'a> {
        let shown = self.job.view.context_for_judges();
        let grounds = judge.context.iter().map(|reference| {
            let name =
                [std::slice::from_ref(&reference.namespace), &reference.path].concat().join(".");
            (name, shown.get(reference).unwrap_or_default().into_owned())
        });
        let context = judgement::judge_context(value, &grounds.collect::<Map<_, _>>());
        let key = (DigestBuilder::new()
            .add_part(&self.action.name)
            .add_part(judge.model.definition().to_string()))
        .add_part(&judge.rule)
        .add_part(&context)
        .finish();
        JudgeCase {
            judge,
            client: &self.executor.judges.clients[&(self.action.id, rule)],
            context,
            key,
        }
    }

    /// A mark for each case.
    pub(super) async fn run_judges(
        &self,
        cases: Vec<JudgeCase<'_>>,
        trail: &mut TaskLog,
    ) -> Result<Vec<CheckResult>, TaskExit> {
        let keys: Vec<_> = cases.iter().map(|case| case.key).collect();
        let afforded = match &self.job.budget_turn {
            Some(ticket) if !keys.is_empty() => {
                ticket.charge_cases(&keys, &mut trail.notes.judged_cases).await
            }
            _ => vec![true; keys.len()],
        };
        let heard = cases.iter().zip(&afforded).filter(|(_, afforded)| **afforded);
        let votes = heard
            .flat_map(|(case, _)| (1..=case.judge.votes).map(move |n| self.request_vote(case, n)));
        // Every vote is seen through, so that what was paid for is stored, and parked ones share a batch.
        let (votes, trails): (Vec<_>, Vec<_>) = join_all(votes).await.into_iter().unzip();
        for call in trails.into_iter().flat_map(|own: TaskLog| own.calls) {
            if !trail.calls.contains(&call) {
                trail.calls.push(call);
            }
        }
        let mut votes = collect_votes(votes)?.into_iter();
        let marks = cases.iter().zip(afforded).map(|(case, afforded)| match afforded {
            true => {
                judgement::majority_result(votes.by_ref().take(case.judge.votes as usize).collect())
            }
            false => CheckResult::Unjudged(RuleOutcome::OVER_BUDGET_DETAIL.into()),
        });
        Ok(marks.collect())
    }

    async fn request_vote(
        &self,
        case: &JudgeCase<'_>,
        number: u32,
    ) -> (Result<CheckResult, TaskExit>, TaskLog) {
        let Self { executor: performer, action, slots, attempt, .. } = *self;
        let inquiry = ModelCall {
            attachments: &[],
            cache_points: &[],
            action,
            model: &case.judge.model,
            client: case.client,
            owner: NO_ROW,
            redo: self.job.redo,
            sample_key: format!("{}/judge/{number}", action.name),
            prompt: judgement::judge_prompt(&case.judge.rule),
            context: case.context.clone(),
            version_1_context: None,
            format: judge_reply_format(case.judge.model.vendor),
            attempt,
            purpose: CallPurpose::Judge,
            chat: None,
            mock_reply: action
                .mock_script
                .as_ref()
                .map(|script| cue::mock_judge_vote(script, case.key, number)),
        };
        let mut trail = TaskLog::default();
        let ask = performer.call_cache.get_or_call(inquiry, slots, &mut trail);
        let answer = performer.judges.with_vote_lock((case.key, number), ask).await;
        let mark = catch_permanent_failure(answer).map(|answer| match answer {
            Ok(answer) => match answer.finish {
                FinishReason::Complete => judgement::parse_vote(&answer.text),
                FinishReason::CutOff => {
                    CheckResult::Unjudged("the judge was cut off; raise `max_tokens`".into())
                }
                FinishReason::Refused(why) => {
                    CheckResult::Unjudged(format!("the judge refused: {why}"))
                }
            },
            Err(failure) => {
                CheckResult::Unjudged(format!("the judge's call failed: {}", failure.reason()))
            }
        });
        (mark, trail)
    }
}

/// The models that run in process cannot be trusted to write JSON unless they are held to it.
fn judge_reply_format(vendor: Vendor) -> RequestedFormat<'static> {
    if vendor == Vendor::Embedded || vendor.is_fake() {
        RequestedFormat::Json(Some(&judgement::VOTE_SCHEMA))
    } else {
        RequestedFormat::Text
    }
}

/// All the marks, or the gravest way out that any vote took.
fn collect_votes(votes: Vec<Result<CheckResult, TaskExit>>) -> Result<Vec<CheckResult>, TaskExit> {
    let (mut marks, mut exits) = (Vec::new(), Vec::new());
    for vote in votes {
        match vote {
            Ok(mark) => marks.push(mark),
            Err(exit) => exits.push(exit),
        }
    }
    let gravest = exits.into_iter().min_by_key(|exit| match exit {
        TaskExit::Stop(super::RunStop::Vendor(_) | super::RunStop::Fatal(_)) => 0,
        TaskExit::Stop(_) => 1,
        TaskExit::Outcome(Outcome::Parked { .. }) => 2,
        TaskExit::Outcome(_) => 3,
    });
    gravest.map_or(Ok(marks), Err)
}
