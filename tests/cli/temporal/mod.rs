//! Tests of distributed runs, against a real Temporal server that `scripts/test.sh` installs. The
//! coordinator is the `agac run` process, which sends chunks of records to `agac worker` processes.
//! This file holds the shared workflows and the cluster that runs them.

mod failures;
mod placement;
mod results;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Mock, Output, Project, Reply, Request, files, signal, wait_until};

const MAX_SERVER_STARTS: usize = 3;
const WORKERS_KEY: &str = "sk-only-workers-have-this";

/// The tool `measure` logs each call. It blocks on a row that has `holds` while the file named by
/// `HOLD` exists, and then sleeps for the row's `seconds`.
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

/// Returns a workflow with the actions of both [`MEASURE`] and [`RATE`].
fn measure_and_rate() -> String {
    let rate = RATE.strip_prefix("actions: [").unwrap().strip_suffix(']').unwrap();
    format!("{MEASURE}  - {rate}")
}

/// Scripts an agent that prints its machine's name four times, and then outputs those results.
fn four_commands_then_output(request: &Request) -> Reply {
    let messages = request.body["messages"].as_array().unwrap();
    let results: Vec<_> = messages
        .iter()
        .filter(|message| message["role"] == "tool")
        .map(|message| &message["content"])
        .collect();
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

/// A child process that is killed when this is dropped.
struct ChildGuard {
    child: Child,
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One call of the tool `measure`.
struct LoggedCall {
    machine: String,
    /// The field `n` of the input row.
    row: u64,
}

/// An `agac worker` process, and its own copy of the project.
struct TestWorker {
    process: ChildGuard,
    checkout: Project,
}

/// A Temporal server, a mock model, and the coordinator's project, which has no API key.
struct TestCluster {
    server: Option<ChildGuard>,
    port: u16,
    /// The folder that all machines share, for the call log and Temporal's database.
    shared: TempDir,
    model: Mock,
    project: Project,
}

fn numbered(count: u64) -> Value {
    (0..count).map(|n| json!({"n": n})).collect()
}

impl TestCluster {
    fn new(workflow: &str, rows: Value) -> Self {
        let model = Mock::new(|request| Reply::json(json!({"stars": request.text().len()})));
        let shared = tempfile::tempdir().unwrap();
        let mut cluster = Self { server: None, port: 0, shared, model, project: Project::empty() };
        cluster.project =
            cluster.machine(Project::new(workflow), "coordinator").env("OPENAI_API_KEY", "");
        cluster.project.write("tools/t.py", TOOLS).rows(rows);
        // Another test may take a free port before the server does.
        for _ in 0..MAX_SERVER_STARTS {
            cluster.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if cluster.try_start_server() {
                return cluster;
            }
        }
        panic!("the Temporal server exited at each start");
    }

    /// Gives `project` the environment of the simulated machine `name`.
    fn machine(&self, project: Project, name: &str) -> Project {
        let shared = |name: &str| self.shared.path().join(name).display().to_string();
        project
            .served_by(&self.model)
            .env("WHERE", name)
            .env("LOG", &shared("log"))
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
        assert!(self.try_start_server(), "the Temporal server exited at its start");
    }

    /// Starts the server and waits until it answers. Returns false if it exits instead.
    fn try_start_server(&mut self) -> bool {
        let mut command =
            self.temporal(&["server", "start-dev", "--ip", "127.0.0.1", "--headless"]);
        command.args(["--port", &self.port.to_string(), "--db-filename"]);
        command.arg(self.shared.path().join("temporal.db")).stdout(Stdio::null());
        let started =
            command.spawn().expect("`temporal` must be on PATH; scripts/test.sh installs it");
        let mut server = ChildGuard { child: started };
        let mut is_running = || server.child.try_wait().unwrap().is_none();
        wait_until(|| !is_running() || self.query_server(&["activity", "list"]).is_some());
        let has_started = is_running();
        self.server = Some(server);
        has_started
    }

    /// Runs a `temporal` command against the server, and returns its output if it succeeds.
    fn query_server(&self, args: &[&str]) -> Option<String> {
        let output = self.temporal(args).args(["--address", &self.address()]).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    fn running_chunks(&self) -> Option<usize> {
        let running = ["activity", "list", "-o", "json", "--query", "ExecutionStatus = 'Running'"];
        Some(self.query_server(&running)?.matches("agac/flow").count())
    }

    /// Copies the project, without its input, to another machine that has the model's key.
    fn checkout(&self, name: &str) -> Project {
        let checkout = self.machine(Project::empty(), name).env("OPENAI_API_KEY", WORKERS_KEY);
        for (path, text) in files(self.project.root()) {
            if !path.contains("agent_io") && !path.contains("pycache") {
                checkout.write(&path, text);
            }
        }
        checkout
    }

    fn checkout_with_input(&self, name: &str) -> Project {
        let checkout = self.checkout(name);
        for (path, text) in files(self.project.root()) {
            if path.contains("staging") {
                checkout.write(&path, text);
            }
        }
        checkout
    }

    fn start_worker(&self, name: &str) -> TestWorker {
        self.start_worker_in(self.checkout(name), &[])
    }

    fn start_worker_in(&self, checkout: Project, flags: &[&str]) -> TestWorker {
        let process = checkout.spawn(&[&["worker", "--temporal", &self.address()], flags].concat());
        TestWorker { process: ChildGuard { child: process }, checkout }
    }

    fn run(&self, flags: &[&str]) -> Output {
        self.project.run(&[&["--temporal", &self.address()], flags].concat())
    }

    fn spawn_run(&self, flags: &[&str]) -> ChildGuard {
        let address = self.address();
        let args = [&["run", "-a", "flow", "--temporal", &address], flags].concat();
        ChildGuard { child: self.project.spawn(&args) }
    }

    /// Returns the calls of `measure` so far, on all machines.
    fn tool_calls(&self) -> Vec<LoggedCall> {
        let log = std::fs::read_to_string(self.shared.path().join("log")).unwrap_or_default();
        let entry = |line: &str| {
            let (machine, row) = line.split_once(' ')?;
            Some(LoggedCall { machine: machine.into(), row: row.parse().ok()? })
        };
        log.lines().filter_map(entry).collect()
    }

    /// Makes `measure` block on each row that has `holds`, until [`Self::release_records`].
    fn hold_records(&self) {
        std::fs::write(self.shared.path().join("hold"), "").unwrap();
    }

    fn release_records(&self) {
        std::fs::remove_file(self.shared.path().join("hold")).unwrap();
    }

    fn target(project: &Project) -> BTreeMap<String, String> {
        files(&project.io("target"))
    }

    /// Checks that a run on one machine writes the same `target/`. That run adds to the call log
    /// and to the model's requests.
    #[track_caller]
    fn assert_matches_local_run(&self) {
        let local = self.checkout_with_input("local");
        local.run(&[]);
        assert!(!Self::target(&local).is_empty());
        assert_eq!(Self::target(&self.project), Self::target(&local));
    }
}
