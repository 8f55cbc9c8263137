//! `agac chat`, and through it the tool loop and its tools.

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

use crate::support::{Mock, Output, Project, Reply, Request};

const FLOW: &str = "
actions:
  - name: rate
    prompt: Rate {{ source.text }}
    schema: {stars: integer!}
";
const FILE: &str = "agent_workflow/flow/agent_config/flow.yml";
const STORED_KEY: &str = "stored-key-of-the-model";

/// A project with an assistant on a scripted model. At first its settings deny only `rm`.
struct Desk {
    project: Project,
    model: Mock,
    home: TempDir,
}

fn calling(calls: &[(&str, Value)]) -> Reply {
    let call = |(number, (name, arguments)): (usize, &(&str, Value))| {
        let arguments = arguments.as_str().map_or(arguments.to_string(), Into::into);
        json!({"id": format!("c{number}"), "type": "function", "function": {"name": name, "arguments": arguments}})
    };
    let calls: Value = calls.iter().enumerate().map(call).collect();
    let choice = json!({"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"});
    Reply::raw(
        200,
        json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}),
    )
}

/// The results that a request ends with.
fn results(request: &Request) -> Vec<String> {
    let messages = request.body["messages"].as_array().unwrap();
    let start = messages.iter().rposition(|it| it["role"] != "tool").unwrap() + 1;
    messages[start..].iter().map(|it| it["content"].as_str().unwrap().into()).collect()
}

fn offered(request: &Request) -> Vec<&str> {
    let tools = request.body["tools"].as_array().unwrap();
    tools.iter().map(|it| it["function"]["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn each_has(results: &[String], parts: &[&str]) {
    assert_eq!(results.len(), parts.len(), "{results:#?}");
    for (result, part) in results.iter().zip(parts) {
        assert!(result.contains(part), "no {part:?} in:\n{result}");
    }
}

fn until(holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never came to hold");
}

impl Desk {
    fn new() -> Self {
        Self::of(Project::new(FLOW))
    }

    fn of(project: Project) -> Self {
        let (model, home) = (Mock::new(|_| Reply::text("Done.")), tempfile::tempdir().unwrap());
        let project = project.env("AGAC_HOME", home.path().to_str().unwrap());
        let desk = Self { project, model, home };
        let model = json!({
            "id": "m", "name": "M", "provider": "local", "model": "scripted", "apiKey": STORED_KEY,
            "baseUrl": format!("{}/v1", desk.model.url()), "inputPrice": 10, "outputPrice": 50,
        });
        desk.keep("models.json", json!({"models": [model]}));
        let rules = json!([{"pattern": "^rm ", "action": "deny"}]);
        desk.configure(
            json!({"toolPolicy": {"bash": {"rules": rules, "default_behavior": "allow"}}}),
        );
        desk
    }

    fn keep(&self, name: &str, content: Value) {
        std::fs::create_dir_all(self.home.path().join("assistant")).unwrap();
        std::fs::write(self.home.path().join("assistant").join(name), content.to_string()).unwrap();
    }

    fn configure(&self, mut config: Value) {
        (config["enabled"], config["defaultModelId"]) = (true.into(), "m".into());
        self.keep("config.json", config);
    }

    /// The model answers each message with these calls, and their results with text.
    fn script(&self, calls: &[(&'static str, Value)]) {
        let calls = calls.to_vec();
        self.model.script(move |request| match results(request).is_empty() {
            true => calling(&calls),
            false => Reply::text("Done."),
        });
    }

    fn results(&self) -> Vec<String> {
        results(self.model.take().last().unwrap())
    }

    /// The results of the calls, with nobody to ask.
    fn unattended(&self, flags: &[&str], calls: &[(&'static str, Value)]) -> Vec<String> {
        self.script(calls);
        self.project.agac(&[&["chat", "-p", "Go."], flags].concat()).exits(0);
        self.results()
    }

    fn typing(&self, args: &[&str], input: &str) -> Output {
        let mut command = self.project.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn file(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.project.root().join(path)).ok()
    }

    /// The details of the audit log's events of one kind.
    fn audited(&self, event: &str) -> Vec<Value> {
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
