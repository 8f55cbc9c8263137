//! What a run would do and cost, worked out from a rehearsal's events.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::Report;
use super::report::ActionReport;
use crate::event::{Due, Event, Events};
use crate::plan::{Action, Llm, Plan, Reply, Wanted};
use crate::store::{Purpose, Spending};
use crate::vendors::{Spent, Usage, Usd};

/// Prompts of one action that go through the tokenizer. The rest are scaled by their length.
const SAMPLED_BYTES: usize = 256 << 10;
/// With no earlier call to go by: the tokens of one field of a reply, and of free text.
const FIELD_TOKENS: u64 = 30;
const TEXT_TOKENS: u64 = 300;

/// Collects a rehearsal's events.
#[derive(Clone)]
pub(crate) struct Foresight(Arc<Mutex<Vec<Seen>>>);

#[derive(Clone, Default)]
struct Seen {
    why: Why,
    /// Calls that a vendor already has, in a batch.
    submitted: u64,
    prompts: u64,
    bytes: u64,
    sample: String,
}

#[derive(Serialize)]
pub(crate) struct Forecast {
    pub(crate) workflow: String,
    pub(crate) actions: Vec<ActionForecast>,
    pub(crate) total: Bill,
}

#[derive(Serialize)]
pub(crate) struct ActionForecast {
    pub(crate) action: String,
    kind: &'static str,
    pub(crate) records: u64,
    /// Those that need no new work.
    pub(crate) reused: u64,
    /// Those that stay failed until they are retried.
    pub(crate) failed: u64,
    pub(crate) to_run: u64,
    pub(crate) why: Why,
    #[serde(flatten)]
    pub(crate) bill: Bill,
    /// What the token counts go by, besides the prompts that could be written out.
    pub(crate) basis: Option<&'static str>,
}

/// Why records are worked on. Some of them may then find their answers stored.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Why {
    pub(crate) new: u64,
    pub(crate) edited: u64,
    pub(crate) input_changed: u64,
    pub(crate) outdated: u64,
    pub(crate) requested: u64,
    pub(crate) unfinished: u64,
    /// Their input depends on work that is still to do, so a guard may spare or a split add some.
    pub(crate) after_others: u64,
    pub(crate) answers_stored: u64,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Bill {
    pub(crate) calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// In dollars. `None` if a model has no price.
    pub(crate) cost: Option<f64>,
    /// True of any bill with a call in it, since no reply is known beforehand.
    pub(crate) estimated: bool,
}

impl From<Spent> for Bill {
    fn from(spent: Spent) -> Self {
        Self {
            calls: spent.calls,
            input_tokens: spent.usage.input,
            output_tokens: spent.usage.output,
            cost: spent.known_cost().map(Usd::dollars),
            estimated: spent.calls > 0,
        }
    }
}

impl Foresight {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self(Arc::new(Mutex::new(vec![Seen::default(); plan.actions.len()])))
    }

    /// Hands the events that it has no use for to `others`.
    pub(crate) fn events(&self, others: Events) -> Events {
        let all = self.0.clone();
        Arc::new(move |event| {
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::Due { action, why } => {
                    let counts = &mut all[action].why;
                    *match why {
                        Due::New => &mut counts.new,
                        Due::Edited => &mut counts.edited,
                        Due::InputChanged => &mut counts.input_changed,
                        Due::Outdated => &mut counts.outdated,
                        Due::Requested => &mut counts.requested,
                        Due::Unfinished => &mut counts.unfinished,
                    } += 1;
                }
                Event::Unasked { action, text: None } => all[action].submitted += 1,
                Event::Unasked { action, text: Some(text) } => {
                    let seen = &mut all[action];
                    seen.prompts += 1;
                    seen.bytes += text.len() as u64;
                    let room = SAMPLED_BYTES.saturating_sub(seen.sample.len());
                    seen.sample += &text[..text.floor_char_boundary(room)];
                }
                other => others(other),
            }
        })
    }

    /// `report` is of the rehearsal's store, and `history` of the calls that were really made.
    pub(crate) fn conclude(&self, plan: &Plan, report: &Report, history: &[Spending]) -> Forecast {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut total = Spent::default();
        let actions = report.actions.iter().map(|report| {
            let (action, seen) = (&plan.actions[report.node.id], &all[report.node.id]);
            let (forecast, spent) = foresee(action, report, seen, history);
            total += spent;
            forecast
        });
        Forecast { workflow: plan.name.clone(), actions: actions.collect(), total: total.into() }
    }
}

