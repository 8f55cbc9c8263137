//! Machines that are lost in mid-run.

use super::*;

/// Quick enough to be sent in long chunks, with one that waits for as long as the site holds.
fn rows(count: u64, held: usize) -> Value {
    let mut rows = numbered(count);
    rows[held]["holds"] = true.into();
    rows
}

/// Waits until the held record has begun, and the heartbeats since then have been sent.
fn reach(site: &Site, held: u64) -> String {
    until(|| site.log().iter().any(|it| it.1 == held));
    std::thread::sleep(Duration::from_secs(3));
    site.log().into_iter().find(|it| it.1 == held).unwrap().0
}

#[test]
fn a_killed_worker_costs_only_the_record_that_it_was_on() {
    let site = Site::new(MEASURE, rows(400, 250));
    site.hold(true);
    let mut workers = BTreeMap::from(["a", "b"].map(|name| (name.to_owned(), site.worker(name))));
    let mut run = site.spawn(&[]);
    workers.remove(&reach(&site, 250));
    site.hold(false);
    assert!(run.0.wait().unwrap().success());
    assert_eq!(site.log().len(), 401);
    site.matches_a_local_run();
}

#[test]
fn a_restarted_coordinator_collects_what_was_finished_and_pays_nothing_twice() {
    let site = Site::new(&measure_and_rate(), rows(6, 5));
    site.model.script(|_| Reply::json(json!({"stars": 1})).after(Duration::from_secs(3)));
    site.hold(true);
    let mut worker = site.worker("a");
    let run = site.spawn(&["--max-in-flight", "48"]);
    site.model.wait_for(6);
    until(|| site.log().iter().any(|it| it.1 == 5));
    drop(run);
    site.hold(false);
    until(|| site.running_chunks() == Some(0));
    assert_eq!(site.project.records("rate").len(), 0);

    // With no worker left, it can only be collecting.
    signal(&worker.process.0, "-TERM");
    assert!(worker.process.0.wait().unwrap().success());
    site.run(&["--record-limit", "1"]).exits(0);
    site.run(&[]).exits(0).says("of an earlier run");
    assert_eq!((site.model.take().len(), site.log().len()), (6, 6));
    assert!(!site.run(&[]).exits(0).stderr.contains("earlier run"));
    site.model.script(|_| Reply::json(json!({"stars": 1})));
    site.matches_a_local_run();
}

#[test]
fn a_run_outlives_a_restart_of_the_server() {
    let mut site = Site::new(MEASURE, rows(200, 100));
    site.hold(true);
    let _worker = site.worker("a");
    let mut run = site.spawn(&[]);
    reach(&site, 100);
    site.server = None;
    site.hold(false);
    std::thread::sleep(Duration::from_secs(2));
    site.start_server();
    assert!(run.0.wait().unwrap().success());
    site.matches_a_local_run();
}

#[test]
fn an_interrupt_cancels_the_remote_work_and_keeps_what_was_done() {
    let site = Site::new(MEASURE, rows(3000, 100));
    site.hold(true);
    let _worker = site.worker("a");
    let mut run = site.spawn(&[]);
    reach(&site, 100);
    // The worker's one process is held, so this stands still.
    let begun = site.log().len();
    signal(&run.0, "-INT");
    until(|| site.running_chunks().is_some_and(|count| count <= 2));
    std::thread::sleep(Duration::from_secs(4));
    site.hold(false);
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    assert_eq!((site.log().len(), site.project.records("measure").len()), (begun, begun));
    site.run(&[]).exits(0);
    assert_eq!(site.log().len(), 3000);
}

#[test]
fn what_a_killed_coordinator_left_is_not_given_to_a_retry_and_a_local_run_is_told_of_it() {
    let mut rows = rows(8, 7);
    rows[6]["n"] = "six".into();
    let keys = "kind: tool\n    record_concurrency: 8";
    let site = Site::new(&MEASURE.replace("kind: tool", keys), rows);
    site.hold(true);
    let _worker = site.worker("a");
    let run = site.spawn(&[]);
    let failed = || site.project.agac(&["retry", "-a", "flow", "--dry-run"]).stdout;
    until(|| failed().contains("breaks the schema"));
    drop(run);
    site.hold(false);
    site.project.agac(&["retry", "-a", "flow", "--temporal", &site.address()]);
    let log = std::fs::read_to_string(site.shared.path().join("log")).unwrap();
    assert_eq!(log.matches("six").count(), 2);
    site.project.run(&[]).exits(3).says("left finished work with Temporal");
    assert!(!site.project.run(&[]).stderr.contains("Temporal"));
}

#[test]
fn no_call_begins_after_an_interrupt() {
    let site = Site::new(MEASURE, (0..6).map(|n| json!({"n": n, "holds": true})).collect());
    site.hold(true);
    let (_worker, mut run) = (site.worker("a"), site.spawn(&[]));
    until(|| site.log().len() == 1);
    signal(&run.0, "-INT");
    until(|| site.running_chunks() == Some(1));
    site.hold(false);
    assert_eq!((run.0.wait().unwrap().code(), site.log().len()), (Some(130), 1));
}

#[test]
fn an_agent_whose_worker_is_lost_goes_on_at_another_and_repeats_no_turn() {
    let site = Site::new(LOOK, numbered(1));
    site.model.script(|request| four_commands(request).after(Duration::from_secs(2)));
    let first = site.worker("a");
    let mut run = site.spawn(&[]);
    site.model.wait_for(2);
    signal(&first.process.0, "-TERM");
    let _second = site.worker("b");
    assert!(run.0.wait().unwrap().success());
    let seen = json!(["a", "b", "b", "b"].map(|name| format!("exit code: 1\n{name}\n")));
    assert_eq!(site.project.column("look", "/content/look/seen"), json!([seen.to_string()]));
    assert_eq!(site.model.take().len(), 5);
    site.run(&[]).exits(0).says("its worker was lost");
}
