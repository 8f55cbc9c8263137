//! The arguments and result of the `delegate` tool, with which an agent hands tasks to sub-agents.
//! The engine and the chat each run the sub-agents in their own way.

use agac_llm::{ToolCall, ToolSpec};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::tool_arguments::{build_tool_spec, normalize_arguments, parse_arguments};

const MAX_TASKS: usize = 8;
const MAX_TURNS: u32 = 100;

/// This text is added to a sub-agent's system prompt.
pub const SUB_AGENT_INSTRUCTIONS: &str = "Another agent has handed you one task. Nobody will \
    answer questions. Do the task, and reply with what that agent needs to know.";

/// The work for one sub-agent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DelegatedTask {
    pub task: String,
    #[serde(default = "default_max_iterations")]
    pub max_iterations: u32,
}

fn default_max_iterations() -> u32 {
    20
}

pub fn tool_spec() -> ToolSpec {
    let task_schema = json!({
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
        json!({"tasks": {"type": "array", "items": task_schema}}),
        &["tasks"],
    )
}

/// Reads the tasks from a call of the tool, and checks their number and limits.
pub fn parse_tasks(call: &ToolCall) -> Result<Vec<DelegatedTask>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct DelegateToolArgs {
        tasks: Vec<Map<String, Value>>,
    }
    let mut tasks: Vec<DelegatedTask> = Vec::new();
    for mut fields in parse_arguments::<DelegateToolArgs>(call)?.tasks {
        normalize_arguments(&mut fields);
        tasks.push(serde_json::from_value(fields.into()).context("a task does not fit the tool")?);
    }
    let count = tasks.len();
    ensure!((1..=MAX_TASKS).contains(&count), "give 1 to {MAX_TASKS} tasks, not {count}");
    for DelegatedTask { task, max_iterations } in &tasks {
        ensure!(!task.trim().is_empty(), "a task is empty");
        ensure!((1..=MAX_TURNS).contains(max_iterations), "`max_iterations` is 1 to {MAX_TURNS}");
    }
    Ok(tasks)
}

/// Builds the tool's result: a JSON list with each task's answer or error.
pub fn format_answers(answers: impl IntoIterator<Item = Result<String, String>>) -> String {
    let item = |(number, answer)| match answer {
        Ok(answer) => json!({"task": number, "answer": answer}),
        Err(error) => json!({"task": number, "error": error}),
    };
    (1..).zip(answers).map(item).collect::<Value>().to_string()
}
