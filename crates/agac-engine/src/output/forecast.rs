//! What a run would do and cost, worked out from a rehearsal's events.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::RunReport;
use super::report::ActionReport;
use crate::event::{DueReason, Event, EventSink};
use agac_llm::{CallTotals, TokenUsage, Usd};
use agac_store::sqlite::{CallPurpose, SpendingGroup};
use agac_workflow::plan::{Action, ExpectedReply, LlmAction, Plan, ReplySpec};

/// Prompts of one action that go through the tokenizer. The rest are scaled by their length.
const MAX_SAMPLE_BYTES: usize = 256 << 10;
/// With no earlier call to go by: the tokens of one field of a reply, and of free text.
const DEFAULT_FIELD_TOKENS: u64 = 30;
const DEFAULT_TEXT_TOKENS: u64 = 300;

/// Collects a rehearsal's events.
#[derive(Clone)]
pub struct ForecastCollector(Arc<Mutex<Vec<DryRunActionStats>>>);

#[derive(Clone, Default)]
struct DryRunActionStats {
    reasons: WorkReasonCounts,
    /// Calls that a vendor already has, in a batch.
    submitted_calls: u64,
    prompt_count: u64,
    prompt_bytes: u64,
    prompt_sample: String,
}

#[derive(Serialize)]
pub struct Forecast {
    pub workflow: String,
    pub actions: Vec<ActionForecast>,
    pub total: CostEstimate,
}

#[derive(Serialize)]
pub struct ActionForecast {
    pub action: String,
    kind: &'static str,
    pub records: u64,
    /// Those that need no new work.
    pub reused: u64,
    /// Those that stay failed until they are retried.
    pub failed: u64,
    pub to_run: u64,
    #[serde(rename = "why")]
    pub reasons: WorkReasonCounts,
    #[serde(flatten)]
    pub estimate: CostEstimate,
    /// What the token counts go by, besides the prompts that could be written out.
    pub basis: Option<&'static str>,
}

/// Why records are worked on. Some of them may then find their answers stored.
#[derive(Clone, Copy, Default, Serialize)]
pub struct WorkReasonCounts {
    pub new: u64,
    pub edited: u64,
    pub input_changed: u64,
    pub outdated: u64,
    pub requested: u64,
    pub unfinished: u64,
    /// Their input depends on work that is still to do, so a guard may spare or a split add some.
    pub after_others: u64,
    pub answers_stored: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct CostEstimate {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In dollars. `None` if a model has no price.
    pub cost: Option<f64>,
    /// True of any bill with a call in it, since no reply is known beforehand.
    pub(crate) estimated: bool,
}

impl From<CallTotals> for CostEstimate {
    fn from(spent: CallTotals) -> Self {
        Self {
            calls: spent.calls,
            input_tokens: spent.usage.input,
            output_tokens: spent.usage.output,
            cost: spent.known_cost().map(Usd::dollars),
            estimated: spent.calls > 0,
        }
    }
}

impl ForecastCollector {
    pub fn new(plan: &Plan) -> Self {
        Self(Arc::new(Mutex::new(vec![DryRunActionStats::default(); plan.actions.len()])))
    }

    /// Hands the events that it has no use for to `others`.
    pub fn event_sink(&self, others: EventSink) -> EventSink {
        let all = self.0.clone();
        Arc::new(move |event| {
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::TaskDue { action, why } => {
                    let counts = &mut all[action].reasons;
                    *match why {
                        DueReason::New => &mut counts.new,
                        DueReason::Edited => &mut counts.edited,
                        DueReason::InputChanged => &mut counts.input_changed,
                        DueReason::Outdated => &mut counts.outdated,
                        DueReason::Requested => &mut counts.requested,
                        DueReason::Unfinished => &mut counts.unfinished,
                    } += 1;
                }
                Event::UncachedCall { action, text: None } => all[action].submitted_calls += 1,
                Event::UncachedCall { action, text: Some(text) } => {
                    let seen = &mut all[action];
                    seen.prompt_count += 1;
                    seen.prompt_bytes += text.len() as u64;
                    let room = MAX_SAMPLE_BYTES.saturating_sub(seen.prompt_sample.len());
                    seen.prompt_sample += &text[..text.floor_char_boundary(room)];
                }
                other => others(other),
            }
        })
    }

