//! Tests of which data a request to a model holds, and which API key it carries.

mod drops;
mod keys;
mod prompts;
mod settings;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

/// A made-up social security number, which stands for data that must not reach a model.
const SSN: &str = "000-12-3456";

/// Creates a project whose model gives every action the same reply.
fn project(workflow: &str, rows: Value) -> (Project, Mock) {
    let mock = Mock::new(|_| Reply::json(json!({"out": "fine"})));
    let project = Project::new(workflow).served_by(&mock);
    project.rows(rows);
    (project, mock)
}

/// Adds keys to the project's `default_agent_config`.
fn set_project_defaults(project: &Project, keys: &str) {
    let defaults = format!("{{model_vendor: openai, model_name: test-model, {keys}}}");
    project.write("agent_actions.yml", format!("default_agent_config: {defaults}"));
}

/// Returns the text of each request since the last call.
fn take_request_texts(mock: &Mock) -> Vec<String> {
    mock.take().iter().map(|request| request.text()).collect()
}
