//! Applies a sandbox run's scenario to one record at one action: decides which made-up replies,
//! delays and injected faults the task gets in place of real calls.
//!
//! Every random choice depends only on the scenario's seed, the action and the record's id. So
//! neither timing nor an edit to a prompt changes any of them.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use agac_base::digest::{Digest, DigestBuilder};
use agac_lang::schema::Schema;
use agac_llm::fake::{MockReply, MockStatus};
use agac_llm::{Model, Vendor};
use agac_store::record::{ActionInput, ModelOrigin};
use agac_workflow::plan::{
    Action, ExpectedReply, FaultChance, InjectedErrorKind, MockBehavior, MockScript, ScriptedOutput,
};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::mock_output::MockOutputBuilder;
use super::observed_context::ObservedContext;

/// After this many rate limits in a row, the limit counts as one that never lifts.
const MAX_RATE_LIMIT_RETRIES: u32 = 100;

/// What the scenario says for one task, and how many requests that task has made.
pub(super) struct MockRule {
    script: Arc<MockScript>,
    behavior: MockBehavior,
    /// This identifies the record at this action, and seeds the random choices.
    key: Digest,
    /// The number of requests so far, including those that got an injected fault.
    attempt_count: AtomicU32,
    /// The number of replies so far that had no injected fault. Outputs are chosen by this count,
    /// so that faults never change the reply that is kept in the end.
    clean_reply_count: AtomicU32,
}

/// The simulated request that got an answer.
struct AnsweredAttempt {
    number: u32,
    /// What is wrong with the answer, if anything.
    fault: Option<InjectedErrorKind>,
}

impl MockRule {
    /// Returns `None` outside a sandbox run, and for a tool that really does its work.
    pub(super) fn new(action: &Action, input: &ActionInput) -> Option<Self> {
        let script = action.mock_script.as_ref()?;
        if !script.is_stubbed && action.llm().is_none() {
            return None;
        }
        // Each setting comes from the first matching override that has it, or else the default.
        let mut behavior = MockBehavior::default();
        for (matcher, overrides) in &script.record_overrides {
            if matcher.matches(|name| input.namespace(name)) {
                behavior = behavior.with_fallback(overrides);
            }
        }
        let key = DigestBuilder::new()
            .add_part(script.seed.to_le_bytes())
            .add_part(&action.name)
            .add_part(input.identity.guid)
            .finish();
        Some(Self {
            script: script.clone(),
            behavior: behavior.with_fallback(&script.default_behavior),
            key,
            attempt_count: AtomicU32::new(0),
            clean_reply_count: AtomicU32::new(0),
        })
    }

    /// Returns the same rule for one part of a `fold`, with random choices of its own.
    pub(super) fn copy_for_part(&self, part: uuid::Uuid) -> Self {
        Self {
            script: self.script.clone(),
            behavior: self.behavior.clone(),
            key: DigestBuilder::new().add_part(self.key).add_part(part).finish(),
            attempt_count: AtomicU32::new(0),
            clean_reply_count: AtomicU32::new(0),
        }
    }

    /// Adds the behavior to the task's digest. It must be there because an override may match a
    /// record by a field that the action does not observe.
    pub(super) fn hash_into(&self, hasher: &mut DigestBuilder) {
        hasher.add_part(format!("{:?}", self.behavior));
    }

    /// Returns the output of a stubbed tool.
    pub(super) fn stub_output(
        &self,
        action: &Action,
        schema: Option<Arc<Schema>>,
        observed: &ObservedContext,
    ) -> Value {
        let reply_format = ExpectedReply::Json { schema };
        self.next_output(&MockOutputBuilder::new(action, &reply_format, observed))
    }

    /// Returns the origin that marks a stubbed tool's output as fake.
    pub(super) fn stub_origin() -> ModelOrigin {
        ModelOrigin { model: "stub".into(), provider: Vendor::Fake.name().into(), fake: true }
    }

    /// Returns the answer to the task's next call, after any faults that retries would get past.
    pub(super) fn next_reply(
        &self,
        action: &Action,
        model: &Model,
        reply_format: &ExpectedReply,
        observed: &ObservedContext,
    ) -> MockReply {
        let mut reply = MockReply::from_text(String::new());
        let AnsweredAttempt { number: attempt, fault } =
            match self.simulate_attempts(model, &mut reply.retries) {
                Ok(answered) => answered,
                Err(status) => return MockReply { status, ..reply },
            };
        reply.delay_ms = self.delay_ms(attempt);

        let builder = MockOutputBuilder::new(action, reply_format, observed);
        let mut output = self.next_output(&builder);
        if fault.is_none() && self.break_rules(&builder, &mut output, attempt) == 0 {
            self.clean_reply_count.fetch_add(1, Relaxed);
        }

        let mut text = builder.reply_text(output);
        let status = match fault {
            None => MockStatus::Complete,
            Some(InjectedErrorKind::Refusal) => {
                text.clear();
                MockStatus::Refused
            }
            Some(InjectedErrorKind::Truncated) => {
                text.truncate(text.floor_char_boundary(text.len() / 2));
                MockStatus::CutOff
            }
            Some(InjectedErrorKind::Empty) => {
                text.clear();
                MockStatus::Complete
            }
            Some(_) => {
                text = "fake reply that is not JSON".into();
                MockStatus::Complete
            }
        };
        MockReply { text, status, ..reply }
    }

    /// Returns how long an answer takes. An answer in a simulated batch takes no time.
    fn delay_ms(&self, attempt: u32) -> u64 {
        match self.behavior.latency_range_ms {
            Some((min, max)) if self.script.batch_faults.is_none() => {
                self.rng_for("latency", attempt).u64(min..=max)
            }
            _ => 0,
        }
    }