    /// `report` is of the rehearsal's store, and `history` of the calls that were really made.
    pub fn build_forecast(
        &self,
        plan: &Plan,
        report: &RunReport,
        history: &[SpendingGroup],
    ) -> Forecast {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut total = CallTotals::default();
        let actions = report.actions.iter().map(|report| {
            let (action, seen) = (&plan.actions[report.node.id], &all[report.node.id]);
            let (forecast, spent) = forecast_action(action, report, seen, history);
            total += spent;
            forecast
        });
        Forecast { workflow: plan.name.clone(), actions: actions.collect(), total: total.into() }
    }
}

fn forecast_action(
    action: &Action,
    report: &ActionReport,
    seen: &DryRunActionStats,
    history: &[SpendingGroup],
) -> (ActionForecast, CallTotals) {
    let (tally, mut why) = (&report.counts, seen.reasons);
    let due =
        why.new + why.edited + why.input_changed + why.outdated + why.requested + why.unfinished;
    why.answers_stored = due.saturating_sub(tally.deferred);
    // A record that is parked and was never due has a Python guard ahead of it.
    why.after_others = tally.pending + tally.deferred.saturating_sub(due);
    let unsent = tally.waiting().saturating_sub(seen.submitted_calls);
    let (spent, basis) = match action.llm().filter(|_| unsent > 0) {
        Some(llm) => estimate_spending(action, llm, unsent, seen, history),
        None => (CallTotals::default(), None),
    };
    let forecast = ActionForecast {
        action: action.name.clone(),
        kind: action.work.kind(),
        records: tally.total(),
        reused: tally.total() - tally.waiting() - tally.failures(),
        failed: tally.failures(),
        to_run: tally.waiting(),
        reasons: why,
        estimate: spent.into(),
        basis,
    };
    (forecast, spent)
}

fn estimate_spending(
    action: &Action,
    llm: &LlmAction,
    records: u64,
    seen: &DryRunActionStats,
    history: &[SpendingGroup],
) -> (CallTotals, Option<&'static str>) {
    let earlier = |main: bool| -> CallTotals {
        let own = history.iter().filter(|spending| spending.action == action.name);
        own.filter(|spending| (spending.purpose == CallPurpose::Main) == main)
            .map(|s| s.spent)
            .sum()
    };
    let (main, further) = (earlier(true), earlier(false));
    let (schema, reply) = match &llm.reply {
        ReplySpec::Fixed(ExpectedReply::Json { schema: Some(schema) }) => (
            count_tokens(&schema.vendor_schema().to_string()),
            DEFAULT_FIELD_TOKENS * schema.fields().len() as u64,
        ),
        _ => (0, DEFAULT_TEXT_TOKENS),
    };
    let written = scale(
        count_tokens(&seen.prompt_sample),
        seen.prompt_bytes,
        seen.prompt_sample.len() as u64,
    );
    let written = written + schema * seen.prompt_count;
    let usual = main.average_usage().unwrap_or_else(|| TokenUsage {
        input: (written.checked_div(seen.prompt_count))
            .unwrap_or_else(|| count_tokens(llm.prompt.source()) + schema + DEFAULT_TEXT_TOKENS),
        output: reply,
        ..TokenUsage::default()
    });
    let input = written + usual.input * records.saturating_sub(seen.prompt_count);
    // Priced one call at a time, because some prices rise with the length of a prompt.
    let one = TokenUsage {
        input: input.div_ceil(records),
        output: usual.output,
        ..TokenUsage::default()
    };
    let cost = llm.model.cost(one);
    let mut spent = CallTotals {
        calls: records,
        usage: TokenUsage { input, output: usual.output * records, ..TokenUsage::default() },
        cost: Usd(cost.unwrap_or_default().0.saturating_mul(records)),
        unpriced_calls: cost.is_none().into(),
    };
    // Repairs, judges and an agent's later turns are taken to be as frequent as they have been.
    let share = |count: u64| scale(count, records, main.calls);
    if share(further.calls) > 0 {
        let (input, output) = (share(further.usage.input), share(further.usage.output));
        spent += CallTotals {
            calls: share(further.calls),
            usage: TokenUsage { input, output, ..TokenUsage::default() },
            cost: Usd(share(further.cost.0)),
            unpriced_calls: further.unpriced_calls,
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
fn count_tokens(mut text: &str) -> u64 {
    let mut count = 0;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(2048));
        count += tiktoken_rs::o200k_base_singleton().encode_ordinary(piece).len() as u64;
        text = rest;
    }
    count
}
