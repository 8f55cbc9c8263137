//! Tests aggregates: rows that a tool with `granularity: file` makes from several records. They
//! cover which earlier fields an aggregate keeps, and how a failed member holds it back.

use serde_json::{Value, json};

use crate::running::{echo, numbered, take_prompts};
use crate::support::{Mock, Project, Reply, files};
use crate::tools::{ASK, file_tool, setup, tool};

/// A Python tool that counts the records of a file.
const TOTAL: &str = "@udf_tool
def total(items):
    print('counting')
    return [{'n': len(items)}]
";

/// Returns the action `total`, which aggregates the action `a`, with these further settings.
fn total_with(settings: &str) -> String {
    let common = "granularity: file, dependencies: [a], schema: {n: integer}";
    tool("total", "a.v", &format!("{common}, {settings}"))
}

/// Returns the model action `b`, which depends on `total`.
fn reader_of_total(prompt: &str) -> String {
    format!("{{name: b, dependencies: [total], prompt: '{prompt}', schema: {{v: string!}}}}")
}

/// Makes the model reject the requests that contain `prompt`.
fn fail_on(mock: &Mock, prompt: &'static str) {
    mock.script(
        move |request| {
            if request.has(prompt) { Reply::error(400, "invalid") } else { echo(request) }
        },
    );
}

/// Returns the outputs of the action's successful records.
fn outputs(project: &Project, action: &str) -> Value {
    let records = project.records(action).into_iter();
    let succeeded = records.filter(|record| record["_state"] == "processed");
    succeeded.map(|record| record["content"][action].clone()).collect()
}

#[test]
fn an_aggregate_keeps_only_the_fields_that_its_records_agree_on() {
    let total = file_tool("total", "a.v", "n: integer");
    let (project, mock) = setup(&[ASK, &total, &reader_of_total("B {{ source.shop }}")], 0, TOTAL);
    let rows = |second_shop| {
        json!([
            {"id": "r1", "shop": "east", "place": {"country": "PT", "city": "Faro"}},
            {"id": "r2", "shop": second_shop, "place": {"country": "PT", "city": "Porto"}},
        ])
    };
    project.rows(rows("east")).run(&[]).exits(0);
    let source = json!({"shop": "east", "place": {"country": "PT"}});
    let content = json!([{"source": source, "a": {}, "total": {"n": 2}}]);
    assert_eq!(project.column("total", "/content"), content);
    assert_eq!(project.column("b", "/content/source"), json!([source]));
    assert!(take_prompts(&mock).contains(&"B east".to_owned()));

    project.rows(rows("west")).run(&[]).exits(1).says("`source.shop` differs among the records");
    assert!(mock.take().is_empty());
}

#[test]
fn a_downstream_action_cannot_read_a_field_that_differs_among_members() {
    let grouping = "@udf_tool
def total(items):
    return FileUDFResult([{'source_index': [0, 1], 'data': {'n': 2}}])";
    for (source, field) in [(TOTAL, "source.id"), (TOTAL, "a.v"), (grouping, "source.id")] {
        let total = file_tool("total", "a.v", "n: integer");
        let (project, mock) =
            setup(&[ASK, &total, &reader_of_total(&format!("B {{{{ {field} }}}}"))], 2, source);
        project.run(&[]).exits(1).says(&format!("`{field}` differs")).says("source_index");
        assert_eq!(take_prompts(&mock), ["A r1", "A r2"]);
    }
}

#[test]
fn another_workflow_reads_only_the_agreed_fields() {
    let (project, _mock) = setup(&[ASK, &total_with("")], 1, TOTAL);
    let reader = format!(
        "upstream: [{{workflow: flow, actions: [total]}}]\nactions: [{}]",
        reader_of_total("B {{ total.n }}")
    );
    project.write("agent_workflow/next/agent_config/next.yml", reader);
    project.write("agent_workflow/next/agent_io/.keep", "");
    for (rows, source) in [(1, json!({"id": "r1"})), (2, json!({}))] {
        project.rows(numbered(rows)).agac(&["run", "-a", "next", "--upstream"]).exits(0);
        let records = project.agac(&["records", "-w", "next", "-a", "b"]).json();
        assert_eq!(records[0]["content"]["source"], source);
    }
}

#[test]
fn an_aggregate_is_held_back_until_its_failed_record_is_retried() {
    let (project, mock) =
        setup(&[ASK, &total_with(""), &reader_of_total("B {{ total.n }}")], 2, TOTAL);
    project.run(&[]).exits(0);
    fail_on(&mock, "A r3");
    mock.take();
    project.rows(numbered(3));
    project.run(&[]).exits(3).says("held back, as 1 of its 3 records failed");
    assert_eq!(take_prompts(&mock), ["A r3"]);
    for action in ["total", "b"] {
        assert_eq!(outputs(&project, action), json!([]));
        assert!(files(&project.io(&format!("target/{action}"))).is_empty());
    }
    assert!(!project.run(&[]).exits(3).stderr.contains("counting"));

    mock.script(echo);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(outputs(&project, "b"), json!([{"v": "B 3"}]));
}

#[test]
fn filtering_out_the_failed_record_releases_the_aggregate() {
    let (project, mock) = setup(&[ASK, &total_with("")], 3, TOTAL);
    fail_on(&mock, "A r1");
    project.run(&[]).exits(3);
    let record = format!("a:{}", project.column("a", "/source_guid")[0].as_str().unwrap());
    project.agac(&["retry", "-a", "flow", "--filter", &record, "--reason", "junk"]).exits(0);
    assert!(!project.run(&[]).exits(0).stderr.contains("counting"));
    assert_eq!(outputs(&project, "total"), json!([{"n": 2}]));
}

