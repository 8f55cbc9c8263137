//! The `delegate` tool's arguments and result. Each front runs the sub-agents in its own way.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::toolbox::normalize_arguments;
use super::{build_tool_spec, parse_arguments};
use agac_llm::{ToolCall, ToolSpec};

const MAX_TASKS: usize = 8;
const MAX_TURNS: u32 = 100;

/// Added to a sub-agent's system prompt.
pub const SUB_AGENT_INSTRUCTIONS: &str = "Another agent has handed you one task. Nobody will answer \
    questions. Do the task, and reply with what that agent needs to know.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DelegatedTask {
    pub task: String,
    #[serde(default = "usual_turns")]
    pub max_iterations: u32,
}

fn usual_turns() -> u32 {
    20
}

pub fn tool_spec() -> ToolSpec {
    let errand = json!({
        "type": "object",
        "properties": {
            "task": {"type": "string", "description": "All that the sub-agent needs to know."},
            "max_iterations": {"type": "integer", "description": "The most turns. Default 20."},
        },
        "required": ["task"],
    });
    build_tool_spec(
        "delegate",
        "Run up to 8 independent tasks at once, each by a sub-agent with your tools and none of \
         this conversation. Returns each one's answer or error.",
        json!({"tasks": {"type": "array", "items": errand}}),
        &["tasks"],
    )
}

pub fn parse_tasks(call: &ToolCall) -> Result<Vec<DelegatedTask>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        tasks: Vec<Map<String, Value>>,
    }
    let errand = |mut fields| {
        normalize_arguments(&mut fields);
        serde_json::from_value(fields.into()).context("a task does not fit the tool")
    };
    let tasks = parse_arguments::<Arguments>(call)?.tasks.into_iter().map(errand);
    let tasks: Vec<DelegatedTask> = tasks.collect::<Result<_>>()?;
    let count = tasks.len();
    ensure!((1..=MAX_TASKS).contains(&count), "give 1 to {MAX_TASKS} tasks, not {count}");
    for DelegatedTask { task, max_iterations } in &tasks {
        ensure!(!task.trim().is_empty(), "a task is empty");
        ensure!((1..=MAX_TURNS).contains(max_iterations), "`max_iterations` is 1 to {MAX_TURNS}");
    }
    Ok(tasks)
}

pub fn format_answers(answers: impl IntoIterator<Item = Result<String, String>>) -> String {
    let item = |(number, answer)| match answer {
        Ok(answer) => json!({"task": number, "answer": answer}),
        Err(error) => json!({"task": number, "error": error}),
    };
    (1..).zip(answers).map(item).collect::<Value>().to_string()
}
