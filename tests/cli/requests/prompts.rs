//! Tests that a model gets its prompt, and besides that only the fields that `observe` lists.

use serde_json::json;

use super::{SSN, project, take_request_texts};
use crate::support::Reply;

#[test]
fn without_observe_the_prompt_is_the_only_message() {
    for keys in ["", "json_mode: false", "context_scope: {passthrough: [source.*]}"] {
        let (project, mock) = project(
            &format!(
                "actions: [{{name: a, schema: {{out: string}}, {keys}{}
                   prompt: '{{{{ source.who.name }}}} {{{{ source.who.ssn[-4:] }}}}'}}]",
                if keys.is_empty() { "" } else { "," }
            ),
            json!([{"who": {"name": "Ann", "ssn": SSN}}]),
        );
        project.run(&[]).exits(0);
        assert_eq!(
            mock.take()[0].body["messages"],
            json!([{"role": "user", "content": "Ann 3456"}])
        );
    }
}

#[test]
fn neither_a_reprompt_nor_an_agent_adds_the_record() {
    for keys in ["reprompt: {use_llm_critique: true, critique_after_attempt: 1}", "kind: agent"] {
        let (project, mock) = project(
            &format!(
                "actions: [{{name: a, prompt: '{{{{ source.ssn[-4:] }}}}', schema: {{n: integer!}}, {keys}}}]"
            ),
            json!([{"ssn": SSN}]),
        );
        let home = project.root().join("home");
        project.env("AGAC_HOME", home.to_str().unwrap()).run(&[]);
        let sent = take_request_texts(&mock);
        assert!(sent.len() > 1 && sent.iter().all(|text| !text.contains(SSN)), "{sent:?}");
    }
}

#[test]
fn a_blank_prompt_fails_its_record_at_no_cost() {
    let (project, mock) = project(
        "actions: [{name: a, prompt: '{{ source.text }}', schema: {out: string}}]",
        json!([{"text": " "}, {"text": "rye"}]),
    );
    project.run(&[]).exits(3).says("the prompt is blank");
    assert_eq!(take_request_texts(&mock), ["rye"]);
}

#[test]
fn a_missing_field_takes_its_default_and_a_null_one_is_defined() {
    for scope in ["{}", "{passthrough: [source.note]}"] {
        let (project, mock) = project(
            &format!(
                r#"actions:
  - name: a
    schema: {{out: string}}
    context_scope: {scope}
    prompt: "{{{{ source.note | default('none') }}}}/{{{{ source.note is defined }}}}"
"#
            ),
            json!([{"id": 1}, {"note": null}, {"note": "hi"}]),
        );
        project.run(&["--concurrency-limit", "1"]).exits(0);
        assert_eq!(take_request_texts(&mock), ["none/False", "/True", "hi/True"]);
    }
}

#[test]
fn an_optional_path_into_text_leaves_the_text() {
    let (project, mock) = project(
        "actions:
  - name: a
    prompt: Ship to {{ source.addr }}
    schema: {out: string}
    context_scope: {observe: [source.*, 'source.addr.city?']}",
        json!([{"addr": "Rome"}]),
    );
    project.run(&[]).exits(0);
    assert!(take_request_texts(&mock)[0].starts_with("Ship to Rome\n"));
}

#[test]
fn a_default_value_is_no_reference() {
    let (project, _) = project(
        "state: {limit: 3}
defaults: {context_scope: {observe: [source.id]}}
actions:
  - name: plan
    prompt: Plan.
    granularity: run
    context_scope: {observe: [{field: state.limit, default: see source.id}]}",
        json!([{"id": 1}]),
    );
    project.agac(&["validate"]).exits(0);
}

#[test]
fn a_value_between_backticks_reaches_the_model_or_is_refused() {
    for (prompt, scope, is_valid) in [
        ("Put ```{{ source.text }}``` into {{ source.language }}", "{}", false),
        ("{% if source.text %}`{{ source.text }}`{% endif %}", "{passthrough: [source.*]}", false),
        ("{% for tag in source.tags %}`{{ tag }}`{% endfor %}", "{}", false),
        ("Put `{{ source.text }}` into French", "{observe: [source.*]}", true),
        ("Keep `{{ name }}` in {{ source.text }}", "{}", true),
    ] {
        let action = format!("{{name: a, prompt: $p.A, context_scope: {scope}}}");
        let (project, _) = project(&format!("actions: [{action}]"), json!([]));
        project.write("prompt_store/p.md", format!("{{prompt A}}\n{prompt}\n{{end_prompt}}"));
        let output = project.agac(&["validate"]).exits(i32::from(!is_valid));
        assert_eq!(output.stderr.contains("between backticks"), !is_valid, "{prompt}");
    }
}

