//! Tests `fold`, which reduces a group as a tree of calls.

use serde_json::{Value, json};

use super::{context, setup};
use crate::support::{Reply, Request};

fn workflow(fold: &str) -> String {
    format!(
        "
actions:
  - name: total
    group_by: all
    fold: {fold}
    prompt: 'Add up {{{{ group.count }}}} numbers.'
    schema: {{sum: integer!}}
    context_scope: {{observe: [source.n]}}
"
    )
}

fn numbers(numbers: impl Iterator<Item = u64>) -> Value {
    numbers.map(|n| json!({ "n": n })).collect()
}

/// Adds up the members' numbers, or the parts' sums.
fn add_up(request: &Request) -> Reply {
    let context = context(request);
    let members = context["group"]["members"].as_array().unwrap().iter();
    let values =
        members.map(|member| member["source"]["n"].as_u64().or(member["result"]["sum"].as_u64()));
    Reply::json(json!({"sum": values.sum::<Option<u64>>()}))
}

#[test]
fn every_member_counts_once_and_one_more_redoes_few_calls() {
    let (project, mock) = setup(&workflow("{max_tokens: 150}"), numbers(1..=1000), add_up);
    project.run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/sum"), json!([500_500]));
    let requests = mock.take();
    assert!(requests.len() > 100 && requests.last().unwrap().has("Add up 1000 numbers"));
    for last in 1001..=1003 {
        project.rows(numbers((1..=last).rev())).run(&[]).exits(0);
        assert_eq!(project.column("total", "/content/total/sum"), json!([last * (last + 1) / 2]));
        let calls = mock.take().len();
        assert!(calls <= 8, "{calls}");
    }
}

#[test]
fn equal_members_all_count_and_the_upper_levels_have_their_own_prompt() {
    let fold = "{max_tokens: 100, prompt: 'Combine {{ group.count }}.'}";
    let (project, mock) = setup(&workflow(fold), numbers([1; 100].into_iter()), add_up);
    project.run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/sum"), json!([100]));
    for request in mock.take() {
        assert_eq!(request.has("Combine"), request.has("\"result\""));
    }
}

#[test]
fn results_that_do_not_shrink_fail_the_group_after_few_calls() {
    let rows = (0..8).map(|n| json!({"n": format!("{n}{}", " word".repeat(60))})).collect();
    let long = |_: &Request| Reply::json(json!({"sum": 1, "more": "word ".repeat(70)}));
    let workflow = workflow("{max_tokens: 100}").replace("integer!", "integer!, more: string");
    let (project, mock) = setup(&workflow, rows, long);
    project.run(&[]).exits(1).says("do not shrink");
    assert!(mock.take().len() <= 8);
}

#[test]
fn a_member_that_is_too_long_is_never_cut() {
    let rows = json!([{"n": 1}, {"n": "word ".repeat(200)}]);
    let (project, mock) = setup(&workflow("{max_tokens: 100}"), rows, add_up);
    project.run(&[]).exits(1).says("a member is longer than `fold.max_tokens`");
    assert_eq!(mock.take().len(), 0);
}

#[test]
fn a_bad_reply_is_asked_for_again_and_a_retry_redoes_only_its_part() {
    let prose_at_the_top = |request: &Request| {
        if request.has("Add up 50 numbers") {
            Reply::text("Nothing to add")
        } else {
            add_up(request)
        }
    };
    let (project, mock) = setup(&workflow("{max_tokens: 150}"), numbers(1..=50), prose_at_the_top);
    project.run(&[]).exits(1);
    assert_eq!(mock.take().iter().filter(|request| request.has("Add up 50")).count(), 2);
    assert_eq!(project.column("total", "/_state"), json!(["failed"]));
    mock.script(add_up);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(
        (mock.take().len(), project.column("total", "/content/total/sum")),
        (1, json!([1275]))
    );
}

#[test]
fn a_retry_asks_again_only_for_a_result_that_was_too_long() {
    let workflow =
        workflow("{max_tokens: 100}").replace("{sum: integer!}", "{sum: integer!, note: string}");
    let (project, mock) = setup(&workflow, numbers(1..=60), add_up);
    mock.script(|request| match request.has("{\"n\": 30}") {
        true => Reply::json(json!({"sum": 0, "note": "long ".repeat(200)})),
        false => add_up(request),
    });
    project.run(&[]).says("do not shrink enough");
    let first: Vec<_> = mock.take().iter().map(Request::text).collect();
    mock.script(add_up);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(mock.take().iter().filter(|request| first.contains(&request.text())).count(), 1);
    assert_eq!(project.column("total", "/content/total/sum"), json!([1830]));
}

#[test]
fn a_rule_that_a_part_fails_is_failed_by_the_group() {
    let expect = "    expect: {repair: none, expectations: [{id: large, type: expression, params: {condition: sum > 1000}}]}";
    let (project, _mock) =
        setup(&(workflow("{max_tokens: 100}") + expect), numbers(1..=60), add_up);
    project.run(&[]).exits(0);
    let total = &project.records("total")[0]["content"]["total"];
    assert_eq!((&total["sum"], &total["expect"]["failed"]), (&json!(1830), &json!(["large"])));
}
