//! `llm_judge` rules, and what they cost.

use std::time::Duration;

use serde_json::json;

use crate::expect::{aisle, echo, sorting, workflow};
use crate::support::{Mock, Reply, Request};

fn judged(block: &str, params: &str) -> String {
    let rule =
        format!("{{id: kind, type: llm_judge, field: aisle, params: {{rule: Be kind, {params}}}}}");
    format!("expect: {{expectations: [{rule}], {block}}}")
}

fn is_judge(request: &Request) -> bool {
    request.has("You are a judge")
}

fn court(request: &Request) -> Reply {
    match is_judge(request) {
        true => Reply::json(json!({"passed": !request.has("rude"), "reason": "as it sounds"})),
        false => echo(request),
    }
}

fn hearings(mock: &Mock) -> usize {
    mock.take().iter().filter(|request| is_judge(request)).count()
}

#[test]
fn a_judge_sees_the_rule_the_value_and_its_context_and_guides_the_repair() {
    let mock = Mock::new(|request| match is_judge(request) {
        true => court(request),
        false => aisle(if request.has("kind: as it sounds") { "sweet" } else { "rude" }),
    });
    let project = sorting(&mock, &judged("", "model: big, context: [source.shop]"), &[]);
    project.rows(json!([{"text": "rye", "shop": "corner"}])).run(&[]).exits(0);
    let requests = mock.take();
    assert_eq!(requests.iter().map(is_judge).collect::<Vec<_>>(), [false, true, false, true]);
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
    let mock = Mock::new(|request| court(request).after(Duration::from_millis(20)));
    let project = sorting(
        &mock,
        &judged("on_exhausted: return_last", "votes: 3"),
        &["rude", "rude", "rude", "sweet", "sweet"],
    );
    project.run(&[]).exits(0);
    assert_eq!(hearings(&mock), 6);
    let details = project.column("sort", "/content/sort/expect/outcomes/0/detail");
    assert_eq!(details[0], "0 of 3 votes passed: as it sounds");

    project.rows(json!([{"text": "sweet", "new": 1}])).run(&[]).exits(0);
    assert_eq!(hearings(&mock), 0);
    project.workflow(&workflow(&judged("on_exhausted: return_last", "votes: 5"))).run(&[]).exits(0);
    assert_eq!(hearings(&mock), 2);
    project.run(&["--fresh"]).exits(0);
    assert_eq!(hearings(&mock), 5);
}

#[test]
fn the_budget_goes_to_the_first_records_whoever_is_answered_first() {
    let mock = Mock::new(|request| {
        court(request).after(Duration::from_millis(if request.has("slow") { 150 } else { 0 }))
    });
    let texts = ["slow", "slow", "b", "c", "b", "d"];
    let project = sorting(&mock, &judged("judge_budget: 2", ""), &texts);
    let skipped = || project.column("sort", "/content/sort/expect/skipped");
    let expected = json!([[], [], [], ["kind"], [], ["kind"]]);
    project.run(&[]).exits(0).says("`kind` was not judged");
    assert_eq!(skipped(), expected);
    // No repair can mend a rule that was not judged.
    assert_eq!(mock.take().len(), texts.len() + 2);

    // A run in two parts spends the same budget in the same way.
    project.run(&["--fresh", "--record-limit", "3"]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!((skipped(), hearings(&mock)), (expected, 2));
}

#[test]
fn a_judge_that_gives_no_verdict_passes_nothing() {
    let mock = Mock::new(|request| match is_judge(request) {
        true if request.has("prose") => Reply::text(r#"I could say {"passed": true}, but no."#),
        true if request.has("long") => Reply::error(400, "too_long"),
        true => Reply::error(500, "down"),
        false => echo(request),
    });
    let lines = format!("retry: false\n{}", judged("repair: none", ""));
    let project = sorting(&mock, &lines, &["prose", "long", "outage"]);
    project.run(&[]).exits(3);
    assert_eq!(project.column("sort", "/_state"), json!(["processed", "processed", "exhausted"]));
    let verdicts = |key| project.column("sort", &format!("/content/sort/expect/{key}"));
    assert_eq!(verdicts("overall_pass"), json!([false, false, null]));
    assert_eq!(verdicts("skipped"), json!([[], ["kind"], null]));
}

#[test]
fn a_verdict_ends_a_loop_and_its_judge_knows_the_branchs_names() {
    let mock = Mock::new(|request| match is_judge(request) {
        true => court(request),
        false if request.has("SORT") => Reply::json(json!({"topic": "bread"})),
        false => aisle(if request.has("rude") { "sweet" } else { "rude" }),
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
        judged("repair: none", "context: [brief.topic]")
    );
    project.write("prompt_store/shop.md", "{prompt Word}WORD{end_prompt}");
    project.write("schema/word.yml", "aisle: string!");
    project.write("branches/wording.yml", branch).run(&[]).exits(0);
    let hearings: Vec<_> = mock.take().into_iter().filter(is_judge).collect();
    assert!(hearings.len() == 2 && hearings.iter().all(|request| request.has("bread")));
    assert_eq!(project.column("label", "/content/label/aisle"), json!(["sweet"]));
}
