//! Tests workbooks that can be read only in part: which rows run, which earlier results are kept,
//! and which totals are held back.

use serde_json::{Value, json};

use super::xlsx::{Sheet, workbook};
use super::{reader_project, set_data_source};
use crate::support::{Project, files};

fn orders_sheet(rows: &[Value]) -> Sheet {
    let header = [json!(["item", "cents"])];
    Sheet::new("Orders", header.iter().chain(rows).cloned().collect())
}

fn notes_sheet() -> Sheet {
    Sheet::new("Notes", json!([["note"], ["Ask on Friday"]]))
}

/// Returns a row whose amount is a formula with no saved result.
fn uncalculated(item: &str) -> Value {
    json!([item, {"formula": "1+1"}])
}

fn items(project: &Project) -> Value {
    project.column("read", "/content/source/item")
}

/// Returns a project whose tool `total` sums the column `cents`.
fn summing_project() -> Project {
    let project = Project::new(
        "actions:
  - {name: total, kind: tool, impl: total, granularity: file, schema: {sum: integer},
     context_scope: {observe: [source.cents]}}",
    );
    let code = "from agent_actions import udf_tool
@udf_tool
def total(items):
    return [{'sum': sum(item['cents'] for item in items)}]
";
    project.write("tools/total.py", code);
    project
}

#[test]
fn a_second_sheet_fails_the_file_until_one_is_chosen() {
    let project = reader_project("");
    let stage =
        |rows: &[Value]| project.stage("a.xlsx", workbook(&[orders_sheet(rows), notes_sheet()]));
    stage(&[json!(["rye", 1]), json!(["oats", 2])]).run(&[]).exits(3).says("data in `Notes`");
    assert_eq!(items(&project), json!(["rye", "oats"]));
    // The unread sheet is the same, so the missing row has been removed.
    stage(&[json!(["rye", 1]), json!(["corn", 3])]).run(&[]).exits(3);
    assert_eq!(items(&project), json!(["rye", "corn"]));
    set_data_source(&project, "sheet: Orders");
    project.run(&[]).exits(0);
    assert_eq!(items(&project), json!(["rye", "corn"]));
}

#[test]
fn rows_that_lose_their_formulas_results_keep_their_records() {
    let project = reader_project("");
    let stage = |rows: &[Value]| project.stage("a.xlsx", workbook(&[orders_sheet(rows)]));
    stage(&[json!(["rye", 2]), json!(["oats", 1])]).run(&[]).exits(0);
    stage(&[uncalculated("rye"), json!(["oats", 1]), json!(["corn", 3])]);
    project.run(&[]).exits(3).says("no saved result in B2 (1 earlier record kept)");
    assert_eq!(items(&project), json!(["oats", "corn", "rye"]));
    stage(&[uncalculated("rye"), json!(["oats", 1])]).run(&[]).exits(3);
    assert_eq!(items(&project), json!(["oats", "rye"]));
    stage(&[json!(["oats", 1])]).run(&[]).exits(0);
    assert_eq!(items(&project), json!(["oats"]));
}

#[test]
fn a_total_of_a_partly_read_file_stays_unchanged_or_is_held_back() {
    let project = summing_project();
    let stage = |rows: &[Value]| project.stage("a.xlsx", workbook(&[orders_sheet(rows)]));
    stage(&[json!(["rye", 2]), json!(["oats", 1])]).run(&[]).exits(0);
    let published = files(&project.io("target"));
    stage(&[uncalculated("rye"), json!(["oats", 1])]).run(&[]).exits(3);
    assert_eq!(files(&project.io("target")), published);

    stage(&[uncalculated("rye"), json!(["oats", 5])]).run(&[]).exits(3).says("is held back");
    assert!(files(&project.io("target")).is_empty());
    stage(&[json!(["rye", 2]), json!(["oats", 5])]).run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/sum"), json!([7]));
}
