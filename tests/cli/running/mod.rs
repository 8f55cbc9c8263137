//! Tests `agac run` on workflows of model actions. It also holds the sample workflows and the
//! `echo` model that most other tests use.

mod exit_codes;
mod guards_and_scope;
mod joins;
mod replies;
mod reuse;
mod scheduling;
mod selection;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, Request};

/// A workflow in which `b` and `c` read `a`, and `d` joins them.
pub(crate) const DIAMOND: &str = r#"
actions:
  - {name: a, prompt: "A {{ source.id }}", schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: "B {{ a.v }}", schema: {v: string!}}
  - {name: c, dependencies: [a], prompt: "C {{ a.v }}", schema: {v: string!}}
  - {name: d, dependencies: [b, c], prompt: "D {{ b.v }} {{ c.v }}", schema: {v: string!}}
"#;
/// A workflow with one model action, `a`.
pub(crate) const SINGLE: &str =
    "actions: [{name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}]";

/// Answers with the first line of the prompt, so that a record shows all that led to it.
pub(crate) fn echo(request: &Request) -> Reply {
    Reply::json(json!({"v": request.text().lines().next()}))
}

/// Returns `count` input rows, with the ids `r1`, `r2` and so on.
pub(crate) fn numbered(count: usize) -> Value {
    (1..=count).map(|n| json!({"id": format!("r{n}")})).collect()
}

/// Runs `workflow` on `rows` numbered rows against the `echo` model, and forgets the requests of
/// that run.
pub(crate) fn finished_run(workflow: &str, rows: usize) -> (Project, Mock) {
    let mock = Mock::new(echo);
    let project = Project::new(workflow).served_by(&mock);
    project.rows(numbered(rows)).run(&[]).exits(0);
    mock.take();
    (project, mock)
}

/// Returns the first line of each request since the requests were last taken, sorted.
pub(crate) fn take_prompts(mock: &Mock) -> Vec<String> {
    let requests = mock.take();
    let mut prompts: Vec<_> =
        requests.iter().map(|request| request.text().lines().next().unwrap().to_owned()).collect();
    prompts.sort();
    prompts
}

/// Returns a project with these rows staged, and the model that answers it from `script`.
fn setup(workflow: &str, rows: Value, script: fn(&Request) -> Reply) -> (Project, Mock) {
    let mock = Mock::new(script);
    let project = Project::new(workflow).served_by(&mock);
    project.rows(rows);
    (project, mock)
}
