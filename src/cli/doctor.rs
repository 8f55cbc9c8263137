//! `agac doctor`: whether this machine has what the project's workflows need.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{print, print_json, verdict, workflow};
use crate::compile::{Options, compile};
use crate::config::Project;
use crate::diagnostic::Severity;
use crate::error::UserError;
use crate::output::format::count;
use crate::plan::{Action, Plan};
use crate::store::{Location, Store};
use crate::text::{clipped, printable};
use crate::vendors::{Model, Site, Supply, Transport, Vendor, embedded_files};
use crate::workers::{interpreter, node};

const OLDEST_PYTHON: [u32; 2] = [3, 9];

/// Check keys, endpoints, Python, Node and the model cache
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac doctor --verify-keys")]
pub(super) struct Args {
    /// Only what this workflow needs [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = workflow::name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    agent: Option<String>,
    /// Contact no server
    #[arg(long)]
    offline: bool,
    /// Also try each key on its server, which may cost a few tokens
    #[arg(long, conflicts_with = "offline")]
    verify_keys: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Lacking or untried, but nothing depends on it.
    Note,
    Problem,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Check {
    subject: &'static str,
    status: Status,
    message: String,
    remedy: Option<String>,
}

impl Check {
    fn new(subject: &'static str, found: Result<String, UserError>) -> Self {
        let (status, message, remedy) = match found {
            Ok(message) => (Status::Ok, message, None),
            Err(UserError { message, hint, .. }) => (Status::Problem, message, hint),
        };
        Self { subject, status, message, remedy }
    }

    fn needed(self, needed: bool) -> Self {
        if needed || self.status == Status::Ok {
            return self;
        }
        Self { status: Status::Note, ..self }
    }

    fn text(&self) -> String {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Problem => "PROBLEM",
        };
        let remedy = self.remedy.iter().map(|remedy| format!("{:17}{remedy}\n", ""));
        format!("{status:7} {:8} {}\n", self.subject, self.message) + &remedy.collect::<String>()
    }
}

fn lacking(message: String, hint: impl Into<String>) -> Result<String, UserError> {
    Err(UserError::environment(message).with_hint(hint))
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let mut checks = IndexSet::new();
    let project = match workflow::project() {
        Err(_) if args.agent.is_none() => None,
        found => Some(found?),
    };
    let plans = match &project {
        Some(project) => plans(project, args.agent.as_deref(), &mut checks)?,
        None => {
            let found = lacking("there is none here".into(), "`agac init NAME` creates one");
            checks.insert(Check::new("project", found).needed(false));
            Vec::new()
        }
    };
    let has_code = project.iter().flat_map(Project::workflows).any(|home| home.is_builder());
    let root = project.map_or_else(std::env::current_dir, |project| Ok(project.root))?;
    let models: Vec<_> =
        plans.iter().flat_map(|plan| &plan.actions).flat_map(Action::models).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    checks.extend(runtime.block_on(suppliers(&models, &args))?);
    if !models.iter().any(|model| model.vendor == Vendor::Embedded) {
        let files = embedded_files(
            &root,
            Vendor::Embedded.default_model().unwrap_or_default(),
            &workflow::environment(),
        );
        checks.insert(Check::new("model", files).needed(false));
    }
    let has_functions = plans.iter().any(|plan| !plan.functions.is_empty());
    checks.insert(Check::new("python", runtime.block_on(python(&root))).needed(has_functions));
    checks.insert(Check::new("node", runtime.block_on(node())).needed(has_code));

    let ok = checks.iter().all(|check| check.status != Status::Problem);
    let printed = match args.json {
        true => print_json(&serde_json::json!({"ok": ok, "checks": checks})),
        false => print(printable(&checks.iter().map(Check::text).collect::<String>())),
    };
    verdict(ok, printed)
}

fn plans(project: &Project, only: Option<&str>, checks: &mut IndexSet<Check>) -> Result<Vec<Plan>> {
    let only = only.map(|name| project.workflow(name)).transpose()?;
    let mut plans = Vec::new();
    for name in
        only.as_ref().map_or(project.workflows(), std::slice::from_ref).iter().map(|it| &it.name)
    {
        let compiled = compile(project, name, &Options::default());
        let errors = count(compiled.findings.count(Severity::Error) as u64, "error");
        let found = match compiled.plan {
            Some(_) => Ok(format!("`{name}` is valid")),
            None => lacking(
                format!("`{name}` has {errors}, so its needs are not known"),
                format!("see `agac validate -a {name}`"),
            ),
        };
        checks.insert(Check::new("workflow", found));
        checks.extend(store(project, name).map(|found| Check::new("store", found)));
        plans.extend(compiled.plan);
    }
    Ok(plans)
}

