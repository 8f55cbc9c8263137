//! Tests tools with `granularity: file`, which take all records of an input file at once and may
//! reorder, regroup or aggregate them.

use serde_json::json;

use crate::running::{echo, numbered, take_prompts};
use crate::support::{Reply, files};
use crate::tools::{ASK, file_tool, setup};

#[test]
fn a_file_tool_sets_the_order_that_a_limit_below_it_counts_in() {
    let best = "{name: b, dependencies: [rank], record_limit: 2, prompt: 'B {{ rank.v }}', schema: {v: string!}}";
    let source = "@udf_tool
def rank(items):
    return [item for item in reversed(items) if item['a.v'] != 'A r3']";
    let (project, mock) = setup(&[ASK, &file_tool("rank", "a.v", "v: string"), best], 4, source);
    project.run(&[]).exits(0);
    assert_eq!(project.column("rank", "/content/source/id"), json!(["r4", "r2", "r1", "r3"]));
    assert_eq!(project.column("rank", "/_state")[3], "cascade_skipped");
    assert_eq!(project.column("b", "/content/b/v")[1], "B A r2");
    assert_eq!(mock.take().len(), 6);
    project.rows(numbered(5)).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A r5", "B A r5"]);
    assert_eq!(files(&project.io("target/b")).len(), 2);
}

#[test]
fn an_aggregate_is_redone_when_the_records_of_its_file_change() {
    let tell = "{name: b, dependencies: [total], prompt: 'B {{ total.n }}', schema: {v: string!}}";
    let source =
        "@udf_tool\ndef total(items):\n    print('counting')\n    return [{'n': len(items)}]";
    let (project, mock) = setup(&[ASK, &file_tool("total", "a.v", "n: integer"), tell], 3, source);
    mock.script(
        |request| if request.has("A r1") { Reply::error(400, "invalid") } else { echo(request) },
    );
    project.stage("more.csv", "id\nx\n").run(&[]).exits(3);
    let counts = || project.column("total", "/content/total/n");
    assert_eq!(counts(), json!([null, null, 1]));
    let id = project.column("total", "/source_guid")[1].clone();

    mock.script(echo);
    mock.take();
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(take_prompts(&mock), ["A r1", "B 3"]);
    assert_eq!(project.column("total", "/source_guid")[0], id);
    assert_eq!(project.column("total", "/aggregated_by")[0], "total");
    assert!(!project.run(&[]).exits(0).stderr.contains("counting"));
    project.rows(numbered(1)).run(&[]).exits(0);
    assert_eq!(counts(), json!([1, 1]));
}

#[test]
fn an_aggregate_is_not_joined_with_a_record_by_chance() {
    let other = "{name: b, dependencies: [a], prompt: 'B {{ a.v }}', schema: {v: string!}}";
    let source = "@udf_tool\ndef total(items):\n    return [{'n': len(items)}]";
    for needs in ["b, total", "total, b"] {
        let join = format!(
            "{{name: c, dependencies: [{needs}], prompt: 'C {{{{ b.v }}}}', schema: {{v: string!}}}}"
        );
        let total = file_tool("total", "a.v", "n: integer");
        let (project, _mock) = setup(&[ASK, other, &total, &join], 2, source);
        project.run(&[]).says("from no record in particular");
        assert_eq!(project.column("c", "/_state"), json!(["failed"]));
    }
}

#[test]
fn file_tool_rows_keep_their_lineage() {
    let source = "@udf_tool
def regroup(items):
    assert items[0]['v'] == items[0]['a.v'] and items[0]['source.id'] == items[0]['id']
    rows = [([1, 0], 'pair'), (2, 'x'), (2, 'y'), (3, 5)]
    return FileUDFResult([{'source_index': at, 'data': {'v': v}} for at, v in rows])";
    let (project, _mock) =
        setup(&[ASK, &file_tool("regroup", "a.*, source.*", "v: string")], 4, source);
    project.run(&[]).exits(3).says("breaks the schema");
    let rows = project.column("a", "/source_guid");
    assert_eq!(project.column("regroup", "/content/regroup/v"), json!(["pair", "x", "y", null]));
    assert_eq!(project.column("regroup", "/content/source/id"), json!(["r2", "r3", "r3", "r4"]));
    assert_eq!(project.column("regroup", "/producer_source_guids")[0], json!([rows[1], rows[0]]));
    assert_eq!(project.column("regroup", "/parent_source_guid")[2], rows[2]);
}

#[test]
fn a_bad_row_does_not_silently_take_a_merged_row_with_it() {
    let source = "@udf_tool
def regroup(items):
    rows = [(0, 5), ([0, 1], 'pair'), (2, 'x')]
    return FileUDFResult([{'source_index': at, 'data': {'v': v}} for at, v in rows])";
    let (project, _mock) = setup(&[ASK, &file_tool("regroup", "a.v", "v: string")], 3, source);
    project.run(&[]).exits(1).says("breaks the schema");
    assert_eq!(project.column("regroup", "/_state"), json!(["failed", "failed", "failed"]));
}
