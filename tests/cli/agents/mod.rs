//! Tests of agent actions (`kind: agent`), in which a model calls tools until it calls `output`.
//! This file holds the shared project and the replies of the scripted model.

mod configuration;
mod permissions;
mod resuming;
mod tool_loop;

use serde_json::{Value, json};

use crate::mcp;
use crate::support::{Mock, Project, Reply, Request};

/// Returns a workflow with one agent action, `check`. `agent` is its `agent` block.
fn workflow(agent: &str, extra_lines: &str) -> String {
    format!(
        "actions:
  - name: check
    kind: agent
    prompt: Check {{{{ source.title }}}}.
    schema: {{type: object, properties: {{real: {{type: boolean}}}}, required: [real]}}
    agent: {agent}
    {extra_lines}
"
    )
}

/// Creates a project with one row for each title, and the MCP server `tracker`. The assistant's
/// settings are in the project's folder `home`, and allow every command.
fn project(workflow: &str, titles: &[&str], mock: &Mock) -> Project {
    let project = mcp::project(workflow, titles).served_by(mock);
    let home = project.root().join("home");
    let settings = json!({"toolPolicy": {"bash": {"default_behavior": "allow"}}});
    project.write("home/assistant/config.json", settings.to_string());
    project.env("AGAC_HOME", home.to_str().unwrap())
}

/// Returns a reply that calls these tools, and reports 100 input and 20 output tokens.
fn tool_calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"id": format!("call{index}"), "type": "function", "function": function})
    });
    let message = json!({"role": "assistant", "tool_calls": calls.collect::<Value>()});
    let choice = json!({"index": 0, "message": message, "finish_reason": "tool_calls"});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    Reply::raw(200, json!({"choices": [choice], "usage": usage}))
}

/// Returns a reply that runs one shell command.
fn bash(command: &str) -> Reply {
    tool_calls(&[("bash", json!({ "command": command }))])
}

/// Returns a reply that ends the conversation with an output that fits the schema of `check`.
fn valid_output() -> Reply {
    tool_calls(&[("output", json!({"real": true}))])
}

/// Returns the text of each of the request's messages that has this role.
fn messages_from<'a>(request: &'a Request, role: &str) -> Vec<&'a str> {
    let messages = request.body["messages"].as_array().unwrap().iter();
    let matching = messages.filter(|message| message["role"] == role);
    matching.map(|message| message["content"].as_str().unwrap_or_default()).collect()
}

/// Returns how many turns of the model came before this request.
fn turn_index(request: &Request) -> usize {
    messages_from(request, "assistant").len()
}

/// Returns the title of the record that the request is about, as its prompt gives it.
fn record_title(request: &Request) -> &str {
    messages_from(request, "user")[0].trim_start_matches("Check ").split('.').next().unwrap()
}

fn offered_tools(request: &Request) -> Vec<&str> {
    let tools = request.body["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// Returns the words that the agent's commands have appended to `done.txt`.
fn command_log(project: &Project) -> String {
    let text = std::fs::read_to_string(project.root().join("done.txt")).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn traces(project: &Project) -> String {
    project.agac(&["traces", "-w", "flow", "-a", "check"]).exits(0).stdout
}
