//! Tests `group_by`, with which an action works once on each group of records.

use serde_json::{Value, json};

use super::{context, counts, dismiss_second_record, planned, refuse_bad, setup};
use crate::running::{echo, take_prompts};
use crate::support::{Project, files};
use crate::tools::HEAD;

const SUMMARY: &str = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - name: sum
    group_by: [source.theme]
    prompt: 'Sum {{ group.count }} {{ group.key }}'
    schema: {v: string!}
    context_scope: {observe: [a.v]}
";

/// Turns `theme:text` words into rows.
fn rows(words: &str) -> Value {
    let row = |word: &str| {
        word.split_once(':').map(|(theme, text)| json!({"theme": theme, "text": text}))
    };
    words.split(' ').filter_map(row).collect()
}

fn states(project: &Project, action: &str) -> Value {
    project.column(action, "/_state")
}

#[test]
fn groups_span_files_and_a_change_redoes_only_its_group() {
    let (project, mock) = setup(SUMMARY, rows("q:1 p:2 q:3"), echo);
    project.stage(
        "z.json",
        json!([{"theme": "p", "text": "4"}, {"theme": null, "text": "5"}]).to_string(),
    );
    project.run(&[]).exits(0);
    let groups = project.records("sum");
    assert_eq!(
        groups[0]["content"],
        json!({"group": {"key": "p", "count": 2}, "sum": {"v": "Sum 2 p"}})
    );
    assert_eq!(project.column("sum", "/content/group/key"), json!(["p", "q", null]));
    let requests = mock.take();
    let sent = context(requests.iter().find(|request| request.has("Sum 1")).unwrap());
    assert_eq!(sent, json!({"group": {"key": null, "count": 1, "members": [{"a": {"v": "A 5"}}]}}));

    let lineage = ["lineage", "-a", "flow", groups[1]["source_guid"].as_str().unwrap(), "--json"];
    let members = project.agac(&lineage).exits(0).json()["group"]["members"].clone();
    let ids = project.column("a", "/source_guid");
    assert!(members == json!([ids[0], ids[2]]) || members == json!([ids[2], ids[0]]), "{members}");

    project.rows(rows("p:4 q:3 q:1")).stage("z.json", rows("p:2 q:6").to_string());
    assert_eq!(planned(&project, "sum")["calls"], 1);
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A 6", "Sum 3 q"]);
    assert_eq!(project.records("sum")[0], groups[0]);
    assert_eq!(files(&project.io("target/sum")).len(), 2);
}

#[test]
fn members_can_be_ordered_printed_and_chosen_by_a_guard() {
    let workflow = "
actions:
  - name: list
    group_by: all
    order_by: [source.text desc]
    guard: source.theme != 'x'
    prompt: '{% for member in group.members %}{{ member.source.text }},{% endfor %}'
    schema: {v: string!}
    context_scope: {passthrough: [source.text]}
";
    let (project, mock) = setup(workflow, rows("p:9 x:50 q:10 p:1"), echo);
    project.run(&[]).exits(0);
    assert_eq!(mock.take()[0].text().trim(), "10,9,1,");
}

#[test]
fn a_tool_and_a_model_share_groups_that_can_be_joined_and_grouped_again() {
    let workflow = "
defaults: {output_format: jsonl}
actions:
  - {name: size, kind: tool, impl: size, group_by: [source.theme], schema: {n: integer}, context_scope: {observe: [source.text]}}
  - {name: name, group_by: [source.theme], guard: group.count > 1, prompt: 'Name {{ group.key }}', schema: {v: string!}}
  - {name: both, dependencies: [size, name], prompt: '{{ name.v }} {{ size.n }}', schema: {v: string!}}
  - {name: top, group_by: all, prompt: Top, schema: {v: string!}, context_scope: {observe: [group.key, both.v]}}
";
    let (project, mock) = setup(workflow, rows("p:ab q:c p:def"), echo);
    let tool = "@udf_tool
def size(data):
    return {'n': sum(len(member['source']['text']) for member in data['group']['members'])}";
    project.write("tools/size.py", format!("{HEAD}{tool}")).run(&[]).exits(0);
    let members = json!([{"group": {"key": "p"}, "both": {"v": "Name p 5"}}]);
    assert_eq!(context(mock.take().last().unwrap())["group"]["members"], members);
    assert_eq!(files(&project.io("target/size"))["groups.jsonl"].lines().count(), 2);
    let table = project.agac(&["records", "-w", "flow", "-a", "both", "-f", "csv"]).stdout;
    assert!(table.contains("group.key,group.count,size.n,name.v,both.v"), "{table}");
}

