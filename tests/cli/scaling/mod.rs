//! Tests agac on very large jobs and extreme files. Time and memory must not grow faster than the
//! job, and whatever passes a limit is refused.

mod backpressure;
mod error_reports;
mod expansion;
mod long_chains;
mod seeds;
mod templates;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

const TOOL_HEAD: &str = "from agent_actions import udf_tool\n";

/// Returns a project with these actions and `rows` rows, each of which has its number as `n`.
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

/// Returns a model action with the further keys of `more`.
fn model_action(name: &str, prompt: &str, more: Value) -> Value {
    with_keys(json!({"name": name, "prompt": prompt, "schema": {"out": "string!"}}), more)
}

/// Returns a tool action that calls the function of its own name, with the further keys of `more`.
fn tool_action(name: &str, more: Value) -> Value {
    let scope = json!({"observe": ["source.n"]});
    let schema = json!({"out": "string!"});
    let action = json!({"name": name, "kind": "tool", "impl": name, "schema": schema, "context_scope": scope});
    with_keys(action, more)
}

fn with_keys(mut action: Value, more: Value) -> Value {
    action.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    action
}

fn valid_reply() -> Reply {
    Reply::json(json!({"out": "fine"}))
}

/// Starts a model that gives a valid reply to everything.
fn valid_model() -> Mock {
    Mock::new(|_| valid_reply())
}

fn open_store(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.io("store/flow.agac.db")).unwrap()
}

/// Runs a command that must succeed, and returns its peak resident memory in MB.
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
