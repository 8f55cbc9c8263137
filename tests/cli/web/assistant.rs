//! The assistant's routes and its settings: who may do what, and what is kept of it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::Ui;
use crate::support::{Mock, Project, Reply, files};

const SESSIONS: &str = "/api/assistant/sessions";
const PASSWORD: &str = "twelve-letters-or-more";

/// A server with chat on, signed in as the local admin. Its model removes a file twice.
struct Desk {
    ui: Ui,
    project: Project,
    mock: Mock,
}

fn streamed(delta: Value) -> Reply {
    let reason = if delta["tool_calls"].is_null() { "stop" } else { "tool_calls" };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    Reply::raw(200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        .header("content-type", "text/event-stream")
}

impl Desk {
    fn new() -> Self {
        let mock = Mock::new(|request| {
            let messages = request.body["messages"].as_array().unwrap();
            let results = messages.iter().filter(|it| it["role"] == "tool").count();
            let function = json!({"name": "bash", "arguments": r#"{"command": "rm old.txt"}"#});
            let call = json!({"index": 0, "id": format!("c{results}"), "function": function});
            streamed(match results {
                0 | 1 => json!({"tool_calls": [call]}),
                _ => json!({"content": "All *done*"}),
            })
        });
        let project = Project::new("actions: [{name: a, prompt: 'Sort {{ source.id }}'}]");
        let home = project.write("old.txt", "").root().join(".home");
        let project = project.env("AGAC_HOME", home.to_str().unwrap());
        let desk = Self { ui: Ui::start(&project), project, mock };
        desk.set("model", desk.model("/v1", json!(null)));
        desk.set("config", json!({"enabled": true}));
        desk
    }

    fn model(&self, path: &str, key: Value) -> Value {
        let url = self.mock.url() + path;
        json!({"id": "m", "provider": "local", "model": "m", "baseUrl": url, "apiKey": key})
    }

    #[track_caller]
    fn set(&self, route: &str, body: Value) -> Value {
        self.ui.post(&format!("/api/settings/{route}"), body, 200)
    }

    fn add_user(&self, name: &str, role: &str) {
        self.set("user", json!({"name": name, "role": role, "password": PASSWORD}));
    }

    /// Gives the header that it is recognised by.
    fn sign_in(&self, name: &str) -> String {
        let form = format!("name={name}&password={PASSWORD}");
        format!("Cookie: {}", self.ui.send("POST", "/signin", &form).cookie())
    }

    fn token(&self, user: &str) -> String {
        let made = self.set("token", json!({"user": user}));
        format!("Authorization: Bearer {}", made["token"].as_str().unwrap())
    }

    /// A request about the session `one`.
    fn about(&self, proof: &str, route: &str, body: Option<Value>) -> super::Answer {
        let (method, body) = body.map_or(("GET", String::new()), |it| ("POST", it.to_string()));
        self.ui.send_as(proof, method, &format!("{SESSIONS}/one{route}"), &body)
    }

    fn begin(&self, proof: &str, post: Value) {
        self.ui.send_as(proof, "POST", SESSIONS, r#"{"id": "one"}"#).json(200);
        self.about(proof, "/messages", Some(post)).json(200);
    }

    /// The items of the stream of `one`, until it ends.
    fn events(&self, headers: &str) -> impl Iterator<Item = Value> + use<> {
        let (host, mut stream) = (&self.ui.host, TcpStream::connect(&self.ui.host).unwrap());
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let request = format!("GET {SESSIONS}/one/events HTTP/1.0\r\nHost: {host}\r\n{headers}");
        stream.write_all(format!("{request}\r\n\r\n").as_bytes()).unwrap();
        // The bound is for keep-alives, which would hide a stream that does not end.
        let lines = BufReader::new(stream).lines().map(Result::unwrap);
        let lines = lines.scan(0, |kept, line| {
            *kept += usize::from(line == ":");
            assert!(*kept < 4, "nothing more comes");
            Some(line)
        });
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }

    fn kept(&self) -> std::collections::BTreeMap<String, String> {
        files(&self.project.root().join(".home/assistant"))
    }

    /// Each event of the audit log, with its actor.
    fn audited(&self) -> Vec<String> {
        let entry = |line| serde_json::from_str::<Value>(line).unwrap();
        let told = |it: Value| format!("{} {} {}", it["actor"], it["event"], it["details"]["by"]);
        let log = &self.kept()["audit.jsonl"];
        log.lines().map(|line| told(entry(line)).replace('"', "").replace(" null", "")).collect()
    }
}

fn next(events: &mut impl Iterator<Item = Value>, kind: &str) -> Value {
    events.find(|it| it["type"] == kind).unwrap()
}

#[test]
fn only_the_owner_reads_or_answers_a_session_and_an_approval_covers_one_prompt() {
    let desk = Desk::new();
    desk.add_user("owner", "developer");
    let (owner, admin) = (desk.sign_in("owner"), format!("Cookie: {}", desk.ui.cookie));
    desk.begin(&owner, json!({"id": "first", "text": "Tidy up"}));
    let mut events = desk.events(&owner);
    let first = next(&mut events, "approval");
    assert_eq!(first["command"], "rm old.txt");
    let yes = json!({"prompt": first["prompt"], "approved": true});

    assert_eq!(desk.ui.get(SESSIONS), json!([]));
    let writes = [("/respond", yes.clone()), ("/messages", json!({"text": "Hi"}))];
    let writes = writes.into_iter().chain(["/cancel", "/delete"].map(|it| (it, json!({}))));
    for (route, body) in writes.map(|it| (it.0, Some(it.1))).chain([("", None), ("/events", None)])
    {
        assert_eq!(desk.about(&admin, route, body).status, 404, "{route}");
    }
    assert_eq!(desk.about(&desk.token("owner"), "/respond", Some(yes.clone())).status, 403);
    assert_eq!(desk.about(&owner, "/messages", Some(json!({"text": "More"}))).status, 409);
    assert!(desk.project.root().join("old.txt").exists());

    desk.about(&owner, "/respond", Some(yes.clone())).json(200);
    let second = next(&mut events, "approval");
    assert!(!desk.project.root().join("old.txt").exists());
    desk.project.write("old.txt", "");
    assert_ne!(desk.about(&owner, "/respond", Some(yes)).status, 200);
    let no = json!({"prompt": second["prompt"], "approved": false});
    desk.about(&owner, "/respond", Some(no)).json(200);
    let reply = next(&mut events, "reply");
    assert_eq!(reply["markdown"][0]["children"][1], json!({"tag": "em", "children": ["done"]}));
    assert!(desk.project.root().join("old.txt").exists());

    // A stream that is taken up again gives only what is new, and ends with the sign-in.
    next(&mut events, "done");
    desk.about(&owner, "/messages", Some(json!({"id": "first", "text": "Tidy up"}))).json(200);
    let mut resumed = desk.events(&format!("{owner}\r\nLast-Event-ID: {}", reply["seq"]));
    assert_eq!(resumed.next().unwrap()["type"], "done");
    desk.ui.send_as(&owner, "POST", "/api/signout", "").json(200);
    assert!(resumed.all(|it| it["seq"].is_null()));
}

#[test]
fn a_token_works_in_safe_mode_has_its_prompts_rejected_and_can_be_revoked() {
    let desk = Desk::new();
    desk.add_user("robot", "admin");
    let token = desk.token("robot");
    let secret = token.rsplit(' ').next().unwrap();
    assert!(desk.kept().values().all(|text| !text.contains(secret)));
    assert!(!desk.ui.get("/api/settings").to_string().contains(secret));
    let status = |path| desk.ui.send_as(&token, "GET", path, "").status;
    assert_eq!(["/api/workflows", "/api/settings"].map(status), [200, 403]);

    desk.begin(&token, json!({"text": "Tidy up", "safe_mode": false}));
    let mut events = desk.events(&token);
    assert_eq!(next(&mut events, "result")["is_error"], true);
    assert_eq!(next(&mut events, "done")["error"], json!(null));
    assert!(desk.project.root().join("old.txt").exists());

    let id = &desk.ui.get("/api/settings")["users"][0]["tokens"][0]["id"];
    desk.set("token/remove", json!({"user": "robot", "id": id}));
    assert!(events.all(|it| it["seq"].is_null()));
    assert_eq!(status(SESSIONS), 401);
    assert_eq!(desk.audited().last().unwrap(), "unknown sign_in_failed token");
}

#[test]
fn a_new_user_does_not_get_the_chats_of_a_removed_namesake() {
    let desk = Desk::new();
    desk.add_user("robot", "viewer");
    desk.ui.send_as(&desk.token("robot"), "POST", SESSIONS, r#"{"id": "one"}"#).json(200);
    desk.set("user/remove", json!({"id": "robot"}));
    desk.add_user("robot", "viewer");
    assert_eq!(desk.about(&desk.token("robot"), "", None).status, 404);
    assert!(
        desk.kept().keys().any(|name| name.contains(".removed-") && name.ends_with("one.json"))
    );
}

#[test]
fn keys_are_write_only_and_a_new_url_clears_them() {
    let desk = Desk::new();
    let has_key = |path, key| {
        desk.set("model", desk.model(path, key));
        let settings = desk.ui.get("/api/settings");
        assert!(!settings.to_string().contains("hush"));
        settings["models"][0]["hasKey"] == true
    };
    let mut node = json!({"name": "n", "url": desk.mock.url(), "token": "hush-token"});
    desk.set("node", node.clone());
    assert!(has_key("/v1", json!("hush-key")) && has_key("/v1", json!(null)));
    assert!(!has_key("/v2", json!(null)));
    (node["url"], node["token"]) = (json!("http://127.0.0.1:1"), json!(""));
    desk.ui.post("/api/settings/node", node, 400);
    assert!(!desk.kept()["models.json"].contains("hush"));
    assert!(!desk.kept()["audit.jsonl"].contains("hush"));
}

#[test]
fn ids_that_are_paths_and_wrong_settings_are_refused() {
    let desk = Desk::new();
    let before = files(desk.project.root());
    for id in ["../x", "/x", "a/b", "..", "", "workflows/../../x"] {
        desk.ui.post(SESSIONS, json!({"id": id}), 400);
        let path = format!("{SESSIONS}/{}", id.replace('/', "%2F"));
        assert!(matches!(desk.ui.send("GET", &path, "").status, 400 | 404), "{id}");
        desk.ui.post("/api/settings/skill", json!({"id": id, "enabled": true}), 400);
        for kind in ["soul", "skill", "memory"] {
            let entry =
                json!({"kind": kind, "id": id, "text": "---\nname: a\ndescription: b\n---"});
            desk.ui.post("/api/settings/library", entry.clone(), 400);
            desk.ui.post("/api/settings/library/remove", entry, 400);
            desk.ui
                .send("GET", &format!("/api/settings/library?kind={kind}&id={id}"), "")
                .json(400);
        }
    }
    let rules = json!([{"pattern": "(", "action": "deny"}]);
    for (change, says) in [
        (json!({"toolPolicy": {"bash": {"rules": rules}}}), "bash rule 1"),
        (json!({"toolPolicy": {"tools": {"bsah": false}}}), "`bash`"),
        (json!({"enable": true}), "unknown field"),
    ] {
        let refusal = desk.ui.post("/api/settings/config", change, 400).to_string();
        assert!(refusal.contains(says), "{refusal}");
    }
    assert_eq!(files(desk.project.root()), before);
    desk.set("config", json!({"enabled": false}));
    desk.ui.post(SESSIONS, json!({"id": "one"}), 403);
}

#[test]
fn sign_ins_and_changes_are_audited() {
    let desk = Desk::new();
    let earlier = desk.audited();
    assert_eq!(earlier[..2], ["local admin signed_in link", "local admin model_saved"]);
    desk.add_user("reader", "viewer");
    desk.ui.send_as("Cookie: none", "GET", &desk.ui.link, "");
    desk.ui.send("POST", "/signin", "name=reader&password=wrong");
    desk.ui.send("POST", "/signin", &format!("name={PASSWORD}&password="));
    desk.sign_in("reader");
    let soul = json!({"kind": "soul", "id": "terse", "text": "---\nname: Terse\n---\nBe brief."});
    desk.set("library", soul.clone());
    desk.set("config", json!({"selectedSoulId": "terse"}));
    assert_eq!(desk.ui.get("/api/assistant")["souls"][1], json!(["terse", "Terse"]));
    desk.set("library/remove", soul);
    assert_eq!(desk.ui.get("/api/assistant")["soul"], json!(null));
    assert_eq!(
        desk.audited()[earlier.len()..],
        [
            "local admin user_saved",
            "unknown sign_in_failed link",
            "reader sign_in_failed password",
            "unknown sign_in_failed password",
            "reader signed_in password",
            "local admin library_saved",
            "local admin config_changed",
            "local admin library_removed",
            "local admin config_changed",
        ]
    );
}
