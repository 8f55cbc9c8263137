//! Tests `llm_judge` rules, in which a second model call judges a reply, and counts the calls that
//! they make.

use std::time::Duration;

use serde_json::json;

use crate::expect::{aisle, echo, sorting, workflow};
use crate::support::{Mock, Reply, Request};

/// Returns an `expect` block with one judge rule. `block` and `params` are further keys for the
/// block and for the rule.
fn expect_with_judge(block: &str, params: &str) -> String {
    let rule =
        format!("{{id: kind, type: llm_judge, field: aisle, params: {{rule: Be kind, {params}}}}}");
    format!("expect: {{expectations: [{rule}], {block}}}")
}

fn is_judge_call(request: &Request) -> bool {
    request.has("You are a judge")
}

/// Answers a judge's call with a verdict that fails only `rude`, and echoes any other call.
fn judge_or_echo(request: &Request) -> Reply {
    if is_judge_call(request) {
        Reply::json(json!({"passed": !request.has("rude"), "reason": "as it sounds"}))
    } else {
        echo(request)
    }
}

/// Returns how many judge calls have arrived since the requests were last taken.
fn judge_calls(mock: &Mock) -> usize {
    mock.take().iter().filter(|request| is_judge_call(request)).count()
}

#[test]
fn a_judge_sees_the_rule_the_value_and_its_context_and_guides_the_repair() {
    let mock = Mock::new(|request| {
        if is_judge_call(request) {
            judge_or_echo(request)
        } else {
            aisle(if request.has("kind: as it sounds") { "sweet" } else { "rude" })
        }
    });
    let project = sorting(&mock, &expect_with_judge("", "model: big, context: [source.shop]"), &[]);
    project.rows(json!([{"text": "rye", "shop": "corner"}])).run(&[]).exits(0);
    let requests = mock.take();
    assert_eq!(requests.iter().map(is_judge_call).collect::<Vec<_>>(), [false, true, false, true]);
    assert!(!requests[0].has("corner"));
    let judge = &requests[1];
    assert!(judge.has("Be kind") && !judge.has("rye"));
    assert!(judge.has(r#"{"context": {"source.shop": "corner"}, "value": "rude"}"#));
    assert_eq!(
        (&judge.body["model"], &judge.body["response_format"]),
        (&json!("big"), &json!(null))
    );
    assert_eq!(project.column("sort", "/content/sort/aisle"), json!(["sweet"]));
}

#[test]
fn no_vote_is_paid_for_twice() {
    let mock = Mock::new(|request| judge_or_echo(request).after(Duration::from_millis(20)));
    let project = sorting(
        &mock,
        &expect_with_judge("on_exhausted: return_last", "votes: 3"),
        &["rude", "rude", "rude", "sweet", "sweet"],
    );
    project.run(&[]).exits(0);
    assert_eq!(judge_calls(&mock), 6);
    let details = project.column("sort", "/content/sort/expect/outcomes/0/detail");
    assert_eq!(details[0], "0 of 3 votes passed: as it sounds");

    project.rows(json!([{"text": "sweet", "new": 1}])).run(&[]).exits(0);
    assert_eq!(judge_calls(&mock), 0);
    project
        .workflow(&workflow(&expect_with_judge("on_exhausted: return_last", "votes: 5")))
        .run(&[])
        .exits(0);
    assert_eq!(judge_calls(&mock), 2);
    project.run(&["--fresh"]).exits(0);
    assert_eq!(judge_calls(&mock), 5);
}

#[test]
fn the_judge_budget_is_spent_in_input_order_whatever_the_timing() {
    let mock = Mock::new(|request| {
        let delay = if request.has("slow") { 150 } else { 0 };
        judge_or_echo(request).after(Duration::from_millis(delay))
    });
    let texts = ["slow", "slow", "b", "c", "b", "d"];
    let project = sorting(&mock, &expect_with_judge("judge_budget: 2", ""), &texts);
    let skipped = || project.column("sort", "/content/sort/expect/skipped");
    let expected = json!([[], [], [], ["kind"], [], ["kind"]]);
    project.run(&[]).exits(0).says("`kind` was not judged");
    assert_eq!(skipped(), expected);
    // No repair can fix a rule that was not judged.
    assert_eq!(mock.take().len(), texts.len() + 2);

    // A run in two parts spends the same budget in the same way.
    project.run(&["--fresh", "--record-limit", "3"]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!((skipped(), judge_calls(&mock)), (expected, 2));
}

#[test]
fn a_judge_that_gives_no_verdict_passes_nothing() {
    let mock = Mock::new(|request| {
        if !is_judge_call(request) {
            echo(request)
        } else if request.has("prose") {
            Reply::text(r#"I could say {"passed": true}, but no."#)
        } else if request.has("long") {
            Reply::error(400, "too_long")
        } else {
            Reply::error(500, "down")
        }
    });
    let lines = format!("retry: false\n{}", expect_with_judge("repair: none", ""));
    let project = sorting(&mock, &lines, &["prose", "long", "outage"]);
    project.run(&[]).exits(3);
    assert_eq!(project.column("sort", "/_state"), json!(["processed", "processed", "exhausted"]));
    let verdicts = |key| project.column("sort", &format!("/content/sort/expect/{key}"));
    assert_eq!(verdicts("overall_pass"), json!([false, false, null]));
    assert_eq!(verdicts("skipped"), json!([[], ["kind"], null]));
}

#[test]
fn a_verdict_ends_a_loop_and_its_judge_can_read_the_branch_inputs() {
    let mock = Mock::new(|request| {
        if is_judge_call(request) {
            judge_or_echo(request)
        } else if request.has("SORT") {
            Reply::json(json!({"topic": "bread"}))
        } else {
            aisle(if request.has("rude") { "sweet" } else { "rude" })
        }
    });
    let project = sorting(&mock, "", &["rye"]);
    project.workflow(&format!(
        "{}  - loop: label
    include: wording
    max_iterations: 3
    inputs: {{brief: sort}}
    feedback: {{last: word}}
    until: word.expect.overall_pass == true
    result: word",
        workflow("schema: {topic: string!}")
    ));
    let branch = format!(
        "branch: wording
inputs: {{brief: the topic, last: the round before}}
outputs: [word]
actions:
  - name: word
    dependencies: [brief]
    prompt: $shop.Word
    schema: word
    context_scope: {{observe: [last.aisle]}}
    {}",
        expect_with_judge("repair: none", "context: [brief.topic]")
    );
    project.write("prompt_store/shop.md", "{prompt Word}WORD{end_prompt}");
    project.write("schema/word.yml", "aisle: string!");
    project.write("branches/wording.yml", branch).run(&[]).exits(0);
    let calls: Vec<_> = mock.take().into_iter().filter(is_judge_call).collect();
    assert!(calls.len() == 2 && calls.iter().all(|request| request.has("bread")));
    assert_eq!(project.column("label", "/content/label/aisle"), json!(["sweet"]));
}