fn foresee(
    action: &Action,
    report: &ActionReport,
    seen: &Seen,
    history: &[Spending],
) -> (ActionForecast, Spent) {
    let (tally, mut why) = (&report.tally, seen.why);
    let due =
        why.new + why.edited + why.input_changed + why.outdated + why.requested + why.unfinished;
    why.answers_stored = due.saturating_sub(tally.deferred);
    // A record that is parked and was never due has a Python guard ahead of it.
    why.after_others = tally.pending + tally.deferred.saturating_sub(due);
    let unsent = tally.waiting().saturating_sub(seen.submitted);
    let (spent, basis) = match action.llm().filter(|_| unsent > 0) {
        Some(llm) => estimate(action, llm, unsent, seen, history),
        None => (Spent::default(), None),
    };
    let forecast = ActionForecast {
        action: action.name.clone(),
        kind: action.work.kind(),
        records: tally.total(),
        reused: tally.total() - tally.waiting() - tally.failures(),
        failed: tally.failures(),
        to_run: tally.waiting(),
        why,
        bill: spent.into(),
        basis,
    };
    (forecast, spent)
}

fn estimate(
    action: &Action,
    llm: &Llm,
    records: u64,
    seen: &Seen,
    history: &[Spending],
) -> (Spent, Option<&'static str>) {
    let earlier = |main: bool| -> Spent {
        let own = history.iter().filter(|spending| spending.action == action.name);
        own.filter(|spending| (spending.purpose == Purpose::Main) == main).map(|s| s.spent).sum()
    };
    let (main, further) = (earlier(true), earlier(false));
    let (schema, reply) = match &llm.reply {
        Wanted::Fixed(Reply::Json { schema: Some(schema) }) => {
            (tokens(&schema.sent().to_string()), FIELD_TOKENS * schema.fields().len() as u64)
        }
        _ => (0, TEXT_TOKENS),
    };
    let written = scale(tokens(&seen.sample), seen.bytes, seen.sample.len() as u64);
    let written = written + schema * seen.prompts;
    let usual = main.average().unwrap_or_else(|| Usage {
        input: (written.checked_div(seen.prompts))
            .unwrap_or_else(|| tokens(llm.prompt.source()) + schema + TEXT_TOKENS),
        output: reply,
        ..Usage::default()
    });
    let input = written + usual.input * records.saturating_sub(seen.prompts);
    // Priced one call at a time, because some prices rise with the length of a prompt.
    let one = Usage { input: input.div_ceil(records), output: usual.output, ..Usage::default() };
    let cost = llm.model.cost(one);
    let mut spent = Spent {
        calls: records,
        usage: Usage { input, output: usual.output * records, ..Usage::default() },
        cost: Usd(cost.unwrap_or_default().0.saturating_mul(records)),
        unpriced: cost.is_none().into(),
    };
    // Repairs, judges and an agent's later turns are taken to be as frequent as they have been.
    let share = |count: u64| scale(count, records, main.calls);
    if share(further.calls) > 0 {
        let (input, output) = (share(further.usage.input), share(further.usage.output));
        spent += Spent {
            calls: share(further.calls),
            usage: Usage { input, output, ..Usage::default() },
            cost: Usd(share(further.cost.0)),
            unpriced: further.unpriced,
        };
    }
    (spent, Some(if main.calls > 0 { "earlier runs" } else { "a guess" }))
}

/// `count × to / from`, rounded.
fn scale(count: u64, to: u64, from: u64) -> u64 {
    if from == 0 { 0 } else { (count as f64 * to as f64 / from as f64).round() as u64 }
}

/// By OpenAI's tokenizer, which is near enough to the others for an estimate. The text goes in
/// pieces, because one long word would take time that grows with its square.
fn tokens(mut text: &str) -> u64 {
    let mut count = 0;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(2048));
        count += tiktoken_rs::o200k_base_singleton().encode_ordinary(piece).len() as u64;
        text = rest;
    }
    count
}
