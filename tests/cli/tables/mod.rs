//! Tests the rows that agac reads from CSV files, workbooks and Parquet, as input and as seed data.

mod headers;
mod parquet_files;
mod partly_read;
mod seeds;
mod summary_rows;
mod workbooks;
mod xlsx;

use serde_json::Value;

use crate::support::{Output, Project};

/// Returns a project whose only action, `read`, takes every row. `settings` is the inside of
/// `data_source`.
fn reader_project(settings: &str) -> Project {
    let project = Project::new("");
    set_data_source(&project, settings);
    project
}

/// Replaces the `data_source` settings of a project from `reader_project`.
fn set_data_source(project: &Project, settings: &str) {
    project.workflow(&format!(
        "
defaults: {{model_vendor: agac-provider, data_source: {{{settings}}}}}
actions:
  - {{name: read, prompt: go, schema: {{ok: boolean}}, context_scope: {{observe: [source.*]}}}}"
    ));
}

/// Returns the input rows of the project's last run.
fn rows_of(project: &Project) -> Value {
    project.column("read", "/content/source")
}

/// Runs on this one file, and returns what agac printed and the rows that it read.
#[track_caller]
fn run_on_file(settings: &str, name: &str, content: impl AsRef<[u8]>) -> (Output, Value) {
    let project = reader_project(settings);
    let output = project.stage(name, content).run(&[]).exits(0);
    (output, rows_of(&project))
}

#[track_caller]
fn csv_rows(text: &str) -> Value {
    run_on_file("", "in.csv", text).1
}

/// Runs on a file that agac must refuse by name, and returns what it printed.
#[track_caller]
fn run_expecting_error(settings: &str, name: &str, content: impl AsRef<[u8]>) -> Output {
    reader_project(settings).stage(name, content).run(&[]).exits(1).says(name)
}

/// Returns the names of the first row's fields, with `|` between them.
fn column_names(rows: &Value) -> String {
    let names: Vec<&str> = rows[0].as_object().unwrap().keys().map(String::as_str).collect();
    names.join("|")
}
