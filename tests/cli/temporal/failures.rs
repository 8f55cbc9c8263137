//! Tests distributed runs in which a worker, the coordinator (`agac run`) or the Temporal server
//! stops in the middle.

use super::*;

/// Returns rows that are quick enough to be sent in long chunks. The tool blocks on row `held`
/// while the cluster holds records.
fn rows_with_one_held(count: u64, held: usize) -> Value {
    let mut rows = numbered(count);
    rows[held]["holds"] = true.into();
    rows
}

/// Waits until the held record has begun and the heartbeats since then have been sent. Returns the
/// name of the machine that has the record.
fn wait_for_held_record(cluster: &TestCluster, held: u64) -> String {
    wait_until(|| cluster.tool_calls().iter().any(|call| call.row == held));
    std::thread::sleep(Duration::from_secs(3));
    cluster.tool_calls().into_iter().find(|call| call.row == held).unwrap().machine
}

#[test]
fn a_killed_worker_repeats_only_the_record_that_it_was_running() {
    let cluster = TestCluster::new(MEASURE, rows_with_one_held(400, 250));
    cluster.hold_records();
    let mut workers =
        BTreeMap::from(["a", "b"].map(|name| (name.to_owned(), cluster.start_worker(name))));
    let mut run = cluster.spawn_run(&[]);
    workers.remove(&wait_for_held_record(&cluster, 250));
    cluster.release_records();
    assert!(run.child.wait().unwrap().success());
    assert_eq!(cluster.tool_calls().len(), 401);
    cluster.assert_matches_local_run();
}

#[test]
fn a_restarted_coordinator_collects_what_was_finished_and_pays_nothing_twice() {
    let cluster = TestCluster::new(&measure_and_rate(), rows_with_one_held(6, 5));
    cluster.model.script(|_| Reply::json(json!({"stars": 1})).after(Duration::from_secs(3)));
    cluster.hold_records();
    let mut worker = cluster.start_worker("a");
    let run = cluster.spawn_run(&["--max-in-flight", "48"]);
    cluster.model.wait_for(6);
    wait_until(|| cluster.tool_calls().iter().any(|call| call.row == 5));
    drop(run);
    cluster.release_records();
    wait_until(|| cluster.running_chunks() == Some(0));
    assert_eq!(cluster.project.records("rate").len(), 0);

    // With no worker left, the run can only collect finished work.
    signal(&worker.process.child, "-TERM");
    assert!(worker.process.child.wait().unwrap().success());
    cluster.run(&["--record-limit", "1"]).exits(0);
    cluster.run(&[]).exits(0).says("of an earlier run");
    assert_eq!((cluster.model.take().len(), cluster.tool_calls().len()), (6, 6));
    assert!(!cluster.run(&[]).exits(0).stderr.contains("earlier run"));
    cluster.model.script(|_| Reply::json(json!({"stars": 1})));
    cluster.assert_matches_local_run();
}

#[test]
fn a_run_outlives_a_restart_of_the_server() {
    let mut cluster = TestCluster::new(MEASURE, rows_with_one_held(200, 100));
    cluster.hold_records();
    let _worker = cluster.start_worker("a");
    let mut run = cluster.spawn_run(&[]);
    wait_for_held_record(&cluster, 100);
    cluster.server = None;
    cluster.release_records();
    std::thread::sleep(Duration::from_secs(2));
    cluster.start_server();
    assert!(run.child.wait().unwrap().success());
    cluster.assert_matches_local_run();
}

#[test]
fn an_interrupt_cancels_the_remote_work_and_keeps_what_was_done() {
    let cluster = TestCluster::new(MEASURE, rows_with_one_held(3000, 100));
    cluster.hold_records();
    let _worker = cluster.start_worker("a");
    let mut run = cluster.spawn_run(&[]);
    wait_for_held_record(&cluster, 100);
    // The worker's one process is held, so the log does not grow.
    let begun = cluster.tool_calls().len();
    signal(&run.child, "-INT");
    wait_until(|| cluster.running_chunks().is_some_and(|count| count <= 2));
    std::thread::sleep(Duration::from_secs(4));
    cluster.release_records();
    assert_eq!(run.child.wait().unwrap().code(), Some(130));
    assert_eq!(
        (cluster.tool_calls().len(), cluster.project.records("measure").len()),
        (begun, begun)
    );
    cluster.run(&[]).exits(0);
    assert_eq!(cluster.tool_calls().len(), 3000);
}

#[test]
fn results_left_by_a_killed_coordinator_are_ignored_by_a_retry_and_reported_by_a_local_run() {
    let mut rows = rows_with_one_held(8, 7);
    rows[6]["n"] = "six".into();
    let keys = "kind: tool\n    record_concurrency: 8";
    let cluster = TestCluster::new(&MEASURE.replace("kind: tool", keys), rows);
    cluster.hold_records();
    let _worker = cluster.start_worker("a");
    let run = cluster.spawn_run(&[]);
    let failed = || cluster.project.agac(&["retry", "-a", "flow", "--dry-run"]).stdout;
    wait_until(|| failed().contains("breaks the schema"));
    drop(run);
    cluster.release_records();
    cluster.project.agac(&["retry", "-a", "flow", "--temporal", &cluster.address()]);
    let log = std::fs::read_to_string(cluster.shared.path().join("log")).unwrap();
    assert_eq!(log.matches("six").count(), 2);
    cluster.project.run(&[]).exits(3).says("left finished work with Temporal");
    assert!(!cluster.project.run(&[]).stderr.contains("Temporal"));
}

#[test]
fn no_call_begins_after_an_interrupt() {
    let cluster =
        TestCluster::new(MEASURE, (0..6).map(|n| json!({"n": n, "holds": true})).collect());
    cluster.hold_records();
    let _worker = cluster.start_worker("a");
    let mut run = cluster.spawn_run(&[]);
    wait_until(|| cluster.tool_calls().len() == 1);
    signal(&run.child, "-INT");
    wait_until(|| cluster.running_chunks() == Some(1));
    cluster.release_records();
    assert_eq!((run.child.wait().unwrap().code(), cluster.tool_calls().len()), (Some(130), 1));
}

#[test]
fn an_agent_whose_worker_is_lost_goes_on_at_another_and_repeats_no_turn() {
    let cluster = TestCluster::new(LOOK, numbered(1));
    cluster
        .model
        .script(|request| four_commands_then_output(request).after(Duration::from_secs(2)));
    let first = cluster.start_worker("a");
    let mut run = cluster.spawn_run(&[]);
    cluster.model.wait_for(2);
    signal(&first.process.child, "-TERM");
    let _second = cluster.start_worker("b");
    assert!(run.child.wait().unwrap().success());
    let seen = json!(["a", "b", "b", "b"].map(|name| format!("exit code: 1\n{name}\n")));
    assert_eq!(cluster.project.column("look", "/content/look/seen"), json!([seen.to_string()]));
    assert_eq!(cluster.model.take().len(), 5);
    cluster.run(&[]).exits(0).says("its worker was lost");
}
