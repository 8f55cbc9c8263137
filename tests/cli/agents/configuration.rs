//! Tests how an agent action is configured and validated, and how its model is chosen.

use insta::assert_snapshot;

use super::*;

#[test]
fn configuration_errors_are_all_reported_before_any_call() {
    let workflow = "defaults: {kind: agent, context_scope: {observe: [source.*]}}
actions:
  - name: tools
    prompt: Hi
    agent:
      tools:
        - reed
        - ask_user
        - patch
        - {server: trakcer, tool: find}
        - {server: tracker}
  - {name: library, prompt: Hi, agent: {soul: ../stern, skills: [triage]}}
  - {name: model, prompt: Hi, agent: {model: big}}
  - {name: policy, prompt: Hi, agent: {bash_policy: {rules: [{pattern: '(', action: deny}]}}}
  - {name: batch, prompt: Hi, run_mode: batch, attachments: [source.photo]}
  - {name: vendor, prompt: Hi, model_vendor: embedded}
  - {name: search, prompt: Hi, model_vendor: ollama, agent: {web_search: true}}
  - {name: cost, prompt: Hi, agent: {max_cost: 1}}
  - {name: plain, prompt: Hi, kind: llm, agent: {memory: true}}
";
    let project = project(workflow, &["a"], &Mock::new(|_| valid_output()));
    project.write(
        "home/assistant/config.json",
        r#"{"version": 1, "toolPolicy": {"tools": {"patch": false}}}"#,
    );
    let output = project.agac(&["validate"]).exits(1);
    assert_snapshot!(output.stdout + &output.stderr);
}

#[test]
fn validate_plan_and_the_sandbox_need_no_key_and_run_no_tool() {
    let mock = Mock::new(|_| bash("echo ran >> done.txt"));
    let agent = "{tools: [bash, {server: tracker, tool: find}], safe_mode: false}";
    let project = project(&workflow(agent, ""), &["a", "b"], &mock).env("OPENAI_API_KEY", "");
    std::fs::remove_dir_all(project.root().join("home")).unwrap();
    let mut validate = project.command(&["validate", "--strict"]);
    validate.env_remove("AGAC_HOME").env("HOME", project.root().join("home"));
    assert!(validate.output().unwrap().status.success());
    project.agac(&["inspect", "-a", "flow"]).says("bash, tracker__find, output");
    let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
    assert_eq!(json!([plan["actions"][0]["kind"], plan["total"]["calls"]]), json!(["agent", 2]));
    project
        .write("sandbox.yml", "actions: {check: {pin: {real: false}}}")
        .run(&["--sandbox"])
        .exits(0);
    let records = project.agac(&["records", "-w", "flow", "-a", "check", "--sandbox"]).json();
    assert_eq!(records[1]["content"]["check"], json!({"real": false}));
    assert_eq!(
        (mock.take().len(), command_log(&project) + &mcp::log(&project)),
        (0, String::new())
    );
    assert!(!project.root().join("home").exists());
}

#[test]
fn only_a_workflow_with_an_agent_reads_the_assistants_settings() {
    let mock = Mock::new(|_| Reply::json(json!({"real": true})));
    let project = project("actions: [{name: check, prompt: '{{ source.title }}'}]", &["a"], &mock);
    project.write("home/assistant/config.json", "{").write("home/assistant/models.json", "{");
    project.run(&[]).exits(0);
    project.workflow(&workflow("{}", "")).run(&[]).exits(1).says("config.json");
}

#[test]
fn the_model_is_the_named_one_else_the_vendor_fields_else_the_default() {
    let mock = Mock::new(|request| {
        if request.body["tools"].is_null() {
            Reply::json(json!({"passed": true, "reason": "Fine"}))
        } else {
            valid_output()
        }
    });
    let project = project(&workflow("{}", ""), &["a"], &mock);
    project.write("agent_actions.yml", "");
    project.run(&[]).exits(1).says("the agent `check` has no model");
    for id in ["usual", "big"] {
        let name = format!("{id}-model");
        let url = mock.url() + "/v1";
        let flags = ["--provider", "local", "--model", &name, "--base-url", &url];
        project.agac(&[&["assistant", "model", "add", id], &flags[..]].concat()).exits(0);
    }
    let models_called = |agent, extra_lines| {
        project.workflow(&workflow(agent, extra_lines)).run(&[]).exits(0);
        mock.take().iter().map(|request| request.body["model"].clone()).collect::<Value>()
    };
    let judge =
        "expect: {expectations: [{type: llm_judge, field: real, params: {rule: Is it fair?}}]}";
    assert_eq!(models_called("{}", judge), json!(["usual-model", "usual-model"]));
    let fields = "model_vendor: openai\n    model_name: own-model";
    assert_eq!(models_called("{}", fields), json!(["own-model"]));
    assert_eq!(models_called("{model: big}", fields), json!(["big-model"]));
}

#[test]
fn a_typescript_workflow_can_have_agent_and_mcp_actions() {
    let mock = Mock::new(|_| valid_output());
    let project = project("", &[], &mock);
    std::fs::remove_dir_all(project.root().join("agent_workflow")).unwrap();
    project.write(
        ".agac/workflows/flow/index.ts",
        "import { action, workflow } from 'agac/api';
        export default workflow('flow', { state: { title: 'abcd' }, defaults: { granularity: 'run' } })
          .add('find', action({ kind: 'mcp', server: 'tracker', tool: 'find',
            arguments: { title: 'state.title' }, schema: { number: 'integer' } }))
          .add('check', action({ kind: 'agent', prompt: 'Check {{ state.number }}.',
            schema: { real: 'boolean' }, agent: { tools: ['think'] } }))
          .edge('find', 'check').build();",
    );
    project.agac(&["start", "flow"]).exits(0);
    project.agac(&["next", "--until-done"]).exits(0);
    assert_eq!(record_title(&mock.take()[0]), "4");
    assert_eq!(project.agac(&["state"]).json()["real"], true);
}

#[test]
fn the_workflows_in_the_manual_validate_and_run_in_the_sandbox() {
    for page in [
        include_str!("../../../docs/reference/mcp.md"),
        include_str!("../../../docs/reference/agents.md"),
    ] {
        let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let blocks: Vec<_> = blocks.collect();
        let project = project("", &[], &Mock::new(|_| valid_output()));
        project
            .write("agent_actions.yml", blocks[0])
            .workflow(blocks[1].split_once('\n').unwrap().1);
        project.rows(json!([{"title": "It crashes"}])).agac(&["validate", "--strict"]).exits(0);
        project.run(&["--sandbox"]).exits(0);
    }
}
