//! Guards, scopes, joins, splits and failures in one run.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, Request, files};

pub(crate) const DIAMOND: &str = r#"
actions:
  - {name: a, prompt: "A {{ source.id }}", schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: "B {{ a.v }}", schema: {v: string!}}
  - {name: c, dependencies: [a], prompt: "C {{ a.v }}", schema: {v: string!}}
  - {name: d, dependencies: [b, c], prompt: "D {{ b.v }} {{ c.v }}", schema: {v: string!}}
"#;
pub(crate) const SINGLE: &str =
    "actions: [{name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}]";

/// Answers with the first line of the prompt, so that a record shows all that led to it.
pub(crate) fn echo(request: &Request) -> Reply {
    Reply::json(json!({"v": request.text().lines().next()}))
}

pub(crate) fn numbered(count: usize) -> Value {
    (1..=count).map(|n| json!({"id": format!("r{n}")})).collect()
}

fn setup(workflow: &str, rows: Value, script: fn(&Request) -> Reply) -> (Project, Mock) {
    let mock = Mock::new(script);
    let project = Project::new(workflow).served_by(&mock);
    project.rows(rows);
    (project, mock)
}

#[test]
fn a_failure_in_one_branch_never_pairs_the_wrong_records() {
    let (project, _mock) = setup(DIAMOND, numbered(4), |request| match request.has("C A r2") {
        true => Reply::error(400, "invalid_request_error"),
        false => echo(request),
    });
    let output = project.run(&[]).exits(3);
    assert_eq!(
        project.column("d", "/content/d/v"),
        json!(["D B A r1 C A r1", null, "D B A r3 C A r3", "D B A r4 C A r4"])
    );
    assert_eq!(project.column("c", "/_state")[1], "failed");
    assert_eq!(project.column("d", "/_state")[1], "cascade_skipped");
    assert_eq!(files(&project.io("target/d")).len(), 3);
    let summary = &output.stderr[output.stderr.find("\naction ").unwrap()..];
    insta::with_settings!({filters => vec![(r"in [\d.]+ s", "in [TIME]")]}, {
        insta::assert_snapshot!(summary);
    });
}

#[test]
fn the_run_waits_for_a_slow_first_record() {
    let workflow = r#"
actions:
  - {name: a, prompt: "A {{ source.id }}.", schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: "B {{ a.v }}", schema: {v: string!}}
"#;
    let (project, mock) = setup(workflow, numbered(60), |request| {
        let slow = request.text().starts_with("A r1.");
        echo(request).after(Duration::from_millis(if slow { 600 } else { 0 }))
    });
    project.run(&["--concurrency-limit", "8"]).exits(0);
    let expected: Value = (1..=60).map(|n| format!("B A r{n}.")).collect();
    assert_eq!(project.column("b", "/content/b/v"), expected);
    assert_eq!(mock.take().len(), 120);
}

#[test]
fn every_mode_and_limit_gives_the_same_bytes() {
    let settings: [&[&str]; 4] = [
        &["--concurrency-limit", "1"],
        &["--concurrency-limit", "50"],
        &["-e", "parallel"],
        &["-e", "sequential", "--max-in-flight", "200"],
    ];
    let targets = settings.map(|flags| {
        let (project, _mock) = setup(DIAMOND, numbered(12), |request| {
            echo(request).after(Duration::from_millis(request.raw.len() as u64 % 7))
        });
        project.run(flags).exits(0);
        files(&project.io("target"))
    });
    assert_eq!(targets[0].len(), 48);
    assert!(targets.iter().all(|target| *target == targets[0]));
}

#[test]
fn modes_order_the_work() {
    let order = |mode| {
        let (project, mock) = setup(DIAMOND, numbered(30), echo);
        project.run(&["-e", mode, "--concurrency-limit", "1"]).exits(0);
        let mut letters: Vec<_> = mock.take().iter().map(|r| r.text()[..1].to_owned()).collect();
        letters.dedup();
        letters.concat()
    };
    assert_eq!(order("sequential"), "ABCD");
    let parallel = order("parallel");
    assert_eq!(parallel.replace(['B', 'C'], ""), "AD");
    assert!(parallel.contains("CB"), "{parallel}");
    assert!(order("auto").matches('A').count() > 1, "later rows start after earlier ones moved on");
}

