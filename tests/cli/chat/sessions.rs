//! Tests chat sessions: how they are saved and stopped, their cost, questions to the user, and
//! sub-agents.

use super::*;

#[test]
fn chat_is_off_until_enabled_and_a_project_cannot_enable_it() {
    let chat = ChatFixture::new();
    chat.write_settings("config.json", json!({"defaultModelId": "m"}));
    chat.project.write(".env", "AGAC_AGENT_ENABLED=true\n");
    chat.project.agac(&["chat", "-p", "Hi."]).exits(1).says("the assistant is off");
    let project = chat.project.env("AGAC_AGENT_ENABLED", "true");
    assert_eq!(project.agac(&["chat", "-p", "Hi."]).exits(0).stdout, "Done.\n");
}

#[test]
fn a_session_keeps_its_history_and_cost_after_a_partly_written_line() {
    let chat = ChatFixture::new();
    chat.model.script(|_| Reply::text("Red\x1b[2J."));
    let output =
        chat.run_with_input(&["chat", "--session", "s"], "First,\\\nin two lines.\n").exits(0);
    assert_eq!(output.says("Cost so far: $0.002.").stdout, "Red\\u{1b}[2J.\n");
    let mut files = crate::support::files(chat.home.path()).into_iter();
    let (log_path, log) = files.find(|(path, _)| path.ends_with("/s.jsonl")).unwrap();
    std::fs::write(chat.home.path().join(log_path), log + r#"{"type":"us"#).unwrap();
    chat.project.agac(&["chat", "--session", "s", "-p", "Second."]).exits(0).says("$0.004");
    assert!(chat.model.take()[1].has("First,\nin two lines.\nRed\x1b[2J.\nSecond."));
    chat.project.agac(&["chat", "--list"]).exits(0).says("$0.004 First, in two lines.");
    let elsewhere = Project::new(FLOW).env("AGAC_HOME", chat.home.path().to_str().unwrap());
    assert_eq!(elsewhere.agac(&["chat", "--list"]).exits(0).stdout.lines().count(), 1);
    chat.project
        .agac(&["chat", "--session", "../s", "-p", "Hi."])
        .exits(1)
        .says("a session's id is");
}

#[test]
fn a_session_in_format_version_1_opens() {
    let chat = ChatFixture::new();
    chat.project.agac(&["chat", "--session", "kept", "-p", "Hi."]).exits(0);
    for (name, _) in crate::support::files(chat.home.path()) {
        let stored = match name.rsplit('/').next().unwrap() {
            "kept.json" => include_str!("../../stores/session-v1.json"),
            "kept.jsonl" => include_str!("../../stores/session-v1.jsonl"),
            _ => continue,
        };
        std::fs::write(chat.home.path().join(name), stored).unwrap();
    }
    chat.project.agac(&["chat", "--session", "kept", "-p", "Go on."]).exits(0).says("$0.006");
    assert!(
        chat.model.take()[1].has("Tidy up.")
            && chat.project.agac(&["chat", "--list"]).stdout.contains("Tidy up.")
    );
}

#[test]
fn a_model_error_ends_the_message_with_its_reason() {
    let chat = ChatFixture::new();
    let ask = || chat.project.agac(&["chat", "-p", "Hi."]).exits(1);
    chat.model.script(|_| Reply::finished("Half a", "length"));
    assert_eq!(ask().says("cut off").stdout, "Half a\n");
    chat.model.script(|_| Reply::error(401, "invalid_api_key"));
    ask().says("hint:");
    chat.model.take();
    chat.model.script(|_| tool_calls(&[("think", json!({"thought": "Hm."}))]));
    ask().says("no answer after 50 turns");
    assert_eq!(chat.model.take().len(), 50);
}

#[test]
fn the_web_page_can_cancel_a_chat_that_runs_in_a_terminal() {
    let chat = ChatFixture::new();
    chat.model.script(|_| Reply::text("Late.").after(Duration::from_secs(600)));
    let mut child = chat.project.spawn(&["chat", "--session", "s", "-p", "Go."]);
    chat.model.wait_for(1);
    crate::web::Ui::start(&chat.project).post("/api/assistant/sessions/s/cancel", json!({}), 200);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_question_takes_a_number_or_text() {
    let chat = ChatFixture::new();
    let ask = |options: &[&str]| ("ask_user", json!({"question": "Which?", "options": options}));
    chat.script_calls(&[ask(&["red", "blue"]), ask(&[]), ask(&["only"])]);
    chat.run_with_input(&["chat"], "Go.\ngreen\n2\nMine.\n")
        .exits(0)
        .says("  2. blue")
        .says("Type the number");
    assert_each_contains(&chat.tool_results(), &["blue", "Mine.", "2 to 4"]);
}

#[test]
fn sub_agents_work_at_once_with_no_history_and_count_in_the_cost() {
    let chat = ChatFixture::new();
    chat.model.script(|request| {
        let tasks = json!([{"task": "Say one."}, {"task": "Say two."}, {"task": "Loop.", "max_iterations": 1}]);
        let too_many_tasks = json!({"tasks": vec![json!({"task": "x"}); 9]});
        match request.body["messages"][1]["content"].as_str().unwrap() {
            "Go." if tool_results(request).is_empty() => {
                tool_calls(&[("delegate", json!({"tasks": tasks})), ("delegate", too_many_tasks)])
            }
            "Go." => Reply::text("Done."),
            "Loop." => tool_calls(&[("delegate", json!({"tasks": tasks}))]),
            task => Reply::text(&task[4..]).after(Duration::from_millis(500)),
        }
    });
    chat.run_with_input(&["chat"], "Go.\n").exits(0).says("Cost so far: $0.01.");
    let requests = chat.model.take();
    assert!(chat.model.peak() >= 2 && requests.len() == 5 && !requests[1].has("Go."));
    assert!(offered_tools(&requests[0]).contains(&"ask_user"));
    assert_eq!(
        offered_tools(&requests[1]),
        ["bash", "read", "patch", "think", "read_schema", "workflow", "results"]
    );
    let report = r#"[{"task":1,"answer":"one."},{"task":2,"answer":"two."},{"task":3,"error":"there is no answer after 1"#;
    assert_each_contains(&tool_results(&requests[4]), &[report, "1 to 8 tasks, not 9"]);
    assert_eq!(chat.project.agac(&["chat", "--list"]).stdout.lines().count(), 2);
}
