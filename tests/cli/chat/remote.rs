//! `remote_agent`, between two servers.

use super::*;
use crate::web::Ui;

/// A second machine, which the first knows as `far`.
fn node(near: &Desk, role: &str, timeout: u64) -> (Desk, Ui) {
    let far = Desk::new();
    far.typing(&["assistant", "user", "add", "peer", "--role", role], "a long password\n").exits(0);
    let token = far.project.agac(&["assistant", "user", "token", "peer"]).exits(0).stdout;
    let server = Ui::start(&far.project);
    let url = format!("http://{}", server.host);
    let nodes =
        json!({"nodes": [{"name": "far", "url": url, "token": token.trim(), "timeout": timeout}]});
    near.keep("nodes.json", nodes.clone());
    far.keep("nodes.json", nodes);
    (far, server)
}

fn ask(node: &str) -> (&'static str, Value) {
    ("remote_agent", json!({"node": node, "message": "Tidy up."}))
}

#[test]
fn a_node_works_under_its_own_policy_and_cannot_forward() {
    let near = Desk::new();
    let (far, _server) = node(&near, "developer", 60);
    far.model.script(|request| match results(request).is_empty() {
        true => calling(&[bash("touch made"), bash("rm made"), ask("far")]),
        false => Reply::text(&"long ".repeat(3000)),
    });
    near.script(&[("list_remote_nodes", json!({})), ask("far"), ask("fur")]);
    let (page, session) = (Ui::start(&near.project), "/api/assistant/sessions/s");
    page.post("/api/assistant/sessions", json!({"id": "s"}), 200);
    page.post(&format!("{session}/messages"), json!({"text": "Go.", "safe_mode": false}), 200);
    page.until(session, |it| it["working"] == false);
    let results = near.results();
    each_has(
        &results,
        &[
            r#"["far"]"#,
            "…\n[The node needed approval for `rm made`, which was rejected.]",
            "no node `fur`",
        ],
    );
    assert!(results[1].len() < 10_100);
    each_has(&far.results(), &["exit code: 0", "nobody is there", "no tool `remote_agent`"]);
    assert!(far.file("made").is_some() && near.file("made").is_none());
}

#[test]
fn a_token_has_its_users_role_and_a_timeout_cancels_the_work() {
    let near = Desk::new();
    let (far, _server) = node(&near, "viewer", 60);
    far.script(&[
        bash("touch made"),
        create("made", ""),
        ("workflow", json!({"command": "start", "target": "flow"})),
        read(FILE),
    ]);
    assert_eq!(near.unattended(&[], &[ask("far")]), ["Done."]);
    each_has(
        &far.results(),
        &["role `developer`", "role `developer`", "role `operator`", "name: flow"],
    );

    let (far, _server) = node(&near, "viewer", 3);
    far.model.script(|_| Reply::text("Late.").after(Duration::from_secs(600)));
    each_has(&near.unattended(&[], &[ask("far")]), &["no answer within 3 s"]);
    let logs = || crate::support::files(far.home.path()).into_values();
    until(|| logs().any(|log| log.contains(r#""type":"done","stopped":true"#)));
}

#[test]
fn a_token_does_not_follow_a_redirect() {
    let (near, elsewhere) = (Desk::new(), Mock::new(|_| Reply::raw(200, "{}")));
    let url = elsewhere.url();
    let node = Mock::new(move |_| Reply::raw(307, "").header("location", &url));
    near.keep(
        "nodes.json",
        json!({"nodes": [{"name": "far", "url": node.url(), "token": "token-of-the-node"}]}),
    );
    each_has(&near.unattended(&[], &[ask("far")]), &["it answers 307"]);
    assert!(elsewhere.take().is_empty());
}
