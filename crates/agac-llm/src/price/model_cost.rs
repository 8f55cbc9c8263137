//! Computes what a model's calls cost, from the project's `prices` or else from the table that the
//! `genai-prices` crate bundles.

use std::sync::Once;

use genai_prices::{Calculator, ErrorKind, PriceRequest, UsageKey};

use super::money::Usd;
use crate::call::TokenUsage;
use crate::model::Model;
use crate::vendor::Vendor;

impl Model {
    /// Returns what one call with this usage costs, or `None` if the price is unknown.
    pub fn cost(&self, usage: TokenUsage) -> Option<Usd> {
        self.cost_in_mode(usage, self.is_batched())
    }

    /// Returns what an answer cost. An answer with no token counts has an unknown cost, unless the
    /// model is free.
    pub fn billed_cost(&self, usage: TokenUsage, is_batched: bool) -> Option<Usd> {
        if usage != TokenUsage::default() {
            return self.cost_in_mode(usage, is_batched);
        }
        // Price an arbitrary usage to find out whether the model is free.
        let sample_usage = TokenUsage { input: 1_000, output: 1_000, ..usage };
        self.cost_in_mode(sample_usage, is_batched).filter(|cost| *cost == Usd::ZERO)
    }

    fn cost_in_mode(&self, usage: TokenUsage, is_batched: bool) -> Option<Usd> {
        match &self.rates {
            Some(rates) => Some(rates.cost(usage, is_batched)),
            None if self.is_free() => Some(Usd::ZERO),
            None => self.price_table_cost(usage, is_batched),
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
            // A local Ollama forwards models with this suffix to its paid service.
            Vendor::Ollama => !self.name.ends_with("cloud"),
            _ => false,
        }
    }

    fn price_table_cost(&self, usage: TokenUsage, is_batched: bool) -> Option<Usd> {
        let TokenUsage { input, output, cache_read, cache_write, .. } = usage;
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, input.max(cache_read + cache_write) as f64),
            (UsageKey::OUTPUT_TOKENS, output as f64),
            (UsageKey::CACHE_READ_TOKENS, cache_read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, cache_write as f64),
        ]);
        let mut request = PriceRequest::new(&self.name, &usage);
        if is_batched {
            request = request.with_price_context("processing", "batch");
        }
        // Many providers speak one vendor's protocol, so a URL that the table knows takes priority.
        let url = self.configured_url();
        let by_url = url.as_ref().map(|url| request.clone().with_provider_api_url(url));
        let price = match by_url.map(|request| genai_prices::calculate(&request)) {
            Some(Ok(price)) => price,
            Some(Err(error)) if error.kind() == ErrorKind::ModelNotFound => return None,
            _ => genai_prices::calculate(&request.with_provider_id(self.price_provider_id()?))
                .ok()?,
        };
        // The table has no batch rates for Azure, whose guide states half the usual price.
        let price_factor = if is_batched && price.provider_id == "azure" { 0.5 } else { 1.0 };
        Some(Usd::from_dollars(price.total_price * price_factor))
    }

    fn configured_url(&self) -> Option<String> {
        let endpoint_url = self.endpoint.as_ref().map(|endpoint| &endpoint.url);
        match endpoint_url.or(self.base_url.as_ref()) {
            Some(url) => Some(url.clone()),
            None if self.vendor == Vendor::OpenAi => self.variable("OPENAI_BASE_URL"),
            None => None,
        }
    }

    /// Returns the price table's name for the vendor.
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
    use crate::TokenPrices;

    const USAGE: TokenUsage =
        TokenUsage { input: 10_000, output: 1_000, cache_read: 0, cache_write: 0, reasoning: 0 };

    fn model(name: &str, base_url: &str) -> Model {
        Model { name: name.into(), ..Model::for_test(Vendor::OpenAi, Some(base_url)) }
    }

    fn dollars(model: &Model, usage: TokenUsage, is_batched: bool) -> Option<f64> {
        model.cost_in_mode(usage, is_batched).map(Usd::dollars)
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
    fn the_url_selects_the_provider() {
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
