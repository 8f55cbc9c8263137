//! Tests `include`, which copies the actions of a branch (a reusable file of actions) into a
//! workflow.

use insta::assert_snapshot;
use serde_json::json;

use super::{context, diagnostics, echo, project, prompt_line, take_prompts, text_rows};
use crate::support::{Mock, Project};

const DRAFT: &str = "
actions:
  - {name: draft, prompt: 'DRAFT {{ source.text }}', schema: line}
";

const TIDY_BRANCH: &str = "branch: tidy
inputs: {given: the line to work on}
outputs: [polish]
actions:
  - {name: trim, dependencies: [given], prompt: $shop.Trim, schema: line, temperature: 1}
  - name: polish
    dependencies: [trim]
    guard: trim.line != 'trim(draft(oat))' AND given.line IS NOT NULL
    prompt: $shop.Polish
    schema: line
";

/// Creates a project with the branch `tidy`, whose workflow has the action `draft` and then
/// `entries`.
fn project_with_tidy_branch(entries: &str) -> Project {
    let prompts = [("Trim", "TRIM {{ given.line }}"), ("Polish", "POLISH {{ trim.line }}")];
    let project = project(&format!("{DRAFT}{entries}"), &prompts);
    project.write("branches/tidy.yml", TIDY_BRANCH);
    project
}

#[test]
fn two_includes_of_one_branch_are_independent() {
    let mock = Mock::new(echo);
    let project = project_with_tidy_branch(
        "  - {name: show, dependencies: [two__polish], prompt: 'SHOW {{ two__polish.line }}', schema: line}
  - include: tidy
    as: two
    inputs: {given: one__polish}
    defaults: {model_name: large}
    override:
      trim: {temperature: null, context_scope: {observe: [given.line]}}
      polish: {prompt: 'BUFF {{ trim.line }}'}
  - {include: tidy, as: one, inputs: {given: draft}}
",
    )
    .served_by(&mock);
    project.rows(text_rows(&["rye", "oat"])).run(&[]).exits(0);
    let shown = project.column("show", "/content/show/line");
    assert_eq!(shown, json!(["show(buff(trim(polish(trim(draft(rye))))))"]));

    let requests = mock.take();
    let sent = |text: &str| requests.iter().find(|request| prompt_line(request) == text).unwrap();
    let one = sent("TRIM draft(rye)");
    let two = sent("TRIM polish(trim(draft(rye)))");
    assert_eq!(
        (&one.body["model"], one.body["temperature"].as_f64()),
        (&json!("test-model"), Some(1.0))
    );
    assert_eq!((&two.body["model"], two.body.get("temperature")), (&json!("large"), None));
    assert_eq!(context(two), json!({"one__polish": {"line": "polish(trim(draft(rye)))"}}));
}

#[test]
fn adding_to_a_branch_redoes_nothing_else() {
    let mock = Mock::new(echo);
    let project =
        project_with_tidy_branch("  - {include: tidy, as: one, inputs: {given: draft}}\n")
            .served_by(&mock);
    project.rows(text_rows(&["rye"])).run(&[]).exits(0);
    mock.take();
    let extra = "  - {name: again, dependencies: [trim], prompt: $shop.Polish, schema: line}\n";
    project.write("branches/tidy.yml", format!("{TIDY_BRANCH}{extra}"));
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["POLISH trim(draft(rye))"]);
}

#[test]
fn an_include_without_a_prefix_keeps_the_action_names() {
    let mock = Mock::new(echo);
    let project = project_with_tidy_branch(
        "  - {name: given, dependencies: [draft], prompt: 'GIVE {{ draft.line }}', schema: line}
  - {include: tidy, remove: [polish]}
",
    )
    .served_by(&mock);
    project.rows(text_rows(&["rye"])).run(&[]).exits(0);
    assert_eq!(project.column("trim", "/content/trim/line"), json!(["trim(give(draft(rye)))"]));
    assert_eq!(mock.take().len(), 3);
}

