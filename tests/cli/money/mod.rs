//! Tests token counts, prices, `agac usage` and `--budget`. Each reply of the mock reports 100
//! input tokens and 20 output tokens.

mod budget;
mod prices;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

/// Prices at which one call costs 12 cents.
const PRICES: &str = "prices: {test-model: {input: 1000, output: 1000}}";

/// Returns a project with `rows` rows and one model action, which has these further settings.
fn project(mock: &Mock, rows: usize, settings: &str) -> Project {
    let project = Project::new(&format!(
        "
actions:
  - {{name: sort, prompt: 'Sort {{{{ source.text }}}}.', schema: {{aisle: string!}}, {settings}}}
"
    ));
    project.rows((0..rows).map(|row| json!({"text": format!("loaf {row:03}")})).collect());
    project.served_by(mock)
}

/// Replaces the `prices` block of the project's settings.
pub(crate) fn price(project: &Project, prices: &str) {
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    let settings = settings.split("prices:").next().unwrap();
    project.write("agent_actions.yml", format!("{settings}{prices}\n"));
}

/// Returns the report of `agac usage --json` with the flags in `extra`.
pub(crate) fn usage(project: &Project, extra: &[&str]) -> Value {
    project.agac(&[&["usage", "-w", "flow", "--json"], extra].concat()).exits(0).json()
}

fn valid_reply() -> Reply {
    Reply::json(json!({"aisle": "bakery"}))
}
