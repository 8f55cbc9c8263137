//! Tests where a record goes after a review rejects it, or a loop ends without passing it. Only a
//! reader, which is an action that reads that verdict, and the actions that lead to one get such a
//! record.

use serde_json::{Value, json};

use super::processed_ids;
use crate::support::{Mock, Project, Reply};
use crate::web::Ui;

const LOOP: &str = "actions:
  - {loop: polish, include: round, max_iterations: 2, until: proof.ok, result: proof}
";
const REVIEW: &str = "actions:
  - {name: check, kind: hitl, hitl: {instructions: Look}, context_scope: {observe: [source.id]}}
";
const GUARDS: &str = "from agent_actions import udf_tool
@udf_tool
def is_any(data):
    return True
@udf_tool
def is_rejected(data):
    return data['check']['hitl_status'] == 'rejected'
@udf_tool
def has_status(data):
    return data['polish']['out'] and data['source'].get('status', 'ok') == 'ok'
LOOP = 'polish'
def _passed(data):
    return data[LOOP].get('ok')
@udf_tool
def needs_work(data):
    return not _passed(data)
@udf_tool
def total(items):
    return [{'n': len(items)}]
";

/// Starts a model with which row 1 passes the loop, and row 2 never does.
fn model() -> Mock {
    Mock::new(|request| Reply::json(json!({"out": "text", "ok": !request.has("PROOF 2")})))
}

fn project(mock: &Mock, flow: &str) -> Project {
    let project = Project::new(flow).served_by(mock);
    project
        .rows(json!([{"id": 1}, {"id": 2}]))
        .write("tools/guards.py", GUARDS)
        .write("prompt_store/p.md", "{prompt Proof}\nPROOF {{ source.id }}\n{end_prompt}")
        .write(
            "branches/round.yml",
            "actions: [{name: proof, prompt: $p.Proof, schema: {out: string!, ok: boolean!}}]",
        );
    project
}

/// Returns a model action with these further keys, as a line of a workflow.
fn action(name: &str, dependency: &str, keys: Value) -> String {
    let mut action = json!({"name": name, "dependencies": [dependency], "prompt": "{{ source.id }}", "schema": {"out": "string!"}});
    action.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    format!("  - {action}\n")
}

/// Approves row 1 and rejects row 2.
fn review(project: &Project) {
    project.run(&["--park-reviews"]).exits(4);
    let ui = Ui::start(project);
    let page = ui.wait_for_json("/api/run/review?run=flow&action=check", |_| true);
    for (item, status) in ["approved", "rejected"].into_iter().enumerate() {
        let decision =
            json!({"keys": [page["items"][item]["key"]], "status": status, "comment": "Rude."});
        ui.post("/api/run/review/decide?run=flow&action=check", decision, 200);
    }
    ui.post("/api/run/review/finish?run=flow&action=check", json!({}), 200);
}

fn filtered_report(project: &Project) -> String {
    project.agac(&["dispositions", "-a", "flow", "--filtered"]).exits(0).stdout
}

#[test]
fn a_record_whose_loop_never_passed_goes_only_to_readers() {
    let mock = model();
    let project = project(&mock, LOOP);
    project.run(&[]).exits(0);
    assert_eq!(processed_ids(&project, "polish"), json!([1]));
    assert!(filtered_report(&project).contains("never passed the loop `polish`"));

    for (keys, reached) in [
        (json!({"prompt": "{{ polish.out }}"}), json!([1])),
        (json!({"prompt": "{{ polish.ok }}"}), json!([1, 2])),
        (json!({"prompt": "{% if polish %}{{ polish.out }}{% endif %}"}), json!([1])),
        (json!({"context_scope": {"observe": ["source.id", "polish.*"]}}), json!([1])),
        (json!({"context_scope": {"observe": ["polish.*", "polish.ok"]}}), json!([1, 2])),
        (json!({"guard": "udf:has_status"}), json!([1])),
        (json!({"guard": "udf:needs_work"}), json!([2])),
        (
            json!({"context_scope": {"observe": ["source.id", "polish.*"], "drop": ["polish.ok"]}}),
            json!([1]),
        ),
        (json!({"guard": "NOT polish.ok"}), json!([2])),
    ] {
        project.workflow(&format!("{LOOP}{}", action("a", "polish", keys.clone())));
        project.run(&[]).exits(0);
        assert_eq!(processed_ids(&project, "a"), reached, "{keys}");
    }
}

