//! Tests of which records count as a success: guards, output checks, and the verdicts of reviews
//! and loops.

mod checks;
mod guards;
mod paths;
mod verdicts;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply};

/// Starts a model that answers with the first message of the request.
fn echo() -> Mock {
    Mock::new(|request| Reply::json(json!({"out": request.body["messages"][0]["content"]})))
}

/// Returns the `id` of the input row of each record that `action` processed.
fn processed_ids(project: &Project, action: &str) -> Value {
    let records = project.records(action).into_iter();
    let done = records.filter(|record| record["_state"] == "processed");
    done.map(|record| record["content"]["source"]["id"].clone()).collect()
}
