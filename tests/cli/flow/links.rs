//! Tests `upstream` links, by which a workflow reads another's records, and the optional fields
//! that branches and links often need.

use insta::assert_snapshot;
use serde_json::json;

use super::{context, diagnostics, echo, project, take_prompts, text_rows};
use crate::support::{Mock, Project};

/// Creates a project with a second workflow, `intake`, whose file starts with `intake_header`.
fn project_with_upstream(workflow: &str, intake_header: &str) -> Project {
    let project = project(workflow, &[]);
    let sort = "actions: [{name: sort, prompt: 'SORT {{ source.text }}', schema: line}]";
    project
        .write("agent_workflow/intake/agent_config/intake.yml", format!("{intake_header}{sort}"));
    project.write(
        "agent_workflow/intake/agent_io/staging/in.json",
        text_rows(&["rye", "oat"]).to_string(),
    );
    project
}

#[test]
fn a_route_can_read_another_workflow() {
    let mock = Mock::new(echo);
    let project = project_with_upstream(
        "
upstream: [{workflow: intake, actions: [sort]}]
actions:
  - {route: lane, on: sort.line, cases: {sort(rye): [label]}, default: filter}
  - {name: label, prompt: 'LABEL {{ sort.line }} {{ source.text }}', schema: line}
",
        "",
    )
    .served_by(&mock);
    project.run(&["--upstream"]).exits(0);
    assert_eq!(take_prompts(&mock), ["LABEL sort(rye) rye", "SORT oat", "SORT rye"]);
}

#[test]
fn invalid_upstream_links_are_reported() {
    let project = project_with_upstream(
        "
upstream:
  - {workflow: intake, actions: [sort, srt]}
  - {workflow: intkae, actions: [weigh]}
actions:
  - {name: label, dependencies: [sort], prompt: '{{ sort.lime }}'}
  - {name: weigh, prompt: '{{ source.text }}'}
",
        "upstream: [{workflow: flow, actions: [label]}]\n",
    );
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn optional_fields_may_be_missing() {
    let mock = Mock::new(echo);
    let project = project(
        "
actions:
  - name: say
    prompt: 'SAY <{{ source.note }}> <{{ source.box.size }}>'
    schema: line
    context_scope:
      observe:
        - source.note?
        - {field: source.box, optional: true, default: {size: 1}}
        - {field: source.text}
",
        &[],
    )
    .served_by(&mock);
    let rows =
        json!([{"text": "a"}, {"text": "b", "note": "n", "box": {"size": 2}}, {"note": "n"}]);
    project.rows(rows).run(&["--concurrency-limit", "1"]).exits(3).says("`source.text` is missing");
    let lines = project.column("say", "/content/say/line");
    assert_eq!(lines, json!(["say(<> <1>)", "say(<n> <2>)", null]));
    let sent = json!({"source": {"note": null, "box": {"size": 1}, "text": "a"}});
    assert_eq!(context(&mock.take()[0]), sent);
}
