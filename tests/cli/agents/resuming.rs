use std::time::Duration;

use super::*;
use crate::support::signal;

#[test]
fn a_killed_run_repeats_no_call_and_no_command_though_the_memory_changed() {
    let script = |stalls: bool| {
        move |request: &Request| match (title(request), turn(request)) {
            (title, 0) => bash(&format!("echo {title} >> done.txt")),
            (title, 1) => {
                let note =
                    json!({"command": format!("echo Saw {title} >> assistant/memory/MEMORY.md")});
                calls(&[("bash", note), ("tracker__find", json!({ "title": title }))])
            }
            ("b", _) if stalls => output().after(Duration::from_secs(600)),
            _ => output(),
        }
    };
    let mock = Mock::new(script(true));
    let agent = "{tools: [bash, {server: tracker, tool: find}], memory: true}";
    let project = project(&workflow(agent, ""), &["a", "b", "c"], &mock);
    project.write("assistant/memory/MEMORY.md", "");
    let mut run = project.spawn(&["run", "-a", "flow"]);
    mock.wait_for(6);
    signal(&run, "-9");
    run.wait().unwrap();
    let unanswered = mock.take().pop().unwrap();
    assert_eq!(done(&project), "a b");

    mock.script(script(false));
    project.agac(&["plan", "-a", "flow"]).exits(0);
    project.run(&[]).exits(0);
    let requests = mock.take();
    let turns: Vec<_> = requests.iter().map(|request| (title(request), turn(request))).collect();
    assert_eq!(turns, [("b", 2), ("c", 0), ("c", 1), ("c", 2)]);
    assert_eq!(requests[0].raw, unanswered.raw);
    assert!(requests[1].has("Saw a\nSaw b\n"));
    assert_eq!(done(&project), "a b c");
    assert_eq!(mcp::log(&project).matches("find").count(), 3);
}

#[test]
fn an_interrupt_lets_the_command_in_flight_finish_and_starts_no_other() {
    let mock = Mock::new(|request| match turn(request) {
        0 => calls(&[
            (
                "bash",
                json!({"command": "touch begun; until test -e go; do sleep 0.01; done; echo first >> done.txt"}),
            ),
            ("bash", json!({"command": "echo second >> done.txt"})),
        ]),
        _ => output(),
    });
    let project = project(&workflow("{tools: bash, safe_mode: false}", ""), &["a"], &mock);
    let mut command = project.command(&["run", "-a", "flow"]);
    let mut run = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    while !project.root().join("begun").exists() {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    signal(&run, "-INT");
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(run.stderr.take().unwrap()));
    assert!(said.any(|line| line.unwrap().contains("stopping once")));
    project.write("go", "");
    assert_eq!((run.wait().unwrap().code(), done(&project).as_str()), (Some(130), "first"));

    project.run(&[]).exits(0);
    assert_eq!((mock.take().len(), done(&project).as_str()), (2, "first second"));
}

#[test]
fn retry_rerun_and_fresh_redo_calls_and_commands() {
    let mock = Mock::new(|request| match (title(request), turn(request)) {
        (title, 0) => bash(&format!("echo {title} >> done.txt")),
        ("b", _) => Reply::error(400, "invalid_request_error"),
        _ => output(),
    });
    let project = project(&workflow("{tools: bash}", ""), &["a", "b"], &mock);
    let redoes = |args: &[&str], calls: usize, commands: &str| {
        project.write("done.txt", "").agac(&[args, &["-a", "flow"]].concat()).exits(3);
        assert_eq!((mock.take().len(), done(&project).as_str()), (calls, commands), "{args:?}");
    };
    redoes(&["run"], 4, "a b");
    redoes(&["run"], 0, "");
    redoes(&["retry"], 2, "b");
    redoes(&["run", "--rerun", "check", "--where", "source.title == 'a'"], 2, "a");
    redoes(&["run", "--rerun", "check"], 4, "a b");
    redoes(&["run", "--fresh"], 4, "a b");
}

#[test]
fn a_budget_or_a_broken_server_stops_a_conversation_that_the_next_run_ends() {
    let mock = Mock::new(|request| match turn(request) {
        0 => bash("echo ran >> done.txt"),
        1 => calls(&[("tracker__find", json!({"title": "abc"}))]),
        _ => output(),
    });
    let project =
        project(&workflow("{tools: [bash, {server: tracker, tool: find}]}", ""), &["a"], &mock);
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    project
        .write("agent_actions.yml", settings + "prices: {test-model: {input: 0, output: 50000}}");
    project.run(&["--budget", "1.5"]).exits(5);
    project.write("broken", "").run(&[]).exits(1).says("the MCP server `tracker` did not start");
    std::fs::remove_file(project.root().join("broken")).unwrap();
    project.run(&[]).exits(0);
    let requests = mock.take();
    assert_eq!((requests.len(), said_by(&requests[2], "tool")[1]), (3, "issue 3"));
    assert_eq!(done(&project), "ran");
}

#[test]
fn a_change_of_keys_repeats_no_call_and_no_command() {
    let mock = Mock::new(|request| match turn(request) {
        0 => bash("echo ran >> done.txt"),
        1 => calls(&[("think", json!({}))]),
        _ => output(),
    });
    let turns = |most: u8| workflow(&format!("{{tools: [bash], max_iterations: {most}}}"), "");
    let project = project(&turns(2), &["Old-12345 New-12345 password", "b"], &mock);
    project.write(".env", "A_TOKEN=Old-12345\nDB_PASSWORD=password").run(&[]).exits(1);
    project.write(".env", "A_TOKEN=New-12345").workflow(&turns(3));
    project.run(&[]).exits(0).says("holds a key");
    let requests = mock.take();
    assert_eq!((requests.len(), done(&project).as_str()), (6, "ran ran"));
    assert_eq!(title(&requests[4]), "[masked] New-12345 password");
}

#[test]
fn a_changed_file_redoes_the_records_that_read_it_from_that_turn_on() {
    let mock = Mock::new(|request| match turn(request) {
        0 => calls(&[("read", json!({"path": format!("seed_data/{}.txt", title(request))}))]),
        _ => calls(&[("output", json!({"real": request.has("exists")}))]),
    });
    let project = project(&workflow("{}", ""), &["rye", "oat"], &mock);
    project.write("seed_data/rye.txt", "exists").write("seed_data/oat.txt", "exists");
    project.run(&[]).exits(0);
    mock.take();

    project.write("seed_data/rye.txt", "exists").write("seed_data/oat.txt", "made up");
    assert_eq!(project.column("check", "/_state"), json!(["processed", "outdated"]));
    project.run(&[]).exits(0);
    assert_eq!(project.column("check", "/content/check/real"), json!([true, false]));
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 1);
}
