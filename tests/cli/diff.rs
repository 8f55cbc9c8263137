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

/// Returns the summary's heading and its line for `action`, with single spaces.
fn summary_of(project: &Project, action: &str) -> String {
    let shown = project.agac(&["diff", "-a", "flow"]).exits(0);
    let text = shown.stdout + &shown.stderr;
    let words = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let is_wanted = |words: &Vec<&str>| match words[..] {
        ["action", ..] => true,
        [name, count, ..] => name == action && count.parse::<u64>().is_ok(),
        _ => false,
    };
    words.filter(is_wanted).map(|words| words.join(" ")).collect::<Vec<_>>().join(" / ")
}

#[test]
fn the_outputs_of_removed_rows_and_of_filtered_records_are_listed() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: 'B {{ a.v }}', schema: {v: string!}}
";
    let (project, _mock) = finished_run(workflow, 3);
    let guarded = workflow.replace("name: a,", "name: a, guard: source.id != 'r1',");
    project.rows(numbered(2)).workflow(&guarded).run(&[]).exits(0);
    let vanished = |value| {
        json!([
            {"field": "_state", "before": "processed", "after": "absent"},
            {"field": "v", "before": value},
        ])
    };
    let expected = json!([vanished("B A r1"), vanished("B A r3")]);
    assert_eq!(changed_fields(&project, &["--action", "b"]), expected);
    assert_eq!(summary_of(&project, "b"), "action changed same new removed fields / b 0 1 0 2");

    // The first row has no output left to lose, and the third comes back.
    project.rows(numbered(3).as_array().unwrap()[1..].into()).run(&[]).exits(0);
    assert_eq!(summary_of(&project, "b"), "action changed same new fields / b 0 1 1");
    project.run(&[]).exits(0);
    assert_eq!(summary_of(&project, "b"), "action changed same new fields / b 0 2 0");
}

#[test]
fn a_group_that_has_lost_its_members_is_listed() {
    let workflow = "
actions:
  - {name: sum, group_by: [source.id], prompt: 'Sum {{ group.key }}', schema: {v: string!}}
";
    let (project, _mock) = finished_run(workflow, 3);
    project.rows(numbered(2)).run(&[]).exits(0);
    assert_eq!(summary_of(&project, "sum"), "action changed same new removed fields / sum 0 2 0 1");
}

#[test]
fn records_that_are_not_redone_yet_are_counted_apart() {
    let (project, mock) = finished_run(SINGLE, 3);
    mock.script(|request| {
        if request.has("r1") { echo(request) } else { Reply::error(429, "insufficient_quota") }
    });
    project.workflow(&SINGLE.replace("A ", "New ")).run(&["--concurrency-limit", "1"]).exits(5);
    let expected = "action changed same new not done yet fields / a 1 0 0 2 v (1)";
    assert_eq!(summary_of(&project, "a"), expected);
}

#[test]
fn the_outputs_that_a_take_gains_and_loses_are_listed_once() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {take: top, of: a, count: 10}
";
    let (project, _mock) = finished_run(workflow, 30);
    let summary_after = |count: &str, rows: Value| {
        project.rows(rows).workflow(&workflow.replace("10", count)).run(&[]).exits(0);
        summary_of(&project, "a")
    };
    let with_removed = "action changed same new removed fields";
    assert_eq!(summary_after("4", numbered(30)), format!("{with_removed} / a 0 4 0 6"));
    assert_eq!(summary_after("4", numbered(8)), "action changed same new fields / a 0 4 0");
    assert_eq!(summary_after("6", numbered(8)), "action changed same new fields / a 0 4 2");
    let mut rows = numbered(8);
    rows.as_array_mut().unwrap().insert(0, json!({"id": "r0"}));
    assert_eq!(summary_after("6", rows), format!("{with_removed} / a 0 5 1 1"));
}

#[test]
fn a_record_is_compared_with_its_earlier_output_below_an_added_action() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: 'B {{ a.v }}', schema: {v: string!}}
";
    let (project, _mock) = finished_run(workflow, 2);
    let added = "  - {name: m, dependencies: [a], prompt: 'M {{ a.v }}', schema: {v: string!}}";
    let edited = workflow.replace("[a], prompt: 'B {{ a.v", "[m], prompt: 'B {{ m.v") + added;
    project.workflow(&edited).run(&[]).exits(0);
    assert_eq!(summary_of(&project, "b"), "action changed same new fields / b 2 0 0 v (2)");
}
