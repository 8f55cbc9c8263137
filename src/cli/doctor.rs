//! `agac doctor`: whether this machine has what the project's workflows need.

use crate::cli::args::parse_workflow_name;
use agac_engine::api::ProjectApi;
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

use super::print::check_exit_code;
use super::print::print;
use super::print::print_json;
use agac_base::diagnostic::FindingSeverity;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::output::format::pluralize;
use agac_engine::workers::{find_interpreter, node};
use agac_llm::{
    ConfiguredServer, Model, ModelRequirement, Transport, Vendor, describe_embedded_files,
};
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::compile::{CompileOptions, compile};
use agac_workflow::config::Project;
use agac_workflow::plan::{Action, Plan};

const MIN_PYTHON_VERSION: [u32; 2] = [3, 9];

/// Check keys, endpoints, Python, Node and the model cache
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac doctor --verify-keys")]
pub(super) struct DoctorArgs {
    /// Only what this workflow needs [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = parse_workflow_name)]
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
enum DoctorCheckStatus {
    Ok,
    /// Lacking or untried, but nothing depends on it.
    Note,
    Problem,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct DoctorCheck {
    subject: &'static str,
    status: DoctorCheckStatus,
    message: String,
    remedy: Option<String>,
}

impl DoctorCheck {
    fn new(subject: &'static str, found: Result<String, UserError>) -> Self {
        let (status, message, remedy) = match found {
            Ok(message) => (DoctorCheckStatus::Ok, message, None),
            Err(UserError { message, hint, .. }) => (DoctorCheckStatus::Problem, message, hint),
        };
        Self { subject, status, message, remedy }
    }

    fn required_if(self, needed: bool) -> Self {
        if needed || self.status == DoctorCheckStatus::Ok {
            return self;
        }
        Self { status: DoctorCheckStatus::Note, ..self }
    }