#[test]
fn max_failed_allows_a_count_or_a_share() {
    let cases =
        [("0", false), ("1", true), ("0.24", false), ("0.25", true), ("20%", false), ("25%", true)];
    let (project, mock) = setup(&[], 4, TOTAL);
    fail_on(&mock, "A r2");
    for (max_failed, is_allowed) in cases {
        let total = total_with(&format!("max_failed: {max_failed}"));
        project.workflow(&format!("actions: [{ASK}, {total}]")).run(&[]).exits(3);
        let expected = if is_allowed { json!([{"n": 3}]) } else { json!([]) };
        assert_eq!(outputs(&project, "total"), expected, "{max_failed}");
    }
    mock.take();
    let inherited = format!("defaults: {{max_failed: 1}}\nactions: [{ASK}, {}]", total_with(""));
    project.workflow(&inherited).run(&[]).exits(3);
    assert_eq!(outputs(&project, "total"), json!([{"n": 3}]));
    assert!(mock.take().is_empty());
}

#[test]
fn an_invalid_or_misplaced_max_failed_is_refused() {
    for max_failed in ["-1", "1.5", "120%", "few", "nan"] {
        let (project, _mock) =
            setup(&[ASK, &total_with(&format!("max_failed: {max_failed}"))], 1, TOTAL);
        project.run(&[]).exits(1).says("expected a count or a share");
    }
    let (project, _mock) = setup(&[&ASK.replace("name: a", "name: a, max_failed: 1")], 1, "");
    project.run(&[]).exits(1).says("only a tool with `granularity: file`");
}

#[test]
fn a_failure_holds_back_groups_but_not_rows_made_from_one_record() {
    let source = "@udf_tool
def total(items):
    rows = [(None, 10), (0, 20), ([1], 30), ([2, 3], 40)]
    return FileUDFResult([{'source_index': at, 'data': {'n': n}} for at, n in rows])";
    let (project, mock) = setup(&[ASK, &total_with("")], 5, source);
    fail_on(&mock, "A r5");
    project.run(&[]).exits(3);
    assert_eq!(outputs(&project, "total"), json!([{"n": 20}]));
}

#[test]
fn a_record_that_fails_in_the_tools_own_scope_holds_the_aggregate_back() {
    let total = tool("total", "source.size", "granularity: file, schema: {n: integer}");
    let (project, _mock) = setup(&[&total], 0, TOTAL);
    project.rows(json!([{"size": 1}, {"size": 2}, {"id": "no size"}]));
    for _ in 0..2 {
        project.run(&[]).says("held back, as 1 of its 3 records failed");
        assert_eq!(outputs(&project, "total"), json!([]));
    }
}

#[test]
fn a_record_that_would_not_be_in_the_aggregate_holds_nothing_back() {
    for settings in ["guard: \"source.id != 'r3'\"", "record_limit: 2"] {
        let (project, mock) = setup(&[ASK, &total_with(settings)], 3, TOTAL);
        fail_on(&mock, "A r3");
        project.run(&[]).exits(3);
        assert_eq!(outputs(&project, "total"), json!([{"n": 2}]), "{settings}");
    }
    let source = format!("{TOTAL}@udf_tool\ndef pick(items):\n    return items[1:]");
    let total = total_with("").replace("[a]", "[pick]");
    let (project, _mock) =
        setup(&[ASK, &file_tool("pick", "a.v", "v: string"), &total], 3, &source);
    project.run(&[]).exits(0);
    assert_eq!(outputs(&project, "total"), json!([{"n": 2}]));
}

#[test]
fn max_failed_below_another_aggregate_counts_the_original_records() {
    let source = format!("{TOTAL}@udf_tool\ndef grand(items):\n    return [{{'n': len(items)}}]");
    let (project, mock) = setup(&[], 5, &source);
    fail_on(&mock, "A r2");
    let total = total_with("max_failed: 20%");
    for (max_failed, expected) in [("20%", json!([{"n": 1}])), ("19%", json!([]))] {
        let settings = "granularity: file, dependencies: [total], schema: {n: integer}";
        let grand = tool("grand", "total.n", &format!("{settings}, max_failed: {max_failed}"));
        project.workflow(&format!("actions: [{ASK}, {total}, {grand}]")).run(&[]).exits(3);
        assert_eq!(outputs(&project, "grand"), expected, "{max_failed}");
    }
}

#[test]
fn max_failed_counts_a_failed_group_as_one_record() {
    let source = "@udf_tool
def total(items):
    groups = [[0], [1, 2, 3, 4]]
    return FileUDFResult([{'source_index': at, 'data': {'n': len(at)}} for at in groups])
@udf_tool
def grand(items):
    return [{'n': len(items)}]";
    let settings = "granularity: file, dependencies: [b], schema: {n: integer}, max_failed: 20%";
    let grand = tool("grand", "b.v", settings);
    let (project, mock) =
        setup(&[ASK, &total_with(""), &reader_of_total("B {{ total.n }}"), &grand], 5, source);
    fail_on(&mock, "B 4");
    project.run(&[]).says("held back, as 1 of its 2 records failed");
    assert_eq!(outputs(&project, "grand"), json!([]));
}
