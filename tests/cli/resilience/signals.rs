//! Tests that a run which is stopped by a signal stores the calls in flight, and fails no record.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::{Child, Stdio};
use std::ptr::null_mut;

use serde_json::json;

use super::{
    BlockedModel, RUN, WAIT_FOR_GO, pid_of, read_log, run_results, send_signal, set_hangup,
    start_logged, tool_project, wait_for_exit_code, wait_for_pid, wait_until_stopping,
};
use crate::running::{SINGLE, echo, numbered};
use crate::support::{Mock, Project, Reply};

/// Signals agac and a child's process group, as a service manager does.
fn stop_service(run: &Child, group: i32) {
    send_signal(-group, libc::SIGTERM);
    send_signal(pid_of(run), libc::SIGTERM);
}

#[track_caller]
fn assert_stopped_without_failures(project: &Project, run: Child) {
    assert_eq!(wait_for_exit_code(run), Some(130), "{}", read_log(project));
    let results = run_results(project);
    assert_eq!(results["status"], "interrupted");
    assert_eq!(results["total"]["failed"], 0);
}

#[test]
fn a_hangup_stores_the_calls_in_flight_however_often_it_comes() {
    let model = BlockedModel::new(20);
    let run = model.start_run();
    send_signal(pid_of(&run), libc::SIGHUP);
    wait_until_stopping(&model.project);
    send_signal(pid_of(&run), libc::SIGHUP);
    model.release();
    assert_stopped_without_failures(&model.project, run);
    model.assert_paid_once(20);
}

#[test]
fn an_ignored_hangup_stays_ignored() {
    let model = BlockedModel::new(20);
    let mut command = model.project.command(RUN);
    set_hangup(&mut command, libc::SIG_IGN);
    let run = command.stderr(Stdio::null()).spawn().unwrap();
    model.wait_for_call();
    send_signal(pid_of(&run), libc::SIGHUP);
    model.release();
    assert_eq!(wait_for_exit_code(run), Some(0));
}

#[test]
fn a_signal_to_the_process_and_then_to_its_group_counts_once() {
    let model = BlockedModel::new(20);
    let run = model.start_run();
    send_signal(pid_of(&run), libc::SIGINT);
    send_signal(-pid_of(&run), libc::SIGTERM);
    wait_until_stopping(&model.project);
    model.release();
    assert_stopped_without_failures(&model.project, run);
    model.assert_paid_once(20);
}

#[test]
fn a_tool_that_is_signalled_with_agac_finishes_its_call() {
    let work = "@udf_tool\ndef work(data):\n    wait_for_go()\n    return {'v': 'whole'}";
    let project = tool_project(3, &format!("{WAIT_FOR_GO}{work}"));
    let run = start_logged(&project, RUN);
    stop_service(&run, wait_for_pid(&project, "begun"));
    wait_until_stopping(&project);
    project.write("go", "");
    assert_stopped_without_failures(&project, run);
    assert_eq!(run_results(&project)["actions"][0]["dispositions"]["success"], 1);
}

#[test]
fn a_tools_result_is_discarded_if_its_subprocess_was_signalled() {
    let own_handler = "signal.signal(signal.SIGTERM, lambda *_: time.sleep(0.5))";
    for (check, setup) in [("True", ""), ("False", ""), ("False", own_handler)] {
        let source = format!(
            "import os, signal, subprocess, time
{setup}
@udf_tool
def work(data):
    script = f'test -e go || {{{{ echo {{os.getpgid(0)}} > begun; sleep 60; }}}}; echo whole'
    done = subprocess.run(script, shell=True, check={check}, capture_output=True, text=True)
    return {{'v': done.stdout.strip()}}"
        );
        let project = tool_project(2, &source);
        let run = start_logged(&project, RUN);
        stop_service(&run, wait_for_pid(&project, "begun"));
        assert_stopped_without_failures(&project, run);
        project.write("go", "").run(&[]).exits(0);
        assert_eq!(project.column("work", "/content/work/v"), json!(["whole", "whole"]));
    }
}

#[test]
fn a_signal_during_an_import_is_a_stop_and_no_error() {
    let work = "wait_for_go()\n@udf_tool\ndef work(data):\n    return {'v': 'whole'}";
    let source = format!("import subprocess\nsubprocess.run('true')\n{WAIT_FOR_GO}{work}");
    let project = tool_project(1, &source);
    let run = start_logged(&project, RUN);
    stop_service(&run, wait_for_pid(&project, "begun"));
    assert_stopped_without_failures(&project, run);
}

#[test]
fn a_signal_to_the_worker_alone_fails_its_record() {
    let source = "import os, signal
@udf_tool
def work(data):
    if data['source']['id'] == 'r1':
        os.kill(os.getpid(), signal.SIGTERM)
    return {'v': 'whole'}";
    let project = tool_project(2, source);
    project.run(&[]).exits(3).says("ended its interpreter");
    assert_eq!(project.column("work", "/_state"), json!(["failed", "processed"]));
}

#[test]
fn a_tool_can_still_terminate_its_own_children() {
    let source = "import multiprocessing, time
@udf_tool
def work(data):
    child = multiprocessing.get_context('fork').Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join()
    return {'v': str(child.exitcode)}";
    let project = tool_project(3, source);
    project.run(&[]).exits(0);
    assert_eq!(project.column("work", "/content/work/v"), json!(["-15", "-15", "-15"]));
}