#[test]
fn one_action_fills_its_slots_and_no_more() {
    let own = format!("defaults: {{record_concurrency: 3}}\n{SINGLE}");
    let cases: [(&str, &[&str], usize); 5] = [
        (SINGLE, &[], 5),
        (SINGLE, &["--concurrency-limit", "2"], 2),
        (SINGLE, &["--concurrency-limit", "2", "--max-in-flight", "8"], 8),
        (&own, &["--concurrency-limit", "1"], 3),
        (&own, &["--max-in-flight", "2"], 2),
    ];
    for (workflow, flags, slots) in cases {
        let held = |request: &Request| echo(request).after(Duration::from_secs(60));
        let (project, mock) = setup(workflow, numbered(20), held);
        let mut child = project.spawn(&[&["run", "-a", "flow"], flags].concat());
        mock.wait_for(slots);
        std::thread::sleep(Duration::from_millis(100));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(mock.peak(), slots, "{flags:?}");
    }
}

#[test]
fn one_record_that_cannot_be_rendered_fails_alone_and_free() {
    let workflow = r#"
actions:
  - name: a
    prompt: "A {{ source.box.width }}"
    schema: {v: string!}
    context_scope: {observe: [source.box]}
"#;
    let row = |n| json!({"n": n, "box": if n == 3 { json!(null) } else { json!({"width": n}) }});
    let (project, mock) = setup(workflow, (1..=5).map(row).collect(), echo);
    let output = project.run(&[]).exits(3).says("a failed on 1 record").says("source.box");
    let guid = project.column("a", "/source_guid")[2].clone();
    output.says(guid.as_str().unwrap());
    assert_eq!(project.column("a", "/content/a/v"), json!(["A 1", "A 2", null, "A 4", "A 5"]));
    assert_eq!(mock.take().len(), 4);

    project.rows((1..=5).map(|n| json!({"n": n, "box": null})).collect());
    project.run(&[]).exits(1).says("misconfigured");
    assert!(mock.take().is_empty());
}

