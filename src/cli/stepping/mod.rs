//! The commands that step through a run.

mod catalog;
mod next;
mod runs;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{print_json, tell, workflow};
use crate::compile::{Options, compile};
use crate::config::Project;
use crate::diagnostic::{Findings, Severity};
use crate::error::UserError;
use crate::output::format;
use crate::plan::{Plan, State};
use crate::stepping::{Coded, Run, Runs, refusal};

/// A stored state must stay within the depth that can be read back.
const DEEPEST: usize = 100;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    Ls(Format<catalog::Ls>),
    Show(Format<catalog::Show>),
    Start(Format<runs::Start>),
    Next(Format<next::Next>),
    Ps(Format<runs::Ps>),
    State(Format<runs::Inspect>),
    Use(Format<runs::Use>),
    Cancel(Format<runs::Cancel>),
}

// A doc comment would replace the command's help.
#[derive(clap::Args)]
pub(super) struct Format<A: clap::Args> {
    #[command(flatten)]
    args: A,
    /// Print JSON, also for an error
    #[arg(long)]
    json: bool,
}

impl<A: clap::Args> Format<A> {
    fn run(self, run: impl FnOnce(A, bool) -> Result<ExitCode>) -> Result<ExitCode> {
        run(self.args, self.json).inspect_err(|error| {
            if self.json {
                let code = error.downcast_ref::<Coded>().map_or("error", |coded| coded.code);
                print_error(code, &format!("{error:#}"));
            }
        })
    }
}

pub(super) fn print_error(code: &str, message: &str) {
    // The error goes to standard error too.
    let _ = print_json(&json!({"error": {"code": code, "message": message}}));
}

pub(super) fn run(command: Command, quiet: bool) -> Result<ExitCode> {
    match command {
        Command::Ls(it) => it.run(catalog::ls),
        Command::Show(it) => it.run(catalog::show),
        Command::Start(it) => it.run(runs::start),
        Command::Next(it) => it.run(|args, json| next::next(args, json, quiet)),
        Command::Ps(it) => it.run(runs::ps),
        Command::State(it) => it.run(runs::state),
        Command::Use(it) => it.run(runs::activate),
        Command::Cancel(it) => it.run(runs::cancel),
    }
}

#[derive(clap::Args)]
struct Which {
    /// The run [default: the active one]
    #[arg(short, long, value_name = "ID")]
    run: Option<String>,
}

impl Which {
    fn find(&self) -> Result<(Project, Run)> {
        let project = workflow::surroundings()?;
        let run = Runs::of(&project.root).find(self.run.as_deref())?;
        Ok((project, run))
    }
}

// What is laid over a workflow's own `state`.
#[derive(clap::Args)]
pub(super) struct Overlay {
    /// A JSON object to lay over the workflow's state
    #[arg(long = "state", value_name = "FILE")]
    state_file: Option<PathBuf>,
    #[command(flatten)]
    sets: Sets,
}

#[derive(clap::Args)]
struct Sets {
    /// Set a key of the state; the value is JSON, or else text (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, Value)>,
}

fn depth(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten();
    1 + inner
        .chain(value.as_object().into_iter().flat_map(State::values))
        .map(depth)
        .max()
        .unwrap_or(0)
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    (depth(&value) <= DEEPEST).then(|| (key.to_owned(), value)).ok_or("it is nested too deeply")
}

impl Overlay {
    pub(super) fn apply(&self, plan: &mut Plan) -> Result<()> {
        if let Some(file) = &self.state_file {
            let shown = format::path(file);
            let text = crate::text::read(file).with_context(|| format!("cannot read {shown}"))?;
            match serde_json::from_str(&text) {
                Ok(value) if depth(&value) > DEEPEST => {
                    bail!("{shown} is nested more than {DEEPEST} levels deep")
                }
                Ok(Value::Object(state)) => plan.state.extend(state),
                Ok(_) => bail!(
                    UserError::invalid(format!("{shown} holds no JSON object"))
                        .with_hint("write {\"key\": value}")
                ),
                Err(error) => bail!("{shown} is not valid JSON: {error}"),
            }
        }
        plan.state.extend(self.sets.set.iter().cloned());
        Ok(())
    }
}

/// The errors, each on one line with its place.
fn errors(findings: &Findings) -> String {
    let errors = findings.all().iter().filter(|finding| finding.severity == Severity::Error);
    let lines = errors.map(|finding| {
        let place =
            finding.span.as_ref().map(|it| format!("{}:{}: ", it.file.path, it.position().0));
        let hint = finding.hint.as_ref().map(|hint| format!("; {hint}"));
        format!("{}{}{}", place.unwrap_or_default(), finding.message, hint.unwrap_or_default())
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// With `json`, the error spells out what text would show above it.
fn plan(project: &Project, name: &str, check_keys: bool, json: bool) -> Result<Plan> {
    project
        .workflow(name)
        .map_err(|error| refusal("workflow_not_found", UserError::from_chain(&error)))?;
    let compiled = compile(project, name, &Options { check_keys, user_code: None });
    if !json || compiled.plan.is_some() {
        tell(compiled.findings.render(console::colors_enabled_stderr()));
    }
    compiled.plan.ok_or_else(|| {
        let why = if json { format!(":\n{}", errors(&compiled.findings)) } else { String::new() };
        refusal(
            "invalid_workflow",
            UserError::invalid(format!("`{name}` did not pass its checks{why}")),
        )
    })
}
