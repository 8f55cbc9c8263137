//! Tests that a distributed run gives the results of a local run, and what its coordinator (`agac
//! run`) still does itself.

use super::*;
use crate::running::echo;
use crate::sets::modes::{ALL_OPERATORS, tagged_rows};

#[test]
fn records_and_ids_match_a_local_run_and_no_key_is_sent_to_temporal() {
    let workflow = format!(
        "{MEASURE}
  - name: split
    dependencies: [measure]
    prompt: Split {{{{ measure.twice }}}}.
    schema: {{part: integer!}}
  - name: vote
    dependencies: [split]
    versions: {{range: [1, 2]}}
    guard: split.part > 1
    prompt: Vote {{{{ i }}}} on {{{{ split.part }}}} of {{{{ source.n }}}}.
    schema: {{stars: integer!}}
"
    );
    let mut rows = numbered(40);
    rows[7] = serde_json::from_str(r#"{"n": 123456789012345678901234567890}"#).unwrap();
    rows[8] = json!({"n": null});
    let cluster = TestCluster::new(&workflow, rows);
    cluster.model.script(|request| match request.text() {
        text if text.contains("Split") => Reply::json(json!([{"part": 1}, {"part": 2}])),
        text if text.contains("of 3.") && text.len() < 120 => Reply::json(json!({"stars": "many"})),
        text => Reply::json(json!({"stars": text.len()})),
    });
    let _workers = [cluster.start_worker("a"), cluster.start_worker("b")];
    cluster.run(&["--max-in-flight", "64"]).exits(3).says("`measure` raised TypeError");
    let requests = cluster.model.take();
    assert!(
        requests
            .iter()
            .all(|request| request.headers["authorization"] == format!("Bearer {WORKERS_KEY}"))
    );
    assert!(cluster.tool_calls().iter().all(|call| call.machine != "coordinator"));

    let listed = cluster.query_server(&["activity", "list", "-o", "json"]).unwrap();
    assert!(listed.contains("agac/flow/"), "{listed}");
    let stored = files(cluster.shared.path())
        .into_iter()
        .filter(|(path, _)| path.starts_with("temporal.db"));
    let stored: String = stored.map(|(_, text)| text).collect();
    assert!(stored.contains("Vote 1 on 2") && !stored.contains(WORKERS_KEY));

    cluster.run(&[]).exits(3);
    assert!(cluster.model.take().is_empty());
    cluster.assert_matches_local_run();
    assert_eq!(cluster.model.take().len(), requests.len());
}

#[test]
fn the_operators_on_sets_give_the_records_of_a_local_run() {
    let cluster = TestCluster::new(ALL_OPERATORS, tagged_rows());
    cluster.model.script(echo);
    let _worker = cluster.start_worker("a");
    cluster.run(&[]).exits(0);
    assert_eq!(cluster.project.column("last", "/content/group/count"), json!([7, 7]));
    cluster.assert_matches_local_run();
}

#[test]
fn the_coordinator_enforces_concurrency_retries_and_the_budget() {
    let cluster = TestCluster::new(
        &format!("defaults: {{retry: {{base_delay: 0}}, max_tokens: 20}}\n{RATE}"),
        numbered(12),
    );
    let settings =
        std::fs::read_to_string(cluster.project.root().join("agent_actions.yml")).unwrap();
    cluster
        .project
        .write("agent_actions.yml", settings + "prices: {test-model: {input: 1000, output: 0}}");
    let mut errors = vec![
        Reply::error(500, "busy"),
        Reply::error(429, "slow_down").header("retry-after-ms", "10"),
    ];
    cluster.model.script(move |_| {
        errors.pop().unwrap_or(Reply::json(json!({"stars": 1})).after(Duration::from_millis(50)))
    });
    let _workers = [cluster.start_worker("a"), cluster.start_worker("b")];
    cluster.run(&["--concurrency-limit", "2", "--budget", "0.55"]).exits(5).says("budget of $0.55");
    assert_eq!(cluster.model.take().len(), 2 + 5);
    cluster.run(&["--concurrency-limit", "2"]).exits(0);
    assert!(cluster.model.take().len() == 7 && cluster.model.peak() <= 2);
    cluster.run(&["--fresh"]).exits(0);
    assert_eq!(cluster.model.take().len(), 12);
}

#[test]
fn work_over_the_payload_limit_runs_on_the_coordinator() {
    let mut rows: Vec<_> =
        (0..12).map(|n| json!({"n": n, "size": 400_000, "pad": "y".repeat(300_000)})).collect();
    rows.extend([
        json!({"n": 20, "pad": "y".repeat(2_100_000)}),
        json!({"n": 21, "size": 2_100_000}),
    ]);
    let cluster = TestCluster::new(MEASURE, rows.into());
    let _worker = cluster.start_worker("a");
    cluster.run(&[]).exits(0).says("too large for Temporal");
    let mut coordinator_rows: Vec<_> = cluster
        .tool_calls()
        .into_iter()
        .filter(|call| call.machine == "coordinator")
        .map(|call| call.row)
        .collect();
    coordinator_rows.sort();
    assert_eq!((coordinator_rows, cluster.tool_calls().len()), (vec![20, 21], 15));
    cluster.assert_matches_local_run();
}

#[test]
fn a_large_record_fails_alone_if_only_the_workers_can_import_its_tool() {
    let cluster = TestCluster::new(MEASURE, json!([{"n": 1}, {"n": 2, "size": 2_100_000}]));
    let check = "assert os.environ['WHERE'] != 'coordinator', 'no torch'\n@udf_tool";
    cluster.project.write("tools/t.py", TOOLS.replace("@udf_tool", check));
    let _worker = cluster.start_worker("a");
    cluster.run(&[]).exits(3).says("the coordinator cannot run `measure`").says("no torch");
    assert_eq!(cluster.project.column("measure", "/content/measure/twice")[0], 2);
}

#[test]
fn a_file_that_a_tool_read_on_a_worker_is_watched() {
    let cluster = TestCluster::new(MEASURE, numbered(2));
    let tools = TOOLS.replacen("@udf_tool", "RATE = open('rate.txt').read()\n@udf_tool", 1);
    cluster.project.write("tools/t.py", tools).write("rate.txt", "19");
    let worker = cluster.start_worker("a");
    cluster.run(&[]).exits(0);
    cluster.run(&[]).exits(0);
    assert_eq!(cluster.tool_calls().len(), 2);

    cluster.project.write("rate.txt", "21");
    worker.checkout.write("rate.txt", "21");
    cluster.run(&[]).exits(0).says("rate.txt has changed");
    assert_eq!(cluster.tool_calls().len(), 4);
}
