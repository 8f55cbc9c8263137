//! Tests `run --sandbox`, which runs a workflow on fake answers apart from its real results, and
//! `agac sandbox check`.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, files};

const WORKFLOW: &str = "
defaults: {context_scope: {observe: [source.text]}, api_key: A_KEY_THAT_IS_NOT_SET}
actions:
  - name: rate
    prompt: Rate it
    run_mode: batch
    retry: {max_attempts: 3}
    schema: {fields: [{id: stars, type: integer, minimum: 1, maximum: 5}, {id: why, type: string}]}
    expect:
      repair: auto
      expectations:
        - {type: word_count_between, field: why, params: {min: 6}}
        - {type: llm_judge, field: why, severity: warn, params: {rule: It is polite}}
  - name: reply
    dependencies: [rate]
    guard: rate.stars <= 2
    prompt: 'Apologise for {{ rate.stars }} stars'
    schema: {note: string!}
    context_scope: {observe: [rate.stars]}
  - {name: count, kind: tool, impl: count, schema: {letters: integer!}}
  - {name: post, kind: tool, impl: post, dependencies: [reply], schema: {ticket: string!}}
";

/// A `sandbox.yml` that pins the fake answers and stubs the tool `post`.
const SCENARIO: &str = "
actions:
  rate: {pin: {stars: 5}}
  post: {stub: true, pin: {ticket: T-1}}
records:
  - {match: {source.id: 1}, actions: {rate: {pin: {stars: 1}}}}
";

fn project(rows: usize) -> Project {
    let project = Project::new(WORKFLOW);
    let tool = |body: &str| format!("from agent_actions import udf_tool\n@udf_tool\n{body}");
    project
        .write("tools/count.py", tool("def count(d): return {'letters': len(d['source']['text'])}"))
        .write("tools/post.py", "import absent\n".to_owned() + &tool("def post(d): ..."))
        .write("sandbox.yml", SCENARIO)
        .rows(
            (0..rows).map(|id| json!({"id": id, "text": "x".repeat(id), "card": "4111"})).collect(),
        );
    project
}

fn sandbox_records(project: &Project, action: &str) -> serde_json::Value {
    project.agac(&["records", "-w", "flow", "-a", action, "--sandbox"]).exits(0).says("FAKE").json()
}

#[test]
fn a_sandbox_run_needs_no_key_runs_the_tools_and_has_its_own_store() {
    let project = project(3);
    project.run(&["--sandbox"]).exits(0).says("FAKE answers").says("-a post --sandbox");
    assert_eq!(sandbox_records(&project, "count")[2]["content"]["count"]["letters"], 2);
    let posted = sandbox_records(&project, "post");
    assert_eq!(posted.as_array().unwrap().len(), 1);
    assert_eq!(posted[0]["content"]["post"]["ticket"], "T-1");
    assert_eq!(posted[0]["metadata"]["fake"], true);
    for real in ["store", "target", "logs"] {
        assert!(!project.io(real).exists() && project.io("sandbox").join(real).exists());
    }
    project.agac(&["records", "-w", "flow", "-a", "post"]).exits(1).says("nothing is stored");
    project.run(&["--sandbox"]).exits(0).says("no new model answers");

    project.write("sandbox.yml", SCENARIO.replace("source.id: 1", "source.id: 2"));
    project.run(&["--sandbox"]).exits(0);
    assert_eq!(sandbox_records(&project, "post")[0]["content"]["source"]["id"], 2);
    project.agac(&["clean", "-a", "flow", "--sandbox", "--all", "--force"]).exits(0);
    assert!(project.io("staging/in.json").exists() && !project.io("sandbox/target").exists());
}