#[test]
fn a_signalled_mcp_server_fails_no_record() {
    let workflow = "actions: [{name: find, kind: mcp, server: tracker, tool: find, \
        arguments: {title: source.title}, schema: {number: integer}}]";
    let project = crate::mcp::project(workflow, &["hang"]);
    let run = start_logged(&project, RUN);
    stop_service(&run, wait_for_pid(&project, "pid"));
    assert_stopped_without_failures(&project, run);
}

#[test]
fn a_signalled_typescript_function_is_done_again() {
    let project = Project::empty();
    let source = "import { node, workflow } from 'agac/api';
        import * as fs from 'node:fs';
        export default workflow('flow', { state: {} }).add('wait', node(async () => {
          fs.writeFileSync('begun', `${process.pid}`);
          while (!fs.existsSync('go')) await new Promise((next) => setTimeout(next, 10));
          return { done: true };
        })).build();";
    project.write("agent_actions.yml", "{}").write("agent_workflow/flow/index.ts", source);
    let run = start_logged(&project, RUN);
    stop_service(&run, wait_for_pid(&project, "begun"));
    assert_stopped_without_failures(&project, run);
    project.write("go", "").run(&[]).exits(0);
}

#[test]
fn an_agent_is_not_shown_a_command_that_the_signal_ended() {
    let command = "test -e go || { echo $$ > begun; sleep 60; }; echo whole";
    let mock = Mock::new(move |request| {
        let (name, arguments) = if request.has("exit code") {
            ("output", json!({"v": "done"}))
        } else {
            ("bash", json!({ "command": command }))
        };
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let calls = json!([{"id": "call", "type": "function", "function": function}]);
        let message = json!({"role": "assistant", "tool_calls": calls});
        Reply::raw(200, json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}))
    });
    let workflow = "actions: [{name: a, kind: agent, prompt: 'Do {{ source.id }}.', \
        schema: {v: string!}, agent: {tools: bash, safe_mode: false}}]";
    let project = Project::new(workflow).served_by(&mock);
    let home = project.root().join("home");
    let project = project.env("AGAC_HOME", home.to_str().unwrap());
    let run = start_logged(project.rows(numbered(1)), RUN);
    // SAFETY: the call takes no pointer.
    stop_service(&run, unsafe { libc::getpgid(wait_for_pid(&project, "begun")) });
    assert_stopped_without_failures(&project, run);

    project.write("go", "").run(&[]).exits(0);
    let requests = mock.take();
    assert_eq!(requests.len(), 2);
    assert!(requests[1].has("exit code: 0\nwhole"));
}

#[test]
fn a_signalled_token_command_is_a_stop_and_not_a_config_error() {
    let mock = Mock::new(echo);
    let project = Project::new(SINGLE);
    let endpoint = json!({"url": mock.url(), "auth": {"command": ["sh", "token.sh"]}});
    let model = json!({"model_vendor": "gateway", "model_name": "m"});
    let settings = json!({"default_agent_config": model, "endpoints": {"gateway": endpoint}});
    project.rows(numbered(20)).write("agent_actions.yml", settings.to_string());
    project.write("token.sh", "test -e begun || { echo $$ > begun; exec sleep 60; }; echo token");
    let run = start_logged(&project, RUN);
    wait_for_pid(&project, "begun");
    send_signal(-pid_of(&run), libc::SIGTERM);
    assert_stopped_without_failures(&project, run);
}

/// Opens a pseudo-terminal, and returns the terminal window's end and the program's end.
fn open_terminal() -> (File, File) {
    let mut window = 0;
    let mut program = 0;

    // SAFETY: the call writes two new descriptors, which nothing else owns.
    let (window, program) = unsafe {
        assert_eq!(libc::openpty(&mut window, &mut program, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(window), File::from_raw_fd(program))
    };
    // Unlike the originals, the copies are not inherited by other tests' processes.
    (window.try_clone().unwrap(), program.try_clone().unwrap())
}

#[test]
fn a_terminal_that_closes_under_the_progress_bars_changes_nothing() {
    let work =
        "@udf_tool\ndef work(data):\n    wait_for_go()\n    print('hi')\n    return {'v': 'x'}";
    let project = tool_project(3, &format!("{WAIT_FOR_GO}{work}")).env("TERM", "xterm");
    let (mut window, program) = open_terminal();
    let run = project.command(RUN).stderr(program).spawn().unwrap();
    let mut shown = Vec::new();
    while !String::from_utf8_lossy(&shown).contains("0/3") {
        let mut piece = [0; 256];
        let length = window.read(&mut piece).unwrap();
        shown.extend(&piece[..length]);
    }
    drop(window);
    project.write("go", "");
    assert_eq!(wait_for_exit_code(run), Some(0));
    assert_eq!(project.records("work").len(), 3);
}

#[test]
fn closed_output_changes_no_exit_code() {
    let mock =
        Mock::new(
            |request| if request.has("r2") { Reply::error(400, "invalid") } else { echo(request) },
        );
    let rule = "{type: accepted_values, field: v, params: {values: [never]}}";
    let expect = format!("name: a, expect: {{repair: none, expectations: [{rule}]}},");
    let project = Project::new(&SINGLE.replace("name: a,", &expect)).served_by(&mock);
    project.rows(numbered(3));
    let gate: &[&str] = &["expect", "report", "-a", "flow", "--fail-under", "95"];
    for (args, code) in [(RUN, 3), (gate, 1), (&["status", "-a", "flow"], 0)] {
        let closed_pipe = File::from(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1));
        let closed_terminal = open_terminal().1;
        for closed in [closed_pipe, closed_terminal] {
            let mut command = project.command(args);
            command.stdout(closed.try_clone().unwrap()).stderr(closed);
            assert_eq!(command.status().unwrap().code(), Some(code), "{args:?}");
        }
    }
}
