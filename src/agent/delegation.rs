//! The `delegate` tool's arguments and result. Each front runs the sub-agents in its own way.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::toolbox::tidy;
use super::{arguments, spec};
use crate::vendors::{ToolCall, ToolSpec};

const MOST_TASKS: usize = 8;
const MOST_TURNS: u32 = 100;

/// Added to a sub-agent's system prompt.
pub(crate) const BRIEFING: &str = "Another agent has handed you one task. Nobody will answer \
    questions. Do the task, and reply with what that agent needs to know.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Errand {
    pub(crate) task: String,
    #[serde(default = "usual_turns")]
    pub(crate) max_iterations: u32,
}

fn usual_turns() -> u32 {
    20
}

pub(crate) fn tool() -> ToolSpec {
    let errand = json!({
        "type": "object",
        "properties": {
            "task": {"type": "string", "description": "All that the sub-agent needs to know."},
            "max_iterations": {"type": "integer", "description": "The most turns. Default 20."},
        },
        "required": ["task"],
    });
    spec(
        "delegate",
        "Run up to 8 independent tasks at once, each by a sub-agent with your tools and none of \
         this conversation. Returns each one's answer or error.",
        json!({"tasks": {"type": "array", "items": errand}}),
        &["tasks"],
    )
}

pub(crate) fn errands(call: &ToolCall) -> Result<Vec<Errand>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        tasks: Vec<Map<String, Value>>,
    }
    let errand = |mut fields| {
        tidy(&mut fields);
        serde_json::from_value(fields.into()).context("a task does not fit the tool")
    };
    let tasks = arguments::<Arguments>(call)?.tasks.into_iter().map(errand);
    let tasks: Vec<Errand> = tasks.collect::<Result<_>>()?;
    let count = tasks.len();
    ensure!((1..=MOST_TASKS).contains(&count), "give 1 to {MOST_TASKS} tasks, not {count}");
    for Errand { task, max_iterations } in &tasks {
        ensure!(!task.trim().is_empty(), "a task is empty");
        ensure!((1..=MOST_TURNS).contains(max_iterations), "`max_iterations` is 1 to {MOST_TURNS}");
    }
    Ok(tasks)
}

pub(crate) fn report(answers: impl IntoIterator<Item = Result<String, String>>) -> String {
    let item = |(number, answer)| match answer {
        Ok(answer) => json!({"task": number, "answer": answer}),
        Err(error) => json!({"task": number, "error": error}),
    };
    (1..).zip(answers).map(item).collect::<Value>().to_string()
}
