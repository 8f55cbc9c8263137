//! The state of an agent's conversation about one record, which lasts across the task's attempts.

use std::cell::Cell;

use agac_llm::{ChatMessage, ModelTurn, Usd};
use agac_store::sqlite::CallPurpose;

use super::resources::OUTPUT_TOOL;
use super::setup::ConversationSetup;
use super::turn_prompt::TurnPrompt;

/// One record's conversation. It continues if the agent's output fails the action's checks.
pub(in crate::actions) struct AgentConversation {
    pub(super) setup: ConversationSetup,
    pub(super) messages: Vec<ChatMessage>,
    pub(super) turn_count: u32,
    /// The cost so far, including that of sub-agents and of turns that earlier runs paid for.
    pub(super) spent: Cell<Usd>,
}

impl AgentConversation {
    pub(super) fn new(setup: ConversationSetup, opening: &TurnPrompt) -> Self {
        Self { setup, messages: vec![opening.to_message()], turn_count: 0, spent: Cell::default() }
    }

    /// Tells the model why its output was rejected, and returns the prompt of its next turn. If the
    /// model called `output`, the feedback replaces that call's result, as an error.
    pub(super) fn reject_output(&mut self, feedback: &str) -> TurnPrompt {
        let feedback = if feedback.is_empty() { "That output fails its checks." } else { feedback };
        let text = format!("{feedback}\n\nGive your reply by calling `{OUTPUT_TOOL}`.");
        let prompt = TurnPrompt::new(CallPurpose::Repair, &text);
        let results = match self.messages.last_mut() {
            Some(ChatMessage::ToolResults(results)) => &mut results[..],
            _ => &mut [],
        };
        match results.iter_mut().find(|result| result.name == OUTPUT_TOOL && !result.is_error) {
            Some(result) => {
                result.text = text;
                result.is_error = true;
            }
            None => {
                // A turn that was cut off is not in `messages`. Add a placeholder, because some
                // vendors need a model's turn before the next user message.
                let placeholder = ModelTurn { text: "[cut off]".into(), ..ModelTurn::default() };
                self.messages.push(ChatMessage::Model(placeholder));
                self.messages.push(prompt.to_message());
            }
        }
        prompt
    }
}
