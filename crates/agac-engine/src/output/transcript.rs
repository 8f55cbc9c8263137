//! What an agent's turn adds to the trace of its call.

use serde::Serialize;
use serde_json::Value;

use agac_llm::{FinishReason, ModelTurn, WebSource};
use agac_store::sqlite::{CallPurpose, StoredCall};

#[derive(Serialize)]
pub(super) struct TranscriptTurn {
    /// Counts the task's sub-agents, from 1.
    sub_agent: Option<usize>,
    /// Counts those of its agent, from 1.
    turn: usize,
    /// On the first turn.
    system_prompt: Option<String>,
    thinking: String,
    tool_calls: Vec<TranscriptToolCall>,
    sources: Vec<WebSource>,
}

#[derive(Serialize)]
struct TranscriptToolCall {
    name: String,
    arguments: String,
    /// `None` for an `output` that was taken, and for a call that was not run.
    result: Option<String>,
    is_error: bool,
}

/// Takes the briefing and the tools' results out of a task's calls, and gives each turn its own.
pub(super) fn group_into_turns(
    calls: Vec<StoredCall>,
) -> Vec<(StoredCall, Option<TranscriptTurn>)> {
    let mut gathered: Vec<(StoredCall, Option<TranscriptTurn>)> = Vec::new();
    let is_agent = calls.first().is_some_and(|call| call.purpose == CallPurpose::Briefing);
    let (mut system_prompt, mut sub_agents) = (None, 0);
    // Where the latest turn of the agent is, and that of the sub-agent that it waits for.
    let (mut own, mut delegated) = (None::<usize>, None::<usize>);
    for mut call in calls {
        let text = call.result.as_ref().map_or("", |answer| &answer.text);
        // A critique is a repair too, but has a context.
        let is_aside = call.purpose == CallPurpose::Repair && !call.context.is_empty();
        match call.purpose {
            CallPurpose::Briefing => {
                let briefing: Value = serde_json::from_str(text).unwrap_or_default();
                system_prompt = briefing[0].as_str().map(str::to_owned);
            }
            CallPurpose::Tool => {
                let mut takes = |at: Option<usize>| {
                    at.and_then(|at| gathered[at].1.as_mut())
                        .is_some_and(|step| step.attach_result(&call))
                };
                if !takes(delegated) {
                    takes(own);
                    delegated = None;
                }
            }
            purpose if !is_agent || is_aside || purpose == CallPurpose::Judge => {
                gathered.push((call, None))
            }
            purpose => {
                // Only a sub-agent starts with a prompt that is neither the action's nor feedback.
                let starts = purpose == CallPurpose::Turn && !call.prompt.is_empty();
                sub_agents += usize::from(starts);
                let sub_agent = (starts || delegated.is_some()).then_some(sub_agents);
                let latest = if sub_agent.is_some() { &mut delegated } else { &mut own };
                let before = latest.replace(gathered.len()).filter(|_| !starts);
                let before = before.and_then(|at| gathered[at].1.as_ref());
                let ModelTurn { text, thinking, calls, sources, .. } =
                    call.result.as_ref().map(ModelTurn::from_answer).unwrap_or_default();
                let uses = calls.into_iter().map(|it| TranscriptToolCall {
                    name: it.name,
                    arguments: it.arguments,
                    result: None,
                    is_error: false,
                });
                let step = TranscriptTurn {
                    sub_agent,
                    turn: before.map_or(1, |step| step.turn + 1),
                    system_prompt: system_prompt.take(),
                    thinking,
                    tool_calls: uses.collect(),
                    sources,
                };
                if let Ok(answer) = &mut call.result {
                    answer.text = text;
                }
                gathered.push((call, Some(step)));
            }
        }
    }
    gathered
}

impl TranscriptTurn {
    /// Whether the result is of one of its calls.
    fn attach_result(&mut self, result: &StoredCall) -> bool {
        let mut open = self.tool_calls.iter_mut().filter(|it| it.result.is_none());
        let found = open.find(|it| it.name == result.prompt && it.arguments == result.context);
        let Some((found, answer)) = found.zip(result.result.as_ref().ok()) else { return false };
        found.result = Some(answer.text.clone());
        found.is_error = answer.finish != FinishReason::Complete;
        true
    }

    pub(super) fn title(&self) -> String {
        let whose = self.sub_agent.map(|number| format!("sub-agent {number}, "));
        format!("{}turn {}", whose.unwrap_or_default(), self.turn)
    }

    pub(super) fn system_prompt(&self) -> &str {
        self.system_prompt.as_deref().unwrap_or_default()
    }

    pub(super) fn thinking(&self) -> &str {
        &self.thinking
    }

    /// What follows the reply, with a label for each part.
    pub(super) fn labelled_activity(&self) -> Vec<(&'static str, String)> {
        let mut parts: Vec<_> =
            self.sources.iter().map(|it| ("source", format!("{} {}", it.url, it.title))).collect();
        for TranscriptToolCall { name, arguments, result, is_error } in &self.tool_calls {
            parts.push(("call", format!("{name} {arguments}")));
            parts.extend(
                result.clone().map(|text| (if *is_error { "error" } else { "result" }, text)),
            );
        }
        parts
    }
}
