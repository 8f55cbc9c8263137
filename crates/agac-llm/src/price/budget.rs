//! `--budget`: lets a request go only if the money for it is there.
//!
//! A call's cost is known only afterwards. So each request in flight holds a generous reserve, and
//! when no such reserve fits any more, requests go one at a time while their likely cost fits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Usd;
use crate::{FatalError, Model, SlotProvider, TokenUsage};

/// The reply reserved for when nothing is known and `max_tokens` is not set.
const DEFAULT_RESERVED_TOKENS: u64 = 16_384;
/// How many times the longest reply so far is reserved for.
const RESERVE_FACTOR: u64 = 4;
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone)]
pub struct Budget(Arc<BudgetInner>);

struct BudgetInner {
    limit: Usd,
    state: Mutex<BudgetState>,
    released: Notify,
    limit_reached: CancellationToken,
}

#[derive(Default)]
struct BudgetState {
    spent: Usd,
    reserved: Usd,
    in_flight: usize,
    peak_usage: HashMap<CallCategory, PeakUsage>,
}

/// The action and the purpose. Calls that share them tend to use alike.
type CallCategory = (usize, &'static str);

/// The most that calls of one kind have used.
#[derive(Clone, Copy, Default)]
struct PeakUsage {
    tokens_per_byte: f64,
    output: u64,
}

/// One call, as the budget sees it.
pub struct BudgetedCall<'a, S> {
    pub budget: Option<&'a Budget>,
    pub slots: &'a S,
    pub model: &'a Model,
    pub category: CallCategory,
    /// The size of the request, and of the prompt and context in it.
    pub request_bytes: usize,
    pub text_bytes: usize,
}

/// Gives its money back when dropped.
pub struct BudgetReservation(Budget, Usd);

impl Budget {
    pub fn new(limit: Usd) -> Self {
        let (state, released, reached) = Default::default();
        Self(Arc::new(BudgetInner { limit, state, released, limit_reached: reached }))
    }

    fn state(&self) -> MutexGuard<'_, BudgetState> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn remaining(&self) -> Usd {
        self.0.limit - self.state().spent
    }

    pub fn spend(&self, cost: Usd) {
        let mut state = self.state();
        state.spent = state.spent + cost;
    }

    pub fn refund(&self, cost: Usd) {
        let mut state = self.state();
        state.spent = state.spent - cost;
    }

    pub fn exceeded_error(&self) -> FatalError {
        let (limit, spent) = (self.0.limit, self.state().spent);
        FatalError::quota(
            format!("another call would pass the budget of {limit}, of which {spent} is used"),
            "run again to go on from here; each run has a budget of its own",
        )
    }

    pub fn check_price_known(model: &Model) -> Result<(), FatalError> {
        if model.cost(TokenUsage::default()).is_some() {
            return Ok(());
        }
        Err(FatalError::misconfigured(
            format!("`--budget` needs the price of `{}`, which is unknown", model.name),
            format!(
                "add `prices: {{{:?}: {{input: 0.5, output: 2}}}}` to agent_actions.yml, with its \
                 dollars for a million tokens",
                model.name
            ),
        ))
    }
}

impl<S: SlotProvider> BudgetedCall<'_, S> {
    /// Ends once the budget is reached. No request is in flight by then.
    pub async fn wait_for_refusal(&self) -> FatalError {
        let Some(budget) = self.budget else { return std::future::pending().await };
        if let Err(halt) = Budget::check_price_known(self.model) {
            return halt;
        }
        budget.0.limit_reached.cancelled().await;
        budget.exceeded_error()
    }

    /// Call it before the reserve is dropped.
    pub fn record_cost(&self, usage: TokenUsage, cost: Option<Usd>) {
        let Some(budget) = self.budget else { return };
        let mut state = budget.state();
        // A server that reports no usage must not make the budget endless.
        state.spent = state.spent + cost.unwrap_or_else(|| self.likely_and_max_cost(None).0);
        if cost.is_some() {
            let seen = state.peak_usage.entry(self.category).or_default();
            seen.tokens_per_byte =
                seen.tokens_per_byte.max(usage.input as f64 / self.request_bytes as f64);
            seen.output = seen.output.max(usage.output);
        }
    }

    /// What the call is likely to cost, and the most that it should.
    fn likely_and_max_cost(&self, seen: Option<&PeakUsage>) -> (Usd, Usd) {
        let cap = self.model.params.max_tokens.map(u64::from);
        let cost = |input, output| {
            self.model
                .cost(TokenUsage { input, output, ..TokenUsage::default() })
                .unwrap_or_default()
        };
        match seen {
            Some(seen) => {
                let input = (self.request_bytes as f64 * seen.tokens_per_byte).round() as u64;
                let long =
                    (seen.output * RESERVE_FACTOR).min(cap.unwrap_or(u64::MAX)).max(seen.output);
                (cost(input, seen.output), cost(input + input / 4, long))
            }
            None => (
                cost(self.text_bytes as u64 / BYTES_PER_TOKEN, 1),
                cost(self.request_bytes as u64, cap.unwrap_or(DEFAULT_RESERVED_TOKENS)),
            ),
        }
    }

    async fn reserve(&self, budget: &Budget) -> BudgetReservation {
        let BudgetInner { limit, released, limit_reached: reached, .. } = &*budget.0;
        loop {
            let changed = released.notified();
            if !reached.is_cancelled() {
                let mut state = budget.state();
                let (likely, most) = self.likely_and_max_cost(state.peak_usage.get(&self.category));
                let alone = state.in_flight == 0;
                if state.spent + state.reserved + if alone { likely } else { most } <= *limit {
                    state.reserved = state.reserved + most;
                    state.in_flight += 1;
                    return BudgetReservation(budget.clone(), most);
                } else if alone {
                    reached.cancel();
                }
            }
            changed.await;
        }
    }
}

/// The reserve is made with the slot in hand, so that it rests on all the answers so far.
impl<S: SlotProvider> SlotProvider for BudgetedCall<'_, S> {
    type Slot = (S::Slot, Option<BudgetReservation>);

    async fn acquire(&self) -> Self::Slot {
        let slot = self.slots.acquire().await;
        match self.budget {
            Some(budget) => (slot, Some(self.reserve(budget).await)),
            None => (slot, None),
        }
    }
}

impl Drop for BudgetReservation {
    fn drop(&mut self) {
        let Self(budget, amount) = self;
        let mut state = budget.state();
        state.reserved = state.reserved - *amount;
        state.in_flight -= 1;
        budget.0.released.notify_waiters();
    }
}
