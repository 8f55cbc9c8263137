//! Tests that the assistant settings and accounts that agac 0.1.0 saved still load and work.

use std::path::Path;

use serde_json::{Value, json};

use super::Ui;
use crate::running::SINGLE;
use crate::support::{Project, files};

const TOKEN: &str = "agac_ec9b8e72_4bcb68cfb79db1fd4c70ee867806d7159e65855527525a9c";

fn project() -> Project {
    let project = Project::new(SINGLE);
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/settings-v1");
    for (name, text) in files(&fixtures) {
        project.write(&format!(".home/assistant/{name}"), text);
    }
    let home = project.root().join(".home");
    project.env("AGAC_HOME", home.to_str().unwrap())
}

#[test]
fn every_setting_is_kept_except_the_old_default_of_allowing_commands() {
    let project = project();
    let assistant = |args: &[&str]| project.agac(&[&["assistant"], args].concat());
    let saved = &files(&project.root().join(".home"))["assistant/config.json"];
    let mut expected: Value = serde_json::from_str(saved).unwrap();
    expected.as_object_mut().unwrap().remove("version");
    expected["toolPolicy"]["bash"]["default_behavior"] = json!("ask");
    expected["toolPolicy"]["write_paths"] = json!([]);
    assert_eq!(assistant(&["config", "show"]).exits(0).json(), expected);
    assistant(&["model", "list"]).exits(0).says("scripted").says("stored").says("MY_KEY");
    assistant(&["node", "list"]).exits(0).says("lab");

    assistant(&["config", "test", "git log"]).exits(0);
    assistant(&["config", "enable"]).exits(0);
    assistant(&["config", "test", "ls"]).exits(1).says("needs approval");
    assistant(&["config", "bash", "--default-behavior", "allow"]).exits(0);
    assistant(&["config", "test", "ls"]).exits(0);
}

#[test]
fn an_allow_that_was_written_by_hand_keeps_its_meaning() {
    let project = project();
    for key in ["default_behavior", "defaultBehavior"] {
        let config = json!({"version": 1, "toolPolicy": {"bash": {key: "allow"}}});
        project.write(".home/assistant/config.json", config.to_string());
        project.agac(&["assistant", "config", "enable"]).exits(0);
        project.agac(&["assistant", "config", "test", "ls"]).exits(0);
    }
}

#[test]
fn the_password_and_the_token_still_sign_in() {
    let project = project();
    let mut ui = Ui::spawn(&project, &["ui", "--port", "0", "--no-open"]);
    let bearer = format!("Authorization: Bearer {TOKEN}");
    assert_eq!(ui.send_as(&bearer, "GET", "/api/assistant/sessions", "").status, 200);
    ui.cookie = ui.send("POST", "/signin", "name=ada&password=twelve+letters").session_cookie();
    assert_eq!(ui.get("/api/me")["role"], "developer");
}
