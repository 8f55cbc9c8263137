//! Rows from CSV files, workbooks and Parquet, as input and as seed data.

mod headers;
mod parquet_files;
mod partly_read;
mod seeds;
mod summary_rows;
mod workbooks;
mod xlsx;

use serde_json::Value;

use crate::support::{Output, Project};

/// A project whose one action, `read`, takes every row. `settings` is the inside of `data_source`.
fn reader(settings: &str) -> Project {
    let project = Project::new("");
    configure(&project, settings);
    project
}

fn configure(project: &Project, settings: &str) {
    project.workflow(&format!(
        "
defaults: {{model_vendor: agac-provider, data_source: {{{settings}}}}}
actions:
  - {{name: read, prompt: go, schema: {{ok: boolean}}, context_scope: {{observe: [source.*]}}}}"
    ));
}

fn rows_of(project: &Project) -> Value {
    project.column("read", "/content/source")
}

/// What a run on this one file prints, and the rows that it reads.
#[track_caller]
fn read(settings: &str, name: &str, content: impl AsRef<[u8]>) -> (Output, Value) {
    let project = reader(settings);
    let output = project.stage(name, content).run(&[]).exits(0);
    (output, rows_of(&project))
}

#[track_caller]
fn csv_rows(text: &str) -> Value {
    read("", "in.csv", text).1
}

/// What a run prints when it cannot read this file.
#[track_caller]
fn refusal(settings: &str, name: &str, content: impl AsRef<[u8]>) -> Output {
    reader(settings).stage(name, content).run(&[]).exits(1).says(name)
}

/// The names of the first row's fields, with `|` between them.
fn names(rows: &Value) -> String {
    let names: Vec<&str> = rows[0].as_object().unwrap().keys().map(String::as_str).collect();
    names.join("|")
}
