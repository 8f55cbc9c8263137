//! Tests rate limits, accounts that are out of credit, and refusals that concern one record.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{project, serving, valid_reply};
use crate::support::{Mock, Project, Reply};

fn rate_limited(milliseconds: &str) -> Reply {
    Reply::error(429, "rate_limit_exceeded").header("retry-after-ms", milliseconds)
}

#[test]
fn a_period_of_rate_limiting_is_reported_and_waited_out_and_loses_nothing() {
    const WAIT: Duration = Duration::from_millis(200);
    let mut refusals = 0;
    let mut refused_at = None::<Instant>;
    let mock = Mock::new(move |_| {
        if refused_at.take().is_some_and(|time| time.elapsed() < WAIT) {
            return Reply::error(400, "came_back_too_soon");
        }
        refusals += 1;
        if refusals > 5 {
            return valid_reply();
        }
        refused_at = Some(Instant::now());
        rate_limited("200")
    });
    let project = project(20, "").served_by(&mock);
    project
        .run(&["--concurrency-limit", "1"])
        .exits(0)
        .says("for test-model at 127.0.0.1:")
        .says("rate limited");
    assert_eq!((mock.take().len(), project.records("sort").len()), (25, 20));
}

#[test]
fn an_empty_account_is_not_taken_for_a_rate_limit() {
    let mock = serving([
        valid_reply(),
        valid_reply(),
        valid_reply(),
        Reply::error(429, "insufficient_quota"),
    ]);
    let project = project(100, "").served_by(&mock);
    project.run(&["--concurrency-limit", "1"]).exits(5).says("billing");
    assert_eq!(mock.take().len(), 4);
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 97);
}

#[test]
fn a_configured_limit_is_obeyed_and_shown() {
    let mock = serving([]);
    let project = project(11, "rate_limit: {requests_per_minute: 1200}");
    let start = Instant::now();
    project.served_by(&mock).run(&[]).exits(0).says("`rate_limit` is 1200 requests a minute");
    assert!(start.elapsed() >= Duration::from_millis(450));
}

#[test]
fn a_throttled_vendor_does_not_hold_up_another() {
    const ROWS: usize = 120;
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = is_open.clone();
    let slow =
        Mock::new(move |_| if gate.load(SeqCst) { valid_reply() } else { rate_limited("100") });
    let fast = serving([]);
    let project = Project::new(&format!(
        "
actions:
  - {{name: slow, prompt: 'A {{{{ source.text }}}}', model_vendor: local, base_url: '{}'}}
  - {{name: fast, prompt: 'B {{{{ source.text }}}}'}}
",
        slow.url()
    ));
    project.rows((0..ROWS).map(|row| json!({"text": row})).collect());
    let project = project.served_by(&fast);
    let mut run = project.spawn(&["run", "-a", "flow", "--max-in-flight", "1"]);
    fast.wait_for(ROWS);
    is_open.store(true, SeqCst);
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_403_for_one_record_fails_only_that_record() {
    let mock =
        Mock::new(
            |request| {
                if request.has("loaf 0") { Reply::error(403, "flagged") } else { valid_reply() }
            },
        );
    let project = project(4, "").served_by(&mock);
    project.run(&["--concurrency-limit", "1"]).exits(3).says("HTTP 403: scripted flagged");
    let probes: Vec<_> = mock.take().into_iter().filter(|request| !request.has("loaf")).collect();
    assert!(probes.len() == 1 && probes[0].body["max_tokens"] == 16);
    project.agac(&["retry", "-a", "flow"]).exits(3);
}

#[test]
fn a_403_for_everything_stops_the_run_and_fails_no_record() {
    let mock = Mock::new(|_| Reply::error(403, "no_access"));
    let project = project(30, "").served_by(&mock);
    project.run(&[]).exits(1).says("what it is allowed to use");
    assert!(mock.take().len() <= 6);
    mock.script(|_| valid_reply());
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 30);
}
