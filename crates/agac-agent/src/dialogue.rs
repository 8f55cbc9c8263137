//! Calls the model, runs the tools that it asks for, and repeats until it answers.

use super::window;
use agac_llm::{
    ChatMessage, ChatRequest, FinishReason, ModelAnswer, ModelTurn, ToolCall, ToolResult, ToolSpec,
    WebSearch,
};

/// Where a conversation takes place. It decides how calls are made, shown and stored.
pub trait AgentHost {
    type Exit;

    async fn call_model(&self, talk: &ChatRequest<'_>) -> Result<ModelAnswer, Self::Exit>;

    /// Gives a result for each call of one turn, in order.
    async fn run_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, Self::Exit>;

    /// Whether a tool has ended the conversation.
    fn is_done(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct ConversationOptions<'a> {
    pub system_prompt: &'a str,
    pub tools: &'a [ToolSpec],
    pub uses_thinking: bool,
    pub web_search: Option<&'a WebSearch>,
    pub is_streaming: bool,
    /// In tokens.
    pub context_window: Option<u32>,
    /// Whether the first message is the task, which no later one can stand in for.
    pub is_single_task: bool,
    /// The most calls to the model.
    pub max_iterations: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConversationStatus {
    /// With text, and no call.
    Answered(String),
    /// [`Front::is_done`].
    Done,
    CutOff,
    Refused(String),
    OutOfTurns,
    /// What cannot be dropped does not fit the context window.
    TooLong,
}

/// Adds each turn and its results to `messages`.
pub async fn run_conversation<F: AgentHost>(
    front: &F,
    brief: &ConversationOptions<'_>,
    messages: &mut Vec<ChatMessage>,
) -> Result<ConversationStatus, F::Exit> {
    let ConversationOptions {
        system_prompt: system,
        tools,
        uses_thinking: thinks,
        web_search: search,
        is_streaming: streams,
        ..
    } = *brief;
    for _ in 0..brief.max_iterations {
        let Some(sent) = window::fit_messages(brief, messages) else {
            return Ok(ConversationStatus::TooLong);
        };
        let answer = front
            .call_model(&ChatRequest {
                system,
                messages: &sent,
                tools,
                is_thinking_enabled: thinks,
                search,
                is_streaming: streams,
            })
            .await?;
        let turn = ModelTurn::from_answer(&answer);
        match answer.finish {
            FinishReason::Complete => {}
            // A call that is cut off may still parse, and mean something else.
            FinishReason::CutOff => return Ok(ConversationStatus::CutOff),
            FinishReason::Refused(why) => return Ok(ConversationStatus::Refused(why)),
        }
        messages.push(ChatMessage::Model(turn.clone()));
        if !turn.calls.is_empty() {
            messages.push(ChatMessage::ToolResults(front.run_tools(&turn.calls).await?));
            if front.is_done() {
                return Ok(ConversationStatus::Done);
            }
        } else if !turn.is_paused {
            return Ok(ConversationStatus::Answered(turn.text));
        }
    }
    Ok(ConversationStatus::OutOfTurns)
}

impl ConversationStatus {
    /// The answer, or why there is none.
    pub fn into_answer(self, max_iterations: u32) -> Result<String, String> {
        match self {
            Self::Answered(text) => Ok(text),
            Self::Done => Ok(String::new()),
            Self::CutOff => Err("the reply was cut off at the model's limit on output".into()),
            Self::Refused(why) => Err(format!("the model refused: {why}")),
            Self::OutOfTurns => Err(format!("there is no answer after {max_iterations} turns")),
            Self::TooLong => Err("the conversation does not fit the model's context window".into()),
        }
    }
}
