//! The prompt that leads to an agent's next turn.

use agac_llm::ChatMessage;
use agac_store::sqlite::CallPurpose;

use crate::actions::call::agent_user_message;

/// What the model is told before a turn. It is stored with that turn, and traces show it.
pub(super) struct TurnPrompt {
    pub(super) purpose: CallPurpose,
    pub(super) prompt: String,
    /// The record's observed fields, as JSON. Only the first turn has them.
    pub(super) context: String,
}

impl TurnPrompt {
    pub(super) fn new(purpose: CallPurpose, prompt: &str) -> Self {
        Self { purpose, prompt: prompt.into(), context: String::new() }
    }

    pub(super) fn to_message(&self) -> ChatMessage {
        agent_user_message(&self.prompt, &self.context)
    }
}
