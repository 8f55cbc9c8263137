//! Calls the model, runs the tools that it asks for, and repeats until it answers.

use super::window;
use crate::vendors::{
    Answer, Finish, Message, Talk, ToolCall, ToolResult, ToolSpec, Turn, WebSearch,
};

/// Where a conversation takes place. It decides how calls are made, shown and stored.
pub(crate) trait Front {
    type Exit;

    async fn ask(&self, talk: &Talk<'_>) -> Result<Answer, Self::Exit>;

    /// Gives a result for each call of one turn, in order.
    async fn run(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, Self::Exit>;

    /// Whether a tool has ended the conversation.
    fn is_done(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Brief<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) thinks: bool,
    pub(crate) search: Option<&'a WebSearch>,
    pub(crate) streams: bool,
    /// In tokens.
    pub(crate) context_window: Option<u32>,
    /// Whether the first message is the task, which no later one can stand in for.
    pub(crate) is_one_task: bool,
    /// The most calls to the model.
    pub(crate) max_iterations: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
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
pub(crate) async fn converse<F: Front>(
    front: &F,
    brief: &Brief<'_>,
    messages: &mut Vec<Message>,
) -> Result<Ending, F::Exit> {
    let Brief { system, tools, thinks, search, streams, .. } = *brief;
    for _ in 0..brief.max_iterations {
        let Some(sent) = window::fit(brief, messages) else { return Ok(Ending::TooLong) };
        let answer =
            front.ask(&Talk { system, messages: &sent, tools, thinks, search, streams }).await?;
        let turn = Turn::of(&answer);
        match answer.finish {
            Finish::Complete => {}
            // A call that is cut off may still parse, and mean something else.
            Finish::CutOff => return Ok(Ending::CutOff),
            Finish::Refused(why) => return Ok(Ending::Refused(why)),
        }
        messages.push(Message::Model(turn.clone()));
        if !turn.calls.is_empty() {
            messages.push(Message::Results(front.run(&turn.calls).await?));
            if front.is_done() {
                return Ok(Ending::Done);
            }
        } else if !turn.is_paused {
            return Ok(Ending::Answered(turn.text));
        }
    }
    Ok(Ending::OutOfTurns)
}

impl Ending {
    /// The answer, or why there is none.
    pub(crate) fn answer(self, max_iterations: u32) -> Result<String, String> {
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
