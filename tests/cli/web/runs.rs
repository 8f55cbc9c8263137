//! Tests the web routes that watch and control runs, and read their records.

use std::time::Duration;

use serde_json::{Value, json};

use super::Ui;
use crate::running::{echo, numbered};
use crate::support::{Mock, Project, Reply};

const FLOW: &str = "
actions:
  - {name: a, prompt: 'One {{ source.id }}', schema: {v: string!}}
  - {name: b, dependencies: [a], guard: source.id != 'r2', prompt: 'Two {{ a.v }}', schema: {v: string!}}
";

#[test]
fn records_are_searched_filtered_paged_traced_and_compared() {
    let mock = Mock::new(|request| {
        if request.text() == "One r7" { Reply::error(400, "bad") } else { echo(request) }
    });
    let project = Project::new(FLOW).served_by(&mock);
    let mut rows = numbered(60);
    rows[4] = serde_json::from_str(r#"{"id": "Größe \"XL\"", "n": 12345678901234567890}"#).unwrap();
    let ui = Ui::start(project.rows(rows));
    assert_eq!(ui.get("/api/workflows")[0]["actions"][1]["detail"]["flows"], json!({"a": ["a.v"]}));
    let run = ui.run_command("flow", "run");
    assert_eq!(
        (&run["job"]["exit_code"], &run["actions"][0]["causes"][0]["count"]),
        (&json!(3), &json!(1))
    );
    let charted =
        run["chart"]["bins"].as_array().unwrap().iter().map(|bin| bin["calls"].as_u64().unwrap());
    assert_eq!((charted.sum::<u64>(), &run["history"][0]["bill"]["errors"]), (59 + 58, &json!(1)));

    let page = |filter: &str| ui.get(&format!("/api/run/records?run=flow&action={filter}"));
    let cause = format!("a&cause={}", run["actions"][0]["causes"][0]["id"].as_str().unwrap());
    let filters =
        ["a", "a&outcome=failures", &cause, "b&outcome=filtered", "b&q=TWO+r5", "a&q=none"];
    assert_eq!(
        filters.map(|filter| page(filter)["total"].clone()),
        [60, 1, 1, 1, 10, 0].map(Value::from)
    );
    assert_eq!(page("a&offset=50")["rows"][9]["source"]["cells"], json!([["id", "r60"]]));
    let found = page("b&q=GR%C3%96%C3%9Fe+%22xl%22")["rows"][0].take();
    assert_eq!(
        page(&format!("b&q={}", &found["id"].as_str().unwrap()[..8]))["rows"],
        json!([found])
    );
    let lineage =
        ui.get(&format!("/api/run/lineage?run=flow&row={}", found["row"].as_str().unwrap()));
    assert_eq!(lineage["source"]["n"], "12345678901234567890");
    assert_eq!(lineage["steps"][1]["calls"][0]["compiled_prompt"], "Two One Größe \"XL\"");

    project.workflow(&FLOW.replace("Two", "Zwei")).run(&[]).exits(3);
    let changes = ui.get("/api/run/changes?run=flow&offset=50");
    assert_eq!((&changes["total"], changes["rows"].as_array().unwrap().len()), (&json!(58), 8));
    ui.wait_for_json("/api/run/records?run=flow&action=b&q=zwei", |page| page["total"] == 58);
}

#[test]
fn a_run_from_a_terminal_is_watched_and_cancelled() {
    let mock = Mock::new(|request| echo(request).after(Duration::from_millis(50)));
    let project = Project::new(FLOW).served_by(&mock);
    let ui = Ui::start(project.rows(numbered(2000)));
    let mut run = project.spawn(&["run", "-a", "flow"]);
    ui.wait_for_json("/api/run?run=flow", |state| state["actions"][0]["status"] == "running");
    ui.post("/api/run/command?run=flow", json!({"command": "run"}), 409);
    ui.post("/api/run/cancel?run=flow", json!({}), 200);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(ui.get("/api/runs")[0]["status"], "interrupted");
}

#[test]
fn a_stepped_run_is_started_retried_and_reads_an_edited_env_file() {
    let mock = Mock::new(|request| {
        if request.headers["authorization"] == "Bearer right" {
            echo(request)
        } else {
            Reply::error(401, "invalid_api_key")
        }
    });
    let project = Project::new(&format!("defaults: {{api_key: MY_KEY}}{FLOW}")).served_by(&mock);
    let ui = Ui::start(project.rows(numbered(3)).write(".env", "MY_KEY=wrong"));
    let started = ui.post("/api/run/command?run=flow", json!({"command": "start"}), 200);
    let id = started["run"].as_str().unwrap();
    assert_eq!(ui.run_command(id, "step")["stepping"]["status"], "paused_for_intervention");
    project.write(".env", "MY_KEY=right");
    assert_eq!(ui.run_command(id, "retry")["stepping"]["step"], 2);
    ui.post(&format!("/api/run/cancel?run={id}"), json!({"for_good": true}), 200);
    assert_eq!(ui.get("/api/runs")[0]["status"], "cancelled");
}

#[test]
fn a_run_level_tool_and_a_typescript_node_say_where_their_code_is() {
    let project =
        Project::new("actions: [{name: setup, kind: tool, impl: setup, granularity: run}]");
    let tool = "from agent_actions import udf_tool\n@udf_tool\ndef setup(state): return {}\n";
    let builder = "import { node, workflow } from 'agac/api';\n\
        export default workflow('steps', { state: {} }).add('first', node(() => ({}))).build();";
    project.write("tools/steps.py", tool).write(".agac/workflows/steps/index.ts", builder);
    let workflows = Ui::start(&project).get("/api/workflows").to_string();
    for fact in ["setup in tools/steps.py", "first in .agac/workflows/steps/index.ts"] {
        assert!(workflows.contains(fact), "{workflows}");
    }
}

#[test]
fn a_broken_workflow_is_shown_with_its_diagnostics_and_no_secret() {
    let key = "    \n  - {name: c, prompt: Go, top_p: 7, api_key: sk-4fJ9x2Lq8Zr1Tb7Vn3Kd}";
    let project = Project::new(&(FLOW.replace("a.v", "a.w") + key));
    let workflow = Ui::start(&project).get("/api/workflows")[0].take();
    let index = workflow["actions"][2]["findings"][0].as_u64().unwrap() as usize;
    assert_eq!(workflow["findings"][index]["message"], "`a` has no field `w`");
    assert!(workflow["valid"] == false && !workflow.to_string().contains("4fJ9x2"));
}