/// `None` if the workflow has not run.
fn store(project: &Project, workflow: &str) -> Option<Result<String, UserError>> {
    let home = project.workflow(workflow).ok()?;
    let found = Store::find(&Location::new(&home.io_dir, &home.name)).transpose()?;
    let Err(error) = found.and_then(|store| store.check_integrity()) else {
        return Some(Ok(format!("the store of `{workflow}` is sound")));
    };
    let UserError { message, hint, .. } = super::user_error(&error);
    Some(lacking(message, hint.as_deref().unwrap_or("check that it can be read")))
}

async fn suppliers(models: &[&Model], args: &Args) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    let mut sites: IndexMap<String, (Box<Site>, Vec<&Model>)> = IndexMap::new();
    for model in models {
        let of_vendor = |text| format!("{}: {text}", model.provider);
        match model.supply() {
            Ok(Supply::Server(site)) => {
                checks.push(Check::new("key", Ok(of_vendor(site.credential()))));
                sites.entry(site.name()).or_insert((site, Vec::new())).1.push(model);
            }
            Ok(Supply::Files(files)) => checks.push(Check::new("model", files)),
            Ok(Supply::Nothing) => {}
            Err(error) => {
                let message = of_vendor(error.message);
                checks.push(Check::new("key", Err(UserError { message, ..error })));
            }
        }
    }
    let visits = sites.values().map(|(site, models)| visit(site, models, args));
    for visited in join_all(visits).await {
        checks.extend(visited?);
    }
    Ok(checks)
}

async fn visit(site: &Site, models: &[&Model], args: &Args) -> Result<Vec<Check>> {
    let name = site.name();
    if args.offline {
        let found = lacking(format!("{name} was not tried"), "leave out --offline to try it");
        return Ok(vec![Check::new("endpoint", found).needed(false)]);
    }
    let reached = site.reach().await.map(|()| format!("{name} answers"));
    let verifies = args.verify_keys && reached.is_ok();
    let mut checks = vec![Check::new("endpoint", reached)];
    if verifies {
        let transport = Transport::new(Arc::new(|_| {}), CancellationToken::new());
        let halts = transport.verify(models.iter().copied()).await?;
        if halts.is_empty() {
            checks.push(Check::new("key", Ok(format!("{name} grants access"))));
        }
        checks.extend(halts.into_iter().map(|it| Check::new("key", lacking(it.message, it.hint))));
    }
    Ok(checks)
}

async fn python(root: &Path) -> Result<String, UserError> {
    let program = interpreter(root, &workflow::environment());
    let (shown, [major, minor]) = (Path::new(&program).display(), OLDEST_PYTHON);
    let hint = format!(
        "Python tools need {major}.{minor} or later: install it, or set AGAC_PYTHON to an interpreter"
    );
    let version = match version_of(&program).await {
        Ok(version) => version,
        Err(why) => return lacking(format!("`{shown}` {why}"), hint),
    };
    let numbers = version.strip_prefix("Python ").unwrap_or_default().split('.');
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    let message = format!("`{shown}` is {version}");
    if numbers[..] >= OLDEST_PYTHON[..] { Ok(message) } else { lacking(message, hint) }
}

async fn node() -> Result<String, UserError> {
    match version_of(&node::program(&workflow::environment())).await {
        Ok(version) => Ok(format!("`node` is {version}")),
        Err(why) => {
            lacking(format!("`node` {why}"), format!("for TypeScript workflows, {}", node::REMEDY))
        }
    }
}

/// The first line that `--version` prints, or why there is none.
async fn version_of(program: &OsStr) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program);
    command.envs(workflow::environment().file_variables());
    let asked = command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = match tokio::time::timeout(Duration::from_secs(30), asked).await {
        Err(_) => return Err("does not answer `--version`".into()),
        Ok(output) => output.map_err(|error| format!("cannot be started: {error}"))?,
    };
    // Python 2 prints it to standard error.
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = clipped(text.trim().lines().next().unwrap_or_default(), 200).into_owned();
    if output.status.success() { Ok(line) } else { Err(format!("fails on `--version`: {line}")) }
}
