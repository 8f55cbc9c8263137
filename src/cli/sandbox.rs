//! `agac sandbox check`, and the `--sandbox` of other commands.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::run::{Pace, watch};
use super::validate::formats::{self, Located};
use super::workflow::{self, Stored, Tools};
use super::{print, print_json, tell};
use crate::compile::{self, Options};
use crate::config::Project;
use crate::diagnostic::{Code, Finding, Findings, suggest};
use crate::error::UserError;
use crate::output::format::count;
use crate::plan::Plan;
use crate::runner::{Ending, Redo, Terms};
use crate::sandbox::{self, Checklist, Outcome};
use crate::store::Location;
use crate::text::printable;

// Adds `--sandbox` to a command that reads results. A doc comment would replace that one's help.
#[derive(clap::Args)]
pub(super) struct Either<A: clap::Args> {
    #[command(flatten)]
    args: A,
    /// Read the results of sandbox runs, in place of the real ones
    #[arg(long, global = true)]
    sandbox: bool,
}

impl<A: clap::Args> Either<A> {
    pub(super) fn chosen(self) -> A {
        if self.sandbox {
            workflow::use_sandbox();
            tell("SANDBOX: these results rest on FAKE answers.\n");
        }
        self.args
    }
}

// The options that make `run` or `retry` a sandbox run.
#[derive(clap::Args)]
pub(super) struct Flags {
    /// Use fake answers in place of every model, and keep the results in agent_io/sandbox/
    #[arg(long)]
    sandbox: bool,
    /// With --sandbox: `happy`, `chaos` or a file [default: the project's sandbox.yml]
    #[arg(long, value_name = "NAME", requires = "sandbox")]
    scenario: Option<String>,
}

impl Flags {
    /// Call it before the store or the logs are looked for.
    pub(super) fn choose(&self) {
        if self.sandbox {
            workflow::use_sandbox();
        }
    }

    /// The plan of `name`, which is `named` or a workflow that is linked to it.
    pub(super) fn plan(
        &self,
        (name, named): (&str, &str),
        options: &Options,
        is_retry: bool,
    ) -> Result<Plan> {
        if !self.sandbox {
            return workflow::plan(name, options);
        }
        let plan = workflow::plan(name, &Options { check_keys: false, ..options.clone() })?;
        let scenario = scenario_of(self.scenario.as_deref(), name == named);
        let mut findings = Findings::default();
        let plan = sandbox::enter(
            workflow::context()?,
            &workflow::project()?,
            plan,
            scenario,
            is_retry,
            &mut findings,
        );
        show(&findings);
        plan.with_context(|| format!("`{name}` cannot run in the sandbox as it is"))
    }
}

/// A file names the actions of one workflow, but a preset suits any.
fn scenario_of(chosen: Option<&str>, is_named: bool) -> Option<&str> {
    chosen.filter(|chosen| is_named || sandbox::is_preset(chosen))
}

fn show(findings: &Findings) {
    tell(findings.render(console::colors_enabled_stderr()));
}

fn stored(plan: &Plan) -> Result<Stored> {
    Stored::at(&Location::new(&plan.io_dir, &plan.name))
}

/// After a run, warns of the scenario's `records` that it never used.
pub(super) fn warn_of_unmatched(plan: &Plan) -> Result<()> {
    if plan.sandbox.as_ref().is_some_and(|sandbox| !sandbox.cases.is_empty()) {
        let (Stored { store, graph }, mut findings) = (stored(plan)?, Findings::default());
        findings.extend(sandbox::unmatched(plan, &store, &graph)?);
        show(&findings);
    }
    Ok(())
}

/// Test workflows on fake answers, with no key and no network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac sandbox check")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(Check),
}

/// Run workflows afresh in the sandbox, and compare them with sandbox_expected.yml
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac sandbox check
  agac sandbox check -w my_workflow --scenario chaos --format github

Exit codes: 0 every expectation holds, 1 one does not or a workflow cannot run, 2 usage or a
faulty expectations file, 130 interrupted.")]
struct Check {
    /// The workflow [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = workflow::name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    agent: Option<String>,
    /// The expectations [default: the project's sandbox_expected.yml]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// `happy`, `chaos` or a file [default: the project's sandbox.yml]
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// How to print what does not hold
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    pace: Pace,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// For scripts
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Serialize)]
struct Verdict {
    name: String,
    passed: bool,
    /// Of the run, if it came to an end.
    exit_code: Option<u8>,
    expectations_file: Option<String>,
    expectations: u64,
    unmet: u64,
    /// What the command exits with on its account.
    #[serde(skip)]
    gravity: u8,
}

pub(super) fn run(Args { command: Command::Check(args) }: Args) -> Result<ExitCode> {
    workflow::use_sandbox();
    let project = workflow::project()?;
    let mut named: Vec<_> = match &args.agent {
        Some(name) => vec![project.workflow(name)?.name],
        None => project.workflows().iter().map(|workflow| workflow.name.clone()).collect(),
    };
    named.sort();
    named.dedup();
    ensure!(
        !named.is_empty(),
        UserError::not_found("the project has no workflows").with_hint("`agac init .` writes one")
    );
    let mut order = indexmap::IndexSet::new();
    order.extend(named.iter().flat_map(|name| compile::chain(&project, name, true, false)));

    let (mut findings, mut located, mut verdicts) = (Findings::default(), Vec::new(), Vec::new());
    for name in &order {
        let mut own = Findings::default();
        if args.agent.is_none() && verdicts.is_empty() {
            own.extend(strays(&project, &named));
        }
        let verdict = args.check(&project, name, named.contains(name), &mut own)?;
        if verdict.exit_code == Some(Ending::Interrupted as u8) {
            return Ok(ExitCode::from(Ending::Interrupted as u8));
        }
        // Workflows share files, and a fault in one of those is shown once.
        let (home, known) = (project.workflow_file(name), findings.all().len());
        findings.append(own);
        located.extend(findings.all()[known..].iter().map(|finding| Located::new(finding, &home)));
        if named.contains(name) || !verdict.passed {
            verdicts.push(verdict);
        }
    }
    let summary: String = verdicts.iter().map(Verdict::line).collect();
    let printed = match args.format {
        Format::Text => {
            show(&findings);
            print(summary)
        }
        Format::Json => {
            let passed = verdicts.iter().all(|verdict| verdict.passed);
            print_json(&serde_json::json!(
                {"passed": passed, "fake": true, "workflows": verdicts, "findings": located}
            ))
        }
        Format::Github => {
            tell(summary);
            print(formats::github(&located, &project.root))
        }
    };
    match verdicts.iter().map(|verdict| verdict.gravity).max() {
        None | Some(0) => printed,
        Some(code) => Ok(ExitCode::from(code)),
    }
}

