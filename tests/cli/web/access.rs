//! Tests signing in to the web page, user accounts, and the static site that `agac docs` writes.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::Ui;
use crate::support::{Project, files};

const FLOW: &str = "actions: [{name: a, prompt: 'Sort {{ source.id }}'}]";
const PASSWORD: &str = "a long & odd password";

fn project() -> Project {
    let project = Project::new(FLOW);
    let home = project.root().join(".home");
    project.env("AGAC_HOME", home.to_str().unwrap())
}

/// Runs `agac assistant user add`, and returns whether it succeeded.
fn add_user(project: &Project, name: &str, role: &str, password: &str) -> bool {
    let mut command = project.command(&["assistant", "user", "add", name, "--role", role]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    write!(child.stdin.take().unwrap(), "{password}\r\n").unwrap();
    child.wait().unwrap().success()
}

#[test]
fn the_link_signs_in_once() {
    let project = project();
    let signed_out = Ui::spawn(&project, &["ui", "--port", "0", "--no-open"]);
    assert!(signed_out.host.starts_with("127.0.0.1:"));
    for path in ["/", "/api/workflows", "/assets/app.js", "/signin", "/signin?token=guess"] {
        assert_eq!(signed_out.send("GET", path, "").status, 401, "{path}");
    }
    let ui = signed_out.signed_in();
    assert_eq!(
        ui.get("/api/workflows")[0]["actions"][0]["detail"]["prompt"],
        "Sort {{ source.id }}"
    );
    for path in ["/assets/../../.env", "/api/run?run=../flow", "/api/run?run=..%2F..%2Fx@00000000"]
    {
        assert_eq!(ui.send("GET", path, "").status, 404, "{path}");
    }
    ui.post("/api/signout", json!({}), 200);
    assert_eq!(
        [ui.send("GET", "/api/me", "").status, ui.send("GET", &ui.link, "").status],
        [401; 2]
    );
}

#[test]
fn passwords_are_hashed_tries_are_limited_and_removal_ends_a_session() {
    let project = project();
    assert!(
        !add_user(&project, "reader", "viewer", "short")
            && !add_user(&project, "../x", "viewer", PASSWORD)
    );
    assert!(add_user(&project, "reader", "viewer", PASSWORD));
    let users_file = &files(&project.root().join(".home"))["assistant/users.json"];
    assert!(users_file.contains("$argon2id$") && !users_file.contains("odd password"));

    let mut ui = Ui::spawn(&project, &["ui", "--port", "0", "--no-open"]);
    let valid_form = "name=reader&password=a+long+%26+odd+password";
    ui.cookie = ui.send("POST", "/signin", valid_form).session_cookie();
    assert_eq!(ui.get("/api/me")["role"], "viewer");
    ui.post("/api/run/command?run=flow", json!({"command": "run"}), 403);
    assert_eq!(ui.send("POST", "/signin", &valid_form.replace("reader", "nobody")).status, 401);
    let tries = [0; 6].map(|_| ui.send("POST", "/signin", "name=reader&password=x").status);
    assert_eq!(
        (tries, ui.send("POST", "/signin", valid_form).status),
        ([401, 401, 401, 401, 401, 429], 429)
    );
    project.agac(&["assistant", "user", "remove", "reader"]).exits(0);
    assert_eq!(ui.send("GET", "/api/me", "").status, 401);
}

#[test]
fn other_machines_need_a_proxy_and_accounts() {
    let project = project();
    project.agac(&["ui", "--host", "0.0.0.0"]).exits(1).says("--public-url");
    project.agac(&["ui", "--public-url", "http://agac.test"]).exits(2).says("https://HOST");
    project
        .agac(&["ui", "--public-url", "https://agac.test"])
        .exits(1)
        .says("nobody could sign in");
}

#[test]
fn docs_writes_a_site_with_no_records_and_serves_only_that() {
    let project = project();
    project.rows(json!([{"id": "private"}])).write("site/notes.txt", "mine");
    project.agac(&["docs", "test", "-o", "site"]).exits(1).says("missing or out of date");
    let site = Ui::spawn(&project, &["docs", "-o", "site", "-p", "0"]);
    assert!(site.send("GET", "/", "").body.contains(r#"data-mode="static""#));
    assert_eq!(site.get("/catalog.json")[0]["actions"][0]["name"], "a");
    for path in ["/notes.txt", "/assets/chat/panel.js", "/api/assistant"] {
        assert_eq!(site.send("GET", path, "").status, 404, "{path}");
    }
    assert!(!files(&project.root().join("site"))["catalog.json"].contains("private"));
    project.agac(&["docs", "test", "-o", "site"]).exits(0);
    project.workflow(&FLOW.replace("Sort", "Rank")).agac(&["docs", "test", "-o", "site"]).exits(1);
    project
        .write("other/index.html", "mine")
        .agac(&["docs", "-o", "other"])
        .exits(1)
        .says("another site");
}

#[test]
fn the_site_has_no_constant_of_an_mcp_action_and_no_name_from_the_input() {
    let workflow = "
actions:
  - {name: a, prompt: 'Sort {{ source.titel }}', schema: {v: string!}}
  - name: find_iso27001controls
    kind: mcp
    server: tracker
    tool: find
    arguments: {title: source.title, token: sk-4fJ9x2Lq8Zr1Tb7Vn3Kd, pin: 734921}
    schema: {number: integer}
";
    for workflow in [workflow, &workflow.replace("titel", "title")] {
        let project = crate::mcp::project(workflow, &[]);
        project.rows(json!([{"title": "", "diagnosis": ""}]));
        let _site = Ui::spawn(&project, &["docs", "-o", "site", "-p", "0"]);
        let catalog = &files(&project.root().join("site"))["catalog.json"];
        assert!(catalog.contains("find_iso27001controls"), "{catalog}");
        for private in ["4fJ9x2", "734921", "diagnosis", "`title`"] {
            assert!(!catalog.contains(private), "{private} is in {catalog}");
        }
    }
}
