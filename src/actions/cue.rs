//! Acts out a sandbox run's scenario for one record at one action.
//!
//! Every draw rests on the seed, the action and the record's id. So timing changes none, and
//! neither does an edit to a prompt.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::context::Context;
use super::forgery::Forger;
use crate::digest::{Digest, Hasher};
use crate::plan::{Action, Chance, ErrorKind, Given, Part, Reply, Script};
use crate::record::{Input, Origin};
use crate::schema::Schema;
use crate::vendors::fake::{End, Played};
use crate::vendors::{Model, Vendor};

/// After this many rate limits in a row, the limit counts as one that never lifts.
const PATIENCE: u32 = 100;

pub(super) struct Cue {
    script: Arc<Script>,
    part: Part,
    /// Names the record at this action.
    key: Digest,
    /// Requests so far, faulty ones too.
    attempts: AtomicU32,
    /// Replies so far that no fault touched. Faults thus never change the reply that is kept.
    replies: AtomicU32,
}

impl Cue {
    /// `None` outside a sandbox, and for an action that really does its work.
    pub(super) fn new(action: &Action, input: &Input) -> Option<Self> {
        let script = action.script.clone().filter(|it| it.stub || action.llm().is_some())?;
        let cases = script.cases.iter().filter(|(it, _)| it.holds(|name| input.namespace(name)));
        let parts = cases.map(|(_, part)| part).chain([&script.usual]);
        let part = parts.fold(Part::default(), Part::or);
        let (seed, guid) = (script.seed.to_le_bytes(), input.identity.guid);
        let key = Hasher::new().part(seed).part(&action.name).part(guid).finish();
        Some(Self { script, part, key, attempts: 0.into(), replies: 0.into() })
    }

    /// A record may be matched by a field that the action does not observe.
    pub(super) fn digest(&self, hasher: &mut Hasher) {
        hasher.part(format!("{:?}", self.part));
    }

    /// What a stubbed tool returns, given what it observes.
    pub(super) fn stub(
        &self,
        action: &Action,
        schema: Option<Arc<Schema>>,
        seen: &Context,
    ) -> Value {
        let wanted = Reply::Json { schema };
        self.value(&Forger::new(action, &wanted, seen))
    }

    /// Labels a stubbed tool's output.
    pub(super) fn origin() -> Origin {
        Origin { model: "stub".into(), provider: Vendor::Fake.name().into(), fake: true }
    }

    /// The answer to the task's next call, after the faults that the transport would get past.
    pub(super) fn play(
        &self,
        (action, model): (&Action, &Model),
        wanted: &Reply,
        seen: &Context,
    ) -> Played {
        let mut played = Played::saying(String::new());
        let (attempt, fault) = match self.deliver(model, &mut played.retries) {
            Ok(delivered) => delivered,
            Err(end) => return Played { end, ..played },
        };
        let (least, most) =
            self.part.latency.filter(|_| self.script.batch.is_none()).unwrap_or((0, 0));
        played.delay_ms = self.random("latency", attempt).u64(least..=most);

        let forger = Forger::new(action, wanted, seen);
        let mut value = self.value(&forger);
        let breaks = self.part.breaks.as_ref().filter(|_| fault.is_none());
        let breaks = breaks.filter(|(chance, _)| self.strikes(chance, "break", attempt));
        let broken = breaks.map_or(0, |(_, types)| {
            forger.spoil(&mut value, types, &mut self.random("spoil", attempt))
        });
        self.script.mishaps.rules_broken.fetch_add(broken, Relaxed);
        self.replies.fetch_add(u32::from(fault.is_none() && broken == 0), Relaxed);

        let text = forger.text(value);
        (played.text, played.end) = match fault {
            Some(ErrorKind::Refusal) => (String::new(), End::Refused),
            Some(ErrorKind::Truncated) => {
                (text[..text.floor_char_boundary(text.len() / 2)].to_owned(), End::CutOff)
            }
            Some(ErrorKind::Empty) => (String::new(), End::Complete),
            Some(_) => ("fake reply that is not JSON".to_owned(), End::Complete),
            None => (text, End::Complete),
        };
        played
    }

