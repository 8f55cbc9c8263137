//! Tests that an output that fails its schema, its `expect` rules or its `reprompt` validation
//! fails its record, unless the workflow says otherwise.

use serde_json::json;

use crate::expect::{aisle, echo, in_turn, sorting, workflow};
use crate::support::{Mock, Project};

const FUNCTIONS: &str = r#"
from agent_actions import reprompt_validation, udf_tool

@reprompt_validation("Write it in lower case.")
def lower(replies):
    return str(replies[0]["aisle"]).islower()

@udf_tool
def copy(data):
    with open("calls.txt", "a") as log:
        log.write("x")
    return {"aisle": data["source"]["text"]}
"#;

const KNOWN_AISLE_RULE: &str =
    "expectations: [{id: known, type: accepted_values, field: aisle, params: {values: [jars]}}]";

#[test]
fn a_reply_that_fails_its_checks_is_kept_only_if_the_workflow_says_so() {
    let rule = format!("expect: {{{KNOWN_AISLE_RULE}, SETTING}}");
    let both = format!(
        "reprompt: {{validation: lower, SETTING}}\n{}",
        "expect: {expectations: [{type: not_null, field: aisle}]}"
    );
    let return_last = "on_exhausted: return_last";
    // `SETTING` marks the place in each block for the setting that keeps a failing reply.
    for (block, lenient, reply) in [
        (rule.as_str(), return_last, r#"{"aisle": "garden"}"#),
        ("expect: {SETTING}", return_last, r#"{"aisle": 4}"#),
        ("reprompt: {validation: lower, SETTING}", return_last, r#"{"aisle": "JARS"}"#),
        (&both, return_last, r#"{"aisle": "JARS"}"#),
        ("reprompt: {max_attempts: 2, SETTING}", return_last, r#"{"aisle": 4}"#),
        (
            "reprompt: {validation: lower, SETTING}",
            "on_schema_mismatch: warn",
            r#"{"aisle": ["a"]}"#,
        ),
    ] {
        let mock = in_turn(&[reply]);
        let project = sorting(&mock, &block.replace("SETTING", ""), &["jam"]);
        project.write("tools/functions.py", FUNCTIONS).run(&[]).exits(1);
        assert_eq!(project.column("sort", "/_state"), json!(["failed"]), "{block}");
        mock.take();
        for (setting, state) in [(lenient, "processed"), ("", "failed")] {
            project.workflow(&workflow(&block.replace("SETTING", setting))).run(&[]);
            assert_eq!(project.column("sort", "/_state"), json!([state]), "{block}");
        }
        assert!(mock.take().is_empty(), "{block}");
    }
}

#[test]
fn the_report_counts_the_rule_that_failed_a_record() {
    let mock = Mock::new(echo);
    let project = sorting(&mock, &format!("expect: {{{KNOWN_AISLE_RULE}}}"), &["jars", "mud"]);
    project.run(&[]).exits(3).says("the reply fails `known`");
    let report = project.agac(&["expect", "report", "-a", "flow", "--json"]).json();
    assert_eq!(report["actions"][0]["rules"][0]["failed"], 1);
    assert_eq!(report["actions"][0]["pass_rate"], 0.5);
}

#[test]
fn a_reply_with_no_declared_field_is_asked_for_again_and_then_fails() {
    let refusal = r#"{"error": "I cannot help with that."}"#;
    for (lines, calls, state) in [
        ("", 2, "failed"),
        ("expect: {}", 3, "failed"),
        ("on_schema_mismatch: warn", 1, "processed"),
    ] {
        let mock = in_turn(&[refusal]);
        let project = sorting(&mock, &format!("schema: {{aisle: string}}\n{lines}"), &["jam"]);
        project.run(&[]);
        assert_eq!(project.column("sort", "/_state"), json!([state]), "{lines}");
        assert_eq!(mock.take().len(), calls, "{lines}");
    }
}

#[test]
fn a_tool_that_fails_a_rule_fails_its_record_once() {
    let flow = |setting: &str| {
        format!(
            "actions:
  - {{name: copy, kind: tool, impl: copy, schema: {{aisle: string}}, context_scope: {{observe: [source.text]}}, expect: {{{KNOWN_AISLE_RULE}, {setting}}}}}"
        )
    };
    let project = Project::new(&flow(""));
    project.write("tools/functions.py", FUNCTIONS).rows(json!([{"text": "jars"}, {"text": "mud"}]));
    project.run(&[]).exits(3).says("the output fails `known`");
    project.run(&[]).exits(3);
    assert_eq!(std::fs::read_to_string(project.root().join("calls.txt")).unwrap(), "xx");

    project.workflow(&flow("repair: none")).run(&[]).exits(0);
    assert_eq!(project.column("copy", "/content/copy/expect/failed"), json!([[], ["known"]]));
}

#[test]
fn rules_reach_into_fields_and_compare_by_meaning() {
    let mock = in_turn(&[r#"{"box": {"sizes": ["10"]}, "low.est": "9"}"#]);
    let lines = "schema: {box: object!, low.est: string!}
expect:
  expectations:
    - {type: not_null, field: box.sizes.0}
    - {type: expression, params: {condition: box.sizes.0 > low.est}}";
    sorting(&mock, lines, &["jam"]).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 1);
}

#[test]
fn choices_of_a_string_field_are_text() {
    let mock = Mock::new(|_| aisle("No"));
    let schema = "schema: {fields: [{id: aisle, type: string, enum: [yes, No, 010, 1.50]}]}";
    let rule =
        "expect: {expectations: [{type: accepted_values, field: aisle, params: {values: [No]}}]}";
    sorting(&mock, &format!("{schema}\n{rule}"), &["jam"]).run(&[]).exits(0);
    let sent = mock.take()[0].body.to_string();
    assert!(sent.contains(r#"["yes","No","010","1.50"]"#), "{sent}");
}
