//! Tests of stepped runs, of YAML and TypeScript workflows. `agac start` creates such a run, and
//! each `agac next` executes one level: the actions whose dependencies have all finished.

mod discovery;
mod equivalence;
mod typescript;
mod yaml;

use serde_json::Value;

use crate::support::Project;

/// Creates a folder with no project file, and the TypeScript workflow of [`write_workflow`].
fn typescript_project(state: &str, calls: &str) -> Project {
    let project = Project::empty();
    write_workflow(&project, state, calls);
    project
}

/// Writes the TypeScript workflow `flow`, with this initial state and these builder calls. The
/// calls may use `log(name)`, a node that appends its name to `state.log`.
fn write_workflow(project: &Project, state: &str, calls: &str) {
    let head = "import { action, END, node, START, workflow } from 'agac/api';\n\
        import * as fs from 'node:fs';\n\
        const log = (name: string) => node((s: any) => ({ log: [...s.log, name] }));\n";
    let text = format!(
        "{head}export default workflow('flow', {{ state: {state} }})\n{calls}\n.build();\n"
    );
    project.write(".agac/workflows/flow/index.ts", text);
}

/// Starts a stepped run of `flow`, and returns its id.
fn start(project: &Project, flags: &[&str]) -> String {
    project.agac(&[&["start", "flow"], flags].concat()).exits(0).stdout.trim().to_owned()
}

/// Runs `agac next`, checks its exit code, and returns its JSON report.
#[track_caller]
fn next(project: &Project, flags: &[&str], code: i32) -> Value {
    project.agac(&[&["next", "--json"], flags].concat()).exits(code).json()
}

/// Lists each task of a report as `name:status`.
fn task_statuses(report: &Value) -> String {
    let describe = |task: &Value| format!("{}:{}", task["nodeId"], task["status"]).replace('"', "");
    report["tasks"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// Reads one of the JSON files in which a stepped run mirrors its state.
fn run_file(project: &Project, id: &str, file: &str) -> Value {
    let path = project.root().join(".agac/runs").join(id).join(file);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
