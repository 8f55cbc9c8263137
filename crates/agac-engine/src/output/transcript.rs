//! Rebuilds an agent's transcript from the calls that its task stored.
//!
//! The store holds a flat list: a briefing with the system prompt, then the model's turns, each
//! followed by the results of the tools that it called. A sub-agent's turns come in the same list.

use agac_llm::{FinishReason, ModelTurn, WebSource};
use agac_store::sqlite::{CallPurpose, StoredCall};
use serde::Serialize;
use serde_json::Value;

/// What a turn of an agent adds to the trace of its model call.
#[derive(Serialize)]
pub(super) struct TranscriptTurn {
    /// The number, from 1, of the sub-agent that took the turn, or `None` for the main agent.
    sub_agent: Option<usize>,
    /// The number of the turn among those of its agent, from 1.
    turn: usize,
    /// Only an agent's first turn has the system prompt.
    system_prompt: Option<String>,
    thinking: String,
    tool_calls: Vec<TranscriptToolCall>,
    sources: Vec<WebSource>,
}

#[derive(Serialize)]
struct TranscriptToolCall {
    name: String,
    arguments: String,
    /// This is `None` for an `output` call that was accepted, and for a call that was not run.
    result: Option<String>,
    is_error: bool,
}

/// Returns a task's model calls, each with its transcript details if it is an agent's turn. The
/// briefing and the tools' results are not model calls, and are moved into the turns that they
/// belong to.
pub(super) fn group_into_turns(
    calls: Vec<StoredCall>,
) -> Vec<(StoredCall, Option<TranscriptTurn>)> {
    let is_agent = calls.first().is_some_and(|call| call.purpose == CallPurpose::Briefing);
    let mut transcript = TranscriptBuilder::default();
    for call in calls {
        // A critique of a failed reply is also stored as a repair. It has a context, and is not a
        // turn.
        let is_critique = call.purpose == CallPurpose::Repair && !call.context.is_empty();
        match call.purpose {
            CallPurpose::Briefing => transcript.read_briefing(&call),
            CallPurpose::Tool => transcript.add_tool_result(&call),
            purpose if !is_agent || is_critique || purpose == CallPurpose::Judge => {
                transcript.calls.push((call, None));
            }
            _ => transcript.add_turn(call),
        }
    }
    transcript.calls
}

#[derive(Default)]
struct TranscriptBuilder {
    calls: Vec<(StoredCall, Option<TranscriptTurn>)>,
    /// The system prompt of the latest briefing, until the next turn takes it.
    system_prompt: Option<String>,
    sub_agent_count: usize,
    /// The index in `calls` of the main agent's latest turn.
    latest_main_turn: Option<usize>,
    /// The index in `calls` of the latest turn of the sub-agent that the main agent waits for.
    latest_sub_agent_turn: Option<usize>,
}

impl TranscriptBuilder {
    /// A briefing's text is a JSON array that starts with the system prompt.
    fn read_briefing(&mut self, call: &StoredCall) {
        let text = call.result.as_ref().map_or("", |answer| &answer.text);
        let briefing: Value = serde_json::from_str(text).unwrap_or_default();
        self.system_prompt = briefing[0].as_str().map(str::to_owned);
    }

    /// Attaches a tool's result to its call. A result that the sub-agent did not ask for belongs to
    /// the main agent, which means that the sub-agent has ended.
    fn add_tool_result(&mut self, result: &StoredCall) {
        if !self.attach_result(self.latest_sub_agent_turn, result) {
            self.attach_result(self.latest_main_turn, result);
            self.latest_sub_agent_turn = None;
        }
    }

    fn attach_result(&mut self, turn_index: Option<usize>, result: &StoredCall) -> bool {
        let Some(index) = turn_index else { return false };
        let (_, turn) = &mut self.calls[index];
        turn.as_mut().is_some_and(|turn| turn.attach_result(result))
    }

    fn add_turn(&mut self, mut call: StoredCall) {
        // Only a sub-agent starts with a prompt that is neither the action's nor feedback.
        let starts_sub_agent = call.purpose == CallPurpose::Turn && !call.prompt.is_empty();
        if starts_sub_agent {
            self.sub_agent_count += 1;
            self.latest_sub_agent_turn = None;
        }
        let is_sub_agent = starts_sub_agent || self.latest_sub_agent_turn.is_some();
        let latest_turn =
            if is_sub_agent { &mut self.latest_sub_agent_turn } else { &mut self.latest_main_turn };
        let previous_index = latest_turn.replace(self.calls.len());
        let previous_turn = previous_index.and_then(|index| self.calls[index].1.as_ref());

        let ModelTurn { text, thinking, calls, sources, .. } =
            call.result.as_ref().map(ModelTurn::from_answer).unwrap_or_default();
        let tool_calls = calls.into_iter().map(|tool_call| TranscriptToolCall {
            name: tool_call.name,
            arguments: tool_call.arguments,
            result: None,
            is_error: false,
        });
        let turn = TranscriptTurn {
            sub_agent: is_sub_agent.then_some(self.sub_agent_count),
            turn: previous_turn.map_or(1, |previous| previous.turn + 1),
            system_prompt: self.system_prompt.take(),
            thinking,
            tool_calls: tool_calls.collect(),
            sources,
        };
        // The stored answer encodes the whole turn, of which the trace's reply is only the text.
        if let Ok(answer) = &mut call.result {
            answer.text = text;
        }
        self.calls.push((call, Some(turn)));
    }
}

impl TranscriptTurn {
    /// Gives a tool's result to the call that waits for it, and returns whether there is one. A
    /// stored result has the tool's name as its prompt, and the arguments as its context.
    fn attach_result(&mut self, result: &StoredCall) -> bool {
        let Ok(answer) = &result.result else { return false };
        let waiting = self.tool_calls.iter_mut().find(|call| {
            call.result.is_none() && call.name == result.prompt && call.arguments == result.context
        });
        let Some(call) = waiting else { return false };
        call.result = Some(answer.text.clone());
        call.is_error = answer.finish != FinishReason::Complete;
        true
    }

    pub(super) fn title(&self) -> String {
        match self.sub_agent {
            Some(number) => format!("sub-agent {number}, turn {}", self.turn),
            None => format!("turn {}", self.turn),
        }
    }

    pub(super) fn system_prompt(&self) -> &str {
        self.system_prompt.as_deref().unwrap_or_default()
    }

    pub(super) fn thinking(&self) -> &str {
        &self.thinking
    }

    /// Returns the turn's sources, tool calls and results, each with a label.
    pub(super) fn labelled_activity(&self) -> Vec<(&'static str, String)> {
        let mut parts: Vec<_> = self
            .sources
            .iter()
            .map(|source| ("source", format!("{} {}", source.url, source.title)))
            .collect();
        for TranscriptToolCall { name, arguments, result, is_error } in &self.tool_calls {
            parts.push(("call", format!("{name} {arguments}")));
            if let Some(result) = result {
                let label = if *is_error { "error" } else { "result" };
                parts.push((label, result.clone()));
            }
        }
        parts
    }
}
