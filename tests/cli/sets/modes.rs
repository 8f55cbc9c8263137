//! Tests that the operators on sets give the same records in every way of running a workflow.

use serde_json::{Value, json};

use super::setup;
use crate::running::echo;
use crate::support::Project;

pub(crate) const ALL_OPERATORS: &str = "
actions:
  - {name: a, prompt: 'A {{ source.n }}', schema: {v: string!}}
  - {unnest: tag, of: source.tags, dependencies: [a]}
  - {dedupe: unique, on: [tag.value, source.half]}
  - {take: first, of: unique, count: 14}
  - name: sum
    dependencies: [first]
    group_by: [source.half]
    fold: {max_tokens: 60}
    prompt: 'Sum {{ group.count }}'
    schema: {v: string!}
    context_scope: {observe: [a.v, tag.value]}
  - {name: last, dependencies: [sum], prompt: 'Last {{ group.key }} {{ sum.v }}', schema: {v: string!}}
";

pub(crate) fn tagged_rows() -> Value {
    (0..40).map(|n| json!({"n": n, "half": n % 2, "tags": [n, "common"]})).collect()
}

fn contents(project: &Project, run: &str) -> Value {
    project.agac(&["records", "-w", run, "--field", "content"]).exits(0).json()
}

#[test]
fn every_execution_mode_and_a_stepped_run_give_the_same_records() {
    let (project, _mock) = setup(ALL_OPERATORS, tagged_rows(), echo);
    project.run(&[]).exits(0);
    assert_eq!(project.column("last", "/content/last/v"), json!(["Last 0 Sum 7", "Last 1 Sum 7"]));
    let expected = contents(&project, "flow");
    for mode in ["parallel", "sequential"] {
        let (other, _mock) = setup(ALL_OPERATORS, tagged_rows(), echo);
        other.run(&["--execution-mode", mode]).exits(0);
        assert_eq!(contents(&other, "flow"), expected, "{mode}");
    }
    let id = project.agac(&["start", "flow"]).exits(0).stdout;
    for _ in 0..6 {
        project.agac(&["next"]).exits(0);
    }
    assert_eq!(project.agac(&["next", "--json"]).exits(0).json()["completed"], true);
    let last =
        |run| project.agac(&["records", "-w", run, "-a", "last", "--field", "content"]).json();
    assert_eq!(last(id.trim()), last("flow"));
}

#[test]
fn a_budget_stops_a_run_that_a_later_one_finishes() {
    let (project, mock) = setup(ALL_OPERATORS, tagged_rows(), echo);
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    project.write(
        "agent_actions.yml",
        settings + "\nprices: {test-model: {input: 1000, output: 1000}}",
    );
    let mut runs = 1;
    while project.run(&["--budget", "0.8"]).code != 0 {
        runs += 1;
        assert!(runs < 20);
    }
    let (whole, whole_mock) = setup(ALL_OPERATORS, tagged_rows(), echo);
    whole.run(&[]).exits(0);
    assert!(runs > 1);
    assert_eq!(mock.take().len(), whole_mock.take().len());
    assert_eq!(contents(&project, "flow"), contents(&whole, "flow"));
}

#[test]
fn batches_and_the_sandbox_run_them_too() {
    let batched = "defaults: {model_vendor: agac-provider, run_mode: batch}";
    let project = Project::new(&format!("{batched}{}", ALL_OPERATORS.replace("60", "90")));
    project.rows(tagged_rows());
    project.run(&["--wait", "--poll", "0.01"]).exits(0);
    assert_eq!(project.column("last", "/content/group/count"), json!([7, 7]));
    project.run(&["--sandbox"]).exits(0);
    let fake =
        ["records", "-w", "flow", "--sandbox", "-a", "last", "--field", "content.group.count"];
    assert_eq!(project.agac(&fake).exits(0).json(), json!([7, 7]));
}

#[test]
fn another_workflow_can_read_the_groups() {
    let (project, _mock) = setup(ALL_OPERATORS, tagged_rows(), echo);
    let reader = "name: reader
upstream: [{workflow: flow, actions: [last]}]
actions: [{name: read, dependencies: [last], prompt: 'Read {{ last.v }}', schema: {v: string!}}]";
    project.write("agent_workflow/reader/agent_config/reader.yml", reader);
    project.agac(&["run", "-a", "reader", "--upstream"]).exits(0);
    let values = ["records", "-w", "reader", "-a", "read", "--field", "content.read.v"];
    assert_eq!(project.agac(&values).json(), json!(["Read Last 0 Sum 7", "Read Last 1 Sum 7"]));
}
