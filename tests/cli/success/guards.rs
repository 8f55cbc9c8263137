//! Tests how a guard, the condition that decides whether an action processes a record, compares
//! values and handles errors.

use serde_json::json;

use super::{echo, processed_ids};
use crate::support::Project;

fn guarded_workflow(guard: &str) -> String {
    format!(
        "actions:\n  - {{name: a, prompt: '{{{{ source.id }}}}', schema: {{out: string!}}, guard: {guard}}}"
    )
}

/// Runs a guard on a CSV file with `cells` in the column `v`. Returns one character for each cell:
/// `y` if it passes, `n` if it is filtered, and `!` if its record fails.
fn outcomes(condition: &str, cells: &[&str]) -> String {
    let mock = echo();
    let project = Project::new(&guarded_workflow(&json!(condition).to_string())).served_by(&mock);
    let rows = cells.iter().enumerate().map(|(id, cell)| format!("{id},\"{cell}\",9\n"));
    project.stage("in.csv", format!("id,v,nine\n{}", rows.collect::<String>())).run(&[]);
    let mut marks = vec!["n"; cells.len()];
    for record in project.records("a") {
        let id: usize = record["content"]["source"]["id"].as_str().unwrap().parse().unwrap();
        marks[id] = if record["_state"] == "processed" { "y" } else { "!" };
    }
    marks.concat()
}

#[test]
fn cells_are_compared_by_what_they_mean() {
    let numbers = ["10", "4", " 4.0 ", "-5", "1e1", "", "12,5", "NaN"];
    let flags = ["true", "TRUE", "False", "0", "1", "", "maybe"];
    let dates = ["2024-05-01", "2023-12", "2025", "3/1/2019", "n/a", "45000", "2024-1-5"];
    for (condition, cells, expected) in [
        ("source.v >= 4", &numbers[..], "yyynyn!!"),
        ("NOT source.v >= 4", &numbers, "nnnynn!!"),
        ("source.v != 4", &numbers, "ynnyyn!!"),
        ("source.v > '9'", &numbers, "ynnnyn!!"),
        ("source.v > source.nine", &numbers, "ynnnyn!!"),
        ("source.v NOT IN [4, -5]", &numbers, "ynnnyn!!"),
        ("source.v IN [4, 'NaN', '']", &numbers, "nyynnyny"),
        ("source.v BETWEEN 4 AND 9", &numbers, "nyynnn!!"),
        ("source.v > 4 AND source.v NOT IN ['NaN', '12,5']", &numbers, "ynnnynnn"),
        ("source.v == ''", &numbers, "nnnnnynn"),
        ("source.v", &flags, "yynnyny"),
        ("source.v == false", &flags, "nnyynn!"),
        ("source.v == '7'", &["007", "7", "7.0"], "nyn"),
        ("source.v == 7", &["007", "7", "7.0"], "yyy"),
        (
            "source.v > 12345678901234567890.5",
            &["12345678901234567890.4", "12345678901234567891"],
            "ny",
        ),
        ("source.v < 'M'", &["3", "Ann", "Zoe"], "yyn"),
        ("source.v >= '2024-03-01'", &dates, "yny!!!!"),
        ("source.v >= '03/01/2024'", &["12/01/2019", "n/a"], "!!"),
        ("source.v > '2024-03-01T09:00'", &["2024-03-01 10:00", "2024-03-01 8:00"], "y!"),
        ("source.v > '2024-03-01T09:00Z'", &["2024-03-01T10:00+02:00"], "n"),
        ("source.v > '$20'", &["$10", "$95", "$9", "$100", "n/a"], "ny!!!"),
        ("source.v > '-10%'", &["-20%"], "!"),
        ("source.v >= 'B200'", &["A900", "C100"], "ny"),
        ("source.v", &["yes", "no", "N", " off ", "notes"], "y!!!y"),
        ("source.v != ''", &["", "  ", "x"], "nny"),
        ("source.v >= '2024'", &["2023-12-31", "2024-01-01"], "ny"),
    ] {
        assert_eq!(outcomes(condition, cells), expected, "{condition}");
    }
}

#[test]
fn a_cell_that_cannot_be_compared_is_named() {
    let mock = echo();
    let project = Project::new(&guarded_workflow("source.v > 3")).served_by(&mock);
    project.stage("in.csv", "id,v\n1,4\n2,\"12,5\"\n");
    project.run(&[]).exits(3).says(r#""12,5" is not a number"#);
    assert_eq!(project.column("a", "/content/source/v"), json!(["4", "12,5"]));

    project.workflow(&guarded_workflow("source.id")).run(&[]).exits(0);
    project.run(&["--rerun", "a", "--where", "source.v > 3"]).exits(1).says("is not a number");
}

#[test]
fn a_column_that_no_row_has_refuses_the_run() {
    let mock = echo();
    let project = Project::new(&guarded_workflow("source.status == 'open'")).served_by(&mock);
    project.stage("in.csv", "id,Status\n1,open\n");
    project.run(&[]).exits(1).says("`a` tests `source.status`, which no input row has");
    assert!(mock.take().is_empty());

    project.workflow(&guarded_workflow("source.status IS NULL OR source.status == 'open'"));
    project.run(&[]).exits(0);
    assert_eq!(processed_ids(&project, "a"), json!(["1"]));
}

#[test]
fn a_guard_that_raises_fails_its_record_unless_told_to_pass_it() {
    let mock = echo();
    let project = Project::new("").served_by(&mock);
    project.rows(json!([{"id": 1}, {"id": 0}])).write(
        "tools/risky.py",
        "from agent_actions import udf_tool\n@udf_tool\ndef risky(data):\n    return 1 / data['source']['id']\n",
    );
    for (setting, code, expected_ids, calls) in [
        ("", 3, json!([1]), 1),
        ("passthrough_on_error: true", 0, json!([1, 0]), 1),
        ("", 3, json!([1]), 0),
        ("passthrough_on_error: false", 3, json!([1]), 0),
    ] {
        project.workflow(&guarded_workflow(&format!("{{condition: 'udf:risky', {setting}}}")));
        project.run(&[]).exits(code).says("ZeroDivisionError");
        assert_eq!(processed_ids(&project, "a"), expected_ids, "{setting}");
        assert_eq!(mock.take().len(), calls, "{setting}");
    }
}

#[test]
fn a_key_that_the_state_cannot_have_refuses_the_run() {
    let mock = echo();
    let flow = format!("state: {{min: 2}}\n{}", guarded_workflow("source.id > state.mn"));
    let project = Project::new(&flow).served_by(&mock);
    project.rows(json!([{"id": 1}, {"id": 5}]));
    project.run(&[]).exits(1).says("`a` tests `state.mn`").says("did you mean `min`?");
    project.run(&["--set", "mn=2"]).exits(0);
    assert_eq!(processed_ids(&project, "a"), json!([5]));
    project.run(&[]).exits(1).says("`a` tests `state.mn`");
}