    /// The attempt that gets an answer, and what is wrong with that answer.
    fn deliver(&self, model: &Model, retries: &mut u32) -> Result<(u32, Option<ErrorKind>), End> {
        let Script { batch, mishaps, is_retry, .. } = &*self.script;
        let mut failures = 0;
        let mut fail = |reason: &str| {
            failures += 1;
            if failures < model.retry.attempts {
                Ok(())
            } else {
                Err(End::Exhausted(reason.into()))
            }
        };
        if let Some(batch) = batch {
            if batch.fails {
                return Err(End::Rejected("fake fault: its batch failed".into()));
            }
            let is_first = self.attempts.load(Relaxed) == 0 && !is_retry;
            if is_first && self.random("drop", 0).f64() < batch.drop_rate {
                const DROPPED: &str = "fake fault: its batch's results leave it out";
                mishaps.results_dropped.fetch_add(1, Relaxed);
                if !model.batching.resends_missing {
                    return Err(End::Rejected(DROPPED.into()));
                }
                fail(DROPPED)?;
            }
        }
        loop {
            let attempt = self.attempts.fetch_add(1, Relaxed) + 1;
            let errors = self.part.errors.as_ref();
            let errors = errors.filter(|(chance, _)| self.strikes(chance, "error", attempt));
            let kind = errors.and_then(|(_, kinds)| self.random("kind", attempt).choice(kinds));
            mishaps.errors.fetch_add(u64::from(kind.is_some()), Relaxed);
            match kind {
                Some(ErrorKind::RateLimit) if batch.is_some() => fail("fake fault: rate limit")?,
                Some(ErrorKind::RateLimit) if *retries >= PATIENCE => return Err(End::Throttled),
                Some(ErrorKind::RateLimit) => {}
                Some(ErrorKind::Timeout) => fail("fake fault: the request timed out")?,
                Some(ErrorKind::ServerError) => fail("fake fault: HTTP 503")?,
                kind => return Ok((attempt, kind.copied())),
            }
            *retries += 1;
        }
    }

    fn value(&self, forger: &Forger) -> Value {
        let turn = self.replies.load(Relaxed);
        let mut random = self.random("value", turn);
        match &self.part.given {
            Some(Given::Replies(replies)) => {
                replies.get(turn as usize).or(replies.last()).cloned().unwrap_or_default()
            }
            Some(Given::Fields(pins)) => forger.forge(pins, &mut random),
            None => forger.forge(&Map::new(), &mut random),
        }
    }

    fn strikes(&self, chance: &Chance, what: &str, attempt: u32) -> bool {
        let is_retry = self.script.is_retry;
        let healed = chance.heals_on.is_some_and(|first| is_retry || attempt >= first);
        // A retry must not meet the very draws that failed the record.
        let attempt = if is_retry { u32::MAX - attempt } else { attempt };
        !healed && self.random(what, attempt).f64() < chance.rate
    }

    fn random(&self, what: &str, number: u32) -> Rng {
        random(Hasher::new().part(self.key).part(what).part(number.to_le_bytes()))
    }
}

/// A judge's vote on `case`. Equal values share their votes, so no record has a say.
pub(super) fn vote(script: &Script, case: Digest, number: u32) -> Played {
    let (seed, number) = (script.seed.to_le_bytes(), number.to_le_bytes());
    let draw = random(Hasher::new().part(seed).part(case).part(number)).f64();
    let passed = draw < script.usual.pass_rate.unwrap_or(1.0);
    Played::saying(json!({"passed": passed, "reason": "fake verdict"}).to_string())
}

fn random(hasher: &Hasher) -> Rng {
    Rng::with_seed(u128::from_le_bytes(hasher.finish().0) as u64)
}
