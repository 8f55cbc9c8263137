//! A run's calls over time, for its charts and its history.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use agac_llm::{CallTotals, TokenUsage, Usd};
use agac_store::sqlite::{CallMetrics, Store};

const MAX_BINS: i64 = 60;
/// Widths of a bin that read well, in milliseconds.
const BIN_WIDTHS_MS: [i64; 14] = [
    100, 250, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 120_000, 300_000, 600_000, 1_800_000,
    3_600_000,
];

/// Each look reads only the calls that are new.
#[derive(Default)]
pub(super) struct CallTimeline {
    run_name: String,
    /// By invocation, in order.
    calls: BTreeMap<i64, Vec<CallMetrics>>,
    last_call_id: i64,
}

fn usage_json(ticks: &[CallMetrics]) -> Value {
    let answered = || ticks.iter().filter(|tick| tick.is_answered);
    let usage = |tick: &CallMetrics| TokenUsage {
        input: tick.input_tokens,
        output: tick.output_tokens,
        ..TokenUsage::default()
    };
    let spent: CallTotals =
        answered().map(|tick| CallTotals::from_call(usage(tick), tick.cost)).sum();
    json!({
        "calls": spent.calls,
        "errors": ticks.len() - answered().count(),
        "input": spent.usage.input,
        "output": spent.usage.output,
        "cost": spent.known_cost().map(Usd::dollars),
    })
}

impl CallTimeline {
    pub(super) fn load_new_calls(&mut self, store: &Store) -> Result<()> {
        let known: usize = self.calls.values().map(Vec::len).sum();
        // The store was pruned, or made anew.
        if self.run_name != store.run_name() || store.count_calls_up_to(self.last_call_id)? != known
        {
            *self = Self { run_name: store.run_name().to_owned(), ..Self::default() };
        }
        store.visit_calls_after(self.last_call_id, |tick| {
            self.last_call_id = tick.id;
            self.calls.entry(tick.invocation).or_default().push(tick);
        })
    }

    pub(super) fn invocation_usage(&self, invocation: i64) -> Value {
        usage_json(self.calls.get(&invocation).map_or(&[], Vec::as_slice))
    }

    pub(super) fn latest_invocation(&self) -> Option<i64> {
        self.calls.keys().next_back().copied()
    }

    /// `began` is in milliseconds since 1970.
    pub(super) fn chart(&self, invocation: i64, began: i64) -> Option<Value> {
        let ticks = self.calls.get(&invocation)?;
        let offset = |tick: &CallMetrics| (tick.stored_at_ms - began).max(0);
        let span = ticks.iter().map(offset).max()?;
        let width = BIN_WIDTHS_MS
            .into_iter()
            .find(|width| span / width < MAX_BINS)
            .unwrap_or(span / MAX_BINS + 1);
        let mut bins = vec![Vec::new(); (span / width + 1) as usize];
        ticks.iter().for_each(|tick| bins[(offset(tick) / width) as usize].push(*tick));
        let bins = bins.iter().map(|ticks| {
            let mut latencies: Vec<_> = ticks.iter().filter_map(|tick| tick.latency_ms).collect();
            latencies.sort_unstable();
            let mut bin = usage_json(ticks);
            bin["median"] = json!(latencies.get(latencies.len() / 2));
            bin["p95"] = json!(latencies.get(latencies.len() * 95 / 100));
            bin
        });
        Some(json!({"invocation": invocation, "width": width, "bins": bins.collect::<Value>()}))
    }
}
