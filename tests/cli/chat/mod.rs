//! Tests of `agac chat`, and through it of the tool loop and its tools. This file holds the shared
//! fixture, and builders for the tool calls that the scripted model makes.

mod commands;
mod files;
mod library;
mod remote;
mod safe_mode;
mod sessions;

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Mock, Output, Project, Reply, Request, wait_until};

const FLOW: &str = "
actions:
  - name: rate
    prompt: Rate {{ source.text }}
    schema: {stars: integer!}
";
const WORKFLOW_FILE: &str = "agent_workflow/flow/agent_config/flow.yml";
const STORED_KEY: &str = "stored-key-of-the-model";

/// A project with an assistant on a scripted model. At first its settings deny only `rm`.
struct ChatFixture {
    project: Project,
    model: Mock,
    home: TempDir,
}

/// Returns a reply that calls these tools. Arguments that are a string are sent as they are, so
/// they may be invalid JSON.
fn tool_calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let arguments = arguments.as_str().map_or(arguments.to_string(), Into::into);
        let function = json!({"name": name, "arguments": arguments});
        json!({"id": format!("c{index}"), "type": "function", "function": function})
    });
    let calls: Value = calls.collect();
    let choice = json!({"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"});
    Reply::raw(
        200,
        json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}),
    )
}

/// Returns the tool results at the end of a request.
fn tool_results(request: &Request) -> Vec<String> {
    let messages = request.body["messages"].as_array().unwrap();
    let start = messages.iter().rposition(|message| message["role"] != "tool").unwrap() + 1;
    messages[start..].iter().map(|message| message["content"].as_str().unwrap().into()).collect()
}

fn offered_tools(request: &Request) -> Vec<&str> {
    let tools = request.body["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// Checks that each result contains the text at the same position in `parts`.
#[track_caller]
fn assert_each_contains(results: &[String], parts: &[&str]) {
    assert_eq!(results.len(), parts.len(), "{results:#?}");
    for (result, part) in results.iter().zip(parts) {
        assert!(result.contains(part), "no {part:?} in:\n{result}");
    }
}

impl ChatFixture {
    fn new() -> Self {
        Self::with_project(Project::new(FLOW))
    }

    fn with_project(project: Project) -> Self {
        let model = Mock::new(|_| Reply::text("Done."));
        let home = tempfile::tempdir().unwrap();
        let project = project.env("AGAC_HOME", home.path().to_str().unwrap());
        let chat = Self { project, model, home };
        let model = json!({
            "id": "m", "name": "M", "provider": "local", "model": "scripted", "apiKey": STORED_KEY,
            "baseUrl": format!("{}/v1", chat.model.url()), "inputPrice": 10, "outputPrice": 50,
        });
        chat.write_settings("models.json", json!({"models": [model]}));
        let rules = json!([{"pattern": "^rm ", "action": "deny"}]);
        chat.configure(
            json!({"toolPolicy": {"bash": {"rules": rules, "default_behavior": "allow"}}}),
        );
        chat
    }

    /// Writes one of the assistant's settings files.
    fn write_settings(&self, name: &str, content: Value) {
        std::fs::create_dir_all(self.home.path().join("assistant")).unwrap();
        std::fs::write(self.home.path().join("assistant").join(name), content.to_string()).unwrap();
    }

    /// Replaces `config.json` with `config`, keeping chat enabled and the scripted model as the
    /// default.
    fn configure(&self, mut config: Value) {
        config["enabled"] = true.into();
        config["defaultModelId"] = "m".into();
        self.write_settings("config.json", config);
    }

    /// Makes the model answer each message with these calls, and their results with text.
    fn script_calls(&self, calls: &[(&'static str, Value)]) {
        let calls = calls.to_vec();
        self.model.script(move |request| {
            if tool_results(request).is_empty() { tool_calls(&calls) } else { Reply::text("Done.") }
        });
    }

    /// Returns the tool results in the model's latest request, and forgets its requests so far.
    fn tool_results(&self) -> Vec<String> {
        tool_results(self.model.take().last().unwrap())
    }

    /// Has the model make these calls in a chat where nobody can approve them, and returns the
    /// results.
    fn run_unattended(&self, flags: &[&str], calls: &[(&'static str, Value)]) -> Vec<String> {
        self.script_calls(calls);
        self.project.agac(&[&["chat", "-p", "Go."], flags].concat()).exits(0);
        self.tool_results()
    }

    fn run_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut command = self.project.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn read_file(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.project.root().join(path)).ok()
    }

    /// Returns the details of the audit log's events of one kind.
    fn audit_details(&self, event: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.home.path().join("assistant/audit.jsonl")).unwrap();
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["event"] == event).map(|line| line["details"].clone()).collect()
    }
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

fn create(path: &str, content: &str) -> (&'static str, Value) {
    ("patch", json!({"path": path, "operation": "create", "content": content}))
}

fn replace(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("patch", json!({"path": path, "operation": "replace", "old_string": old, "new_string": new}))
}

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({"path": path}))
}
