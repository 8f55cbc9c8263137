//! `run_results.json`: how one invocation ended, for a scheduler to read.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::report::ActionReport;
use super::{RunReport, failed_inputs};
use agac_base::environment::Environment;
use agac_base::scratch::AtomicFile;
use agac_llm::{CallTotals, Usd};
use agac_store::record::DispositionCounts;

/// Earlier results that are kept, unless `AGENT_ACTIONS_LOG_RETAIN_RUNS` says otherwise.
const DEFAULT_RETAINED_RUNS: usize = 30;
/// The most failed inputs that are listed. `agac status --json` has them all.
const MAX_LISTED_INPUTS: usize = 100;

#[derive(Serialize)]
pub struct RunResults<'a> {
    pub workflow: &'a str,
    pub status: &'static str,
    pub exit_code: u8,
    pub error: Option<String>,
    #[serde(flatten)]
    pub times: RunTimes,
    #[serde(flatten)]
    pub details: RunResultDetails,
}

#[derive(Serialize)]
pub struct RunTimes {
    started_at: String,
    finished_at: String,
    elapsed_seconds: f64,
}

#[derive(Clone, Serialize)]
pub struct RunResultDetails {
    actions: Vec<Value>,
    failed_inputs: Value,
    total: Value,
}

impl RunTimes {
    pub fn since(start: Timestamp) -> Self {
        let now = Timestamp::now();
        Self {
            started_at: format!("{start:.3}"),
            finished_at: format!("{now:.3}"),
            elapsed_seconds: now.duration_since(start).as_millis() as f64 / 1000.0,
        }
    }
}

impl RunResultDetails {
    /// `spent` is by action. A run that broke off has no report.
    pub fn from_report(report: Option<&RunReport>, spent: &[CallTotals]) -> Self {
        let reports = report.iter().flat_map(|report| &report.actions);
        let actions = reports.map(|report| action_json(report, spent[report.node.id]));
        let mut total = spending_json(spent.iter().copied().sum());
        total["failed"] = json!(report.map(|report| report.sum(DispositionCounts::failures)));
        total["waiting"] = json!(report.map(|report| report.sum(DispositionCounts::waiting)));
        total["failed_inputs"] = json!(report.map(|report| report.failed_inputs.len()));
        let inputs = report.map_or(&[][..], |report| &report.failed_inputs);
        let failed_inputs = failed_inputs::to_json(&inputs[..inputs.len().min(MAX_LISTED_INPUTS)]);
        Self { actions: actions.collect(), failed_inputs, total }
    }
}

fn action_json(report: &ActionReport, spent: CallTotals) -> Value {
    let failures = report.causes.values().map(|cause| {
        json!({
            "cause": cause.first_failure.cause,
            "count": cause.count,
            "hint": cause.first_failure.hint,
            "first": {"source_guid": cause.guid, "file": cause.file, "detail": cause.first_failure.detail},
        })
    });
    let mut action = json!({
        "action": report.node.name,
        "status": report.status(false).name(),
        "dispositions": report.counts,
        "failures": failures.collect::<Value>(),
        "warnings": report.warnings,
        "fake": report.has_fake_answers,
    });
    if let (Value::Object(action), Value::Object(bill)) = (&mut action, spending_json(spent)) {
        action.extend(bill);
    }
    action
}

fn spending_json(spent: CallTotals) -> Value {
    json!({
        "calls": spent.calls,
        "input_tokens": spent.usage.input,
        "output_tokens": spent.usage.output,
        "cost": spent.known_cost().map(Usd::dollars),
    })
}

impl RunResults<'_> {
    /// Has `logs/run_results.json` say that a run has begun, with the keys of a finished one.
    pub fn write_running(workflow: &str, started: Timestamp, io_dir: &Path) -> io::Result<()> {
        let RunResultDetails { actions, failed_inputs, total } =
            RunResultDetails::from_report(None, &[]);
        let running = json!({
            "workflow": workflow,
            "status": "running",
            "exit_code": null,
            "error": null,
            "started_at": format!("{started:.3}"),
            "finished_at": null,
            "elapsed_seconds": null,
            "actions": actions,
            "failed_inputs": failed_inputs,
            "total": total,
        });
        replace_latest(io_dir, &format!("{running:#}\n"))
    }

    /// Replaces `logs/run_results.json`, and keeps a copy in `logs/runs/`.
    pub fn write(&self, io_dir: &Path, environment: &Environment) -> io::Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        replace_latest(io_dir, &text)?;
        let runs = io_dir.join("logs/runs");
        fs::create_dir_all(&runs)?;
        fs::write(
            runs.join(format!("{}Z.json", timestamp_for_file_name(&self.times.started_at))),
            &text,
        )?;

        let retained = environment.get("AGENT_ACTIONS_LOG_RETAIN_RUNS");
        let retained =
            retained.and_then(|text| text.trim().parse().ok()).unwrap_or(DEFAULT_RETAINED_RUNS);
        let names = fs::read_dir(&runs)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        let is_ours = |name: &str| {
            name.strip_suffix("Z.json").is_some_and(|s| s == timestamp_for_file_name(s))
        };
        names.retain(|name| name.to_str().is_some_and(is_ours));
        names.sort();
        names.iter().rev().skip(retained).try_for_each(|name| fs::remove_file(runs.join(name)))
    }
}

/// If that fails, as on a full disk, the earlier file is removed.
fn replace_latest(io_dir: &Path, text: &str) -> io::Result<()> {
    let latest = io_dir.join("logs/run_results.json");
    let replace = || {
        fs::create_dir_all(io_dir.join("logs"))?;
        let replacement = AtomicFile::create(&latest)?;
        replacement.writer()?.write_all(text.as_bytes())?;
        replacement.finish()
    };
    replace().inspect_err(|_| drop(fs::remove_file(&latest)))
}

/// A time as a file name that sorts, and that Windows accepts.
fn timestamp_for_file_name(time: &str) -> String {
    time.chars().filter(|c| c.is_ascii_digit() || *c == 'T').collect()
}
