//! Which machine does what, and which may not.

use super::*;

#[test]
fn a_queue_picks_the_workers_and_a_tool_that_may_keep_state_stays() {
    let second = MEASURE
        .replace("actions:", "")
        .replace("name: measure", "name: here")
        .replace("queue: agac", "");
    let site = Site::new(&(MEASURE.replace("queue: agac", "queue: gpu") + &second), numbered(5));
    let _plain = site.worker("plain");
    site.run(&["-e", "sequential"])
        .exits(1)
        .says("no worker serves the queue `gpu`")
        .says("--task-queue gpu")
        .says(&format!("agac run -a flow --temporal {}", site.address()));
    site.run(&["--select", "here"]).exits(0);
    let _gpu = site.serve(site.checkout("gpu", false), &["--task-queue", "gpu"]);
    site.run(&[]).exits(0).says("The tools of `here` run on this machine");
    let of = |machine: &str| {
        site.log().into_iter().filter(|it| it.0 == machine).map(|it| it.1).collect::<Vec<_>>()
    };
    assert_eq!((of("gpu").len(), of("plain"), of("coordinator")), (5, vec![], vec![0, 1, 2, 3, 4]));
}

#[test]
fn a_worker_that_differs_or_lacks_a_key_says_so_and_fails_no_record() {
    let workflow = measure_and_rate();
    let site = Site::new(&workflow, numbered(3));
    let worker = site.worker("a");
    worker.checkout.write("tools/t.py", TOOLS.replace("* 2", "* 3"));
    site.run(&[]).exits(1).says("refuses the work").says("they differ in `measure` in tools/t.py");
    assert!(site.log().is_empty() && site.model.take().is_empty());
    worker.checkout.write("tools/t.py", TOOLS);
    worker.checkout.workflow(&workflow.replace("kind: tool", "kind: tool\n    timeout: 1"));
    site.run(&[]).exits(1).says("they differ in the action `measure`");
    worker.checkout.workflow(&workflow);
    site.run(&[]).exits(0);

    let chunk = json!({"version": "0.0.1"}).to_string();
    let flags = "activity execute --type agac-chunk --task-queue agac --activity-id old --start-to-close-timeout 60s --input";
    let answer = site.ask(&flags.split(' ').chain([&*chunk]).collect::<Vec<_>>()).unwrap();
    assert!(answer.contains("and the coordinator has 0.0.1"), "{answer}");

    let keyless = site.checkout("b", false).env("OPENAI_API_KEY", "").env("OPENAI_BASE_URL", "");
    let _keyless =
        site.serve(keyless.env("HTTPS_PROXY", "http://127.0.0.1:1"), &["--task-queue", "other"]);
    site.run(&["--fresh", "--task-queue", "other"])
        .exits(1)
        .says("on the worker")
        .says("`OPENAI_API_KEY` is not set");
    site.run(&["--namespace", "nowhere"]).exits(1).says("refuses the namespace `nowhere`");
}

#[test]
fn an_agents_commands_for_one_record_all_run_on_one_worker() {
    let site = Site::new(LOOK, numbered(6));
    site.model.script(four_commands);
    let a = site.worker("a");
    let mut beside = a.checkout.command(&["worker", "--temporal", &site.address()]);
    let _b = Running(beside.env("WHERE", "b").stderr(Stdio::null()).spawn().unwrap());
    site.run(&[]).exits(0);
    let on = |machine: &str| json!(vec![format!("exit code: 1\n{machine}\n"); 4]).to_string();
    let seen = site.project.column("look", "/content/look/seen");
    assert!(
        seen.as_array().unwrap().iter().filter(|it| **it == on("a") || **it == on("b")).count()
            == 6,
        "{seen}"
    );
}

#[test]
fn each_run_gets_new_processes_on_a_worker() {
    let site = Site::new(MEASURE, numbered(1));
    let tools = TOOLS.replace("@udf_tool", "LABEL = open('label.txt').read()\n@udf_tool");
    site.project.write("tools/t.py", tools.replace(r#""x" * row.get("size", 0)"#, "LABEL"));
    let worker = site.worker("a");
    for label in ["old", "new"] {
        worker.checkout.write("label.txt", label);
        site.run(&["--fresh"]).exits(0);
        assert_eq!(site.project.column("measure", "/content/measure/text"), json!([label]));
    }
}

#[test]
fn a_workers_processes_all_take_records_or_files_at_once() {
    for (granularity, row) in [("record", r#"data["source"]"#), ("file", "data[0]")] {
        let keys = format!("kind: tool\n    record_concurrency: 4\n    granularity: {granularity}");
        let site =
            Site::new(&MEASURE.replace("kind: tool", &keys), json!([{"n": 0, "holds": true}]));
        let tools = TOOLS.replace(r#"data["source"]"#, row);
        let tools = match granularity {
            "file" => tools
                .replace("@udf_tool", "@udf_tool(granularity='file')")
                .replace("return {", "return [{")
                .replace("0)}", "0)}]"),
            _ => tools,
        };
        site.project.write("tools/t.py", tools);
        for n in 1..4 {
            site.project.stage(&format!("{n}.json"), json!([{"n": n, "holds": true}]).to_string());
        }
        site.hold(true);
        let (_worker, mut run) = (site.worker("a"), site.spawn(&[]));
        until(|| site.log().len() == 4);
        site.hold(false);
        assert!(run.0.wait().unwrap().success());
        site.matches_a_local_run();
    }
}

#[test]
fn with_no_server_nothing_is_forgotten() {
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
