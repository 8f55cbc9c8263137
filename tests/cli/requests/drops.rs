//! Tests that a field listed under `context_scope.drop` is never sent to a model, under any name.

use serde_json::{Value, json};

use super::{SSN, project, set_project_defaults, take_request_texts};
use crate::support::{Mock, Reply};

/// Returns a workflow whose one action observes the whole input row, except for `drop`.
fn workflow_dropping(drop: &str) -> String {
    format!(
        "actions: [{{name: a, prompt: Read., context_scope: {{observe: [source.*], drop: [{drop}]}}}}]"
    )
}

/// Returns the observed fields of the only request whose prompt starts with `Read`.
fn context(mock: &Mock) -> Value {
    let sent = take_request_texts(mock);
    let read: Vec<_> = sent.iter().filter(|text| text.starts_with("Read")).collect();
    assert_eq!(read.len(), 1, "{sent:?}");
    serde_json::from_str(read[0].lines().last().unwrap()).unwrap()
}

#[test]
fn drops_add_up_across_every_layer() {
    let (project, mock) = project(
        "defaults: {context_scope: {drop: [source.b]}}
actions:
  - include: part
    defaults: {context_scope: {drop: [source.c]}, drops: [source.d]}
    override: {read: {context_scope: {observe: [source.*], drop: [source.e]}}}",
        json!([{"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "kept": 1}]),
    );
    set_project_defaults(&project, "context_scope: {drop: [source.a]}");
    project.write("prompt_store/p.md", "{prompt Read}\nRead.\n{end_prompt}").write(
        "branches/part.yml",
        "actions: [{name: read, prompt: $p.Read, drops: [source.g], context_scope: {drop: [source.f]}}]",
    );
    project.run(&[]).exits(0);
    assert_eq!(context(&mock), json!({"source": {"kept": 1}}));
}

#[test]
fn an_inherited_drop_redoes_only_the_actions_that_saw_the_field() {
    let (project, mock) = project(
        "defaults: {context_scope: {observe: [source.text]}}
actions:
  - {name: narrow, prompt: Narrow.}
  - {name: wide, prompt: Read., context_scope: {observe: [source.*]}}",
        json!([{"text": "hi", "ssn": SSN}]),
    );
    project.run(&[]).exits(0);
    mock.take();
    set_project_defaults(&project, "context_scope: {drop: [source.ssn]}");
    let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
    assert_eq!([&plan["actions"][0]["to_run"], &plan["actions"][1]["to_run"]], [0, 1]);
    project.run(&[]).exits(0);
    assert_eq!(context(&mock), json!({"source": {"text": "hi"}}));
}

#[test]
fn a_drop_reaches_into_lists_and_ignores_case_and_spaces() {
    let people = json!([[{"name": "Ann", "SSN": SSN}], {"ssn ": SSN}, 7]);
    let row = json!({"people": people, "people.0.ssn": SSN, "Card Number": 1, "_id": 1, "id": 2});
    let (project, mock) = project(
        &workflow_dropping("source.people.ssn, source.card_number, source._id"),
        json!([row]),
    );
    project.run(&[]).exits(0);
    assert_eq!(context(&mock), json!({"source": {"people": [[{"name": "Ann"}], {}, 7], "id": 2}}));
}

#[test]
fn a_drop_that_misses_its_field_refuses_the_run() {
    for (drop, rows, message) in [
        ("source.snn", json!([{"ssn": SSN}]), "the field `source.ssn`"),
        ("source.email", json!([{"email": "a"}, {"e-mail": "b"}]), "the field `source.e-mail`"),
        ("source.who.snn", json!([{"who": [{"ssn": SSN}]}]), "the field `source.who.ssn`"),
        ("source.who.ssn", json!([{"who": "{\"ssn\": 1}"}]), "`source.who` is text"),
        ("ssn", json!([{"ssn": SSN}]), "did you mean `source.ssn`?"),
        ("sorce.ssn", json!([{"ssn": SSN}]), "did you mean `source`?"),
        ("source.who.*.ssn", json!([{"who": [{"ssn": SSN}]}]), "cannot match"),
        ("source.who.-1.ssn", json!([{"who": [{"ssn": SSN}]}]), "has an index"),
        ("'source.x, source.ssn'", json!([{"ssn": SSN}]), "several fields in one text"),
        ("'source.x, ssn'", json!([{"ssn": SSN}]), "the field `source.ssn`"),
        ("source.ssn", json!([{"who": {"ssn": SSN}}]), "the field `source.who.ssn`"),
        ("source.ssn", json!([{"who.ssn": SSN}]), "the field `source.who.ssn`"),
        ("source.who.ssn", json!([{"who": {"u1": {"ssn": SSN}}}]), "the field `source.who.u1.ssn`"),
    ] {
        let (project, mock) = project(&workflow_dropping(drop), rows);
        project.run(&[]).exits(1).says(message);
        assert!(mock.take().is_empty());
    }
}

#[test]
fn a_drop_of_a_field_that_the_input_lacks_is_harmless() {
    let row = json!({"line1": "a", "cart": "b"});
    let (project, _mock) = project(
        "actions:
  - name: a
    prompt: Read.
    context_scope: {observe: [source.*, source.cart], drop: [source.line2, source.card]}",
        json!([row]),
    );
    set_project_defaults(&project, "context_scope: {drop: [elsewhere.notes]}");
    project.run(&[]).exits(0);
    project.rows(json!([{"cart": "b", "elsewhere": {"notes": 1}}]));
    project.run(&[]).exits(1).says("list `source.elsewhere.notes` under `drop`");
}

#[test]
fn a_misspelt_field_of_an_action_is_refused() {
    let (project, _mock) = project(
        "actions:
  - {name: a, prompt: '{{ source.id }}', schema: {secret: string}}
  - {name: b, dependencies: [a], prompt: Read., context_scope: {observe: [a.*], drop: [a.secert]}}",
        json!([{"id": 1}]),
    );
    project.run(&[]).exits(1).says("did you mean `secret`?");
}

/// Creates a project whose model puts [`SSN`] in the field `secret` of every reply.
fn project_with_secret(workflow: &str) -> (crate::support::Project, Mock) {
    let (project, mock) = project(workflow, json!([{"size": "small"}]));
    mock.script(|_| Reply::json(json!({"out": "fine", "secret": SSN})));
    project
        .write("schema/both.yml", "fields: [{id: out, type: string}, {id: secret, type: string}]");
    (project, mock)
}

const JOINED: &str = "actions:
  - {route: lane, on: source.size, cases: {small: [post]}, default: [van]}
  - {name: post, prompt: 'Post {{ source.size }}', schema: both}
  - {name: van, prompt: 'Van {{ source.size }}', schema: both}
  - {join: sent, of: [post, van]}
";

#[test]
fn a_drop_holds_on_both_sides_of_a_join() {
    for drop in ["post.secret", "sent.secret"] {
        let (project, mock) = project_with_secret(&format!(
            "{JOINED}  - name: last
    dependencies: [sent]
    prompt: Read.
    context_scope: {{observe: [sent.*, post.*, lane.*], drop: [{drop}, source.size]}}"
        ));
        project.run(&[]).exits(0);
        let expected = json!({"sent": {"out": "fine"}, "post": {"out": "fine"}, "lane": {}});
        assert_eq!(context(&mock), expected);
    }
}

#[test]
fn a_drop_holds_under_the_name_of_another_workflows_join() {
    let (project, mock) = project_with_secret(JOINED);
    project.write(
        "agent_workflow/next/agent_config/next.yml",
        "upstream: [{workflow: flow, actions: [sent]}]
actions:
  - {name: a, dependencies: [sent], prompt: Read., context_scope: {observe: [sent.*], drop: [post.secret]}}",
    );
    project.agac(&["run", "-a", "next", "--upstream"]).exits(0);
    assert_eq!(context(&mock), json!({"sent": {"out": "fine"}}));

    project.write(
        "agent_workflow/last/agent_config/last.yml",
        "upstream: [{workflow: next, actions: [sent]}]
actions:
  - {name: b, dependencies: [sent], prompt: Read on., context_scope: {observe: [sent.*], drop: [post.secret]}}",
    );
    project.agac(&["run", "-a", "last"]).exits(0);
    assert_eq!(context(&mock), json!({"sent": {"out": "fine"}}));
}

#[test]
fn a_drop_holds_for_a_loops_feedback_and_result() {
    for drop in ["write.secret", "tries.secret"] {
        let (project, mock) = project_with_secret(&format!(
            "defaults: {{context_scope: {{drop: [{drop}]}}}}
actions:
  - {{loop: tries, include: part, max_iterations: 2, feedback: {{last: write}}, result: write,
     until: 'write.out == \"good\"'}}
  - {{name: after, dependencies: [tries], prompt: Read., context_scope: {{observe: [tries.*]}}}}"
        ));
        project.write("prompt_store/p.md", "{prompt W}\nWrite.\n{end_prompt}").write(
            "branches/part.yml",
            "inputs: {last: the round before}
actions: [{name: write, prompt: $p.W, schema: both, context_scope: {observe: [last.*]}}]",
        );
        mock.script(|request| {
            let out = if request.has("poor") { "good" } else { "poor" };
            Reply::json(json!({"out": out, "secret": SSN}))
        });
        project.run(&[]).exits(0);
        let sent = take_request_texts(&mock);
        assert!(sent.len() == 3 && sent.iter().all(|text| !text.contains(SSN)), "{sent:?}");
    }
}

#[test]
fn a_drop_holds_in_seed_data_and_in_the_state() {
    let (project, mock) = project_with_secret(
        "actions:
  - {name: plan, granularity: run, prompt: Plan., schema: both}
  - name: a
    dependencies: [plan]
    prompt: 'Read {{ seed.rules }} {{ state }}'
    context_scope: {seed: {rules: rules.json}, drop: [seed.rules.pin, plan.secret]}
    schema: both",
    );
    project.write("seed_data/rules.json", r#"{"pin": 1, "limit": 2}"#).run(&[]).exits(0);
    assert_eq!(take_request_texts(&mock)[1], "Read {'limit': 2} {'out': 'fine'}");
}

#[test]
fn a_dropped_field_cannot_be_attached_or_shown_to_a_judge() {
    let judge = "expect: {expectations: [{type: llm_judge, field: out, params: {rule: R, context: [source.x]}}]}";
    for keys in ["attachments: [source.x]", judge] {
        let (project, _mock) = project(
            &format!(
                "actions: [{{name: a, prompt: Read., context_scope: {{drop: [source.x]}}, {keys}}}]"
            ),
            json!([{"x": "a.png"}]),
        );
        project.run(&[]).exits(1).says("drops `source.x`, but");
    }
}

#[test]
fn a_misspelt_field_that_no_schema_declares_fails_the_record() {
    for (drop, code) in [("a.secert", 1), ("a.secert, a.secret", 0)] {
        let (project, mock) = project_with_secret(&format!(
            "actions:
  - {{name: a, prompt: '{{{{ source.size }}}}'}}
  - {{name: b, dependencies: [a], prompt: Read., context_scope: {{observe: [a.*], drop: [{drop}]}}}}"
        ));
        project.run(&[]).exits(code);
        assert!(take_request_texts(&mock).iter().all(|text| !text.contains(SSN)));
    }
}

#[test]
fn a_verdict_does_not_quote_a_dropped_field() {
    for (drop, is_quoted) in [("a.secret", false), ("", true)] {
        let (project, mock) = project_with_secret(&format!(
            "actions:
  - name: a
    prompt: '{{{{ source.size }}}}'
    schema: both
    expect: {{expectations: [{{type: accepted_values, field: secret, severity: warn, params: {{values: [x]}}}}]}}
  - {{name: b, dependencies: [a], prompt: Read., context_scope: {{observe: [a.*], drop: [{drop}]}}}}"
        ));
        project.run(&[]).exits(0);
        assert_eq!(context(&mock)["a"]["expect"].to_string().contains(SSN), is_quoted);
    }
}