#[test]
fn a_failed_member_holds_back_its_group_unless_max_failed_allows_it() {
    let (project, mock) = setup(SUMMARY, rows("p:1 p:bad q:2"), refuse_bad);
    project.run(&[]).exits(3).says("the group is held back, as 1 of its records failed");
    assert_eq!(states(&project, "sum"), json!(["cascade_skipped", "processed"]));

    project.workflow(&format!("{SUMMARY}    max_failed: 50%"));
    project.run(&[]).exits(3).says("the group may lack records that failed");
    assert_eq!(project.column("sum", "/content/sum/v"), json!(["Sum 1 p", "Sum 1 q"]));

    mock.take();
    mock.script(echo);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(take_prompts(&mock), ["A bad", "Sum 2 p"]);
}

#[test]
fn a_record_that_fails_before_it_has_a_key_holds_back_every_group_until_it_is_dismissed() {
    let (project, _mock) =
        setup(&SUMMARY.replace("[source.theme]", "[a.v]"), rows("p:1 p:bad q:2"), refuse_bad);
    project.run(&[]).exits(3);
    assert_eq!(states(&project, "sum"), json!(["cascade_skipped", "cascade_skipped"]));
    dismiss_second_record(&project, "a");
    project.run(&[]).exits(0);
    assert_eq!(states(&project, "sum"), json!(["processed", "processed"]));
}

#[test]
fn a_group_is_not_current_while_any_record_above_is_unsettled() {
    let (project, mock) = setup(SUMMARY, rows("p:1 q:2"), echo);
    project.run(&["--select", "a", "--record-limit", "1"]);
    project.run(&[]).exits(0);
    project.workflow(&SUMMARY.replace("'A ", "'Edited "));
    assert_eq!(states(&project, "sum"), json!(["outdated", "outdated"]));
    mock.take();
    project.run(&["--record-limit", "1"]).exits(0);
    assert_eq!(take_prompts(&mock), ["Edited 1"]);
    assert_eq!(states(&project, "sum"), json!(["outdated", "outdated"]));
}

#[test]
fn an_action_whose_groups_are_not_known_yet_is_waiting() {
    let (project, mock) = setup(SUMMARY, rows("p:1"), echo);
    mock.script(|_| crate::support::Reply::error(429, "insufficient_quota"));
    project.run(&[]);
    assert_eq!(counts(&project, "sum")["pending"], 1);
}

#[test]
fn pruning_keeps_present_groups_and_a_renamed_action_keeps_its_answers() {
    let (project, mock) = setup(SUMMARY, rows("p:1 q:2"), echo);
    project.run(&[]).exits(0);
    project.rows(rows("p:1")).run(&[]).exits(0);
    project
        .agac(&["clean", "-a", "flow", "--prune", "-f"])
        .says("2 rows, 2 results and 2 model calls");
    mock.take();
    project.workflow(&SUMMARY.replace("name: sum", "name: other")).run(&[]).exits(0);
    assert_eq!((mock.take().len(), project.records("other").len()), (0, 1));
}

#[test]
fn a_group_whose_records_all_failed_holds_back_the_groups_below() {
    let report = "  - {name: report, group_by: all, prompt: R, schema: {v: string!}, context_scope: {observe: [sum.v]}}";
    let (project, _mock) = setup(&format!("{SUMMARY}{report}"), rows("p:1 q:bad"), refuse_bad);
    project.run(&[]).exits(3);
    assert_eq!(states(&project, "sum"), json!(["processed", "cascade_skipped"]));
    assert_eq!(states(&project, "report"), json!(["cascade_skipped"]));

    project.workflow(&format!("{SUMMARY}    max_failed: 1\n{report}")).run(&[]).exits(3);
    assert_eq!(project.column("sum", "/content/group/key"), json!(["p"]));
    assert_eq!(states(&project, "report"), json!(["processed"]));
}

#[test]
fn a_guard_on_the_count_does_not_hide_a_failed_member() {
    let workflow = format!("{SUMMARY}    guard: group.count > 1");
    let (project, _mock) = setup(&workflow, rows("p:1 p:bad"), refuse_bad);
    project.run(&[]).exits(3);
    assert_eq!(states(&project, "sum"), json!(["cascade_skipped"]));
}
