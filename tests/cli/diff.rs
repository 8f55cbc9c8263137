//! Tests `agac diff`, which shows how the last run changed the results.

use serde_json::{Value, json};

use crate::running::{DIAMOND, SINGLE, echo, finished_run, numbered};
use crate::support::{Project, Reply};

/// Returns the list of changed fields for each record that `agac diff` reports.
fn changed_fields(project: &Project, extra: &[&str]) -> Value {
    let changes =
        project.agac(&[&["diff", "-a", "flow", "--json"], extra].concat()).exits(0).json();
    changes.as_array().unwrap().iter().map(|change| change["fields"].clone()).collect()
}

#[test]
fn diff_shows_what_an_edit_changed_field_by_field() {
    let (project, mock) = finished_run(DIAMOND, 2);
    assert_eq!(changed_fields(&project, &[]), json!([]));
    mock.script(|request| match request.text().lines().next().unwrap() {
        "Edited A r1" => Reply::json(json!({"v": "B A r1"})),
        "Edited A r2" => Reply::json(json!({"v": "new\u{1b}[2J", "more": {"n": 1}})),
        _ => echo(request),
    });
    project.rows(numbered(3)).workflow(&DIAMOND.replace("\"B ", "\"Edited ")).run(&[]).exits(0);
    let changed = json!([[
        {"field": "v", "before": "B A r2", "after": "new\u{1b}[2J"},
        {"field": "more", "after": {"n": 1}},
    ]]);
    assert_eq!(changed_fields(&project, &["--action", "b"]), changed);
    let shown = project.agac(&["diff", "-a", "flow"]);
    insta::assert_snapshot!(shown.stdout + &shown.stderr);

    project.run(&[]).exits(0);
    assert_eq!(changed_fields(&project, &[]), json!([]));
}

#[test]
fn a_run_that_was_stopped_and_resumed_counts_as_one() {
    let (project, mock) = finished_run(SINGLE, 2);
    mock.script(|request| {
        if request.has("r1") {
            Reply::json(json!({"v": "x"}))
        } else {
            Reply::error(429, "insufficient_quota")
        }
    });
    project.run(&["--fresh", "--concurrency-limit", "1"]).exits(5);
    mock.script(|_| Reply::error(400, "invalid"));
    project.run(&[]).exits(3);
    let expected = json!([
        [{"field": "v", "before": "A r1", "after": "x"}],
        [
            {"field": "_state", "before": "processed", "after": "failed"},
            {"field": "v", "before": "A r2"},
        ],
    ]);
    assert_eq!(changed_fields(&project, &[]), expected);
}
