//! Tests the work on sets of records: row keys, the reuse of answers, and the operators `unnest`,
//! `dedupe`, `take`, `group_by` and `fold`.

mod dedupe;
mod drops;
mod fold;
mod groups;
mod keys;
pub(crate) mod modes;
mod origin;
mod partial_runs;
mod reuse;
mod reviews;
mod take;
mod unnest;
mod validation;

use serde_json::{Value, json};

use crate::running::echo;
use crate::support::{Mock, Project, Reply, Request};

/// Returns a project with these rows staged, and the model that answers it from `script`.
fn setup(workflow: &str, rows: Value, script: fn(&Request) -> Reply) -> (Project, Mock) {
    let mock = Mock::new(script);
    let project = Project::new(workflow).served_by(&mock);
    project.rows(rows);
    (project, mock)
}

/// Returns a row with a `text` for each word.
fn texts(words: &str) -> Value {
    words.split(' ').map(|text| json!({ "text": text })).collect()
}

/// Answers like `echo`, but refuses a request that has the word `bad`.
fn refuse_bad(request: &Request) -> Reply {
    if request.has("bad") { Reply::error(400, "invalid_request_error") } else { echo(request) }
}

/// Returns the JSON that follows a request's prompt.
fn context(request: &Request) -> Value {
    let text = request.text();
    serde_json::from_str(&text[text.find("{\"").unwrap()..]).unwrap()
}

/// Returns an action's entry in the JSON of `agac plan`.
fn planned(project: &Project, action: &str) -> Value {
    let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
    let mut actions = plan["actions"].as_array().unwrap().iter();
    actions.find(|entry| entry["action"] == action).unwrap().clone()
}

/// Returns an action's counts in the JSON of `agac status`.
fn counts(project: &Project, action: &str) -> Value {
    let status = project.agac(&["status", "-a", "flow", "--json"]).json();
    let mut actions = status["actions"].as_array().unwrap().iter();
    actions.find(|entry| entry["action"] == action).unwrap()["dispositions"].clone()
}

fn dismiss_second_record(project: &Project, action: &str) {
    let guid = project.column(action, "/source_guid")[1].clone();
    let record = format!("{action}:{}", guid.as_str().unwrap());
    project.agac(&["retry", "-a", "flow", "--filter", &record, "--reason", "it is a test"]);
}