#[test]
fn tools_and_versions_in_a_branch_use_the_names_without_the_prefix() {
    let mock = Mock::new(echo);
    let project = project(
        "
defaults: {context_scope: {drop: [draft.line]}}
actions:
  - {name: draft, prompt: 'DRAFT {{ source.text }}', schema: line}
  - {name: hunch, versions: {range: [1, 2]}, prompt: 'HUNCH {{ source.text }}', schema: line}
  - {include: panel, as: jury, inputs: {given: draft, hints: hunch}}
",
        &[("Vote", "VOTE {{ i }} {{ hints_2.line }}")],
    )
    .served_by(&mock);
    project.write(
        "agent_workflow/flow/branches/panel.yml",
        "branch: panel
inputs: {given: a line, hints: some more}
actions:
  - {name: vote, versions: {range: [1, 2]}, dependencies: [given, hints], prompt: $shop.Vote, schema: line}
  - name: count
    kind: tool
    impl: count
    version_consumption: {source: vote}
    guard: udf:full_names
    context_scope: {observe: [vote.*, hints.line, given.*]}
    schema: {seen: object}
",
    );
    project.write(
        "tools/count.py",
        "from agent_actions import udf_tool
@udf_tool
def count(data):
    return {'seen': data}
@udf_tool
def full_names(data):
    return 'jury__vote_1' in data
",
    );
    project.rows(text_rows(&["rye"])).run(&[]).exits(0);
    let seen = json!({
        "vote_1": {"line": "vote(1 hunch(rye))"},
        "vote_2": {"line": "vote(2 hunch(rye))"},
        "hints_1": {"line": "hunch(rye)"},
        "hints_2": {"line": "hunch(rye)"},
        // The workflow's `drop` holds under the input's name too.
        "given": {},
    });
    assert_eq!(project.column("jury__count", "/content/jury__count/seen"), json!([seen]));
}

#[test]
fn an_error_in_a_branch_is_reported_once_in_the_branch_file() {
    let project = project_with_tidy_branch(
        "  - {include: tidy, as: one, inputs: {given: draft}}
  - {include: tidy, as: two, inputs: {given: draft}, override: {trim: {top_p: 4}}}
",
    );
    project.write("branches/tidy.yml", TIDY_BRANCH.replace("trim.line !=", "line !="));
    let prompts = "{prompt Trim}\n{{ given.lime }}\n{end_prompt}\n{prompt Polish}\n{{ draft.line }}\n{end_prompt}";
    project.write("prompt_store/shop.md", prompts);
    assert_snapshot!(project.agac(&["validate"]).exits(1).stderr);
}

#[test]
fn invalid_includes_are_reported() {
    let project = project_with_tidy_branch(
        "  - {include: tidy, as: a, inputs: {given: drift, gven: draft}}
  - {include: tidy, as: b}
  - {include: tidy, as: c, inputs: {given: draft}, remove: [trim, trm]}
  - {include: tidy, as: d, inputs: {given: e__trim}, override: {polsh: {}, trim: {name: cut}}}
  - {include: tidy, as: e, inputs: {given: draft}, defaults: {data_source: elsewhere}}
  - {include: tidy, inputs: {given: draft}}
  - {name: peek, dependencies: [e__polish], prompt: '{{ e__trim.line }}'}
  - {name: poke, dependencies: [e, e__trim], prompt: '{{ source.text }}'}
",
    );
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn malformed_include_entries_and_branch_files_are_reported() {
    let project = project_with_tidy_branch(
        "  - {include: tody}
  - {include: ../tidy}
  - {include: tidy, as: a__b}
  - {include: tidy, ass: a, inputs: {given: draft}}
  - {include: tidy, as: a}
  - {include: templated}
  - {include: nested}
  - {include: muddled}
  - {include: empty}
",
    );
    project.write("branches/templated.yml", "# {{ fine }}\nactions:\n{% for x in [1] %}\n");
    project
        .write("branches/nested.yml", "actions:\n- {include: tidy}\n- {name: a, prompt: Say it}");
    let muddled = "inputs: {a: x, seed: y}\noutputs: [b]\nactions: [{name: a, prompt: $shop.Trim}]";
    project.write("branches/muddled.yml", muddled).write("branches/empty.yml", "");
    assert_snapshot!(diagnostics(&project, 1));
}

#[test]
fn includes_count_towards_the_limit_on_actions() {
    let project = project_with_tidy_branch(
        "{% for n in range(1001) %}
  - {include: tidy, as: copy{{ n }}, inputs: {given: draft}}
{% endfor %}",
    );
    project.agac(&["validate"]).exits(1).says("more than 2000 actions");
}
