//! Tests that a setting that withholds data, or says where it goes, is never silently ignored.

use serde_json::json;

use super::{project, set_project_defaults};

const ACTIONS: &str = "actions:\n  - name: a\n    prompt: '{{ source.text }}'\n";

#[test]
fn a_privacy_setting_that_would_have_no_effect_refuses_the_run() {
    for (lines, message) in [
        ("    where_clause: {clause: source.ok}", "`where_clause`"),
        ("    reduce_key: id", "`reduce_key`"),
        ("    observe: [source.text]", "outside `context_scope`"),
        (
            "    guard: source.text != 'a'\n    guard: source.text != 'b'",
            "`guard` is written twice",
        ),
        ("    kind: agent\n    agent: {model: m}\n    base_url: http://127.0.0.1:1", "`base_url`"),
        ("defaults: {where_clause: source.ok}", "`where_clause`"),
        ("defaults: {guard: source.ok}", "`guard`"),
        ("defaults: {base_uri: 'http://127.0.0.1:1'}", "did you mean `base_url`?"),
        ("defaults: {baseURL: 'http://127.0.0.1:1'}", "`baseURL`"),
        ("defaults: {api_base: 'http://127.0.0.1:1'}", "`api_base`"),
        ("defaults: {contxt_scope: {drop: [source.text]}}", "did you mean `context_scope`?"),
        ("defaults: {context_scope: {dorp: [source.text]}}", "did you mean `drop`?"),
        ("defaults: {context_scope: {hide: [source.text]}}", "`hide`"),
        ("defaults: {scope: {drop: [source.text]}}", "`scope`"),
        ("defaults: {drop: [source.text]}", "`drop`"),
        ("defaults: {data_source: {url: 'http://127.0.0.1:1'}}", "`url`"),
        ("    defaults: {context_scope: {drop: [source.text]}}", "`defaults` has no effect"),
        ("    policy: {drop: [source.text]}", "`policy` has no effect"),
        ("    vendor_params: {base_url: 'http://127.0.0.1:1'}", "cannot set `base_url`"),
        ("defaults: {context_scope.drop: [source.text]}", "`context_scope.drop`"),
        ("defaults: {exclude_fields: [source.text]}", "`exclude_fields`"),
        ("defaults: {filters: [source.ok]}", "`filters`"),
        ("defaults: {openai_base_url: 'http://127.0.0.1:1'}", "`openai_base_url`"),
        ("defaults: {model_provider: ollama}", "`model_provider`"),
        ("defualts: {record_limit: 1}", "did you mean `defaults`?"),
        ("context_scope: {drop: [source.text]}", "`context_scope`"),
    ] {
        let (project, mock) = project(&format!("{ACTIONS}{lines}"), json!([{"text": "hi"}]));
        project.run(&[]).exits(1).says(message);
        assert!(mock.take().is_empty(), "{lines}");
    }
}

#[test]
fn a_misplaced_privacy_setting_in_the_project_file_refuses_the_run() {
    let (project, mock) = project(ACTIONS, json!([{"text": "hi"}]));
    set_project_defaults(&project, "gaurd: source.ok");
    project.run(&[]).exits(1).says("`gaurd`");
    project.write("agent_actions.yml", "defaults: {context_scope: {drop: [source.text]}}");
    project.run(&[]).exits(1).says("`default_agent_config`");
    project.write("agent_actions.yml", "default_config: {drops: [source.text]}");
    project.run(&[]).exits(1).says("error[unknown-key]: unknown key `default_config`");
    assert!(mock.take().is_empty());
}

#[test]
fn harmless_keys_are_only_warned_of() {
    let lines = "    is_operational: true
    is_operational: true
    where_clause:
    drops: []
    constraints: [short]
    policy: {retries: 2}
defaults: {few_shot: 0, top_k: 5, time_limit: 9, model_type: chat}
descripton: A typo in a label
status: draft
url: https://example.invalid
common: &common {model_vendor: openai}";
    let (project, mock) = project(&format!("{ACTIONS}{lines}"), json!([{"text": "hi"}]));
    project.run(&[]).exits(0).says("warning[unknown-key]").says("warning[repeated-key]");
    assert_eq!(mock.take().len(), 1);
}

#[test]
fn two_schemas_of_one_name_must_be_equal() {
    let (project, _mock) = project(&format!("{ACTIONS}    schema: reply"), json!([]));
    let schema = "fields: [{id: out, type: string}]";
    project.write("schema/a/reply.yml", schema).write("schema/b/reply.yml", schema);
    project.agac(&["validate"]).exits(0);
    project.write("schema/b/reply.yml", "fields: [{id: other, type: string}]");
    project.agac(&["validate"]).exits(1).says("several schemas are named `reply`");
}