#[test]
fn a_rejected_record_stops_on_each_branch_that_never_reads_the_decision() {
    let mock = model();
    let publish = action("publish", "check", json!({"guard": "udf:is_any"}));
    let project = project(&mock, &format!("{REVIEW}{publish}"));
    review(&project);
    project.run(&[]).exits(0);
    assert_eq!(processed_ids(&project, "check"), json!([1]));
    assert_eq!(processed_ids(&project, "publish"), json!([1]));
    assert!(filtered_report(&project).contains("rejected at the review `check`: Rude."));

    let others = [
        action("prepare", "check", json!({})),
        action("rework", "prepare", json!({"guard": "udf:is_rejected"})),
        action("file", "rework", json!({})),
        action("print", "prepare", json!({})),
    ];
    project.workflow(&format!("{REVIEW}{publish}{}", others.concat())).run(&[]).exits(0);
    let reached = ["check", "publish", "prepare", "rework", "file", "print"]
        .map(|name| processed_ids(&project, name));
    assert_eq!(json!(reached), json!([[1, 2], [1], [1, 2], [2], [1, 2], [1]]));

    mock.take();
    project.workflow(&format!("{REVIEW}{}", others[0])).run(&[]).exits(0);
    assert_eq!(processed_ids(&project, "prepare"), json!([1]));
    assert!(mock.take().is_empty());
}

#[test]
fn a_case_that_does_not_read_the_verdict_holds_no_other_case_back() {
    let mock = model();
    let project = project(
        &mock,
        &format!(
            "{LOOP}  - {{route: lane, on: polish.out, cases: {{text: [reads]}}, default: [other]}}
  - {{name: reads, prompt: '{{{{ polish.ok }}}}', schema: {{out: string!}}}}
  - {{name: other, prompt: '{{{{ polish.out }}}}', schema: {{out: string!}}}}
  - {{join: done, of: [reads, other]}}"
        ),
    );
    project.run(&[]).exits(0);
    assert_eq!(processed_ids(&project, "done"), json!([1, 2]));
}

#[test]
fn a_downstream_workflow_gets_such_records_only_if_it_reads_the_verdict() {
    let mock = model();
    let project = project(&mock, LOOP);
    for (name, field) in [("blind", "out"), ("aware", "ok")] {
        let action = action("a", "polish", json!({"prompt": format!("{{{{ polish.{field} }}}}")}));
        project.write(
            &format!("agent_workflow/{name}/agent_config/{name}.yml"),
            format!("name: {name}\nupstream: [{{workflow: flow, actions: [polish]}}]\nactions:\n{action}"),
        );
    }
    project.run(&["--downstream"]).exits(0);
    for (name, ids) in [("blind", json!([1])), ("aware", json!([1, 2]))] {
        let shown =
            project.agac(&["records", "-w", name, "-a", "a", "--field", "content.source.id"]);
        assert_eq!(shown.json(), ids, "{name}");
    }
}

#[test]
fn validate_warns_of_a_function_guard_that_is_no_reader() {
    let mock = model();
    for (guard, is_warned) in [("udf:has_status", true), ("udf:needs_work", false)] {
        let flow = format!("{LOOP}{}", action("a", "polish", json!({"guard": guard})));
        let checked = project(&mock, &flow).agac(&["validate"]).exits(0);
        let output = checked.stdout + &checked.stderr;
        assert_eq!(output.contains("unread-verdict"), is_warned, "{guard}");
    }
}

#[test]
fn only_a_file_tool_that_reads_the_verdict_gets_records_that_did_not_pass() {
    let mock = model();
    let reader = action("a", "total", json!({"prompt": "{{ total.n }}", "guard": "polish.ok"}));
    for (field, count) in [("out", 1), ("ok", 2)] {
        let total = format!(
            "  - {{name: total, kind: tool, impl: total, granularity: file, dependencies: [polish],
     schema: {{n: integer}}, context_scope: {{observe: [polish.{field}]}}}}\n"
        );
        let project = project(&mock, &format!("{LOOP}{total}{reader}"));
        project.run(&[]).exits(0);
        assert_eq!(project.column("total", "/content/total/n"), json!([count]));
    }
}

#[test]
fn a_wildcard_reads_the_verdict_of_a_result_that_is_a_critique() {
    let mock = model();
    let round = "inputs: {last: the critique of the round before}
actions:
  - {name: draft, prompt: $p.Proof, schema: {out: string!}, context_scope: {observe: [source.id, last.*]}}
  - {name: proof, dependencies: [draft], prompt: $p.Proof, schema: {out: string!, ok: boolean!}}";
    let scope = json!({"context_scope": {"observe": ["source.id", "polish.*"]}});
    for (fed_back, reached) in [("proof", json!([1, 2])), ("draft", json!([1]))] {
        let flow = LOOP.replace("until", &format!("feedback: {{last: {fed_back}}}, until"));
        let project = project(&mock, &format!("{flow}{}", action("a", "polish", scope.clone())));
        project.write("branches/round.yml", round).run(&[]).exits(0);
        assert_eq!(processed_ids(&project, "a"), reached, "{fed_back}");
    }
}