#[test]
fn a_judges_context_reaches_neither_the_model_nor_its_repair() {
    for scope in ["{observe: [source.question]}", "{}"] {
        let (project, mock) = project(
            &format!(
                "actions:
  - name: a
    prompt: QUIZ {{{{ source.question }}}}
    schema: {{out: string}}
    context_scope: {scope}
    expect:
      max_iterations: 2
      expectations:
        - {{type: llm_judge, field: out, params: {{rule: It is right., context: [source.answer]}}}}"
            ),
            json!([{"question": "Capital of Peru?", "answer": "Lima"}]),
        );
        mock.script(|request| {
            if request.has("You are a judge") {
                Reply::json(json!({"passed": false, "reason": "The key says LIMA."}))
            } else {
                Reply::json(json!({"out": "Cusco"}))
            }
        });
        project.run(&[]);
        let sent = take_request_texts(&mock);
        assert_eq!(sent.len(), 3);
        for text in sent {
            assert_eq!(text.to_lowercase().contains("lima"), !text.contains("QUIZ"), "{text}");
        }
    }
}

/// Returns a workflow with an action `a`, whose judge is shown `source.answer`.
fn judged_workflow(prompt: &str) -> String {
    format!(
        "actions:
  - name: a
    prompt: QUIZ {prompt}
    schema: {{out: string}}
    expect:
      max_iterations: 2
      expectations:
        - {{type: llm_judge, field: out, params: {{rule: It is right., context: [source.answer]}}}}
"
    )
}

#[test]
fn a_repair_is_shown_a_reason_unless_it_gives_the_context_away() {
    let question = "{{ source.question }}";
    for (prompt, answer, reason, is_shown) in [
        (
            question,
            json!("Ship a box to the port."),
            "You omitted the shipment of a deadline",
            true,
        ),
        (question, json!("Peru has a coastal capital."), "Name the capital of Peru", true),
        (question, json!("Peru has a coastal capital."), "Name a coastal city", false),
        (question, json!({"Lima": true}), "The key says Lima", false),
        ("Lima or Cusco? {{ source.question }}", json!("Lima"), "The key says Lima", false),
        ("{{ source.answer[0] }}", json!("Lima"), "The key says Lima", false),
    ] {
        let rows = json!([{"question": "Capital of Peru?", "answer": answer}]);
        let (project, mock) = project(&judged_workflow(prompt), rows);
        mock.script(move |request| {
            if request.has("You are a judge") {
                Reply::json(json!({"passed": false, "reason": reason}))
            } else {
                Reply::json(json!({"out": "Cusco"}))
            }
        });
        project.run(&[]).exits(1);
        assert_eq!(
            take_request_texts(&mock)[2].contains(reason),
            is_shown,
            "{prompt}; {answer}; {reason}"
        );
    }
}

#[test]
fn a_judges_reason_reaches_only_a_later_model_that_sees_its_context() {
    for (observed, is_shown) in [("a.*", false), ("a.*, source.answer", true)] {
        let below = format!(
            "  - {{name: b, dependencies: [a], prompt: Read., context_scope: {{observe: [{observed}]}}}}"
        );
        let rows = json!([{"question": "Capital of Peru?", "answer": "Lima"}]);
        let (project, mock) = project(&(judged_workflow("{{ source.question }}") + &below), rows);
        mock.script(|request| {
            if request.has("You are a judge") {
                Reply::json(json!({"passed": true, "reason": "The key says Lima."}))
            } else {
                Reply::json(json!({"out": "fine"}))
            }
        });
        project.run(&[]).exits(0);
        assert_eq!(take_request_texts(&mock)[2].contains("The key says Lima."), is_shown);
    }
}
