//! One action's calls: the line that they wait in, and what each is likely to cost.

use std::sync::{Mutex, PoisonError};

use super::{RateCost, rate_cost};
use crate::TokenUsage;

/// Until the first answer tells better.
const BYTES_PER_TOKEN: f64 = 4.0;
const DEFAULT_OUTPUT_TOKENS: u32 = 500;

/// How much of the past a running mean keeps at each answer.
const DECAY_FACTOR: f64 = 0.95;

pub(crate) struct CallQueue {
    /// Only its holder watches the clock, so a long line costs no more than a short one.
    pub(crate) front_lock: tokio::sync::Mutex<()>,
    output_cap: Option<u32>,
    recent_usage: Mutex<DecayedUsage>,
}

#[derive(Clone, Copy, Default)]
struct DecayedUsage {
    calls: f64,
    bytes: f64,
    input: f64,
    output: f64,
}

impl CallQueue {
    pub(crate) fn new(output_cap: Option<u32>) -> Self {
        Self { front_lock: Default::default(), output_cap, recent_usage: Mutex::default() }
    }

    pub(super) fn estimate_cost(&self, bytes: usize) -> RateCost {
        let seen = *self.recent_usage.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.bytes == 0.0 {
            let output = self.output_cap.unwrap_or(DEFAULT_OUTPUT_TOKENS);
            return rate_cost(bytes as f64 / BYTES_PER_TOKEN, output.into());
        }
        rate_cost(bytes as f64 * seen.input / seen.bytes, seen.output / seen.calls)
    }

    pub(crate) fn record_usage(&self, bytes: usize, usage: TokenUsage) {
        if usage.input > 0 {
            let mut seen = self.recent_usage.lock().unwrap_or_else(PoisonError::into_inner);
            *seen = DecayedUsage {
                calls: seen.calls * DECAY_FACTOR + 1.0,
                bytes: seen.bytes * DECAY_FACTOR + bytes as f64,
                input: seen.input * DECAY_FACTOR + usage.input as f64,
                output: seen.output * DECAY_FACTOR + usage.output as f64,
            };
        }
    }
}
