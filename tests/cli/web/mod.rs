//! Tests of the HTTP server behind `agac ui`, with a small client that acts as the browser.
//! `tests/browser/` tests the page itself.

mod access;
mod assistant;
mod released_settings;
mod reviews;
mod runs;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Project;

/// A process that serves the web page, and an HTTP client for it. Dropping this kills the process.
pub(crate) struct Ui {
    child: Child,
    pub host: String,
    /// The path and query of the sign-in link that the process printed.
    link: String,
    cookie: String,
}

struct PageResponse {
    status: u16,
    head: String,
    body: String,
}

impl Drop for Ui {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ui {
    /// Starts a command and waits until it prints a link. The client is not signed in yet.
    fn spawn(project: &Project, args: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = project.command(args);
        // A sign-in is audited in `AGAC_HOME`, which must not be the developer's own.
        if command.get_envs().all(|(name, _)| name != "AGAC_HOME") {
            command.env("AGAC_HOME", project.root().join(".home"));
        }
        let child = command
            .stdout(writer.try_clone().unwrap())
            .stderr(Stdio::from(writer))
            .spawn()
            .unwrap();
        drop(command);
        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        let link = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).unwrap();
        // The rest of the output is drained, so that the server never blocks on a full pipe.
        std::thread::spawn(move || lines.count());
        let (host, link) = link.split('#').next().unwrap().split_once('/').unwrap();
        Self { child, host: host.into(), link: format!("/{link}"), cookie: String::new() }
    }

    /// Starts `agac ui` on a free port, and signs in by its link.
    pub(crate) fn start(project: &Project) -> Self {
        Self::spawn(project, &["ui", "--port", "0", "--no-open"]).signed_in()
    }

    fn signed_in(mut self) -> Self {
        self.cookie = self.send("GET", &self.link, "").session_cookie();
        self
    }

    fn send(&self, method: &str, path: &str, body: &str) -> PageResponse {
        self.send_as(&format!("Cookie: {}", self.cookie), method, path, body)
    }

    /// Sends a request with `auth_header`, a whole header line that holds a cookie or a token.
    fn send_as(&self, auth_header: &str, method: &str, path: &str, body: &str) -> PageResponse {
        let host = &self.host;
        let length = body.len();
        let mut text = String::new();
        let mut stream = TcpStream::connect(host).unwrap();
        let head = format!(
            "Host: {host}\r\nOrigin: http://{host}\r\n{auth_header}\r\nContent-Length: {length}"
        );
        stream
            .write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        PageResponse { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").json(200)
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value, status: u16) -> Value {
        self.send("POST", path, &body.to_string()).json(status)
    }

    /// Polls `path` until its JSON meets the condition, and returns that JSON.
    #[track_caller]
    pub(crate) fn wait_for_json(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..3000 {
            let answer = self.get(path);
            if condition(&answer) {
                return answer;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        panic!("{}", self.get(path));
    }

    /// Approves the undecided records of a review in `flow`, and finishes it.
    #[track_caller]
    pub(crate) fn approve_the_rest(&self, action: &str) {
        let query = format!("?run=flow&action={action}");
        let edition = &self.get(&format!("/api/run/review{query}"))["edition"];
        let rest = json!({"rest_of": edition, "status": "approved"});
        self.post(&format!("/api/run/review/decide{query}"), rest, 200);
        self.post(&format!("/api/run/review/finish{query}"), json!({}), 200);
    }

    /// Starts a command on a run as the page would, waits for its end, and returns the run's state.
    #[track_caller]
    fn run_command(&self, run: &str, command: &str) -> Value {
        self.post(&format!("/api/run/command?run={run}"), json!({"command": command}), 200);
        self.wait_for_json(&format!("/api/run?run={run}"), |state| {
            state["busy"] == false && state["stale"] == false
        })
    }
}

impl PageResponse {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn session_cookie(&self) -> String {
        let line = self.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
        assert!(line.contains("; HttpOnly; SameSite=Strict"), "{line}");
        line.split(';').next().unwrap().into()
    }
}
