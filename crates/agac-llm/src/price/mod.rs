//! What calls cost: by the project's `prices`, or else by the bundled table.

mod budget;
mod money;

use std::sync::Once;

use genai_prices::{Calculator, ErrorKind, PriceRequest, UsageKey};
use serde::{Deserialize, Serialize};

pub use self::budget::{Budget, BudgetedCall};
pub use self::money::{CallTotals, Usd};
use super::{Model, TokenUsage, Vendor};

/// An entry of `prices`, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenPrices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// The share that a batch takes off.
    pub batch_discount: f64,
}

impl TokenPrices {
    pub fn cost(&self, usage: TokenUsage, batched: bool) -> Usd {
        let TokenUsage { input, output, cache_read, cache_write, .. } = usage;
        let uncached = input.saturating_sub(cache_read + cache_write);
        let full = uncached as f64 * self.input
            + output as f64 * self.output
            + cache_read as f64 * self.cache_read
            + cache_write as f64 * self.cache_write;
        let share = if batched { 1.0 - self.batch_discount } else { 1.0 };
        Usd::from_dollars(full * share / 1e6)
    }
}

impl Model {
    /// What one call with this usage costs. `None` if the price is unknown.
    pub fn cost(&self, usage: TokenUsage) -> Option<Usd> {
        self.cost_in_mode(usage, self.is_batched())
    }

    /// What an answer cost. One that comes with no token counts is not taken for free.
    pub fn billed_cost(&self, usage: TokenUsage, batched: bool) -> Option<Usd> {
        if usage != TokenUsage::default() {
            return self.cost_in_mode(usage, batched);
        }
        let some = TokenUsage { input: 1_000, output: 1_000, ..usage };
        self.cost_in_mode(some, batched).filter(|cost| *cost == Usd::ZERO)
    }

    fn cost_in_mode(&self, usage: TokenUsage, batched: bool) -> Option<Usd> {
        match &self.rates {
            Some(rates) => Some(rates.cost(usage, batched)),
            None if self.is_free() => Some(Usd::ZERO),
            None => self.price_table_cost(usage, batched),
        }
    }

    /// Decodes the table on another thread, while the first call is under way.
    pub fn preload_price_table(&self) {
        static STARTED: Once = Once::new();
        if self.rates.is_none() && !self.is_free() {
            STARTED.call_once(|| drop(std::thread::spawn(Calculator::bundled)));
        }
    }

    fn is_free(&self) -> bool {
        match self.vendor {
            Vendor::Embedded | Vendor::Fake | Vendor::Llamafile => true,
            // A local Ollama hands models with this suffix on to its paid service.
            Vendor::Ollama => !self.name.ends_with("cloud"),
            _ => false,
        }
    }

    fn price_table_cost(&self, usage: TokenUsage, batched: bool) -> Option<Usd> {
        let TokenUsage { input, output, cache_read, cache_write, .. } = usage;
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, input.max(cache_read + cache_write) as f64),
            (UsageKey::OUTPUT_TOKENS, output as f64),
            (UsageKey::CACHE_READ_TOKENS, cache_read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, cache_write as f64),
        ]);
        let mut request = PriceRequest::new(&self.name, &usage);
        if batched {
            request = request.with_price_context("processing", "batch");
        }
        // One vendor's protocol reaches many sellers, so an address that the table knows decides.
        let url = self.configured_url();
        let by_url = url.as_ref().map(|url| request.clone().with_provider_api_url(url));
        let price = match by_url.map(|request| genai_prices::calculate(&request)) {
            Some(Ok(price)) => price,
            Some(Err(error)) if error.kind() == ErrorKind::ModelNotFound => return None,
            _ => genai_prices::calculate(&request.with_provider_id(self.price_provider_id()?))
                .ok()?,
        };
        // The table has no batch rates for Azure, whose guide states half the usual price.
        let share = if batched && price.provider_id == "azure" { 0.5 } else { 1.0 };
        Some(Usd::from_dollars(price.total_price * share))
    }

    fn configured_url(&self) -> Option<String> {
        let described = self.endpoint.as_ref().map(|endpoint| &endpoint.url);
        let compatible =
            || self.variable("OPENAI_BASE_URL").filter(|_| self.vendor == Vendor::OpenAi);
        described.or(self.base_url.as_ref()).cloned().or_else(compatible)
    }

    /// The table's name for the vendor.
    fn price_provider_id(&self) -> Option<&'static str> {
        use Vendor::{Anthropic, Azure, Cohere, Gemini, Groq, Mistral, OpenAi, OpenRouter, Zai};
        match self.vendor {
            Gemini => Some("google"),
            OpenAi | Azure | Anthropic | Groq | Mistral | Cohere | OpenRouter | Zai => {
                Some(self.vendor.name())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USAGE: TokenUsage =
        TokenUsage { input: 10_000, output: 1_000, cache_read: 0, cache_write: 0, reasoning: 0 };

    fn model(name: &str, base_url: &str) -> Model {
        Model { name: name.into(), ..Model::for_test(Vendor::OpenAi, Some(base_url)) }
    }

    fn dollars(model: &Model, usage: TokenUsage, batched: bool) -> Option<f64> {
        model.cost_in_mode(usage, batched).map(Usd::dollars)
    }

    #[test]
    fn the_table_knows_cached_and_batch_rates() {
        let mini = model("gpt-4o-mini", "http://localhost:1/v1");
        assert_eq!(dollars(&mini, USAGE, false), Some(0.0021));
        assert_eq!(dollars(&mini, USAGE, true), Some(0.00105));
        assert_eq!(
            dollars(&mini, TokenUsage { cache_read: 10_000, ..USAGE }, false),
            Some(0.00135)
        );
    }

    #[test]
    fn the_address_names_the_seller() {
        let haiku = |url| dollars(&model("claude-haiku-4-5", url), USAGE, false);
        assert_eq!(haiku("https://api.anthropic.com/v1"), Some(0.015));
        assert_eq!(haiku("http://localhost:1/v1"), None);
        let mini = |url| dollars(&model("gpt-4o-mini", url), USAGE, true);
        assert_eq!(mini("https://api.deepseek.com/v1"), None);
        assert_eq!(mini("https://mine.openai.azure.com/openai/v1"), Some(0.00105));
    }

    #[test]
    fn cached_tokens_are_part_of_the_input() {
        let rates = TokenPrices {
            input: 4.,
            output: 10.,
            cache_read: 1.,
            cache_write: 5.,
            batch_discount: 0.25,
        };
        let usage = TokenUsage { cache_read: 6_000, cache_write: 3_000, ..USAGE };
        assert_eq!(rates.cost(usage, false).dollars(), 0.035);
        assert_eq!(rates.cost(usage, true).dollars(), 0.02625);
    }
}
