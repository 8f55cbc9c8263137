//! The prices that a project sets for a model, and the cost of a call at those prices.

use serde::{Deserialize, Serialize};

use super::money::Usd;
use crate::call::TokenUsage;

/// An entry of the project's `prices`, in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenPrices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// The fraction of the price that is taken off in a batch.
    pub batch_discount: f64,
}

impl TokenPrices {
    pub fn cost(&self, usage: TokenUsage, is_batched: bool) -> Usd {
        let TokenUsage { input, output, cache_read, cache_write, .. } = usage;
        let uncached = input.saturating_sub(cache_read + cache_write);
        let full = uncached as f64 * self.input
            + output as f64 * self.output
            + cache_read as f64 * self.cache_read
            + cache_write as f64 * self.cache_write;
        let price_factor = if is_batched { 1.0 - self.batch_discount } else { 1.0 };
        Usd::from_dollars(full * price_factor / 1e6)
    }
}
