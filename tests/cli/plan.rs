//! Tests `agac plan`, which predicts the calls and the cost of the next run.

use serde_json::{Value, json};

use crate::running::{DIAMOND, echo, finished_run, numbered};
use crate::support::{Mock, Project};

fn plan(project: &Project, extra: &[&str]) -> Value {
    project.agac(&[&["plan", "-a", "flow", "--json"], extra].concat()).exits(0).json()
}

/// Returns the value at a JSON pointer for every action in the plan.
fn action_values(plan: &Value, pointer: &str) -> Value {
    let actions = plan["actions"].as_array().unwrap().iter();
    actions.map(|action| action.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn plan_needs_no_key_and_writes_nothing_before_the_first_run() {
    let mock = Mock::new(echo);
    let project = Project::new(DIAMOND).served_by(&mock).env("OPENAI_API_KEY", "");
    let plan = plan(project.rows(numbered(3)), &[]);
    assert_eq!(plan["total"]["calls"], 12);
    assert_eq!(plan["total"]["cost"], Value::Null);
    assert_eq!(action_values(&plan, "/why/new"), json!([3, 0, 0, 0]));
    assert_eq!(action_values(&plan, "/basis")[0], "a guess");
    assert!(mock.take().is_empty());
    assert!(!project.io("store").exists() && !project.io("target").exists());
}

#[test]
fn plan_does_not_estimate_a_real_model_from_earlier_fake_answers() {
    let workflow =
        |vendor: &str| format!("actions: [{{name: a, model_vendor: {vendor}, prompt: Hi}}]");
    let project = Project::new(&workflow("agac-provider"));
    project.rows(numbered(2)).run(&[]).exits(0);
    let plan = plan(project.workflow(&workflow("openai")), &[]);
    assert_eq!(plan["actions"][0]["basis"], "a guess");
    assert!(plan["total"]["output_tokens"].as_u64().unwrap() > 0, "{plan}");
}

#[test]
fn plan_predicts_the_calls_of_new_rows_edits_and_reverts() {
    let (project, mock) = finished_run(DIAMOND, 3);
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    project.write("agent_actions.yml", settings + "prices: {test-model: {input: 2, output: 10}}");
    let edited = DIAMOND.replace("\"B ", "\"Edited ");
    let runs: [(&str, usize, &[&str], Value); 6] = [
        (DIAMOND, 3, &[], json!([0, 0, 0, 0])),
        (DIAMOND, 5, &[], json!([2, 2, 2, 2])),
        (&edited, 5, &[], json!([0, 5, 0, 5])),
        (DIAMOND, 5, &[], json!([0, 0, 0, 0])),
        (DIAMOND, 5, &["--rerun", "c"], json!([0, 0, 5, 5])),
        (DIAMOND, 5, &["--fresh", "--select", "d"], json!([5])),
    ];
    for (workflow, rows, extra, calls) in runs {
        let plan = plan(project.workflow(workflow).rows(numbered(rows)), extra);
        assert_eq!(action_values(&plan, "/calls"), calls);
        assert!(mock.take().is_empty());
        project.run(extra).exits(0);
        assert_eq!(plan["total"]["calls"], mock.take().len());
    }

    project.workflow(&DIAMOND.replace("\"C ", "\"Changed ")).rows(numbered(6));
    let plan = plan(&project, &[]);
    // The mock's calls take 100 tokens in and 20 out.
    assert_eq!(plan["actions"][3]["input_tokens"], 600);
    assert_eq!(plan["actions"][3]["cost"], 0.0024);
    insta::assert_snapshot!(project.agac(&["plan", "-a", "flow"]).stdout);
}

#[test]
fn plan_runs_none_of_the_projects_tools() {
    let project = Project::new(
        "actions:
  - {name: t, kind: tool, impl: t, schema: {v: string}, context_scope: {observe: [source.id]}}
  - {name: a, guard: 'udf:t', prompt: 'A {{ source.id }}', schema: {v: string!}}",
    );
    let source =
        "from agent_actions import udf_tool\nopen('ran', 'w')\n@udf_tool\ndef t(data): ...";
    let plan = plan(project.write("tools/t.py", source).rows(numbered(2)), &[]);
    assert_eq!(action_values(&plan, "/to_run"), json!([2, 2]));
    assert_eq!(action_values(&plan, "/calls"), json!([0, 2]));
    assert!(!project.root().join("ran").exists());
}
