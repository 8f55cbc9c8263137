//! Tests the execution modes and the concurrency limits, which change the order of calls but never
//! a result.

use std::time::Duration;

use serde_json::{Value, json};

use super::{DIAMOND, SINGLE, echo, numbered, setup};
use crate::support::{Request, files};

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
fn the_execution_mode_decides_the_order_of_calls() {
    let order = |mode| {
        let (project, mock) = setup(DIAMOND, numbered(30), echo);
        project.run(&["-e", mode, "--concurrency-limit", "1"]).exits(0);
        let mut letters: Vec<_> =
            mock.take().iter().map(|request| request.text()[..1].to_owned()).collect();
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
