//! The one path that every stored call takes: a model's reply, a judge's vote, an agent's turn, and
//! an agent's setup and tool calls. [`CallCache::get_or_call`] takes three steps in order:
//!
//! 1. [`lookup`] finds a stored answer by its key, and only reads.
//! 2. [`delivery`] gets a new answer, or parks the task (sets it aside) until it is available.
//! 3. [`accounting`] charges the answer to the budget and stores it.

mod accounting;
mod cache;
mod delivery;
mod lookup;
mod model_call;
mod version_1;

use agac_llm::{BudgetedCall, ModelAnswer, SlotProvider};

pub(super) use self::accounting::{AgentLogEntry, online_cost};
pub(crate) use self::cache::CallCache;
use self::delivery::DeliveredCall;
pub(super) use self::lookup::Lookup;
use self::lookup::UnansweredCall;
use self::model_call::PreparedCall;
pub(super) use self::model_call::{AgentChat, ModelCall, agent_user_message};
use super::task::{TaskExit, TaskLog};

/// The lookup, delivery and accounting steps for one kind of call.
pub(super) trait CallSteps {
    type Answer;
    /// What the lookup learned about a call that has no stored answer.
    type Missing;
    /// A new answer, together with whatever must be held until it is stored.
    type Delivered;

    async fn look_up(
        &self,
        cache: &CallCache<'_>,
    ) -> Result<Lookup<Self::Answer, Self::Missing>, TaskExit>;

    /// Runs in place of the other two steps, when the lookup has found the answer.
    async fn reuse(&mut self, _stored: &Self::Answer) -> Result<(), TaskExit> {
        Ok(())
    }

    async fn deliver(
        &mut self,
        cache: &CallCache<'_>,
        missing: Self::Missing,
    ) -> Result<Self::Delivered, TaskExit>;

    /// Returns only once the answer is committed, so that nothing is paid for twice.
    async fn account(
        &mut self,
        cache: &CallCache<'_>,
        delivered: Self::Delivered,
    ) -> Result<Self::Answer, TaskExit>;
}

impl CallCache<'_> {
    /// Returns the stored answer to `call`, or else gets a new answer and stores it.
    pub(super) async fn get_or_call<C: CallSteps>(
        &self,
        call: &mut C,
    ) -> Result<C::Answer, TaskExit> {
        match call.look_up(self).await? {
            Lookup::Found(answer) => {
                call.reuse(&answer).await?;
                Ok(answer)
            }
            Lookup::Missing(missing) => {
                let delivered = call.deliver(self, missing).await?;
                call.account(self, delivered).await
            }
        }
    }

    /// Builds the request for a call to a model, adds the call to `log`, and gets its answer.
    pub(super) async fn call_model(
        &self,
        call: ModelCall<'_>,
        slots: &impl SlotProvider,
        log: &mut TaskLog,
    ) -> Result<ModelAnswer, TaskExit> {
        let request = call.build_request();
        let id = lookup::model_call_id(&self.reader, &call, &request)?;
        slots.record_request_size(request.body.len() + call.prompt.len() + call.context.len());
        log.calls.push(id);
        let budgeted = accounting::budgeted_call(self.budget, &call, &request, slots);
        self.get_or_call(&mut PreparedCall { call, request, id, budgeted }).await
    }
}

impl<'a, S: SlotProvider> CallSteps for PreparedCall<'a, S> {
    type Answer = ModelAnswer;
    type Missing = UnansweredCall;
    type Delivered = DeliveredCall<<BudgetedCall<'a, S> as SlotProvider>::Slot>;

    async fn look_up(
        &self,
        cache: &CallCache<'_>,
    ) -> Result<Lookup<ModelAnswer, UnansweredCall>, TaskExit> {
        Ok(lookup::find_model_answer(&cache.reader, self.id, self.call.redo)?)
    }

    async fn deliver(
        &mut self,
        cache: &CallCache<'_>,
        unanswered: UnansweredCall,
    ) -> Result<Self::Delivered, TaskExit> {
        delivery::deliver(cache, self, unanswered).await
    }

    async fn account(
        &mut self,
        cache: &CallCache<'_>,
        delivered: Self::Delivered,
    ) -> Result<ModelAnswer, TaskExit> {
        accounting::charge_and_store(cache, self, delivered).await
    }
}