/// After a workflow is renamed, the expectations under its old name would be passed over.
fn strays(project: &Project, workflows: &[String]) -> Vec<Finding> {
    let files = project.root.read_dir().into_iter().flatten().flatten();
    let strays = files.filter_map(|file| {
        let file = file.file_name().into_string().ok()?;
        let stem = file.strip_suffix(".yml").or_else(|| file.strip_suffix(".yaml"))?;
        let name = stem.strip_prefix("sandbox_expected.")?;
        let hint = suggest(name, workflows.iter().map(String::as_str), "give it with --expected");
        let message = format!("{file} is not checked, as there is no workflow `{name}`");
        let finding = Code::UnknownWorkflow.unplaced(message).hint(hint).warning();
        (!workflows.iter().any(|known| known == name)).then_some(finding)
    });
    strays.collect()
}

impl Check {
    /// A workflow that `is_named` is compared. Any other only has to run, for those that read it.
    fn check(
        &self,
        project: &Project,
        name: &str,
        is_named: bool,
        findings: &mut Findings,
    ) -> Result<Verdict> {
        let mut verdict = Verdict {
            name: name.to_owned(),
            passed: false,
            exit_code: None,
            expectations_file: None,
            expectations: 0,
            unmet: 0,
            gravity: 1,
        };
        let user_code = workflow::user_code(project, self.tools.user_code.as_deref())?;
        let compiled =
            compile::compile(project, name, &Options { user_code, ..Options::default() });
        findings.append(compiled.findings);
        let scenario = scenario_of(self.scenario.as_deref(), is_named);
        let context = workflow::context()?;
        let plan = compiled
            .plan
            .and_then(|it| sandbox::enter(context, project, it, scenario, false, findings));
        let Some(plan) = plan else { return Ok(verdict) };
        let checklist = match is_named {
            true => match Checklist::read(project, &plan, self.expected.as_deref(), findings) {
                None => return Ok(Verdict { gravity: 2, ..verdict }),
                checklist => checklist,
            },
            false => None,
        };
        let file = checklist.as_ref().and_then(|checklist| checklist.file.as_ref());
        verdict.expectations_file = file.map(|file| project.show(file));
        match self.attempt(&plan, checklist.as_ref(), findings) {
            Ok((ending, Outcome { checked, unmet })) => {
                (verdict.expectations, verdict.unmet) = (checked, unmet.len() as u64);
                (verdict.exit_code, verdict.passed) = (Some(ending as u8), unmet.is_empty());
                verdict.gravity = u8::from(!verdict.passed);
                findings.extend(unmet);
            }
            Err(error) => {
                let UserError { message, hint, .. } = UserError::from_chain(&error);
                findings.push(Code::Environment.unplaced(message).hint(hint));
            }
        }
        Ok(verdict)
    }

    fn attempt(
        &self,
        plan: &Plan,
        checklist: Option<&Checklist>,
        findings: &mut Findings,
    ) -> Result<(Ending, Outcome)> {
        let Some(sandbox) = &plan.sandbox else { bail!("`{}` is not in the sandbox", plan.name) };
        let mut outcome = Outcome::default();
        let ending = watch(plan, &Terms::default(), true, |runner| {
            let finished = runner.run(&self.pace.settings(), &Redo::Everything)?;
            // Read while the run is still held, so that no other can have changed it.
            if finished.ending != Ending::Interrupted {
                let Stored { store, graph } = stored(plan)?;
                findings.extend(sandbox::unmatched(plan, &store, &graph)?);
                let (code, mishaps) = (finished.ending as u8, sandbox.mishaps.counts());
                let compared = checklist.map(|it| it.compare((&store, &graph), code, mishaps));
                outcome = compared.transpose()?.unwrap_or_default();
            }
            Ok(Some(finished))
        })?;
        Ok((ending, outcome))
    }
}

impl Verdict {
    fn line(&self) -> String {
        let Self { name, expectations, unmet, .. } = self;
        let total = count(*expectations, "expectation");
        let line = match (self.exit_code, &self.expectations_file) {
            (None, _) => format!("{name}: FAILED, it could not be checked"),
            (Some(_), Some(file)) if self.passed => {
                format!("{name}: passed on fake answers, {total} of {file} met")
            }
            (Some(_), Some(file)) => format!(
                "{name}: FAILED on fake answers, {unmet} of {total} of {file} not met\n\
                 hint: `agac lineage -w {name} --sandbox ID` shows what a record went through"
            ),
            (Some(code), None) => format!(
                "{name}: {} on fake answers, exit code {code}; sandbox_expected.{name}.yml could \
                 expect more",
                if self.passed { "passed" } else { "FAILED" }
            ),
        };
        format!("{}\n", printable(&line))
    }
}
