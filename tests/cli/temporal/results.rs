//! What a run on workers gives, and what stays with its coordinator.

use super::*;

#[test]
fn records_and_ids_are_those_of_a_local_run_and_no_key_travels() {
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
    let site = Site::new(&workflow, rows);
    site.model.script(|request| match request.text() {
        text if text.contains("Split") => Reply::json(json!([{"part": 1}, {"part": 2}])),
        text if text.contains("of 3.") && text.len() < 120 => Reply::json(json!({"stars": "many"})),
        text => Reply::json(json!({"stars": text.len()})),
    });
    let _workers = [site.worker("a"), site.worker("b")];
    site.run(&["--max-in-flight", "64"]).exits(3).says("`measure` raised TypeError");
    let requests = site.model.take();
    assert!(
        requests.iter().all(|it| it.headers["authorization"] == format!("Bearer {WORKERS_KEY}"))
    );
    assert!(site.log().iter().all(|(machine, _)| machine != "coordinator"));

    let listed = site.ask(&["activity", "list", "-o", "json"]).unwrap();
    assert!(listed.contains("agac/flow/"), "{listed}");
    let stored = files(site.shared.path()).into_iter().filter(|it| it.0.starts_with("temporal.db"));
    let stored: String = stored.map(|it| it.1).collect();
    assert!(stored.contains("Vote 1 on 2") && !stored.contains(WORKERS_KEY));

    site.run(&[]).exits(3);
    assert!(site.model.take().is_empty());
    site.matches_a_local_run();
    assert_eq!(site.model.take().len(), requests.len());
}

#[test]
fn the_coordinator_keeps_the_slots_the_retries_and_the_budget() {
    let site = Site::new(
        &format!("defaults: {{retry: {{base_delay: 0}}, max_tokens: 20}}\n{RATE}"),
        numbered(12),
    );
    let settings = std::fs::read_to_string(site.project.root().join("agent_actions.yml")).unwrap();
    site.project
        .write("agent_actions.yml", settings + "prices: {test-model: {input: 1000, output: 0}}");
    let mut faults = vec![
        Reply::error(500, "busy"),
        Reply::error(429, "slow_down").header("retry-after-ms", "10"),
    ];
    site.model.script(move |_| {
        faults.pop().unwrap_or(Reply::json(json!({"stars": 1})).after(Duration::from_millis(50)))
    });
    let _workers = [site.worker("a"), site.worker("b")];
    site.run(&["--concurrency-limit", "2", "--budget", "0.55"]).exits(5).says("budget of $0.55");
    assert_eq!(site.model.take().len(), 2 + 5);
    site.run(&["--concurrency-limit", "2"]).exits(0);
    assert!(site.model.take().len() == 7 && site.model.peak() <= 2);
    site.run(&["--fresh"]).exits(0);
    assert_eq!(site.model.take().len(), 12);
}

#[test]
fn work_over_the_payload_limit_runs_on_the_coordinator() {
    let mut rows: Vec<_> =
        (0..12).map(|n| json!({"n": n, "size": 400_000, "pad": "y".repeat(300_000)})).collect();
    rows.extend([
        json!({"n": 20, "pad": "y".repeat(2_100_000)}),
        json!({"n": 21, "size": 2_100_000}),
    ]);
    let site = Site::new(MEASURE, rows.into());
    let _worker = site.worker("a");
    site.run(&[]).exits(0).says("too large for Temporal");
    let mut here: Vec<_> =
        site.log().into_iter().filter(|it| it.0 == "coordinator").map(|it| it.1).collect();
    here.sort();
    assert_eq!((here, site.log().len()), (vec![20, 21], 15));
    site.matches_a_local_run();
}

#[test]
fn a_large_record_fails_alone_if_only_the_workers_can_import_its_tool() {
    let site = Site::new(MEASURE, json!([{"n": 1}, {"n": 2, "size": 2_100_000}]));
    let check = "assert os.environ['WHERE'] != 'coordinator', 'no torch'\n@udf_tool";
    site.project.write("tools/t.py", TOOLS.replace("@udf_tool", check));
    let _worker = site.worker("a");
    site.run(&[]).exits(3).says("the coordinator cannot run `measure`").says("no torch");
    assert_eq!(site.project.column("measure", "/content/measure/twice")[0], 2);
}

#[test]
fn a_file_that_a_tool_read_on_a_worker_is_watched() {
    let site = Site::new(MEASURE, numbered(2));
    let tools = TOOLS.replacen("@udf_tool", "RATE = open('rate.txt').read()\n@udf_tool", 1);
    site.project.write("tools/t.py", tools).write("rate.txt", "19");
    let worker = site.worker("a");
    site.run(&[]).exits(0);
    site.run(&[]).exits(0);
    assert_eq!(site.log().len(), 2);

    site.project.write("rate.txt", "21");
    worker.checkout.write("rate.txt", "21");
    site.run(&[]).exits(0).says("rate.txt has changed");
    assert_eq!(site.log().len(), 4);
}
