//! Tests that no outdated result is shown as current, and that no result is removed before it is
//! replaced. A result is outdated once something that it was made from has changed.

mod damaged_store;
mod limited_runs;
mod outdated;
mod redo;
mod run_level;
mod upstream;

use serde_json::{Value, json};

use crate::running::echo;
use crate::support::{Project, Reply, Request};

/// A workflow whose file tool `total` aggregates the answers of `a`.
const TOTAL: &str = "
actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - name: total
    kind: tool
    impl: total
    granularity: file
    dependencies: [a]
    schema: {all: string!}
    context_scope: {observe: [a.v]}
";

/// The Python source of `total`.
const TOTAL_TOOL: &str = "
from agent_actions import udf_tool

@udf_tool
def total(items):
    return {'all': ', '.join(item['v'] for item in items)}
";

/// Returns how many of the action's records have succeeded, have failed and are waiting, according
/// to `agac status`.
fn counts(project: &Project, action: &str) -> [u64; 3] {
    let status = project.agac(&["status", "-a", "flow", "--json"]).exits(0).json();
    let actions = status["actions"].as_array().unwrap();
    let found = &actions.iter().find(|found| found["action"] == action).unwrap()["dispositions"];
    let sum = |names: &[&str]| names.iter().map(|name| found[name].as_u64().unwrap()).sum();
    [sum(&["success"]), sum(&["failed", "exhausted"]), sum(&["pending", "deferred"])]
}

/// Returns the state of each of the action's records.
fn states(project: &Project, action: &str) -> Value {
    project.column(action, "/_state")
}

/// Returns the field `v` of each of the action's records.
fn values(project: &Project, action: &str) -> Value {
    project.column(action, &format!("/content/{action}/v"))
}

/// Answers `new` to everything, so that a redone result can be told from an earlier one.
fn answer_new(_: &Request) -> Reply {
    Reply::json(json!({"v": "new"}))
}

fn out_of_quota(_: &Request) -> Reply {
    Reply::error(402, "insufficient_quota")
}

/// Returns a script that answers the requests that contain `text`, and is out of quota for the
/// others.
fn answer_only(text: &'static str) -> impl Fn(&Request) -> Reply {
    move |request| if request.has(text) { echo(request) } else { out_of_quota(request) }
}
