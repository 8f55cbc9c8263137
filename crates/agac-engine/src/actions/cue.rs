//! Acts out a sandbox run's scenario for one record at one action.
//!
//! Every draw rests on the seed, the action and the record's id. So timing changes none, and
//! neither does an edit to a prompt.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::context::ObservedContext;
use super::forgery::MockOutputBuilder;
use agac_base::digest::{Digest, DigestBuilder};
use agac_lang::schema::Schema;
use agac_llm::fake::{MockReply, MockStatus};
use agac_llm::{Model, Vendor};
use agac_store::record::{ActionInput, ModelOrigin};
use agac_workflow::plan::{
    Action, ExpectedReply, FaultChance, InjectedErrorKind, MockBehavior, MockScript, ScriptedOutput,
};

/// After this many rate limits in a row, the limit counts as one that never lifts.
const MAX_RATE_LIMIT_RETRIES: u32 = 100;

pub(super) struct MockRule {
    script: Arc<MockScript>,
    behavior: MockBehavior,
    /// Names the record at this action.
    key: Digest,
    /// Requests so far, faulty ones too.
    attempt_count: AtomicU32,
    /// Replies so far that no fault touched. Faults thus never change the reply that is kept.
    clean_reply_count: AtomicU32,
}

impl MockRule {
    /// `None` outside a sandbox, and for an action that really does its work.
    pub(super) fn new(action: &Action, input: &ActionInput) -> Option<Self> {
        let script =
            action.mock_script.clone().filter(|it| it.is_stubbed || action.llm().is_some())?;
        let cases = script
            .record_overrides
            .iter()
            .filter(|(it, _)| it.matches(|name| input.namespace(name)));
        let parts = cases.map(|(_, part)| part).chain([&script.default_behavior]);
        let part = parts.fold(MockBehavior::default(), MockBehavior::with_fallback);
        let (seed, guid) = (script.seed.to_le_bytes(), input.identity.guid);
        let key =
            DigestBuilder::new().add_part(seed).add_part(&action.name).add_part(guid).finish();
        Some(Self {
            script,
            behavior: part,
            key,
            attempt_count: 0.into(),
            clean_reply_count: 0.into(),
        })
    }

    /// A record may be matched by a field that the action does not observe.
    pub(super) fn hash_into(&self, hasher: &mut DigestBuilder) {
        hasher.add_part(format!("{:?}", self.behavior));
    }

    /// What a stubbed tool returns, given what it observes.
    pub(super) fn stub_output(
        &self,
        action: &Action,
        schema: Option<Arc<Schema>>,
        seen: &ObservedContext,
    ) -> Value {
        let wanted = ExpectedReply::Json { schema };
        self.next_output(&MockOutputBuilder::new(action, &wanted, seen))
    }

    /// Labels a stubbed tool's output.
    pub(super) fn stub_origin() -> ModelOrigin {
        ModelOrigin { model: "stub".into(), provider: Vendor::Fake.name().into(), fake: true }
    }

    /// The answer to the task's next call, after the faults that the transport would get past.
    pub(super) fn next_reply(
        &self,
        (action, model): (&Action, &Model),
        wanted: &ExpectedReply,
        seen: &ObservedContext,
    ) -> MockReply {
        let mut played = MockReply::from_text(String::new());
        let (attempt, fault) = match self.simulate_delivery(model, &mut played.retries) {
            Ok(delivered) => delivered,
            Err(end) => return MockReply { status: end, ..played },
        };
        let (least, most) = self
            .behavior
            .latency_range_ms
            .filter(|_| self.script.batch_faults.is_none())
            .unwrap_or((0, 0));
        played.delay_ms = self.rng_for("latency", attempt).u64(least..=most);

        let forger = MockOutputBuilder::new(action, wanted, seen);
        let mut value = self.next_output(&forger);
        let breaks = self.behavior.broken_rules.as_ref().filter(|_| fault.is_none());
        let breaks = breaks.filter(|(chance, _)| self.should_inject(chance, "break", attempt));
        let broken = breaks.map_or(0, |(_, types)| {
            forger.break_rules(&mut value, types, &mut self.rng_for("spoil", attempt))
        });
        self.script.injected_faults.rules_broken.fetch_add(broken, Relaxed);
        self.clean_reply_count.fetch_add(u32::from(fault.is_none() && broken == 0), Relaxed);

        let text = forger.reply_text(value);
        (played.text, played.status) = match fault {
            Some(InjectedErrorKind::Refusal) => (String::new(), MockStatus::Refused),
            Some(InjectedErrorKind::Truncated) => {
                (text[..text.floor_char_boundary(text.len() / 2)].to_owned(), MockStatus::CutOff)
            }
            Some(InjectedErrorKind::Empty) => (String::new(), MockStatus::Complete),
            Some(_) => ("fake reply that is not JSON".to_owned(), MockStatus::Complete),
            None => (text, MockStatus::Complete),
        };
        played
    }