    /// Makes `output` break rules if the scenario says so, and returns how many it breaks.
    fn break_rules(&self, builder: &MockOutputBuilder, output: &mut Value, attempt: u32) -> u64 {
        let Some((chance, rule_types)) = &self.behavior.broken_rules else { return 0 };
        if !self.should_inject(chance, "break", attempt) {
            return 0;
        }
        let count = builder.break_rules(output, rule_types, &mut self.rng_for("spoil", attempt));
        self.script.injected_faults.rules_broken.fetch_add(count, Relaxed);
        count
    }

    /// Simulates the requests of one call, and counts the repeated ones in `retries`. Returns the
    /// request that gets an answer, or else the status that the call fails with.
    fn simulate_attempts(
        &self,
        model: &Model,
        retries: &mut u32,
    ) -> Result<AnsweredAttempt, MockStatus> {
        let MockScript { batch_faults, injected_faults, is_retry, .. } = &*self.script;
        let mut failures = 0;
        let mut count_failure = |reason: &str| {
            failures += 1;
            if failures < model.retry.attempts {
                Ok(())
            } else {
                Err(MockStatus::Exhausted(reason.into()))
            }
        };
        if let Some(batch) = batch_faults {
            if batch.fails {
                return Err(MockStatus::Rejected("fake fault: its batch failed".into()));
            }
            let is_first_request = self.attempt_count.load(Relaxed) == 0 && !is_retry;
            if is_first_request && self.rng_for("drop", 0).f64() < batch.drop_rate {
                const DROPPED: &str = "fake fault: its batch's results leave it out";
                injected_faults.results_dropped.fetch_add(1, Relaxed);
                if !model.batching.resends_missing {
                    return Err(MockStatus::Rejected(DROPPED.into()));
                }
                count_failure(DROPPED)?;
            }
        }
        loop {
            let number = self.attempt_count.fetch_add(1, Relaxed) + 1;
            match self.inject_error(number) {
                // A rate limit uses up an attempt in a batch, but not online.
                Some(InjectedErrorKind::RateLimit) if batch_faults.is_some() => {
                    count_failure("fake fault: rate limit")?;
                }
                Some(InjectedErrorKind::RateLimit) if *retries >= MAX_RATE_LIMIT_RETRIES => {
                    return Err(MockStatus::Throttled);
                }
                Some(InjectedErrorKind::RateLimit) => {}
                Some(InjectedErrorKind::Timeout) => {
                    count_failure("fake fault: the request timed out")?;
                }
                Some(InjectedErrorKind::ServerError) => count_failure("fake fault: HTTP 503")?,
                fault => return Ok(AnsweredAttempt { number, fault }),
            }
            *retries += 1;
        }
    }

    /// Returns the error to inject into this request, if any, and counts it for the run's summary.
    fn inject_error(&self, attempt: u32) -> Option<InjectedErrorKind> {
        let (chance, kinds) = self.behavior.errors.as_ref()?;
        if !self.should_inject(chance, "error", attempt) {
            return None;
        }
        let kind = self.rng_for("kind", attempt).choice(kinds)?;
        self.script.injected_faults.errors.fetch_add(1, Relaxed);
        Some(*kind)
    }

    /// Returns the scenario's next scripted reply, repeating the last one once they run out.
    /// Without scripted replies, returns a made-up output.
    fn next_output(&self, builder: &MockOutputBuilder) -> Value {
        let index = self.clean_reply_count.load(Relaxed);
        let mut rng = self.rng_for("value", index);
        match &self.behavior.output {
            Some(ScriptedOutput::Replies(replies)) => {
                replies.get(index as usize).or(replies.last()).cloned().unwrap_or_default()
            }
            Some(ScriptedOutput::Fields(fields)) => builder.build_output(fields, &mut rng),
            None => builder.build_output(&Map::new(), &mut rng),
        }
    }

    fn should_inject(&self, chance: &FaultChance, purpose: &str, attempt: u32) -> bool {
        let is_retry = self.script.is_retry;
        if chance.recovers_on_attempt.is_some_and(|recovery| is_retry || attempt >= recovery) {
            return false;
        }
        // `agac retry` must not draw the same random numbers that failed the record.
        let number = if is_retry { u32::MAX - attempt } else { attempt };
        self.rng_for(purpose, number).f64() < chance.rate
    }

    /// Returns the generator for one choice. `purpose` is part of its seed, so changing that text
    /// changes what every scenario gives.
    fn rng_for(&self, purpose: &str, number: u32) -> Rng {
        let seed = DigestBuilder::new()
            .add_part(self.key)
            .add_part(purpose)
            .add_part(number.to_le_bytes())
            .finish();
        seeded_rng(seed)
    }
}

/// Returns a judge's vote on `case`. Records with the same value share their votes, so the
/// scenario's per-record overrides do not apply.
pub(super) fn mock_judge_vote(script: &MockScript, case: Digest, number: u32) -> MockReply {
    let seed = DigestBuilder::new()
        .add_part(script.seed.to_le_bytes())
        .add_part(case)
        .add_part(number.to_le_bytes())
        .finish();
    let passed = seeded_rng(seed).f64() < script.default_behavior.pass_rate.unwrap_or(1.0);
    MockReply::from_text(json!({"passed": passed, "reason": "fake verdict"}).to_string())
}

fn seeded_rng(seed: Digest) -> Rng {
    Rng::with_seed(u128::from_le_bytes(seed.0) as u64)
}
