//! Tests that control characters in a record are escaped when a command prints to a terminal.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::running::{SINGLE, echo};
use crate::support::{Mock, Project};

/// Text with escape sequences and characters that change the writing direction.
const CONTROL_TEXT: &str = "first\u{9b}2J\u{1b}]0;title\u{7}\u{202e}\u{2066}last";

/// Runs agac with a terminal for both of its output streams.
fn on_a_terminal(project: &Project, line: &str) -> String {
    let agac = project.command(&line.split(' ').collect::<Vec<_>>());
    let output = Command::new("python3")
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(agac.get_program())
        .args(agac.get_args())
        .env_clear()
        .envs(agac.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(project.root())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn no_command_lets_a_record_control_the_terminal() {
    let mock = Mock::new(echo);
    let project = Project::new(SINGLE).served_by(&mock);
    project.rows(json!([{"id": CONTROL_TEXT}])).run(&[]).exits(0);
    let id = project.column("a", "/source_guid")[0].as_str().unwrap().to_owned();
    for line in [
        "records -w flow",
        "records -w flow -f jsonl",
        "records -w flow -f csv",
        "records -w flow -o /dev/stdout",
        "preview -w flow -a a -f json",
        "preview -w flow -a a -f raw",
        "traces -w flow -a a --json",
        &format!("lineage -w flow {id} --json"),
    ] {
        let shown = on_a_terminal(&project, line);
        let has_control = shown.contains(['\u{9b}', '\u{1b}', '\u{7}', '\u{202e}', '\u{2066}']);
        assert!(shown.contains("last") && !has_control, "{line}: {shown:?}");
    }
    let shown = on_a_terminal(&project, "records -w flow --field content.source.id");
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), json!([CONTROL_TEXT]));
    assert!(project.agac(&["records", "-w", "flow"]).stdout.contains('\u{202e}'));
}
