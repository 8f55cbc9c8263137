//! `kind: agent`, on a scripted model.

mod checking;
mod resuming;
mod rights;
mod working;

use serde_json::{Value, json};

use crate::mcp;
use crate::support::{Mock, Project, Reply, Request};

/// `more` are further lines of the action.
fn workflow(agent: &str, more: &str) -> String {
    format!(
        "actions:
  - name: check
    kind: agent
    prompt: Check {{{{ source.title }}}}.
    schema: {{type: object, properties: {{real: {{type: boolean}}}}, required: [real]}}
    agent: {agent}
    {more}
"
    )
}

/// The assistant's settings are in its folder `home`, and allow every command.
fn project(workflow: &str, titles: &[&str], mock: &Mock) -> Project {
    let project = mcp::project(workflow, titles).served_by(mock);
    let home = project.root().join("home");
    let settings = json!({"toolPolicy": {"bash": {"default_behavior": "allow"}}});
    project.write("home/assistant/config.json", settings.to_string());
    project.env("AGAC_HOME", home.to_str().unwrap())
}

/// A turn of 100 tokens in and 20 out.
fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"id": format!("call{index}"), "type": "function", "function": function})
    });
    let message = json!({"role": "assistant", "tool_calls": calls.collect::<Value>()});
    let choice = json!({"index": 0, "message": message, "finish_reason": "tool_calls"});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    Reply::raw(200, json!({"choices": [choice], "usage": usage}))
}

fn bash(command: &str) -> Reply {
    calls(&[("bash", json!({ "command": command }))])
}

fn output() -> Reply {
    calls(&[("output", json!({"real": true}))])
}

fn said_by<'a>(request: &'a Request, role: &str) -> Vec<&'a str> {
    let messages = request.body["messages"].as_array().unwrap().iter();
    let theirs = messages.filter(|message| message["role"] == role);
    theirs.map(|message| message["content"].as_str().unwrap_or_default()).collect()
}

/// How many turns came before this one.
fn turn(request: &Request) -> usize {
    said_by(request, "assistant").len()
}

fn title(request: &Request) -> &str {
    said_by(request, "user")[0].trim_start_matches("Check ").split('.').next().unwrap()
}

fn tools(request: &Request) -> Vec<&str> {
    let tools = request.body["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// The words that commands have added to `done.txt`.
fn done(project: &Project) -> String {
    let text = std::fs::read_to_string(project.root().join("done.txt")).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn traces(project: &Project) -> String {
    project.agac(&["traces", "-w", "flow", "-a", "check"]).exits(0).stdout
}
