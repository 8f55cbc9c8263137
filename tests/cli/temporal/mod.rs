//! Runs on many machines, against a real Temporal server. `scripts/test.sh` installs one.

mod faults;
mod placing;
mod results;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Mock, Output, Project, Reply, Request, files, signal};

const WORKERS_KEY: &str = "sk-only-workers-have-this";

/// Logs each call, and waits for as long as its record says and the file `HOLD` is there.
const TOOLS: &str = r#"
import os, time
from agent_actions import udf_tool

@udf_tool
def measure(data):
    row = data["source"]
    with open(os.environ["LOG"], "a") as log:
        log.write(f"{os.environ['WHERE']} {row['n']}\n")
    while row.get("holds") and os.path.exists(os.environ["HOLD"]):
        time.sleep(0.02)
    time.sleep(row.get("seconds", 0))
    return {"twice": row["n"] * 2, "text": "x" * row.get("size", 0)}
"#;
const MEASURE: &str = "
actions:
  - name: measure
    kind: tool
    impl: measure
    queue: agac
    schema: {twice: number, text: string}
    context_scope: {observe: [source.*]}
";
const RATE: &str =
    "actions: [{name: rate, prompt: 'Rate {{ source.n }}.', schema: {stars: integer!}}]";
const LOOK: &str = "
actions:
  - name: look
    kind: agent
    prompt: Look at {{ source.n }}.
    schema: {seen: string!}
    record_concurrency: 4
    agent: {tools: [bash], safe_mode: false}
";

fn measure_and_rate() -> String {
    format!("{MEASURE}  - {}", &RATE[10..RATE.len() - 1])
}

/// An agent that asks four times where it is, and gives the answers.
fn four_commands(request: &Request) -> Reply {
    let messages = request.body["messages"].as_array().unwrap();
    let results: Vec<_> =
        messages.iter().filter(|it| it["role"] == "tool").map(|it| &it["content"]).collect();
    let (name, arguments) = match results.len() {
        0..4 => ("bash", json!({"command": "printenv WHERE OPENAI_API_KEY"})),
        _ => ("output", json!({"seen": json!(results).to_string()})),
    };
    let call = json!({"id": "c", "function": {"name": name, "arguments": arguments.to_string()}});
    Reply::raw(
        200,
        json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    )
}

/// Killed when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Worker {
    process: Running,
    checkout: Project,
}

/// A server, a model, and the coordinator's checkout, which has no key.
struct Site {
    server: Option<Running>,
    port: u16,
    shared: TempDir,
    model: Mock,
    project: Project,
}

fn until(holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("it never came to hold");
}

fn numbered(count: u64) -> Value {
    (0..count).map(|n| json!({"n": n})).collect()
}

impl Site {
    fn new(workflow: &str, rows: Value) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let model = Mock::new(|request| Reply::json(json!({"stars": request.text().len()})));
        let shared = tempfile::tempdir().unwrap();
        let mut site = Self { server: None, port, shared, model, project: Project::empty() };
        site.project =
            site.machine(Project::new(workflow), "coordinator").env("OPENAI_API_KEY", "");
        site.project.write("tools/t.py", TOOLS).rows(rows);
        site.start_server();
        site
    }

    fn machine(&self, project: Project, name: &str) -> Project {
        let shared = |name: &str| self.shared.path().join(name).display().to_string();
        (project.served_by(&self.model).env("WHERE", name).env("LOG", &shared("log")))
            .env("HOLD", &shared("hold"))
            .env("AGAC_HOME", &shared(name))
            .env("TEMPORAL_API_KEY", "")
            .env("TEMPORAL_CONFIG_FILE", &shared("temporal.toml"))
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn temporal(&self, args: &[&str]) -> Command {
        let mut command = Command::new("temporal");
        command.args(args).env("TEMPORAL_VERSION_CHECK_DISABLED", "1").stderr(Stdio::null());
        command
    }

    fn start_server(&mut self) {
        let mut command =
            self.temporal(&["server", "start-dev", "--ip", "127.0.0.1", "--headless"]);
        command.args(["--port", &self.port.to_string(), "--db-filename"]);
        command.arg(self.shared.path().join("temporal.db")).stdout(Stdio::null());
        let started =
            command.spawn().expect("`temporal` must be on PATH; scripts/test.sh installs it");
        self.server = Some(Running(started));
        until(|| self.ask(&["activity", "list"]).is_some());
    }

    fn ask(&self, args: &[&str]) -> Option<String> {
        let output = self.temporal(args).args(["--address", &self.address()]).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    fn running_chunks(&self) -> Option<usize> {
        let running = ["activity", "list", "-o", "json", "--query", "ExecutionStatus = 'Running'"];
        Some(self.ask(&running)?.matches("agac/flow").count())
    }

    /// The project's files on another machine.
    fn checkout(&self, name: &str, with_input: bool) -> Project {
        let checkout = self.machine(Project::empty(), name).env("OPENAI_API_KEY", WORKERS_KEY);
        for (path, text) in files(self.project.root()) {
            if !path.contains("agent_io") && !path.contains("pycache")
                || with_input && path.contains("staging")
            {
                checkout.write(&path, text);
            }
        }
        checkout
    }

    fn worker(&self, name: &str) -> Worker {
        self.serve(self.checkout(name, false), &[])
    }

    fn serve(&self, checkout: Project, flags: &[&str]) -> Worker {
        let process = checkout.spawn(&[&["worker", "--temporal", &self.address()], flags].concat());
        Worker { process: Running(process), checkout }
    }

    fn run(&self, flags: &[&str]) -> Output {
        self.project.run(&[&["--temporal", &self.address()], flags].concat())
    }

    fn spawn(&self, flags: &[&str]) -> Running {
        Running(
            self.project
                .spawn(&[&["run", "-a", "flow", "--temporal", &self.address()], flags].concat()),
        )
    }

    /// The machine and the record of each call of `measure` so far.
    fn log(&self) -> Vec<(String, u64)> {
        let log = std::fs::read_to_string(self.shared.path().join("log")).unwrap_or_default();
        let entry = |line: &str| {
            line.split_once(' ').and_then(|(at, n)| Some((at.into(), n.parse().ok()?)))
        };
        log.lines().filter_map(entry).collect()
    }

    fn hold(&self, is_on: bool) {
        let file = self.shared.path().join("hold");
        if is_on { std::fs::write(file, "") } else { std::fs::remove_file(file) }.unwrap();
    }

    fn target(project: &Project) -> BTreeMap<String, String> {
        files(&project.io("target"))
    }

    /// Runs the project on one machine too, which the log and the model also see.
    #[track_caller]
    fn matches_a_local_run(&self) {
        let local = self.checkout("local", true);
        local.run(&[]);
        assert!(!Self::target(&local).is_empty());
        assert_eq!(Self::target(&self.project), Self::target(&local));
    }
}
