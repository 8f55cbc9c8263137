//! The settings that stay the same for every turn of a conversation with a model.

use agac_llm::{ToolSpec, WebSearch};

#[derive(Clone, Copy)]
pub struct ConversationOptions<'a> {
    pub system_prompt: &'a str,
    /// The tools that the model is offered.
    pub tools: &'a [ToolSpec],
    pub uses_thinking: bool,
    pub web_search: Option<&'a WebSearch>,
    pub is_streaming: bool,
    /// The size of the model's context window in tokens, if it is known.
    pub context_window: Option<u32>,
    /// Whether the first message is the task, and so must never be dropped to save room.
    pub is_single_task: bool,
    /// The maximum number of calls to the model.
    pub max_iterations: u32,
}
