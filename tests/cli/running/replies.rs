//! Tests what a run makes of a model's reply that is fenced, invalid, truncated or empty.

use serde_json::json;

use super::{SINGLE, echo, numbered, setup};
use crate::support::{Mock, Project, Reply, Request};

#[test]
fn backticks_inside_a_string_are_not_a_fence() {
    const CODE: &str = "use:\n```json\n{\"a\": 1}\n```";
    let (project, mock) = setup(SINGLE, numbered(2), |request| {
        let reply = json!({"v": CODE});
        if request.has("r1") {
            Reply::json(reply)
        } else {
            Reply::text(&format!("Here it is.\n```json\n{reply}\n```"))
        }
    });
    project.run(&[]).exits(0);
    assert_eq!(project.column("a", "/content/a/v"), json!([CODE, CODE]));
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn an_invalid_reply_is_asked_for_once_more_with_its_errors() {
    let (project, mock) = setup(SINGLE, numbered(2), |request| {
        if request.has("r1") && request.has("cannot be used") {
            Reply::json(json!({"v": "mended"}))
        } else {
            Reply::json(json!({"v": 7}))
        }
    });
    project.run(&[]).exits(3).says("the reply breaks the schema").says("400 tokens in and 80 out");
    assert_eq!(project.column("a", "/content/a"), json!([{"v": "mended"}, null]));
    assert_eq!(
        project.column("a", "/_recovery/reprompt"),
        json!([{"attempts": 2, "passed": true}, {"attempts": 2, "passed": false}])
    );
    assert_eq!(
        mock.take()
            .iter()
            .filter(|request| request.has(r#"{"v":7}"#) && request.has("string"))
            .count(),
        2
    );
}

#[test]
fn mismatch_settings_decide_what_becomes_of_an_invalid_reply() {
    let wrong = |_: &Request| Reply::json(json!({"v": 7}));
    let (project, mock) =
        setup(&format!("defaults: {{reprompt: false}}\n{SINGLE}"), numbered(1), wrong);
    project.run(&[]).exits(1);
    assert_eq!(mock.take().len(), 1);

    project.workflow(&format!("defaults: {{on_schema_mismatch: warn}}\n{SINGLE}"));
    project.run(&[]).exits(0).says("breaks the schema was kept");
    assert_eq!(project.column("a", "/content/a"), json!([{"v": 7}]));
}

#[test]
fn a_truncated_reply_is_neither_repaired_nor_requested_again_unchanged() {
    for text in [r#"{"v": "a"#, ""] {
        let mock = Mock::new(move |_| Reply::finished(text, "length"));
        let project = Project::new(SINGLE).served_by(&mock);
        project.rows(numbered(1)).run(&[]).exits(1).says("cut off").says("max_tokens");
        let requests = mock.take();
        assert_eq!(
            requests.iter().map(|request| request.has("cut off")).collect::<Vec<_>>(),
            [false, true]
        );
        assert_eq!(project.column("a", "/content/a"), json!([null]));
    }
}

#[test]
fn empty_output_follows_on_empty() {
    for (setting, code, state) in
        [("warn", 3, "failed"), ("skip", 0, "guard_skipped"), ("error", 1, "failed")]
    {
        let workflow = format!("defaults: {{on_empty: {setting}}}\n{SINGLE}");
        let (project, _mock) = setup(&workflow, numbered(2), |request| {
            if request.has("r2") { Reply::json(json!([])) } else { echo(request) }
        });
        project.run(&["--concurrency-limit", "1"]).exits(code);
        assert_eq!(project.column("a", "/_state"), json!(["processed", state]));
    }
}
