//! Tests of control flow: includes, routes, joins, loops and links between workflows. This file
//! holds the shared project and a model whose answers show the path that a record took.

mod includes;
mod links;
mod loops;
mod routes;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, Request};

/// Returns the first line of a request's prompt.
fn prompt_line(request: &Request) -> String {
    request.text().lines().next().unwrap_or_default().trim().to_owned()
}

/// Returns the observed fields that were sent with a request.
fn context(request: &Request) -> Value {
    serde_json::from_str(request.body["messages"][1]["content"].as_str().unwrap()).unwrap()
}

/// Returns the first line of each prompt since the last `take`, sorted.
fn take_prompts(mock: &Mock) -> Vec<String> {
    let mut prompts: Vec<_> = mock.take().iter().map(prompt_line).collect();
    prompts.sort();
    prompts
}

/// Answers `VERB a b` with the line `verb(a b)`, so that a result shows which actions produced it.
fn echo(request: &Request) -> Reply {
    let line = prompt_line(request);
    let (verb, rest) = line.split_once(' ').unwrap_or((&line, ""));
    Reply::json(json!({"line": format!("{}({rest})", verb.to_lowercase())}))
}

/// Creates a project with the schema `line`, and these named prompts in `shop.md`.
fn project(workflow: &str, prompts: &[(&str, &str)]) -> Project {
    let project = Project::new(workflow);
    let blocks =
        prompts.iter().map(|(name, text)| format!("{{prompt {name}}}\n{text}\n{{end_prompt}}\n"));
    project.write("prompt_store/shop.md", blocks.collect::<String>());
    project.write("schema/line.yml", "fields: [{id: line, type: string, required: true}]");
    project
}

fn text_rows(texts: &[&str]) -> Value {
    texts.iter().map(|text| json!({ "text": text })).collect()
}

/// Runs `agac validate`, checks its exit code, and returns each diagnostic as `place: message`.
fn diagnostics(project: &Project, code: i32) -> String {
    let report = project.agac(&["validate", "-a", "flow"]).exits(code).stderr;
    let lines: Vec<_> = report.lines().map(str::trim).collect();
    let found = lines.windows(2).filter_map(|pair| {
        let place = pair[1].strip_prefix("--> ")?.rsplit('/').next()?;
        Some(format!("{place}: {}\n", pair[0]))
    });
    found.collect()
}
