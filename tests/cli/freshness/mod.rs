//! No outdated result is shown as current, and no result goes before it is replaced.

mod damage;
mod limits;
mod outdated;
mod redo;
mod run_level;
mod upstream;

use serde_json::{Value, json};

use crate::running::echo;
use crate::support::{Project, Reply, Request};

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

const TOTAL_TOOL: &str = "
from agent_actions import udf_tool

@udf_tool
def total(items):
    return {'all': ', '.join(item['v'] for item in items)}
";

/// The action's counts of records that are ok, failed and waiting, as `status` gives them.
fn counts(project: &Project, action: &str) -> [u64; 3] {
    let status = project.agac(&["status", "-a", "flow", "--json"]).exits(0).json();
    let actions = status["actions"].as_array().unwrap();
    let found = &actions.iter().find(|found| found["action"] == action).unwrap()["dispositions"];
    let sum = |names: &[&str]| names.iter().map(|name| found[name].as_u64().unwrap()).sum();
    [sum(&["success"]), sum(&["failed", "exhausted"]), sum(&["pending", "deferred"])]
}

fn states(project: &Project, action: &str) -> Value {
    project.column(action, "/_state")
}

fn values(project: &Project, action: &str) -> Value {
    project.column(action, &format!("/content/{action}/v"))
}

fn renewed(_: &Request) -> Reply {
    Reply::json(json!({"v": "new"}))
}

fn out_of_quota(_: &Request) -> Reply {
    Reply::error(402, "insufficient_quota")
}

/// Answers the requests that have `text`, and is out of quota for the others.
fn only(text: &'static str) -> impl Fn(&Request) -> Reply {
    move |request| if request.has(text) { echo(request) } else { out_of_quota(request) }
}
