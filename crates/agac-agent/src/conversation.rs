//! The tool loop: it calls the model, runs the tools that the model asks for, and repeats until the
//! model answers. Agent actions and chats both use it, each through an [`AgentHost`] of its own.

use agac_llm::{
    ChatMessage, ChatRequest, FinishReason, ModelAnswer, ModelTurn, ToolCall, ToolResult,
};

use crate::context_window::fit_messages;
use crate::conversation_options::ConversationOptions;

/// Makes a conversation's calls, and decides how they are shown and stored.
pub trait AgentHost {
    /// The error with which the host aborts a conversation.
    type Exit;

    async fn call_model(&self, request: &ChatRequest<'_>) -> Result<ModelAnswer, Self::Exit>;

    /// Runs the tool calls of one turn, and returns a result for each, in order.
    async fn run_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, Self::Exit>;

    /// Whether a tool has ended the conversation.
    fn is_done(&self) -> bool {
        false
    }
}

/// How a conversation ended.
#[derive(Clone, Debug, PartialEq)]
pub enum ConversationStatus {
    /// The model replied with this text, and called no tool.
    Answered(String),
    /// A tool ended the conversation. See [`AgentHost::is_done`].
    Done,
    /// A reply reached the model's limit on output.
    CutOff,
    /// The model refused, for this reason.
    Refused(String),
    /// There was no answer after `max_iterations` turns.
    OutOfTurns,
    /// The messages that cannot be dropped do not fit the context window.
    TooLong,
}

/// Runs the loop to its end, and adds each turn and its tool results to `messages`.
pub async fn run_conversation<H: AgentHost>(
    host: &H,
    options: &ConversationOptions<'_>,
    messages: &mut Vec<ChatMessage>,
) -> Result<ConversationStatus, H::Exit> {
    for _ in 0..options.max_iterations {
        let Some(fitted) = fit_messages(options, messages) else {
            return Ok(ConversationStatus::TooLong);
        };
        let request = ChatRequest {
            system: options.system_prompt,
            messages: &fitted,
            tools: options.tools,
            is_thinking_enabled: options.uses_thinking,
            search: options.web_search,
            is_streaming: options.is_streaming,
        };
        let answer = host.call_model(&request).await?;
        let turn = ModelTurn::from_answer(&answer);
        match answer.finish {
            FinishReason::Complete => {}
            // A truncated tool call may still parse with another meaning, so it is not run.
            FinishReason::CutOff => return Ok(ConversationStatus::CutOff),
            FinishReason::Refused(reason) => return Ok(ConversationStatus::Refused(reason)),
        }
        messages.push(ChatMessage::Model(turn.clone()));
        if !turn.calls.is_empty() {
            messages.push(ChatMessage::ToolResults(host.run_tools(&turn.calls).await?));
            if host.is_done() {
                return Ok(ConversationStatus::Done);
            }
        } else if !turn.is_paused {
            return Ok(ConversationStatus::Answered(turn.text));
        }
    }
    Ok(ConversationStatus::OutOfTurns)
}

impl ConversationStatus {
    /// Returns the answer, or a message that says why there is none.
    pub fn into_answer(self, max_iterations: u32) -> Result<String, String> {
        match self {
            Self::Answered(text) => Ok(text),
            Self::Done => Ok(String::new()),
            Self::CutOff => Err("the reply was cut off at the model's limit on output".into()),
            Self::Refused(reason) => Err(format!("the model refused: {reason}")),
            Self::OutOfTurns => Err(format!("there is no answer after {max_iterations} turns")),
            Self::TooLong => Err("the conversation does not fit the model's context window".into()),
        }
    }
}
