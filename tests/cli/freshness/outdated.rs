//! Tests what makes a result outdated, and what `status`, `records` and the gate `expect report
//! --fail-under` then show.

use serde_json::json;

use super::{TOTAL, TOTAL_TOOL, answer_new, answer_only, counts, states, values};
use crate::running::{DIAMOND, SINGLE, echo, finished_run, numbered, take_prompts};
use crate::support::{Mock, Project, files};

const ONE_AT_A_TIME: &[&str] = &["--concurrency-limit", "1"];

#[test]
fn an_edit_outdates_the_action_and_all_below_it_before_any_run() {
    let (project, _mock) = finished_run(DIAMOND, 2);
    project.workflow(&DIAMOND.replace("\"B ", "\"Edited "));
    assert_eq!(["a", "b", "c", "d"].map(|name| counts(&project, name)[0]), [2, 0, 2, 0]);
    assert_eq!(states(&project, "d"), json!(["outdated", "outdated"]));
    project.agac(&["status", "-a", "flow"]).says("b, 2 outdated results: the action");
    let table = project.agac(&["records", "-w", "flow", "-a", "b", "-f", "csv"]).exits(0);
    assert_eq!(table.stdout.matches(",outdated,").count(), 2);
    let bare = project.agac(&["records", "-w", "flow", "-a", "b", "--field", "content.b.v"]);
    assert_eq!(bare.says("are left out").json(), json!([]));

    project.workflow(DIAMOND);
    assert_eq!(counts(&project, "d"), [2, 0, 0]);
    project.workflow("actions: [");
    project.agac(&["records", "-w", "flow"]).exits(0).says("may be outdated");
}