#[test]
fn backticks_inside_a_string_are_not_a_fence() {
    const CODE: &str = "use:\n```json\n{\"a\": 1}\n```";
    let (project, mock) = setup(SINGLE, numbered(2), |request| {
        let reply = json!({"v": CODE});
        match request.has("r1") {
            true => Reply::json(reply),
            false => Reply::text(&format!("Here it is.\n```json\n{reply}\n```")),
        }
    });
    project.run(&[]).exits(0);
    assert_eq!(project.column("a", "/content/a/v"), json!([CODE, CODE]));
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn an_invalid_reply_is_asked_for_once_more_with_its_errors() {
    let (project, mock) = setup(SINGLE, numbered(2), |request| {
        match request.has("r1") && request.has("cannot be used") {
            true => Reply::json(json!({"v": "mended"})),
            false => Reply::json(json!({"v": 7})),
        }
    });
    project.run(&[]).exits(3).says("the reply breaks the schema").says("400 tokens in and 80 out");
    assert_eq!(project.column("a", "/content/a"), json!([{"v": "mended"}, null]));
    assert_eq!(
        project.column("a", "/_recovery/reprompt"),
        json!([{"attempts": 2, "passed": true}, {"attempts": 2, "passed": false}])
    );
    assert_eq!(mock.take().iter().filter(|r| r.has(r#"{"v":7}"#) && r.has("string")).count(), 2);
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
fn a_cut_off_reply_is_never_patched_or_bought_again_unchanged() {
    for text in [r#"{"v": "a"#, ""] {
        let mock = Mock::new(move |_| Reply::finished(text, "length"));
        let project = Project::new(SINGLE).served_by(&mock);
        project.rows(numbered(1)).run(&[]).exits(1).says("cut off").says("max_tokens");
        let requests = mock.take();
        assert_eq!(requests.iter().map(|r| r.has("cut off")).collect::<Vec<_>>(), [false, true]);
        assert_eq!(project.column("a", "/content/a"), json!([null]));
    }
}

#[test]
fn guards_filter_skip_and_warn() {
    let workflow = r#"
actions:
  - {name: filter, prompt: "F {{ source.id }}", guard: source.id == "r1"}
  - {name: skip, prompt: "S {{ source.id }}", guard: {condition: source.id == "r1", on_false: skip}}
  - {name: warn, prompt: "W {{ source.id }}", guard: {condition: source.id == "r1", on_false: warn}}
  - {name: after_skip, dependencies: [skip], prompt: "{{ skip.v if skip else 'none' }}"}
  - {name: joined, dependencies: [filter, warn], prompt: "{{ filter.v }}+{{ warn.v }}"}
"#;
    let (project, mock) = setup(workflow, numbered(2), echo);
    project.run(&[]).exits(0).says("warn, 1 record: guard");
    assert_eq!(mock.take().len(), 7);
    assert_eq!(project.column("filter", "/content/source/id"), json!(["r1"]));
    assert_eq!(project.column("skip", "/_state"), json!(["processed", "guard_skipped"]));
    assert_eq!(project.column("after_skip", "/content/after_skip/v"), json!(["S r1", "none"]));
    assert_eq!(project.column("joined", "/content/joined/v"), json!(["F r1+W r1"]));
    let listed = project.agac(&["dispositions", "-a", "flow", "--filtered", "--json"]).json();
    let kinds: Vec<_> = listed.as_array().unwrap().iter().map(|l| &l["disposition"]).collect();
    assert_eq!(kinds, ["filtered", "passthrough"]);
}

#[test]
fn scope_decides_what_is_sent_and_all_is_kept() {
    let workflow = r#"
actions:
  - name: a
    prompt: "A {{ source.ref }}"
    context_scope:
      observe: [source.who, source.box.width, source.box.depth?]
      passthrough: [source.ref]
      drop: [source.who.card]
"#;
    let row = json!({"ref": 7, "who": {"name": "é", "card": 1}, "box": {"width": 3}, "other": 0});
    let (project, mock) = setup(workflow, json!([row]), echo);
    project.run(&[]).exits(0);
    let sent = r#"{"source": {"who": {"name": "é"}, "box.width": 3, "box.depth": null}}"#;
    assert_eq!(mock.take()[0].text(), format!("A 7\n{sent}"));
    assert_eq!(project.column("a", "/content/source"), json!([row]));
}

const SPLITS: &str = r#"
actions:
  - {name: parts, prompt: "PARTS {{ source.id }}"}
  - {name: whole, prompt: "WHOLE {{ source.id }}"}
  - {name: both, dependencies: [whole, parts], prompt: "{{ parts.v }} {{ whole.v }}"}
"#;

#[test]
fn a_split_joins_with_the_branch_that_was_not_split() {
    let (project, _mock) = setup(SPLITS, numbered(2), |request| match request.text() {
        text if text.starts_with("PARTS r1") => Reply::json(json!([{"v": "x"}, {"v": "y"}])),
        text if text.starts_with("PARTS r2") => Reply::json(json!([{"v": "z"}])),
        _ => echo(request),
    });
    project.run(&[]).exits(0);
    let joined = project.column("both", "/content/both/v");
    assert_eq!(joined, json!(["x WHOLE r1", "y WHOLE r1", "z WHOLE r2"]));
    let rows = project.column("whole", "/source_guid");
    assert_eq!(project.column("both", "/parent_source_guid"), json!([rows[0], rows[0], null]));
    assert_eq!(project.column("both", "/source_guid"), project.column("parts", "/source_guid"));
    let lineage = &project.column("both", "/lineage")[1];
    assert_eq!(lineage[0], project.column("parts", "/node_id")[1]);
    assert_eq!(lineage[1], project.column("whole", "/node_id")[0]);
}

#[test]
fn branches_that_split_separately_are_not_paired() {
    let (project, mock) = setup(SPLITS, numbered(1), |_| Reply::json(json!([{"v": 1}, {"v": 2}])));
    project.run(&[]).exits(1).says("split the record separately");
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn empty_output_follows_on_empty() {
    for (setting, code, state) in
        [("warn", 3, "failed"), ("skip", 0, "guard_skipped"), ("error", 1, "failed")]
    {
        let workflow = format!("defaults: {{on_empty: {setting}}}\n{SINGLE}");
        let (project, _mock) = setup(&workflow, numbered(2), |request| match request.has("r2") {
            true => Reply::json(json!([])),
            false => echo(request),
        });
        project.run(&["--concurrency-limit", "1"]).exits(code);
        assert_eq!(project.column("a", "/_state"), json!(["processed", state]));
    }
}

#[test]
fn a_limit_below_the_first_action_counts_in_input_order() {
    let workflow = r#"
actions:
  - {name: a, prompt: "A {{ source.id }}", guard: source.id != "r2"}
  - {name: b, dependencies: [a], prompt: "B {{ a.v }}", record_limit: 2}
"#;
    let (project, _mock) = setup(workflow, numbered(5), |request| {
        echo(request).after(Duration::from_millis(if request.has("r1") { 100 } else { 0 }))
    });
    project.stage("z.jsonl", r#"{"id": "late"}"#).run(&[]).exits(0);
    assert_eq!(project.column("b", "/content/source/id"), json!(["r1", "r3", "late"]));
}

#[test]
fn lenient_exit_codes_are_announced() {
    let (project, _mock) = setup(SINGLE, numbered(2), |request| match request.has("r2") {
        true => Reply::error(400, "\u{1b}[2Jbad"),
        false => echo(request),
    });
    let output = project.env("AGAC_EXIT_CODES", "lenient").run(&[]).exits(0).says("in place of 3");
    assert!(!output.stderr.contains('\u{1b}'));
}
