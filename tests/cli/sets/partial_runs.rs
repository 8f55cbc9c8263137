//! Tests the operators on sets in runs that a flag narrows or renews, such as `--record-limit`,
//! `--select`, `--rerun` and `--fresh`.

use serde_json::{Value, json};

use super::{planned, setup, texts};
use crate::running::{echo, take_prompts};
use crate::support::{Reply, files};
use crate::tools::HEAD;

const ASK: &str = "{name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}";

fn keyed(texts: &str) -> Value {
    texts.split(' ').enumerate().map(|(id, text)| json!({"id": id, "text": text})).collect()
}

#[test]
fn an_edit_within_a_limit_changes_what_is_kept_beyond_it() {
    let cases = [
        ("{take: kept, count: 2, order_by: source.text desc}", "z b c d", json!(["z", "d"])),
        ("{dedupe: kept, on: source.text}", "d b c d", json!(["d", "b", "c"])),
    ];
    for (entry, edited, expected) in cases {
        let workflow = format!("defaults: {{data_source: {{key: id}}}}\nactions: [{entry}]");
        let (project, _mock) = setup(&workflow, keyed("a b c d"), echo);
        project.run(&[]).exits(0);
        project.rows(keyed(edited)).run(&["--record-limit", "1"]).exits(0);
        assert_eq!(project.column("kept", "/content/source/text"), expected, "{entry}");
    }
}

#[test]
fn groups_can_be_redone_by_a_condition_or_up_to_a_limit() {
    let workflow = "actions: [{name: g, group_by: source.text, prompt: 'G {{ group.key }}', schema: {v: string!}}]";
    let (project, mock) = setup(workflow, texts("x y z"), echo);
    project.run(&[]).exits(0).says("is shown nothing of its group's members");
    mock.take();
    project.run(&["--rerun", "g", "--where", "group.key == 'y'"]).exits(0);
    assert_eq!(take_prompts(&mock), ["G y"]);
    project.run(&["--rerun", "g", "--record-limit", "2"]).exits(0);
    assert_eq!(take_prompts(&mock), ["G x", "G y"]);
}

#[test]
fn a_selected_action_above_a_take_works_on_the_rows_that_were_last_needed() {
    let workflow = |prompt: &str| {
        format!(
            "actions:
  - {}
  - {{name: b, dependencies: [a], prompt: 'B {{{{ a.v }}}}', schema: {{v: string!}}}}
  - {{take: final, of: b, count: 7}}",
            ASK.replace("'A", prompt)
        )
    };
    let (project, mock) = setup(&workflow("'A"), texts("1 2 3 4 5 6 7 8 9"), echo);
    project.run(&["--select", "a"]).exits(0);
    assert_eq!(mock.take().len(), 9);
    project.run(&[]).exits(0);
    mock.take();
    project.workflow(&workflow("'Edited"));
    for calls in [7, 0] {
        project.run(&["--select", "a"]).exits(0);
        assert_eq!(mock.take().len(), calls);
    }
}

#[test]
fn a_row_that_a_fresh_run_did_not_need_gets_a_new_answer_later() {
    let workflow = |count| format!("actions: [{ASK}, {{take: final, of: a, count: {count}}}]");
    let (project, mock) = setup(&workflow(4), texts("1 2 3 4 5"), echo);
    assert_eq!(planned(&project, "a")["calls"], 4);
    project.run(&[]).exits(0);
    project.workflow(&workflow(2)).run(&["--fresh"]).exits(0);
    mock.take();
    project.workflow(&workflow(4)).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A 3", "A 4"]);
}

#[test]
fn plan_counts_a_call_between_a_dedupe_and_a_take_once() {
    let ask = ASK.replace("name: a", "name: a, dependencies: [unique]");
    let workflow = format!(
        "actions: [{{dedupe: unique, on: source.text}}, {ask}, {{take: final, of: a, count: 3}}]"
    );
    let (project, _mock) = setup(&workflow, texts("1 2 3 4 5"), echo);
    project.run(&[]).exits(0);
    project.workflow(&workflow.replace("'A", "'Edited"));
    assert_eq!(planned(&project, "a")["calls"], 3);
}

#[test]
fn an_operator_waits_for_the_items_that_a_limit_leaves_out() {
    let group = "{name: last, dependencies: [a], group_by: all, prompt: G, schema: {v: string!}}";
    for last in [group, "{take: last, of: a, count: 2}"] {
        let workflow = format!(
            "defaults: {{data_source: {{key: id}}}}
actions:
  - {{unnest: tag, of: source.tags}}
  - {{name: a, dependencies: [tag], prompt: 'A {{{{ tag.value }}}}', schema: {{v: string!}}}}
  - {last}"
        );
        let rows = |tags| json!([{"id": 1, "tags": tags}, {"id": 2, "tags": ["b"]}]);
        let (project, _mock) = setup(&workflow, rows(json!(["a"])), echo);
        project.run(&[]).exits(0);
        project
            .rows(rows(json!(["x", "y", "z"])))
            .run(&["--record-limit", "1"])
            .says("`last` waits for");
        assert!(
            project.records("last").iter().all(|record| record["_state"] == "outdated"),
            "{last}"
        );
        project.run(&[]).exits(0);
        assert_eq!(project.records("last")[0]["_state"], "processed");
    }
}

#[test]
fn a_trial_reports_no_shortfall() {
    let (project, _mock) = setup("actions: [{take: final, count: 3}]", texts("1 2 3 4"), echo);
    assert!(!project.run(&["--record-limit", "2"]).exits(0).stderr.contains("has only"));
}

#[test]
fn a_total_leaves_target_when_a_run_ends_before_redoing_it() {
    let tool = "{name: total, kind: tool, impl: total, granularity: file, dependencies: [a], schema: {n: integer}}";
    let group = "{name: total, dependencies: [a], group_by: all, prompt: G, schema: {v: string!},
        context_scope: {observe: [a.v]}}";
    for (total, format) in [(tool, "records"), (tool, "jsonl"), (group, "records"), (group, "json")]
    {
        let workflow = format!("defaults: {{output_format: {format}}}\nactions: [{ASK}, {total}]");
        let (project, mock) = setup(&workflow, texts("x y z"), echo);
        project.write(
            "tools/t.py",
            format!("{HEAD}@udf_tool\ndef total(items):\n    return [{{'n': len(items)}}]"),
        );
        project.run(&[]).exits(0);
        project.rows(texts("x y w")).run(&["--select", "a"]).exits(0);
        assert!(!project.io("target/total").exists(), "{total} {format}");
        project.run(&[]).exits(0);
        assert_eq!(files(&project.io("target/total")).len(), 1);
        mock.script(|_| Reply::error(429, "insufficient_quota"));
        project.rows(texts("x y v")).run(&[]).says("quota");
        assert!(files(&project.io("target/total")).is_empty(), "{total} {format}");
    }
}
