//! Tests which machine of a distributed run does each piece of work, and when a worker refuses it.

use super::*;

#[test]
fn a_queue_picks_the_workers_and_a_tool_without_one_runs_on_the_coordinator() {
    let second = MEASURE
        .replace("actions:", "")
        .replace("name: measure", "name: here")
        .replace("queue: agac", "");
    let cluster =
        TestCluster::new(&(MEASURE.replace("queue: agac", "queue: gpu") + &second), numbered(5));
    let _plain = cluster.start_worker("plain");
    cluster
        .run(&["-e", "sequential"])
        .exits(1)
        .says("no worker serves the queue `gpu`")
        .says("--task-queue gpu")
        .says(&format!("agac run -a flow --temporal {}", cluster.address()));
    cluster.run(&["--select", "here"]).exits(0);
    let _gpu = cluster.start_worker_in(cluster.checkout("gpu"), &["--task-queue", "gpu"]);
    cluster.run(&[]).exits(0).says("The tools of `here` run on this machine");
    let rows_run_on = |machine: &str| {
        cluster
            .tool_calls()
            .into_iter()
            .filter(|call| call.machine == machine)
            .map(|call| call.row)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (rows_run_on("gpu").len(), rows_run_on("plain"), rows_run_on("coordinator")),
        (5, vec![], vec![0, 1, 2, 3, 4])
    );
}

#[test]
fn a_worker_that_differs_or_lacks_a_key_says_so_and_fails_no_record() {
    let workflow = measure_and_rate();
    let cluster = TestCluster::new(&workflow, numbered(3));
    let worker = cluster.start_worker("a");
    worker.checkout.write("tools/t.py", TOOLS.replace("* 2", "* 3"));
    cluster
        .run(&[])
        .exits(1)
        .says("refuses the work")
        .says("they differ in `measure` in tools/t.py");
    assert!(cluster.tool_calls().is_empty() && cluster.model.take().is_empty());
    worker.checkout.write("tools/t.py", TOOLS);
    worker.checkout.workflow(&workflow.replace("kind: tool", "kind: tool\n    timeout: 1"));
    cluster.run(&[]).exits(1).says("they differ in the action `measure`");
    worker.checkout.workflow(&workflow);
    cluster.run(&[]).exits(0);

    let chunk = json!({"version": "0.0.1"}).to_string();
    let flags = "activity execute --type agac-chunk --task-queue agac --activity-id old --start-to-close-timeout 60s --input";
    let answer =
        cluster.query_server(&flags.split(' ').chain([&*chunk]).collect::<Vec<_>>()).unwrap();
    assert!(answer.contains("and the coordinator has 0.0.1"), "{answer}");

    let keyless = cluster.checkout("b").env("OPENAI_API_KEY", "").env("OPENAI_BASE_URL", "");
    let _keyless = cluster.start_worker_in(
        keyless.env("HTTPS_PROXY", "http://127.0.0.1:1"),
        &["--task-queue", "other"],
    );
    cluster
        .run(&["--fresh", "--task-queue", "other"])
        .exits(1)
        .says("on the worker")
        .says("`OPENAI_API_KEY` is not set");
    cluster.run(&["--namespace", "nowhere"]).exits(1).says("refuses the namespace `nowhere`");
}

#[test]
fn an_agents_commands_for_one_record_all_run_on_one_worker() {
    let cluster = TestCluster::new(LOOK, numbered(6));
    cluster.model.script(four_commands_then_output);
    let worker = cluster.start_worker("a");
    let mut second_worker = worker.checkout.command(&["worker", "--temporal", &cluster.address()]);
    let _second_worker = ChildGuard {
        child: second_worker.env("WHERE", "b").stderr(Stdio::null()).spawn().unwrap(),
    };
    cluster.run(&[]).exits(0);
    let output_on =
        |machine: &str| json!(vec![format!("exit code: 1\n{machine}\n"); 4]).to_string();
    let seen = cluster.project.column("look", "/content/look/seen");
    assert!(
        seen.as_array()
            .unwrap()
            .iter()
            .filter(|output| **output == output_on("a") || **output == output_on("b"))
            .count()
            == 6,
        "{seen}"
    );
}

#[test]
fn each_run_gets_new_processes_on_a_worker() {
    let cluster = TestCluster::new(MEASURE, numbered(1));
    let tools = TOOLS.replace("@udf_tool", "LABEL = open('label.txt').read()\n@udf_tool");
    cluster.project.write("tools/t.py", tools.replace(r#""x" * row.get("size", 0)"#, "LABEL"));
    let worker = cluster.start_worker("a");
    for label in ["old", "new"] {
        worker.checkout.write("label.txt", label);
        cluster.run(&["--fresh"]).exits(0);
        assert_eq!(cluster.project.column("measure", "/content/measure/text"), json!([label]));
    }
}

#[test]
fn a_workers_processes_all_take_records_or_files_at_once() {
    for (granularity, row) in [("record", r#"data["source"]"#), ("file", "data[0]")] {
        let keys = format!("kind: tool\n    record_concurrency: 4\n    granularity: {granularity}");
        let cluster = TestCluster::new(
            &MEASURE.replace("kind: tool", &keys),
            json!([{"n": 0, "holds": true}]),
        );
        let tools = TOOLS.replace(r#"data["source"]"#, row);
        let tools = match granularity {
            "file" => tools
                .replace("@udf_tool", "@udf_tool(granularity='file')")
                .replace("return {", "return [{")
                .replace("0)}", "0)}]"),
            _ => tools,
        };
        cluster.project.write("tools/t.py", tools);
        for n in 1..4 {
            cluster
                .project
                .stage(&format!("{n}.json"), json!([{"n": n, "holds": true}]).to_string());
        }
        cluster.hold_records();
        let _worker = cluster.start_worker("a");
        let mut run = cluster.spawn_run(&[]);
        wait_until(|| cluster.tool_calls().len() == 4);
        cluster.release_records();
        assert!(run.child.wait().unwrap().success());
        cluster.assert_matches_local_run();
    }
}

#[test]
fn an_unreachable_server_or_bad_connection_settings_stop_the_run() {
    let project = Project::new(RATE);
    project
        .rows(numbered(1))
        .run(&["--temporal", "127.0.0.1:1", "--fresh"])
        .exits(1)
        .says("cannot reach Temporal at 127.0.0.1:1");
    project.agac(&["worker", "--temporal", "127.0.0.1:1"]).exits(1).says("cannot reach Temporal");
    project.run(&["--temporal", "localhost"]).exits(2).says("a host and a port");
    let project = project.env("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "lost.pem");
    project.run(&["--temporal", "127.0.0.1:1"]).exits(1).says("cannot read lost.pem");
}
