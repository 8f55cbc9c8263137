//! `--budget` for batches, which are paid for long before their cost is known.

use std::collections::HashMap;

use anyhow::Result;

use agac_llm::batch::Batch;
use agac_llm::{Budget, CallTotals, FatalError, Model, TokenUsage, Usd};
use agac_store::sqlite::Store;

/// The reply that is reckoned with when the action has no answers yet and no `max_tokens`.
const DEFAULT_REPLY_TOKENS: u64 = 1_000;
const BYTES_PER_TOKEN: u64 = 4;

pub(super) struct BatchBudget<'a> {
    budget: &'a Budget,
    /// For each open batch of this invocation, what it was reckoned at.
    reserved: HashMap<String, Usd>,
    /// The latest submission left requests behind for lack of money.
    pub(super) is_exhausted: bool,
}

/// Reckons the cost of one action's requests to one model.
pub(super) struct BatchCostEstimator<'a> {
    model: &'a Model,
    average_usage: Option<TokenUsage>,
    remaining_budget: Usd,
    /// With nothing to go by, one request is let through to find out, as an online call would be.
    may_probe: bool,
    pub(super) total: Usd,
}

impl<'a> BatchBudget<'a> {
    pub(super) fn new(budget: &'a Budget) -> Self {
        Self { budget, reserved: HashMap::new(), is_exhausted: false }
    }

    pub(super) fn exhausted_error(&self) -> Option<FatalError> {
        self.is_exhausted.then(|| self.budget.exceeded_error())
    }

    pub(super) fn estimator<'m>(
        &self,
        store: &Store,
        action: &str,
        model: &'m Model,
    ) -> Result<BatchCostEstimator<'m>> {
        let earlier = store.spending()?.into_iter().map(|(_, spending)| spending);
        let earlier = earlier.filter(|it| it.action == action && it.model == model.name);
        let average = earlier.map(|it| it.spent).sum::<CallTotals>().average_usage();
        let average = average.filter(|usage| *usage != TokenUsage::default());
        let (left, sum) = (self.budget.remaining(), Usd::ZERO);
        let may_probe = average.is_none() && self.reserved.is_empty() && left > sum;
        Ok(BatchCostEstimator {
            model,
            average_usage: average,
            remaining_budget: left,
            may_probe,
            total: sum,
        })
    }

    pub(super) fn reserve(&mut self, batch: &Batch, sum: Usd) {
        self.budget.spend(sum);
        self.reserved.insert(batch.label.clone(), sum);
    }

    /// The true cost takes the place of the reckoning. Earlier invocations' batches were theirs.
    pub(super) fn charge_answer(&mut self, batch: &Batch, cost: Option<Usd>) {
        if let Some(reckoned) = self.reserved.get(&batch.label) {
            self.budget.spend(cost.unwrap_or(Usd(reckoned.0 / batch.request_count as u64)));
        }
    }

    pub(super) fn release(&mut self, batch: &Batch) {
        self.budget.refund(self.reserved.remove(&batch.label).unwrap_or_default());
    }
}

impl BatchCostEstimator<'_> {
    /// What the sum would be with this request, if the budget allows that.
    pub(super) fn total_with(&self, body: &str) -> Option<Usd> {
        let usage = self.average_usage.unwrap_or_else(|| TokenUsage {
            input: body.len() as u64 / BYTES_PER_TOKEN,
            output: self.model.params.max_tokens.map_or(DEFAULT_REPLY_TOKENS, u64::from),
            ..TokenUsage::default()
        });
        let sum = self.total + self.model.cost(usage)?;
        let prompt = || self.model.cost(TokenUsage { output: 0, ..usage });
        let probes =
            self.may_probe && self.total == Usd::ZERO && prompt()? <= self.remaining_budget;
        (sum <= self.remaining_budget || probes).then_some(sum.min(self.remaining_budget))
    }
}