#[test]
fn chaos_is_the_same_at_any_concurrency_and_loses_no_record() {
    let run = |limit| {
        let project = project(60);
        let args = ["--sandbox", "--scenario", "chaos", "--concurrency-limit", limit];
        let stderr = project.run(&args).exits(0).stderr;
        let acted = stderr.lines().find(|line| line.starts_with("Sandbox scenario")).unwrap();
        assert!(!acted.contains(" 0 "), "{acted}");
        (acted.to_owned(), files(&project.io("sandbox/target/rate")))
    };
    let serial = run("1");
    assert_eq!(serial.1.len(), 60);
    assert_eq!(serial, run("30"));
}

#[test]
fn a_temporary_injected_error_is_fixed_by_a_retry() {
    let project = project(3);
    let fault = "errors: {rate: 1, kinds: [timeout], heal_on_attempt: 9}";
    project.write("faults.yml", SCENARIO.replace("pin: {stars: 1}", fault));
    let flags = ["--sandbox", "--scenario", "faults.yml"];
    project.run(&flags).exits(3).says("agac retry -a flow --sandbox --scenario faults.yml");
    project.agac(&[&["retry", "-a", "flow"][..], &flags].concat()).exits(0);
    assert_eq!(sandbox_records(&project, "rate").as_array().unwrap().len(), 3);
}

#[test]
fn check_tests_guards_and_prompts_for_single_records() {
    let project = project(3);
    let expected = "
exit_code: 0
scenario: {errors: 0}
actions:
  reply: {status: completed, success: 1, filtered: 2}
records:
  - match: {source.id: 1}
    actions:
      reply: {prompt_contains: for 1 stars, prompt_lacks: '4111', calls: 1}
      count: {fields: {letters: 1}, holds: letters < 2}
  - {match: {source.id: 2}, actions: {reply: filtered, post: absent}}
";
    project.write("sandbox_expected.yml", expected);
    project.agac(&["sandbox", "check"]).exits(0).says("flow: passed on fake answers, 12 expect");

    project.workflow(&WORKFLOW.replace("<= 2", "<= 5").replace("Apologise for", "Thank them:"));
    let output = project.agac(&["sandbox", "check"]).exits(1);
    assert_snapshot!(output.stderr + &output.stdout);
    let report = project.agac(&["sandbox", "check", "--format", "json"]).exits(1).json();
    assert_eq!((&report["passed"], &report["fake"]), (&json!(false), &json!(true)));
}

#[test]
fn a_mistake_in_the_expectations_or_the_scenario_is_an_error() {
    let project = project(3);
    for (expected, code, says) in [
        ("actions: {repy: {success: 1}}", 2, "did you mean `reply`?"),
        ("actions: {reply: {sucess: 1}}", 2, "did you mean `success`?"),
        ("actions: {reply: {}}", 2, "nothing is expected of `reply`"),
        ("records: [{match: {source.id: 9}, actions: {rate: success}}]", 1, "no record matches"),
    ] {
        project.write("sandbox_expected.flow.yml", expected);
        project.agac(&["sandbox", "check"]).exits(code).says(says);
    }
    for (scenario, says) in [
        ("actions: {rate: {pin: {star: 1}}}", "did you mean `stars`?"),
        ("actions: {count: {pin: {letters: 1}}}", "is a tool that really runs"),
        ("input: nowhere.csv", "there is no file or folder nowhere.csv"),
    ] {
        project.write("sandbox.yml", scenario).run(&["--sandbox"]).exits(1).says(says);
    }
}

#[test]
fn a_scenario_may_bring_its_own_rows_and_whole_replies() {
    let project =
        Project::new("actions: [{name: a, prompt: '{{ source.t }}', schema: {n: integer!}}]");
    project.write("sandbox.yml", "input: [{t: hi}]\nactions: {a: {replies: [not json, {n: 7}]}}");
    project.run(&["--sandbox"]).exits(0).says("2 model calls");
    assert_eq!(
        sandbox_records(&project, "a")[0]["content"],
        json!({"source": {"t": "hi"}, "a": {"n": 7}})
    );
}
