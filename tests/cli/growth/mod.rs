//! Limits, and work that must not grow faster than the job.

mod actions;
mod expansion;
mod faults;
mod seeds;
mod templates;
mod window;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

const TOOL_HEAD: &str = "from agent_actions import udf_tool\n";

/// A project with these actions and `rows` rows, each of which has its number as `n`.
fn project(actions: &[Value], rows: usize) -> Project {
    let project = Project::new("");
    write_actions(&project, actions);
    project.rows((0..rows).map(|n| json!({"n": n})).collect());
    project
}

fn write_actions(project: &Project, actions: &[Value]) {
    let actions = serde_json::to_string_pretty(actions).unwrap();
    project.workflow(&format!("defaults: {{output_format: none}}\nactions: {actions}"));
}

/// A model action, with the keys of `more`.
fn ask(name: &str, prompt: &str, more: Value) -> Value {
    joined(json!({"name": name, "prompt": prompt, "schema": {"out": "string!"}}), more)
}

/// A tool action that calls the function of its own name, with the keys of `more`.
fn tool(name: &str, more: Value) -> Value {
    let scope = json!({"observe": ["source.n"]});
    let schema = json!({"out": "string!"});
    let action = json!({"name": name, "kind": "tool", "impl": name, "schema": schema, "context_scope": scope});
    joined(action, more)
}

fn joined(mut action: Value, more: Value) -> Value {
    action.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    action
}

fn fine() -> Reply {
    Reply::json(json!({"out": "fine"}))
}

fn agreeable() -> Mock {
    Mock::new(|_| fine())
}

fn store(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.io("store/flow.agac.db")).unwrap()
}

/// Runs a command that must succeed, and gives the most memory that it held, in MB.
#[cfg(target_os = "linux")]
fn peak_mb(project: &Project, args: &[&str]) -> u64 {
    use std::process::Stdio;

    let mut child =
        project.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak_kb = 0;
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success() && peak_kb > 0, "{args:?} ended with {status}");
            return peak_kb >> 10;
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        if let Some((_, rest)) = status.split_once("VmHWM:") {
            peak_kb = rest.split_whitespace().next().unwrap().parse().unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