    /// The attempt that gets an answer, and what is wrong with that answer.
    fn simulate_delivery(
        &self,
        model: &Model,
        retries: &mut u32,
    ) -> Result<(u32, Option<InjectedErrorKind>), MockStatus> {
        let MockScript { batch_faults: batch, injected_faults: mishaps, is_retry, .. } =
            &*self.script;
        let mut failures = 0;
        let mut fail = |reason: &str| {
            failures += 1;
            if failures < model.retry.attempts {
                Ok(())
            } else {
                Err(MockStatus::Exhausted(reason.into()))
            }
        };
        if let Some(batch) = batch {
            if batch.fails {
                return Err(MockStatus::Rejected("fake fault: its batch failed".into()));
            }
            let is_first = self.attempt_count.load(Relaxed) == 0 && !is_retry;
            if is_first && self.rng_for("drop", 0).f64() < batch.drop_rate {
                const DROPPED: &str = "fake fault: its batch's results leave it out";
                mishaps.results_dropped.fetch_add(1, Relaxed);
                if !model.batching.resends_missing {
                    return Err(MockStatus::Rejected(DROPPED.into()));
                }
                fail(DROPPED)?;
            }
        }
        loop {
            let attempt = self.attempt_count.fetch_add(1, Relaxed) + 1;
            let errors = self.behavior.errors.as_ref();
            let errors = errors.filter(|(chance, _)| self.should_inject(chance, "error", attempt));
            let kind = errors.and_then(|(_, kinds)| self.rng_for("kind", attempt).choice(kinds));
            mishaps.errors.fetch_add(u64::from(kind.is_some()), Relaxed);
            match kind {
                Some(InjectedErrorKind::RateLimit) if batch.is_some() => {
                    fail("fake fault: rate limit")?
                }
                Some(InjectedErrorKind::RateLimit) if *retries >= MAX_RATE_LIMIT_RETRIES => {
                    return Err(MockStatus::Throttled);
                }
                Some(InjectedErrorKind::RateLimit) => {}
                Some(InjectedErrorKind::Timeout) => fail("fake fault: the request timed out")?,
                Some(InjectedErrorKind::ServerError) => fail("fake fault: HTTP 503")?,
                kind => return Ok((attempt, kind.copied())),
            }
            *retries += 1;
        }
    }

    fn next_output(&self, forger: &MockOutputBuilder) -> Value {
        let turn = self.clean_reply_count.load(Relaxed);
        let mut random = self.rng_for("value", turn);
        match &self.behavior.output {
            Some(ScriptedOutput::Replies(replies)) => {
                replies.get(turn as usize).or(replies.last()).cloned().unwrap_or_default()
            }
            Some(ScriptedOutput::Fields(pins)) => forger.build_output(pins, &mut random),
            None => forger.build_output(&Map::new(), &mut random),
        }
    }

    fn should_inject(&self, chance: &FaultChance, what: &str, attempt: u32) -> bool {
        let is_retry = self.script.is_retry;
        let healed = chance.recovers_on_attempt.is_some_and(|first| is_retry || attempt >= first);
        // A retry must not meet the very draws that failed the record.
        let attempt = if is_retry { u32::MAX - attempt } else { attempt };
        !healed && self.rng_for(what, attempt).f64() < chance.rate
    }

    fn rng_for(&self, what: &str, number: u32) -> Rng {
        seeded_rng(
            DigestBuilder::new().add_part(self.key).add_part(what).add_part(number.to_le_bytes()),
        )
    }
}

/// A judge's vote on `case`. Equal values share their votes, so no record has a say.
pub(super) fn mock_judge_vote(script: &MockScript, case: Digest, number: u32) -> MockReply {
    let (seed, number) = (script.seed.to_le_bytes(), number.to_le_bytes());
    let draw =
        seeded_rng(DigestBuilder::new().add_part(seed).add_part(case).add_part(number)).f64();
    let passed = draw < script.default_behavior.pass_rate.unwrap_or(1.0);
    MockReply::from_text(json!({"passed": passed, "reason": "fake verdict"}).to_string())
}

fn seeded_rng(hasher: &DigestBuilder) -> Rng {
    Rng::with_seed(u128::from_le_bytes(hasher.finish().0) as u64)
}
