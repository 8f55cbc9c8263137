//! The commands that step through a run.

mod catalog;
mod next;
mod runs;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{print_json, print_stderr, workflow};
use agac_base::diagnostic::{FindingSeverity, Findings};
use agac_base::error::UserError;
use agac_engine::output::format;
use agac_engine::stepping::{SteppedRun, SteppedRuns, SteppingError, coded_error};
use agac_workflow::compile::{CompileOptions, compile};
use agac_workflow::config::Project;
use agac_workflow::plan::{Plan, StateValues};

/// A stored state must stay within the depth that can be read back.
const MAX_STATE_DEPTH: usize = 100;

#[derive(clap::Subcommand)]
pub(super) enum SteppingCommand {
    Ls(WithJsonFlag<catalog::LsArgs>),
    Show(WithJsonFlag<catalog::ShowArgs>),
    Start(WithJsonFlag<runs::StartArgs>),
    Next(WithJsonFlag<next::NextArgs>),
    Ps(WithJsonFlag<runs::PsArgs>),
    State(WithJsonFlag<runs::StateArgs>),
    Use(WithJsonFlag<runs::UseArgs>),
    Cancel(WithJsonFlag<runs::CancelArgs>),
}

// A doc comment would replace the command's help.
#[derive(clap::Args)]
pub(super) struct WithJsonFlag<A: clap::Args> {
    #[command(flatten)]
    args: A,
    /// Print JSON, also for an error
    #[arg(long)]
    json: bool,
}

impl<A: clap::Args> WithJsonFlag<A> {
    fn run(self, run: impl FnOnce(A, bool) -> Result<ExitCode>) -> Result<ExitCode> {
        run(self.args, self.json).inspect_err(|error| {
            if self.json {
                let code =
                    error.downcast_ref::<SteppingError>().map_or("error", |coded| coded.code);
                print_json_error(code, &format!("{error:#}"));
            }
        })
    }
}

pub(super) fn print_json_error(code: &str, message: &str) {
    // The error goes to standard error too.
    let _ = print_json(&json!({"error": {"code": code, "message": message}}));
}

pub(super) fn run(command: SteppingCommand, quiet: bool) -> Result<ExitCode> {
    match command {
        SteppingCommand::Ls(it) => it.run(catalog::ls),
        SteppingCommand::Show(it) => it.run(catalog::show),
        SteppingCommand::Start(it) => it.run(runs::start),
        SteppingCommand::Next(it) => it.run(|args, json| next::next(args, json, quiet)),
        SteppingCommand::Ps(it) => it.run(runs::ps),
        SteppingCommand::State(it) => it.run(runs::state),
        SteppingCommand::Use(it) => it.run(runs::activate),
        SteppingCommand::Cancel(it) => it.run(runs::cancel),
    }
}

#[derive(clap::Args)]
struct RunIdArgs {
    /// The run [default: the active one]
    #[arg(short, long, value_name = "ID")]
    run: Option<String>,
}

impl RunIdArgs {
    fn find_run(&self) -> Result<(Project, SteppedRun)> {
        let project = workflow::project_or_current_dir()?;
        let run = SteppedRuns::new(&project.root).find(self.run.as_deref())?;
        Ok((project, run))
    }
}

// What is laid over a workflow's own `state`.
#[derive(clap::Args)]
pub(super) struct StateOverlayArgs {
    /// A JSON object to lay over the workflow's state
    #[arg(long = "state", value_name = "FILE")]
    state_file: Option<PathBuf>,
    #[command(flatten)]
    sets: SetStateArgs,
}

#[derive(clap::Args)]
struct SetStateArgs {
    /// Set a key of the state; the value is JSON, or else text (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, Value)>,
}

fn json_depth(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten();
    1 + inner
        .chain(value.as_object().into_iter().flat_map(StateValues::values))
        .map(json_depth)
        .max()
        .unwrap_or(0)
}

fn parse_assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    (json_depth(&value) <= MAX_STATE_DEPTH)
        .then(|| (key.to_owned(), value))
        .ok_or("it is nested too deeply")
}

impl StateOverlayArgs {
    pub(super) fn values(&self) -> Result<StateValues> {
        let mut values = StateValues::new();
        if let Some(file) = &self.state_file {
            let shown = format::display_path(file);
            let text = agac_base::text::read_text_file(file)
                .with_context(|| format!("cannot read {shown}"))?;
            match serde_json::from_str(&text) {
                Ok(value) if json_depth(&value) > MAX_STATE_DEPTH => {
                    bail!("{shown} is nested more than {MAX_STATE_DEPTH} levels deep")
                }
                Ok(Value::Object(state)) => values.extend(state),
                Ok(_) => bail!(
                    UserError::invalid(format!("{shown} holds no JSON object"))
                        .with_hint("write {\"key\": value}")
                ),
                Err(error) => bail!("{shown} is not valid JSON: {error}"),
            }
        }
        values.extend(self.sets.set.iter().cloned());
        Ok(values)
    }
}

/// The errors, each on one line with its place.
fn format_errors(findings: &Findings) -> String {
    let errors =
        findings.as_slice().iter().filter(|finding| finding.severity == FindingSeverity::Error);
    let lines = errors.map(|finding| {
        let place =
            finding.span.as_ref().map(|it| format!("{}:{}: ", it.file.path, it.position().0));
        let hint = finding.hint.as_ref().map(|hint| format!("; {hint}"));
        format!("{}{}{}", place.unwrap_or_default(), finding.message, hint.unwrap_or_default())
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// With `json`, the error spells out what text would show above it.
fn compile_plan(
    project: &Project,
    name: &str,
    options: &CompileOptions,
    json: bool,
) -> Result<Arc<Plan>> {
    project
        .workflow(name)
        .map_err(|error| coded_error("workflow_not_found", UserError::from_chain(&error)))?;
    let compiled = compile(project, name, options);
    if !json || compiled.plan.is_some() {
        print_stderr(compiled.findings.render(console::colors_enabled_stderr()));
    }
    compiled.plan.ok_or_else(|| {
        let why =
            if json { format!(":\n{}", format_errors(&compiled.findings)) } else { String::new() };
        coded_error(
            "invalid_workflow",
            UserError::invalid(format!("`{name}` did not pass its checks{why}")),
        )
    })
}
