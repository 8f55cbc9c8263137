//! Tests `reprompt` and `on_schema_mismatch`, which decide whether an invalid reply is requested
//! again.

use serde_json::json;

use crate::expect::{aisle, echo, in_turn, sorting, workflow};
use crate::support::{Mock, Reply};

/// A Python validation that accepts only lower case, and raises on `crash`.
const VALIDATION: &str = r#"
from agent_actions import reprompt_validation

@reprompt_validation("Write it in lower case.")
def lower(response):
    [row] = response
    assert row.get("aisle") != "crash"
    return str(row["aisle"]) == str(row["aisle"]).lower()
"#;

#[test]
fn critique_and_self_reflection_are_added_to_the_feedback() {
    let mock = Mock::new(|request| {
        if request.has("SORT") {
            aisle(if request.has("Drop the capitals") { "jars" } else { "JARS" })
        } else {
            Reply::text("Drop the capitals.")
        }
    });
    let block = "validation: lower, use_llm_critique: true, use_self_reflection: true";
    let project = sorting(&mock, &format!("reprompt: {{{block}, max_attempts: 3}}"), &["jam"]);
    project.write("tools/checks.py", VALIDATION).run(&[]).exits(0);
    let texts: Vec<_> = mock.take().iter().map(|request| request.text()).collect();
    insta::assert_snapshot!(texts.join("\n\n=====\n"));
    assert_eq!(project.column("sort", "/content/sort"), json!([{"aisle": "jars"}]));
    assert_eq!(
        project.column("sort", "/_recovery/reprompt"),
        json!([{"attempts": 3, "passed": true}])
    );

    project.workflow(&workflow(&format!("reprompt: {{{block}, max_attempts: 4}}")));
    project.run(&[]).exits(0);
    assert!(mock.take().is_empty());
}

#[test]
fn return_last_keeps_the_last_reply_unless_the_validation_raises() {
    let mock = Mock::new(|request| {
        if request.has("keyless") { Reply::json(json!({"a": 1})) } else { echo(request) }
    });
    let project = sorting(
        &mock,
        "reprompt: {validation: lower, on_exhausted: return_last}",
        &["JAM", "keyless", "crash"],
    );
    project
        .write("tools/checks.py", VALIDATION)
        .run(&[])
        .exits(3)
        .says("AssertionError")
        .says("was kept");
    assert_eq!(mock.take().len(), 5);
    assert_eq!(project.column("sort", "/_state"), json!(["processed", "processed", "failed"]));
    assert_eq!(project.column("sort", "/_recovery/reprompt/passed")[0], false);

    project.workflow(&workflow("reprompt: {validation: lower, on_exhausted: raise}"));
    project.run(&[]).exits(1).says("the reply fails `lower`");
}

#[test]
fn each_setting_treats_a_mismatch_in_its_own_way() {
    let wrong = r#"{"aisle": 4}"#;
    let extra = r#"{"aisle": "a", "more": 1}"#;
    for (lines, reply, calls, state) in [
        ("reprompt: {max_attempts: 3}", wrong, 3, "failed"),
        ("reprompt: {max_attempts: 3, on_exhausted: return_last}", wrong, 3, "processed"),
        ("reprompt: {max_attempts: 3, on_exhausted: fail}", wrong, 3, "exhausted"),
        ("reprompt: {max_attempts: 3}", "prose", 3, "failed"),
        ("reprompt: {validation: lower}", wrong, 2, "failed"),
        ("reprompt: {validation: lower, on_exhausted: return_last}", wrong, 1, "processed"),
        ("reprompt: {validation: lower}\non_schema_mismatch: reprompt", wrong, 2, "failed"),
        ("reprompt: {validation: lower}\non_schema_mismatch: reject", wrong, 1, "failed"),
        ("on_schema_mismatch: reprompt", extra, 1, "processed"),
        ("on_schema_mismatch: reprompt\nstrict_schema: true", extra, 2, "failed"),
        ("strict_schema: true", extra, 1, "failed"),
        ("reprompt: false", wrong, 1, "failed"),
    ] {
        let mock = in_turn(&[reply]);
        let project = sorting(&mock, lines, &["jam"]);
        project.write("tools/checks.py", VALIDATION).run(&[]);
        let found = (mock.take().len(), project.column("sort", "/_state"));
        assert_eq!(found, (calls, json!([state])), "{lines}");
    }
}

#[test]
fn reprompt_works_within_each_iteration_of_expect() {
    let mock = in_turn(&[
        r#"{"aisle": "A"}"#,
        r#"{"aisle": "a"}"#,
        r#"{"aisle": "B"}"#,
        r#"{"aisle": "b"}"#,
    ]);
    let lines = "reprompt: {validation: lower}
expect: {expectations: [{type: accepted_values, field: aisle, params: {values: [b]}}]}";
    let project = sorting(&mock, lines, &["jam"]);
    project.write("tools/checks.py", VALIDATION).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 4);
    assert_eq!(project.column("sort", "/content/sort/expect/overall_pass"), json!([true]));
}
