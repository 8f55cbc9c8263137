//! Saved conversations, their cost, questions and sub-agents.

use super::*;

#[test]
fn it_is_off_until_enabled_and_a_project_cannot_enable_it() {
    let desk = Desk::new();
    desk.keep("config.json", json!({"defaultModelId": "m"}));
    desk.project.write(".env", "AGAC_AGENT_ENABLED=true\n");
    desk.project.agac(&["chat", "-p", "Hi."]).exits(1).says("the assistant is off");
    let project = desk.project.env("AGAC_AGENT_ENABLED", "true");
    assert_eq!(project.agac(&["chat", "-p", "Hi."]).exits(0).stdout, "Done.\n");
}

#[test]
fn a_session_keeps_its_history_and_cost_through_a_torn_line() {
    let desk = Desk::new();
    desk.model.script(|_| Reply::text("Red\x1b[2J."));
    let output = desk.typing(&["chat", "--session", "s"], "First,\\\nin two lines.\n").exits(0);
    assert_eq!(output.says("Cost so far: $0.002.").stdout, "Red\\u{1b}[2J.\n");
    let log = crate::support::files(desk.home.path())
        .into_iter()
        .find(|it| it.0.ends_with("/s.jsonl"))
        .unwrap();
    std::fs::write(desk.home.path().join(log.0), log.1 + r#"{"type":"us"#).unwrap();
    desk.project.agac(&["chat", "--session", "s", "-p", "Second."]).exits(0).says("$0.004");
    assert!(desk.model.take()[1].has("First,\nin two lines.\nRed\x1b[2J.\nSecond."));
    desk.project.agac(&["chat", "--list"]).exits(0).says("$0.004 First, in two lines.");
    let elsewhere = Project::new(FLOW).env("AGAC_HOME", desk.home.path().to_str().unwrap());
    assert_eq!(elsewhere.agac(&["chat", "--list"]).exits(0).stdout.lines().count(), 1);
    desk.project
        .agac(&["chat", "--session", "../s", "-p", "Hi."])
        .exits(1)
        .says("a session's id is");
}

#[test]
fn the_first_format_of_a_session_opens() {
    let desk = Desk::new();
    desk.project.agac(&["chat", "--session", "kept", "-p", "Hi."]).exits(0);
    for (name, _) in crate::support::files(desk.home.path()) {
        let stored = match name.rsplit('/').next().unwrap() {
            "kept.json" => include_str!("../../stores/session-v1.json"),
            "kept.jsonl" => include_str!("../../stores/session-v1.jsonl"),
            _ => continue,
        };
        std::fs::write(desk.home.path().join(name), stored).unwrap();
    }
    desk.project.agac(&["chat", "--session", "kept", "-p", "Go on."]).exits(0).says("$0.006");
    assert!(
        desk.model.take()[1].has("Tidy up.")
            && desk.project.agac(&["chat", "--list"]).stdout.contains("Tidy up.")
    );
}

#[test]
fn faults_of_the_model_end_the_message_with_their_reason() {
    let desk = Desk::new();
    let ask = || desk.project.agac(&["chat", "-p", "Hi."]).exits(1);
    desk.model.script(|_| Reply::finished("Half a", "length"));
    assert_eq!(ask().says("cut off").stdout, "Half a\n");
    desk.model.script(|_| Reply::error(401, "invalid_api_key"));
    ask().says("hint:");
    desk.model.take();
    desk.model.script(|_| calling(&[("think", json!({"thought": "Hm."}))]));
    ask().says("no answer after 50 turns");
    assert_eq!(desk.model.take().len(), 50);
}

#[test]
fn the_page_stops_a_terminals_work() {
    let desk = Desk::new();
    desk.model.script(|_| Reply::text("Late.").after(Duration::from_secs(600)));
    let mut child = desk.project.spawn(&["chat", "--session", "s", "-p", "Go."]);
    desk.model.wait_for(1);
    crate::web::Ui::start(&desk.project).post("/api/assistant/sessions/s/cancel", json!({}), 200);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_question_takes_a_number_or_text() {
    let desk = Desk::new();
    let ask = |options: &[&str]| ("ask_user", json!({"question": "Which?", "options": options}));
    desk.script(&[ask(&["red", "blue"]), ask(&[]), ask(&["only"])]);
    desk.typing(&["chat"], "Go.\ngreen\n2\nMine.\n")
        .exits(0)
        .says("  2. blue")
        .says("Type the number");
    each_has(&desk.results(), &["blue", "Mine.", "2 to 4"]);
}

#[test]
fn sub_agents_work_at_once_with_no_history_and_count_in_the_cost() {
    let desk = Desk::new();
    desk.model.script(|request| {
        let tasks = json!([{"task": "Say one."}, {"task": "Say two."}, {"task": "Loop.", "max_iterations": 1}]);
        let nine = json!({"tasks": vec![json!({"task": "x"}); 9]});
        match request.body["messages"][1]["content"].as_str().unwrap() {
            "Go." if results(request).is_empty() => {
                calling(&[("delegate", json!({"tasks": tasks})), ("delegate", nine)])
            }
            "Go." => Reply::text("Done."),
            "Loop." => calling(&[("delegate", json!({"tasks": tasks}))]),
            task => Reply::text(&task[4..]).after(Duration::from_millis(500)),
        }
    });
    desk.typing(&["chat"], "Go.\n").exits(0).says("Cost so far: $0.01.");
    let requests = desk.model.take();
    assert!(desk.model.peak() >= 2 && requests.len() == 5 && !requests[1].has("Go."));
    assert!(offered(&requests[0]).contains(&"ask_user"));
    assert_eq!(
        offered(&requests[1]),
        ["bash", "read", "patch", "think", "read_schema", "workflow", "results"]
    );
    let report = r#"[{"task":1,"answer":"one."},{"task":2,"answer":"two."},{"task":3,"error":"there is no answer after 1"#;
    each_has(&results(&requests[4]), &[report, "1 to 8 tasks, not 9"]);
    assert_eq!(desk.project.agac(&["chat", "--list"]).stdout.lines().count(), 2);
}
