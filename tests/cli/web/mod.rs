//! The web page's server. `tests/browser/` tests the page itself.

mod access;
mod assistant;
mod released_settings;
mod reviews;
mod runs;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::Project;

/// A process that serves the page, and a browser's view of it.
pub(crate) struct Ui {
    child: Child,
    pub host: String,
    /// What follows the host in the link that it printed.
    link: String,
    cookie: String,
}

struct Answer {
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
    /// Runs a command until it prints a link.
    fn of(project: &Project, args: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = project.command(args);
        // A sign-in is audited there.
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
        std::thread::spawn(move || lines.count());
        let (host, link) = link.split('#').next().unwrap().split_once('/').unwrap();
        Self { child, host: host.into(), link: format!("/{link}"), cookie: String::new() }
    }

    pub(crate) fn start(project: &Project) -> Self {
        Self::of(project, &["ui", "--port", "0", "--no-open"]).signed_in()
    }

    fn signed_in(mut self) -> Self {
        self.cookie = self.send("GET", &self.link, "").cookie();
        self
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Answer {
        self.send_as(&format!("Cookie: {}", self.cookie), method, path, body)
    }

    /// `proof` is the header that says who asks.
    fn send_as(&self, proof: &str, method: &str, path: &str, body: &str) -> Answer {
        let (host, length, mut text) = (&self.host, body.len(), String::new());
        let mut stream = TcpStream::connect(host).unwrap();
        let head =
            format!("Host: {host}\r\nOrigin: http://{host}\r\n{proof}\r\nContent-Length: {length}");
        stream
            .write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").json(200)
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value, status: u16) -> Value {
        self.send("POST", path, &body.to_string()).json(status)
    }

    #[track_caller]
    pub(crate) fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..3000 {
            match self.get(path) {
                answer if holds(&answer) => return answer,
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        panic!("{}", self.get(path));
    }

    /// Approves the undecided records of a review in `flow`, and finishes it.
    #[track_caller]
    pub(crate) fn approve_the_rest(&self, action: &str) {
        let query = format!("?run=flow&action={action}");
        let edition = &self.get(&format!("/api/run/review{query}"))["edition"];
        let rest = serde_json::json!({"rest_of": edition, "status": "approved"});
        self.post(&format!("/api/run/review/decide{query}"), rest, 200);
        self.post(&format!("/api/run/review/finish{query}"), serde_json::json!({}), 200);
    }

    /// Has the page give a command, and waits for its end.
    #[track_caller]
    fn order(&self, run: &str, command: &str) -> Value {
        self.post(
            &format!("/api/run/command?run={run}"),
            serde_json::json!({"command": command}),
            200,
        );
        self.until(&format!("/api/run?run={run}"), |it| it["busy"] == false && it["stale"] == false)
    }
}

impl Answer {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn cookie(&self) -> String {
        let line = self.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
        assert!(line.contains("; HttpOnly; SameSite=Strict"), "{line}");
        line.split(';').next().unwrap().into()
    }
}
