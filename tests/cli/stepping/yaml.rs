//! Tests state, run-level actions (`granularity: run`, which run once for all records) and stepping
//! in YAML workflows.

use insta::assert_snapshot;
use serde_json::json;

use super::{next, start, task_statuses};
use crate::running::{echo, numbered, take_prompts};
use crate::support::{Mock, Project, Reply};

const FLOW: &str = "
state: {tone: dry, way: short}
actions:
  - {name: setup, kind: tool, impl: setup, granularity: run}
  - {name: beside, prompt: '{{ state.tone }} {{ source.id }}', schema: {v: string!}}
  - {route: by_way, on: state.way, dependencies: [setup], cases: {long: [long]}, default: [short]}
  - {name: long, prompt: 'long {{ state.tone }} {{ source.id }}', schema: {v: string!}}
  - {name: short, prompt: 'short {{ state.tone }} {{ source.id }}', schema: {v: string!}}
  - {join: done, of: [long, short]}
  - {name: notify, kind: tool, impl: notify, granularity: run, dependencies: [done], guard: state.tone != 'mute'}
";

const TOOLS: &str = "
from agent_actions import udf_tool
@udf_tool
def setup(state): return {'tone': state['tone'] + '!'}
@udf_tool
def notify(state): open('mails', 'a').write('x')
";

fn project(mock: &Mock) -> Project {
    let project = Project::new(FLOW).served_by(mock);
    project.write("tools/t.py", TOOLS).rows(numbered(2));
    project
}

#[test]
fn run_executes_a_workflow_with_state_and_redoes_only_what_changed() {
    let mock = Mock::new(echo);
    let project = project(&mock);
    let mails = || std::fs::read_to_string(project.root().join("mails")).unwrap().len();
    assert!(!project.agac(&["validate", "--strict"]).exits(0).stdout.contains("warning"));
    project.run(&[]).exits(0);
    assert_eq!(project.column("beside", "/content/beside/v"), json!(["dry r1", "dry r2"]));
    assert_eq!(
        project.column("notify", "/content/done/v"),
        json!(["short dry! r1", "short dry! r2"])
    );
    assert!(std::fs::read_to_string(project.io("target/state.json")).unwrap().contains("dry!"));
    project.run(&[]).exits(0);
    assert_eq!((mock.take().len(), mails()), (4, 1));

    project.rows(numbered(3)).run(&[]).exits(0);
    assert_eq!((mock.take().len(), mails()), (2, 2));
    project.run(&["--set", "way=long"]).exits(0);
    assert_eq!(project.column("notify", "/content/done/v")[2], "long dry! r3");
    assert_eq!((mock.take().len(), project.records("short").len()), (3, 0));
    project.run(&[]).exits(0);
    project.run(&["--rerun", "notify"]).exits(0);
    assert_eq!((mock.take().len(), mails()), (0, 5));

    project.write("tools/t.py", TOOLS.replace("state['tone'] +", "state['gone'] +"));
    project.run(&[]).exits(1).says("`setup` raised KeyError");
    project.write("tools/t.py", TOOLS).agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!((mock.take().len(), project.records("notify").len()), (0, 3));
}

#[test]
fn runs_share_nothing_and_the_active_one_is_the_default() {
    let mock = Mock::new(echo);
    let project = project(&mock);
    project.write("s.json", "\u{feff}{\"tone\": \"warm\", \"way\": \"x\"}\r\n");
    let first = start(&project, &["--state", "s.json", "--set", "way=long"]);
    let second = start(&project, &[]);
    assert_eq!(
        next(&project, &["-r", &first], 0)["state"],
        json!({"tone": "warm!", "way": "long"})
    );
    assert_eq!(project.agac(&["state"]).json(), json!({"tone": "dry", "way": "short"}));
    project.agac(&["cancel"]).exits(0);
    assert_eq!(next(&project, &[], 1)["error"]["code"], "run_over");
    project.agac(&["use", &first]).exits(0);
    let listed = project.agac(&["ps", "--json"]).json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(
        (&listed[0]["id"], &listed[0]["step"], &listed[0]["active"]),
        (&json!(first), &json!(2), &json!(true))
    );
    project.agac(&["ps", "-a"]).says(&second).says("cancelled");

    project.agac(&["state", "--set", "tone=mute"]).exits(0);
    let ended = next(&project, &["--until-done"], 0);
    assert!(
        task_statuses(&ended).ends_with("long:success short:skipped done:success notify:skipped"),
        "{ended}"
    );
    let records = project.agac(&["records", "-w", &first, "-a", "done"]).json();
    assert_eq!(records[0]["content"]["done"]["v"], "long mute r1");
    assert!(!project.io("store").exists());
    assert_eq!(next(&project, &["-r", "../../x@00000000"], 1)["error"]["code"], "run_not_found");
    assert_eq!(next(&project, &["--nonsense"], 2)["error"]["code"], "usage");
}