    fn to_text(&self) -> String {
        let status = match self.status {
            DoctorCheckStatus::Ok => "ok",
            DoctorCheckStatus::Note => "note",
            DoctorCheckStatus::Problem => "PROBLEM",
        };
        let remedy = self.remedy.iter().map(|remedy| format!("{:17}{remedy}\n", ""));
        format!("{status:7} {:8} {}\n", self.subject, self.message) + &remedy.collect::<String>()
    }
}

fn missing_error(message: String, hint: impl Into<String>) -> Result<String, UserError> {
    Err(UserError::environment(message).with_hint(hint))
}

pub(super) fn run(args: DoctorArgs, api: &ProjectApi) -> Result<ExitCode> {
    let environment = api.context().environment();
    let mut checks = IndexSet::new();
    let project = match api.project() {
        Err(_) if args.agent.is_none() => None,
        found => Some(found?),
    };
    let plans = match &project {
        Some(project) => check_workflows(project, args.agent.as_deref(), &mut checks)?,
        None => {
            let found = missing_error("there is none here".into(), "`agac init NAME` creates one");
            checks.insert(DoctorCheck::new("project", found).required_if(false));
            Vec::new()
        }
    };
    let has_code = project.iter().flat_map(Project::workflows).any(|home| home.is_builder());
    let root = project.map_or_else(std::env::current_dir, |project| Ok(project.root))?;
    let models: Vec<_> =
        plans.iter().flat_map(|plan| &plan.actions).flat_map(Action::models).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    checks.extend(runtime.block_on(check_vendors(&models, &args))?);
    if !models.iter().any(|model| model.vendor == Vendor::Embedded) {
        let files = describe_embedded_files(
            &root,
            Vendor::Embedded.default_model().unwrap_or_default(),
            environment,
        );
        checks.insert(DoctorCheck::new("model", files).required_if(false));
    }
    let has_functions = plans.iter().any(|plan| !plan.functions.is_empty());
    checks.insert(
        DoctorCheck::new("python", runtime.block_on(check_python(&root, environment)))
            .required_if(has_functions),
    );
    checks.insert(
        DoctorCheck::new("node", runtime.block_on(check_node(environment))).required_if(has_code),
    );

    let ok = checks.iter().all(|check| check.status != DoctorCheckStatus::Problem);
    let printed = match args.json {
        true => print_json(&serde_json::json!({"ok": ok, "checks": checks})),
        false => {
            print(escape_controls(&checks.iter().map(DoctorCheck::to_text).collect::<String>()))
        }
    };
    check_exit_code(ok, printed)
}

fn check_workflows(
    project: &Project,
    only: Option<&str>,
    checks: &mut IndexSet<DoctorCheck>,
) -> Result<Vec<Arc<Plan>>> {
    let only = only.map(|name| project.workflow(name)).transpose()?;
    let mut plans = Vec::new();
    for name in
        only.as_ref().map_or(project.workflows(), std::slice::from_ref).iter().map(|it| &it.name)
    {
        let compiled = compile(project, name, &CompileOptions::default());
        let errors = pluralize(compiled.findings.count(FindingSeverity::Error) as u64, "error");
        let found = match compiled.plan {
            Some(_) => Ok(format!("`{name}` is valid")),
            None => missing_error(
                format!("`{name}` has {errors}, so its needs are not known"),
                format!("see `agac validate -a {name}`"),
            ),
        };
        checks.insert(DoctorCheck::new("workflow", found));
        checks.extend(check_store(project, name).map(|found| DoctorCheck::new("store", found)));
        plans.extend(compiled.plan);
    }
    Ok(plans)
}

/// `None` if the workflow has not run.
fn check_store(project: &Project, workflow: &str) -> Option<Result<String, UserError>> {
    let home = project.workflow(workflow).ok()?;
    let found = Store::open_if_exists(&StoreLocation::new(&home.io_dir, &home.name)).transpose()?;
    let Err(error) = found.and_then(|store| store.check_integrity()) else {
        return Some(Ok(format!("the store of `{workflow}` is sound")));
    };
    let UserError { message, hint, .. } = agac_engine::api::user_error(&error);
    Some(missing_error(message, hint.as_deref().unwrap_or("check that it can be read")))
}

async fn check_vendors(models: &[&Model], args: &DoctorArgs) -> Result<Vec<DoctorCheck>> {
    let mut checks = Vec::new();
    let mut sites: IndexMap<String, (Box<ConfiguredServer>, Vec<&Model>)> = IndexMap::new();
    for model in models {
        let of_vendor = |text| format!("{}: {text}", model.provider);
        match model.requirement() {
            Ok(ModelRequirement::Server(site)) => {
                checks.push(DoctorCheck::new("key", Ok(of_vendor(site.credential_source()))));
                sites.entry(site.name()).or_insert((site, Vec::new())).1.push(model);
            }
            Ok(ModelRequirement::Files(files)) => checks.push(DoctorCheck::new("model", files)),
            Ok(ModelRequirement::Nothing) => {}
            Err(error) => {
                let message = of_vendor(error.message);
                checks.push(DoctorCheck::new("key", Err(UserError { message, ..error })));
            }
        }
    }
    let visits = sites.values().map(|(site, models)| check_endpoint(site, models, args));
    for visited in join_all(visits).await {
        checks.extend(visited?);
    }
    Ok(checks)
}

async fn check_endpoint(
    site: &ConfiguredServer,
    models: &[&Model],
    args: &DoctorArgs,
) -> Result<Vec<DoctorCheck>> {
    let name = site.name();
    if args.offline {
        let found = missing_error(format!("{name} was not tried"), "leave out --offline to try it");
        return Ok(vec![DoctorCheck::new("endpoint", found).required_if(false)]);
    }
    let reached = site.check_reachable().await.map(|()| format!("{name} answers"));
    let verifies = args.verify_keys && reached.is_ok();
    let mut checks = vec![DoctorCheck::new("endpoint", reached)];
    if verifies {
        let transport = Transport::new(Arc::new(|_| {}), CancellationToken::new());
        let halts = transport.verify_keys(models.iter().copied()).await?;
        if halts.is_empty() {
            checks.push(DoctorCheck::new("key", Ok(format!("{name} grants access"))));
        }
        checks.extend(
            halts.into_iter().map(|it| DoctorCheck::new("key", missing_error(it.message, it.hint))),
        );
    }
    Ok(checks)
}

async fn check_python(root: &Path, environment: &Environment) -> Result<String, UserError> {
    let program = find_interpreter(root, environment);
    let (shown, [major, minor]) = (Path::new(&program).display(), MIN_PYTHON_VERSION);
    let hint = format!(
        "Python tools need {major}.{minor} or later: install it, or set AGAC_PYTHON to an interpreter"
    );
    let version = match program_version(&program, environment).await {
        Ok(version) => version,
        Err(why) => return missing_error(format!("`{shown}` {why}"), hint),
    };
    let numbers = version.strip_prefix("Python ").unwrap_or_default().split('.');
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    let message = format!("`{shown}` is {version}");
    if numbers[..] >= MIN_PYTHON_VERSION[..] { Ok(message) } else { missing_error(message, hint) }
}

async fn check_node(environment: &Environment) -> Result<String, UserError> {
    match program_version(&node::program(environment), environment).await {
        Ok(version) => Ok(format!("`node` is {version}")),
        Err(why) => missing_error(
            format!("`node` {why}"),
            format!("for TypeScript workflows, {}", node::INSTALL_HINT),
        ),
    }
}

/// The first line that `--version` prints, or why there is none.
async fn program_version(program: &OsStr, environment: &Environment) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program);
    command.envs(environment.file_variables());
    let asked = command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = match tokio::time::timeout(Duration::from_secs(30), asked).await {
        Err(_) => return Err("does not answer `--version`".into()),
        Ok(output) => output.map_err(|error| format!("cannot be started: {error}"))?,
    };
    // Python 2 prints it to standard error.
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = truncate_chars(text.trim().lines().next().unwrap_or_default(), 200).into_owned();
    if output.status.success() { Ok(line) } else { Err(format!("fails on `--version`: {line}")) }
}