#[test]
fn listing_the_fields_that_a_prompt_already_reads_is_an_edit() {
    let (project, mock) = finished_run(SINGLE, 1);
    project
        .workflow(&SINGLE.replace("name: a,", "name: a, context_scope: {observe: [source.id]},"));
    assert_eq!(states(&project, "a"), json!(["outdated"]));
    project.run(&[]).exits(0);
    assert!(mock.take()[0].has(r#"{"source": {"id": "r1"}}"#));
}

#[test]
fn a_reply_that_only_a_lenient_setting_kept_is_outdated_without_it() {
    let rule = "{type: accepted_values, field: v, params: {values: [good]}}";
    let block = format!("name: a, expect: {{on_exhausted: return_last, expectations: [{rule}]}},");
    let lenient = SINGLE.replace("name: a,", &block);
    let (project, _mock) = finished_run(&lenient, 1);
    project.workflow(&lenient.replace("on_exhausted: return_last, ", ""));
    assert_eq!(states(&project, "a"), json!(["outdated"]));
}

#[test]
fn a_run_that_stops_half_way_counts_only_its_new_answers() {
    let (project, mock) = finished_run(SINGLE, 3);
    mock.script(answer_only("r1"));
    project.workflow(&SINGLE.replace("'A ", "'New ")).run(ONE_AT_A_TIME).exits(5);
    assert_eq!(counts(&project, "a"), [1, 0, 2]);
    assert_eq!(states(&project, "a"), json!(["processed", "outdated", "outdated"]));
}

#[test]
fn a_result_made_from_an_outdated_one_is_outdated() {
    let (project, _mock) = finished_run(DIAMOND, 1);
    project.workflow(&DIAMOND.replace("\"A ", "\"New ")).run(&["--select", "b"]).exits(4);
    assert_eq!(states(&project, "b"), json!(["outdated"]));
}

#[test]
fn changed_seed_data_and_state_outdate_their_readers() {
    let mock = Mock::new(echo);
    let workflow = "
state: {tone: dry}
actions:
  - name: fixed
    prompt: '{{ seed.rules }}'
    schema: {v: string!}
    context_scope: {seed: {rules: '$file:rules.md'}}
  - name: chosen
    prompt: '{{ seed.rules }}'
    schema: {v: string!}
    context_scope: {seed: {rules: {select_by: source.id, files: {r1: '$file:1.md', r2: '$file:2.md'}}}}
  - {name: toned, prompt: '{{ state.tone }}', schema: {v: string!}}
";
    let project = Project::new(workflow).served_by(&mock);
    for name in ["rules", "1", "2"] {
        project.write(&format!("seed_data/{name}.md"), "old");
    }
    project.rows(numbered(2)).run(&[]).exits(0);
    let current = || ["fixed", "chosen", "toned"].map(|name| counts(&project, name)[0]);
    project.write("seed_data/rules.md", "new");
    assert_eq!(current(), [0, 2, 2]);
    project.write("seed_data/2.md", "second");
    assert_eq!(current(), [0, 0, 2]);
    project.workflow(&workflow.replace("dry", "warm"));
    assert_eq!(current(), [0, 0, 0]);

    mock.take();
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["new", "new", "second", "warm", "warm"]);
    assert_eq!(current(), [2, 2, 2]);
    project.run(&["--set", "tone=loud"]).exits(0);
    assert_eq!(current(), [2, 2, 2]);
}

#[test]
fn another_server_redoes_the_answers_and_switching_back_makes_no_call() {
    let (project, first) = finished_run(SINGLE, 2);
    let second = Mock::new(answer_new);
    let project = project.served_by(&second);
    assert_eq!(states(&project, "a"), json!(["outdated", "outdated"]));
    let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
    assert_eq!(plan["actions"][0]["why"]["outdated"], 2);
    project.run(&[]).exits(0).says("another server");
    assert_eq!(values(&project, "a"), json!(["new", "new"]));

    let project = project.env("OPENAI_BASE_URL", "");
    assert_eq!(counts(&project, "a"), [2, 0, 0], "a reader needs none of the job's variables");
    project.agac(&["status", "-a", "flow"]).says("a server that no variable names here");
    let project = project.served_by(&first);
    project.run(&[]).exits(0);
    assert_eq!(values(&project, "a"), json!(["A r1", "A r2"]));
    assert!(first.take().is_empty());
}

#[test]
fn automatic_approvals_hold_only_while_their_variable_is_set() {
    let review = "actions:
  - {name: check, kind: hitl, hitl: {instructions: Look}, context_scope: {observe: [source.id]}}";
    let project = Project::new(review).env("AGAC_HITL_AUTO_APPROVE", "true");
    project.rows(numbered(2)).run(&[]).exits(0);
    assert_eq!(counts(&project, "check"), [2, 0, 0]);
    let project = project.env("AGAC_HITL_AUTO_APPROVE", "");
    assert_eq!(states(&project, "check"), json!(["outdated", "outdated"]));
    project.run(&["--park-reviews"]).exits(4);
    assert_eq!(counts(&project, "check"), [0, 0, 2]);
    assert!(files(&project.io("target")).is_empty());
}

#[test]
fn a_total_is_outdated_until_a_run_has_seen_the_changed_records() {
    let mock = Mock::new(echo);
    let project = Project::new(TOTAL).served_by(&mock);
    project.write("tools/total.py", TOTAL_TOOL).rows(numbered(2)).run(&[]).exits(0);
    assert_eq!(states(&project, "total"), json!(["processed"]));
    mock.script(answer_only("r3"));
    project.rows(numbered(4)).run(ONE_AT_A_TIME).exits(5);
    assert_eq!(states(&project, "total"), json!(["outdated"]));
    mock.script(echo);
    project.run(&[]).exits(0);
    assert_eq!(states(&project, "total"), json!(["processed"]));

    mock.script(answer_new);
    project.run(&["--rerun", "a", "--where", "source.id == 'r2'", "--select", "a"]).exits(0);
    assert_eq!(states(&project, "total"), json!(["outdated"]));
    project.run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/all"), json!(["A r1, new, A r3, A r4"]));
    assert_eq!(states(&project, "total"), json!(["processed"]));
}

#[test]
fn a_gate_passes_only_on_verdicts_of_the_present_workflow() {
    let workflow = "
actions:
  - {name: a, guard: \"source.id != 'r3'\", prompt: 'A {{ source.id }}', schema: {v: string!}}
  - name: b
    dependencies: [a]
    prompt: 'B {{ a.v }}'
    schema: {v: string!}
    expect: {expectations: [{type: not_null, field: v}]}
";
    let (project, _mock) = finished_run(workflow, 3);
    let gate = |more: &[&str]| {
        project.agac(&[&["expect", "report", "-a", "flow", "--fail-under", "50"], more].concat())
    };
    gate(&[]).exits(0);
    project.run(&["--sandbox"]).exits(0);
    gate(&["--sandbox"]).exits(0);

    project.workflow(&workflow.replace("'r3'", "'r4'"));
    gate(&[]).exits(1).says("outdated");
    gate(&["--sandbox"]).exits(1).says("outdated");
    project.run(&["--record-limit", "2"]).exits(0);
    gate(&[]).exits(1).says("1 record left");
    project.run(&[]).exits(0);
    gate(&[]).exits(0);
    let mut elsewhere = project.command(&["expect", "report", "-a", "flow", "--fail-under", "50"]);
    assert!(!elsewhere.env_remove("OPENAI_BASE_URL").output().unwrap().status.success());
    project.workflow("actions: [");
    gate(&[]).exits(1).says("does not pass its checks");
}

#[test]
fn a_new_limit_outdates_a_total_and_a_new_action_is_listed() {
    let mock = Mock::new(echo);
    let project = Project::new(TOTAL).served_by(&mock);
    project.write("tools/total.py", TOTAL_TOOL).rows(numbered(3)).run(&[]).exits(0);
    let added = "  - {name: later, prompt: '{{ source.id }}', schema: {v: string!}}";
    project.workflow(&(TOTAL.replace("name: a,", "name: a, record_limit: 2,") + added));
    assert_eq!(states(&project, "total"), json!(["outdated"]));
    assert_eq!(counts(&project, "a"), [3, 0, 0]);
    project.agac(&["status", "-a", "flow"]).says("later has been added, and has not run");
    project.workflow(&format!("defaults: {{chunk_size: 50}}{TOTAL}"));
    assert_eq!(counts(&project, "a"), [0, 0, 3]);
}