#[test]
fn a_retry_redoes_only_the_failed_records_and_the_rest_of_the_level_finishes() {
    let mock =
        Mock::new(|request| if request.has("bad r2") { Reply::text("no") } else { echo(request) });
    let flow = "
actions:
  - name: strict
    prompt: 'bad {{ source.id }}'
    schema: {v: string!}
    reprompt: {max_attempts: 1, on_exhausted: raise}
  - {name: lax, prompt: 'bad {{ source.id }}', schema: {v: string!}, reprompt: false}
  - {name: below, dependencies: [lax], prompt: '{{ lax.v }}', schema: {v: string!}}
";
    let project = Project::new(flow).served_by(&mock);
    project.rows(numbered(2));
    start(&project, &[]);
    assert_eq!(
        task_statuses(&next(&project, &["-e", "sequential"], 4)),
        "strict:failed lax:success"
    );
    mock.take();
    project.workflow(&flow.replace("bad", "good"));
    let ended = next(&project, &["--retry", "--until-done"], 0);
    let asked: Vec<_> = mock
        .take()
        .iter()
        .map(|request| request.text().lines().next().unwrap().to_owned())
        .collect();
    assert_eq!(asked, ["good r2", "bad r1"]);
    assert!(ended["tasks"][1]["error"].as_str().unwrap().starts_with("1 record failed"), "{ended}");
}

const LAX_FLOW: &str = "
actions:
  - {name: first, prompt: 'first {{ source.id }}', schema: {v: string!}}
  - {name: second, dependencies: [first], prompt: 'second {{ first.v }}', schema: {v: string!}}
";

/// Steps through a run to its end, in which `first` fails for one of two records.
fn run_with_a_failed_record(flow: &str) -> (Project, Mock) {
    let mock =
        Mock::new(
            |request| {
                if request.has("r2") { Reply::error(400, "invalid") } else { echo(request) }
            },
        );
    let project = Project::new(flow).served_by(&mock);
    project.rows(numbered(2)).write("tools/steps.py", TOOLS);
    start(&project, &[]);
    assert_eq!(next(&project, &["--until-done"], 0)["completed"], true);
    mock.take();
    mock.script(echo);
    (project, mock)
}

#[test]
fn a_retry_goes_back_to_the_failed_records_of_finished_tasks() {
    let (project, mock) = run_with_a_failed_record(LAX_FLOW);
    let ended = next(&project, &["--retry"], 0);
    assert_eq!(ended["completed"], true);
    assert_eq!(take_prompts(&mock), ["first r2", "second first r2"]);
    assert!(ended["tasks"].as_array().unwrap().iter().all(|task| task["error"].is_null()));
}

#[test]
fn a_retry_that_fails_again_says_so() {
    let (project, mock) = run_with_a_failed_record(LAX_FLOW);
    mock.script(|_| Reply::error(400, "invalid"));
    project.agac(&["next", "--retry"]).says("Step 1/2").says("1 record failed");
}

#[test]
fn failed_records_are_not_retried_behind_a_run_level_action() {
    let notify =
        "{name: notify, kind: tool, impl: notify, granularity: run, dependencies: [second]}";
    let (project, mock) = run_with_a_failed_record(&format!("{LAX_FLOW}  - {notify}"));
    project.agac(&["next", "--retry"]).exits(1).says("`notify` has since worked");
    assert!(mock.take().is_empty());
}

#[test]
fn a_batch_makes_the_run_wait_and_a_bad_key_pauses_it() {
    let flow = "actions: [{name: a, prompt: '{{ source.id }}', model_vendor: agac-provider, run_mode: batch},
        {name: b, dependencies: [a], prompt: '{{ source.id }}'}]";
    let mock = Mock::new(|_| Reply::error(401, "invalid_api_key"));
    let project = Project::new(flow).served_by(&mock);
    project.rows(numbered(2));
    start(&project, &[]);
    assert_eq!(next(&project, &["--until-done"], 4)["status"], "waiting");
    assert_eq!(task_statuses(&next(&project, &[], 0)), "a:success");
    project.agac(&["next"]).exits(4).says("paused_for_intervention").says("OPENAI_API_KEY");
}

#[test]
fn an_action_or_a_field_named_state_keeps_its_meaning() {
    let mock = Mock::new(echo);
    let project = Project::new(
        "
actions:
  - {name: state, prompt: '{{ source.state }}', schema: {v: string!}}
  - {route: r, on: state.v, cases: {CA: [west]}, default: filter}
  - {name: west, prompt: 'in {{ state.v }}', schema: {v: string!}}
",
    )
    .served_by(&mock);
    project.rows(json!([{"state": "CA"}, {"state": "NY"}])).run(&[]).exits(0);
    assert_eq!(project.column("west", "/content/west/v"), json!(["in CA"]));
    project.workflow("actions: [{name: a, guard: state == 'NY', prompt: '{{ source.state }}', schema: {v: string!}}]");
    project.run(&[]).exits(0);
    assert_eq!(project.column("a", "/content/a/v"), json!(["NY"]));
}

#[test]
fn invalid_run_level_actions_are_refused_and_show_draws_the_graph() {
    let invalid = Project::new(
        "
defaults: {context_scope: {observe: [source.id]}}
actions:
  - {name: a, prompt: Go, schema: {v: string!}}
  - {name: fine, granularity: run, prompt: Go}
  - {name: b, granularity: run, dependencies: [a], prompt: '{{ source.text }}'}
  - {route: r, on: a.v, dependencies: [b], cases: {x: [fine]}, default: filter}
",
    );
    let project = project(&Mock::new(echo));
    let drawn = ["text", "mermaid", "dot"]
        .map(|format| project.agac(&["show", "flow", "--format", format]).stdout);
    assert_snapshot!(invalid.agac(&["validate"]).exits(1).stderr + &drawn.concat());
}
