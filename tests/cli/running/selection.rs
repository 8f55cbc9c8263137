//! Tests the flags that choose which work a run does: `--select`, `--rerun` and `retry --all`.

use std::collections::HashMap;

use serde_json::json;

use super::{DIAMOND, SINGLE, echo, finished_run, numbered, take_prompts};
use crate::support::{Mock, Project, Reply, files};

#[test]
fn selectors_match_an_action_and_its_ancestors_or_descendants() {
    let (project, mock) = finished_run(DIAMOND, 1);
    let cases = [
        ("b", "B"),
        ("b+", "BD"),
        ("+b", "AB"),
        ("+b+", "ABD"),
        ("b c", "BC"),
        ("a+1", "ABC"),
        ("1+d", "BCD"),
        ("b+,c+", "D"),
    ];
    for (selector, expected) in cases {
        project.run(&["--fresh", "--select", selector]).exits(0);
        let ran: String = take_prompts(&mock).iter().map(|prompt| &prompt[..1]).collect();
        assert_eq!(ran, expected, "{selector}");
    }
    project.run(&["--select", "bb+"]).exits(1).says("no action `bb`");
    project.run(&["--select", "b,c"]).exits(1).says("put a space");
}

#[test]
fn a_selected_action_waits_for_its_ancestors_and_does_not_run_its_descendants() {
    let mock = Mock::new(echo);
    let project = Project::new(DIAMOND).served_by(&mock);
    project.rows(numbered(1)).run(&["--select", "b"]).exits(4);
    assert!(mock.take().is_empty());
    project.run(&["--select", "+b"]).exits(0);
    assert_eq!(take_prompts(&mock), ["A r1", "B A r1"]);
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["C A r1", "D B A r1 C A r1"]);
}

#[test]
fn an_unselected_action_keeps_a_result_that_is_still_current() {
    let (project, mock) = finished_run(DIAMOND, 1);
    mock.script(|_| Reply::json(json!({"v": "B A r1", "extra": 1})));
    project.run(&["--fresh", "--select", "b"]).exits(0);
    assert_eq!(take_prompts(&mock), ["B A r1"]);
    assert_eq!(project.column("d", "/content/b/extra"), json!([1]));
    assert_eq!(files(&project.io("target/d")).len(), 1);
}

#[test]
fn a_rerun_calls_the_model_again_for_an_action_and_its_dependents() {
    let (project, mock) = finished_run(DIAMOND, 3);
    project.run(&["--rerun", "b"]).exits(0);
    assert_eq!(mock.take().len(), 6);

    let narrowed = ["--rerun", "b", "--where", "v LIKE '%r2' OR source.id == 'none'"];
    let listed = project.run(&[&narrowed[..], &["--dry-run"]].concat()).exits(0).says("1 record");
    assert_eq!(listed.stdout.trim(), project.column("b", "/source_guid")[1]);
    assert!(mock.take().is_empty());
    project.run(&narrowed).exits(0);
    assert_eq!(take_prompts(&mock), ["B A r2", "D B A r2 C A r2"]);

    project.write("ids.txt", format!("\u{feff}{}\r\n\r\n", listed.stdout.trim()));
    project.run(&["--rerun", "d", "--records", "ids.txt"]).exits(0);
    assert_eq!(take_prompts(&mock), ["D B A r2 C A r2"]);

    project.write("ids.txt", "r2").run(&["--rerun", "d", "--records", "ids.txt"]).says("ids.txt:1");
    project.run(&["--rerun", "b", "--where", "c.v == 1"]).exits(1).says("reads `c`");
    project.run(&["--rerun", "b", "--where", "v == '1'"]).exits(0).says("no stored record matches");
    assert!(mock.take().is_empty());
}

#[test]
fn retry_all_repeats_while_a_pass_fixes_a_record() {
    // r1 is answered at once, r2 on its second call, r3 on its third, and r4 never.
    let mut calls = HashMap::new();
    let mock = Mock::new(move |request| {
        let row = (1..=4).find(|n| request.has(&format!("r{n}"))).unwrap();
        let count: &mut usize = calls.entry(row).or_default();
        *count += 1;
        if row < 4 && *count >= row { echo(request) } else { Reply::error(400, "invalid") }
    });
    let project = Project::new(SINGLE).served_by(&mock);
    project.rows(numbered(4)).run(&[]).exits(3);
    mock.take();
    project.agac(&["retry", "-a", "flow", "--all"]).exits(3);
    assert_eq!(take_prompts(&mock), ["A r2", "A r3", "A r3", "A r4", "A r4", "A r4"]);
}
