//! Tests `agac preview` and `agac lineage`, mostly on a run that has a split, guards, a reprompt
//! and a failure.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::running::{SINGLE, echo, numbered};
use crate::support::{Mock, Project, Reply};

const WORKFLOW: &str = r#"
actions:
  - {name: cut, prompt: "Cut {{ source.id }}", schema: {part: string!}}
  - name: rate
    dependencies: [cut]
    guard: {condition: 'cut.part != "crust"', on_false: skip}
    prompt: "Rate {{ cut.part }}"
    schema: {stars: integer!}
  - name: file
    dependencies: [rate]
    guard: {condition: 'cut.part == "crumb"', on_false: warn}
    prompt: "File {{ cut.part }}"
    schema: {v: string!}
"#;

/// Runs `WORKFLOW` and then breaks its file, which the commands must not need.
fn project_after_run() -> Project {
    let mock = Mock::new(|request| match request.text().lines().next().unwrap() {
        "Cut r1" => Reply::json(json!([{"part": "crust"}, {"part": "crumb"}])),
        "Cut r2" => Reply::json(json!({"part": "two\nlines \u{1b}[2J"})),
        "Rate crumb" if request.has("many") => Reply::json(json!({"stars": 4})),
        "Rate crumb" => Reply::json(json!({"stars": "many"})),
        "Rate two" => Reply::error(400, "invalid_request_error"),
        _ => echo(request),
    });
    let project = Project::new(WORKFLOW).served_by(&mock);
    project.rows(numbered(2)).run(&[]).exits(3);
    project.workflow("actions: [broken");
    project
}

/// Returns the id under `key` of the action's record at `index`.
fn record_id(project: &Project, action: &str, index: usize, key: &str) -> String {
    project.records(action)[index][key].as_str().unwrap().to_owned()
}

fn lineage(project: &Project, id: &str) -> Value {
    project.agac(&["lineage", "-w", "flow", id, "--json"]).exits(0).json()
}

#[test]
fn the_tree_forks_at_a_split_and_says_why_a_record_ended() {
    let project = project_after_run();
    let rows = [
        record_id(&project, "cut", 0, "parent_source_guid"),
        record_id(&project, "cut", 2, "source_guid"),
    ];
    let shown = rows.map(|row| project.agac(&["lineage", "-w", "flow", &row, "--brief"]).stdout);
    assert_snapshot!(shown.join("\n"));
}

#[test]
fn any_id_of_a_part_shows_that_part_with_its_attempts() {
    let project = project_after_run();
    let guid = record_id(&project, "rate", 1, "source_guid");
    let tree = lineage(&project, &guid);
    let parts = tree["steps"][0]["splits"].as_array().unwrap();
    assert_eq!((parts.len(), &parts[0]["source_guid"]), (1, &json!(guid)));
    let rate = &parts[0]["steps"][0];
    assert_eq!(rate["guard"]["outcome"], "passed");
    assert_eq!(rate["calls"][0]["response_text"], r#"{"stars":"many"}"#);
    assert_eq!((&rate["calls"][1]["attempt"], &rate["output"]), (&json!(2), &json!({"stars": 4})));
    for other in [
        guid[..8].to_uppercase(),
        format!("target/rate/{guid}.json"),
        record_id(&project, "file", 1, "target_id"),
        record_id(&project, "rate", 1, "node_id"),
    ] {
        assert_eq!(lineage(&project, &other), tree, "{other}");
    }
    project.agac(&["lineage", "-a", "flow", &guid]).exits(0).says("Rate crumb").says("attempt 2");
    project.agac(&["lineage", "-w", "flow", "00000000"]).exits(1).says("no record of `flow`");
    project.agac(&["lineage", "-w", "flow", "r1"]).exits(2).says("hex digits");
}

#[test]
fn an_ambiguous_id_prefix_is_refused() {
    let guid = |n: &u32| {
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, format!(r#"{{"id": {n}}}"#).as_bytes())
    };
    let mut seen = std::collections::HashMap::new();
    // Find two rows whose ids start with the same six hex digits.
    let pair = (0..).find_map(|n| {
        let prefix = guid(&n).as_u128() >> 104;
        let earlier = seen.insert(prefix, n)?;
        Some([earlier, n])
    });
    let pair = pair.unwrap();
    let mock = Mock::new(echo);
    let project = Project::new(SINGLE).served_by(&mock);
    project.rows(pair.iter().map(|n| json!({"id": n})).collect()).run(&[]).exits(0);
    let [first, second] = pair.map(|n| guid(&n).to_string());
    project.agac(&["lineage", "-w", "flow", &first[..6]]).exits(1).says(&first).says(&second);
}

#[test]
fn preview_pages_through_records() {
    let project = project_after_run();
    let preview =
        |flags: &[&str]| project.agac(&[&["preview", "-w", "flow"], flags].concat()).exits(0);
    let pages: [&[&str]; 3] = [&[], &["-a", "cut"], &["-A", "rate"]];
    assert_snapshot!(pages.map(|flags| preview(flags).stdout).join("\n"));
    for format in ["json", "raw"] {
        let page = preview(&["-a", "cut", "-n", "1", "--offset", "1", "-f", format]);
        assert_eq!(page.json(), json!([project.records("cut")[1]]));
        assert_eq!(page.stdout.lines().count() == 1, format == "raw");
        page.says("--offset 2");
    }
    preview(&["-a", "cut", "--offset", "9"]).says("has 3 records");
    let stats = preview(&["--stats", "-f", "json"]).json();
    assert_eq!(stats["held"], json!({"rows": 2, "results": 7, "calls": 7}));
    preview(&["--stats"]).says("2 rows in 1 file");
    Project::new(SINGLE).agac(&["preview", "-w", "flow"]).exits(0).says("has not run yet");
}

#[test]
fn a_file_tools_rows_are_traced_to_what_they_were_made_from() {
    let tool = "kind: tool, impl: fold, granularity: file, schema: {n: integer}";
    let mock = Mock::new(echo);
    let project = Project::new(&format!(
        "actions:
  - {{name: a, prompt: 'A {{{{ source.id }}}}', schema: {{v: string!}}}}
  - {{name: b, dependencies: [a], {tool}, context_scope: {{observe: [a.v]}}}}
  - {{name: c, dependencies: [b], {tool}, context_scope: {{observe: [b.n]}}}}"
    ))
    .served_by(&mock);
    let fold = "from agent_actions import FileUDFResult, udf_tool
@udf_tool
def fold(items):
    indexes = [None] if 'n' in items[0] else [[0, 1], None]
    return FileUDFResult([{'source_index': i, 'data': {'n': len(items)}} for i in indexes])
";
    project.write("tools/fold.py", fold).rows(numbered(2)).run(&[]).exits(0);
    let ids = [("a", 0), ("a", 1), ("c", 0)]
        .map(|(action, index)| record_id(&project, action, index, "source_guid"));
    let shown =
        ids.map(|id| project.agac(&["lineage", "-w", "flow", &id, "--brief"]).exits(0).stdout);
    assert_snapshot!(shown.join("\n"));
}
