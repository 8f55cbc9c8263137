//! `agac sandbox check` runs workflows afresh on fake answers, and compares the results with the
//! project's expectations.

use std::path::PathBuf;
use std::process::ExitCode;

use agac_base::diagnostic::{Code, Finding, Findings, unknown_name_hint};
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::api::results::StoredResults;
use agac_engine::api::{ApiNotice, FindingList, ProjectApi, resolve_user_code};
use agac_engine::output::format::pluralize;
use agac_engine::runner::{RedoRequest, RunOptions, RunStatus};
use agac_engine::sandbox::{self, ExpectationResults, ResolvedExpectations};
use agac_store::sqlite::StoreLocation;
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::config::Project;
use agac_workflow::plan::Plan;
use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::args::{UserCodeArgs, parse_workflow_name};
use super::finding_formats::github_annotations;
use super::foreground::run_with_progress;
use super::print::{print, print_json, print_notice, print_stderr};
use super::run_args::ConcurrencyArgs;

/// Test workflows on fake answers, with no key and no network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac sandbox check")]
pub(super) struct SandboxArgs {
    #[command(subcommand)]
    command: SandboxCommand,
}

#[derive(clap::Subcommand)]
enum SandboxCommand {
    Check(SandboxCheckArgs),
}

/// Run workflows afresh in the sandbox, and compare them with sandbox_expected.yml
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac sandbox check
  agac sandbox check -w my_workflow --scenario chaos --format github

Exit codes: 0 every expectation holds, 1 one does not or a workflow cannot run, 2 usage or a
faulty expectations file, 130 interrupted.")]
struct SandboxCheckArgs {
    /// The workflow [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = parse_workflow_name)]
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
    format: SandboxCheckFormat,
    #[command(flatten)]
    tools: UserCodeArgs,
    #[command(flatten)]
    concurrency: ConcurrencyArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SandboxCheckFormat {
    /// For people
    Text,
    /// For scripts
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Serialize)]
struct SandboxCheckResult {
    name: String,
    passed: bool,
    /// Of the run, if it came to an end.
    exit_code: Option<u8>,
    expectations_file: Option<String>,
    expectations: u64,
    unmet: u64,
    /// What the command exits with on its account.
    #[serde(skip)]
    command_exit_code: u8,
}

pub(super) fn run(
    SandboxArgs { command: SandboxCommand::Check(args) }: SandboxArgs,
    api: &ProjectApi,
) -> Result<ExitCode> {
    let project = api.project()?;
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
    order
        .extend(named.iter().flat_map(|name| compile::workflow_chain(&project, name, true, false)));

    let mut findings = FindingList::default();
    let mut verdicts = Vec::new();
    for name in &order {
        let mut own = Findings::default();
        if args.agent.is_none() && verdicts.is_empty() {
            own.extend(orphaned_expectation_warnings(&project, &named));
        }
        let verdict = args.check_workflow(api, &project, name, named.contains(name), &mut own)?;
        if verdict.exit_code == Some(RunStatus::Interrupted as u8) {
            return Ok(ExitCode::from(RunStatus::Interrupted as u8));
        }
        findings.append(own, &project.display_workflow_file(name));
        if named.contains(name) || !verdict.passed {
            verdicts.push(verdict);
        }
    }
    let summary: String = verdicts.iter().map(SandboxCheckResult::summary_line).collect();
    let printed = match args.format {
        SandboxCheckFormat::Text => {
            print_notice(ApiNotice::Findings(&findings.with_source));
            print(summary)
        }
        SandboxCheckFormat::Json => {
            let passed = verdicts.iter().all(|verdict| verdict.passed);
            print_json(&serde_json::json!(
                {"passed": passed, "fake": true, "workflows": verdicts, "findings": findings}
            ))
        }
        SandboxCheckFormat::Github => {
            print_stderr(summary);
            print(github_annotations(&findings.located, &project.root))
        }
    };
    match verdicts.iter().map(|verdict| verdict.command_exit_code).max() {
        None | Some(0) => printed,
        Some(code) => Ok(ExitCode::from(code)),
    }
}

/// After a workflow is renamed, the expectations under its old name would be passed over.
fn orphaned_expectation_warnings(project: &Project, workflows: &[String]) -> Vec<Finding> {
    let files = project.root.read_dir().into_iter().flatten().flatten();
    let strays = files.filter_map(|file| {
        let file = file.file_name().into_string().ok()?;
        let stem = file.strip_suffix(".yml").or_else(|| file.strip_suffix(".yaml"))?;
        let name = stem.strip_prefix("sandbox_expected.")?;
        let hint = unknown_name_hint(
            name,
            workflows.iter().map(String::as_str),
            "give it with --expected",
        );
        let message = format!("{file} is not checked, as there is no workflow `{name}`");
        let finding =
            Code::UnknownWorkflow.error_without_span(message).with_hint(hint).into_warning();
        (!workflows.iter().any(|known| known == name)).then_some(finding)
    });
    strays.collect()
}

impl SandboxCheckArgs {
    /// A workflow that `is_named` is compared. Any other only has to run, for those that read it.
    fn check_workflow(
        &self,
        api: &ProjectApi,
        project: &Project,
        name: &str,
        is_named: bool,
        findings: &mut Findings,
    ) -> Result<SandboxCheckResult> {
        let mut verdict = SandboxCheckResult {
            name: name.to_owned(),
            passed: false,
            exit_code: None,
            expectations_file: None,
            expectations: 0,
            unmet: 0,
            command_exit_code: 1,
        };
        let user_code = resolve_user_code(project, self.tools.user_code.as_deref())?;
        let sandbox = Some(api.sandbox_options(self.scenario.as_deref(), is_named, false));
        let options = CompileOptions { user_code, sandbox, ..CompileOptions::default() };
        let compiled = compile::compile(project, name, &options);
        findings.append(compiled.findings);
        findings.append(compiled.scenario_findings);
        let Some(plan) = compiled.plan else { return Ok(verdict) };
        let checklist = match is_named {
            true => {
                match ResolvedExpectations::load(project, &plan, self.expected.as_deref(), findings)
                {
                    None => return Ok(SandboxCheckResult { command_exit_code: 2, ..verdict }),
                    checklist => checklist,
                }
            }
            false => None,
        };
        let file = checklist.as_ref().and_then(|checklist| checklist.file.as_ref());
        verdict.expectations_file = file.map(|file| project.display_path(file));
        match self.run_and_compare(api, &plan, checklist.as_ref(), findings) {
            Ok((ending, ExpectationResults { checked_count: checked, unmet })) => {
                (verdict.expectations, verdict.unmet) = (checked, unmet.len() as u64);
                (verdict.exit_code, verdict.passed) = (Some(ending as u8), unmet.is_empty());
                verdict.command_exit_code = u8::from(!verdict.passed);
                findings.extend(unmet);
            }
            Err(error) => {
                let UserError { message, hint, .. } = UserError::from_chain(&error);
                findings.push(Code::Environment.error_without_span(message).with_hint(hint));
            }
        }
        Ok(verdict)
    }

    fn run_and_compare(
        &self,
        api: &ProjectApi,
        plan: &Plan,
        checklist: Option<&ResolvedExpectations>,
        findings: &mut Findings,
    ) -> Result<(RunStatus, ExpectationResults)> {
        let Some(sandbox) = &plan.sandbox else { bail!("`{}` is not in the sandbox", plan.name) };
        let mut outcome = ExpectationResults::default();
        let ending = run_with_progress(api, plan, &RunOptions::default(), true, |runner| {
            let finished = runner.run(&self.concurrency.settings(), &RedoRequest::Everything)?;
            // Read while the run is still held, so that no other can have changed it.
            if finished.status != RunStatus::Interrupted {
                let StoredResults { store, graph } =
                    StoredResults::open_at(&StoreLocation::new(&plan.io_dir, &plan.name))?;
                findings.extend(sandbox::unmatched_case_warnings(plan, &store, &graph)?);
                let (code, mishaps) = (finished.status as u8, sandbox.injected_faults.counts());
                let compared = checklist.map(|it| it.check_run((&store, &graph), code, mishaps));
                outcome = compared.transpose()?.unwrap_or_default();
            }
            Ok(Some(finished))
        })?;
        Ok((ending, outcome))
    }
}

impl SandboxCheckResult {
    fn summary_line(&self) -> String {
        let Self { name, expectations, unmet, .. } = self;
        let total = pluralize(*expectations, "expectation");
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
        format!("{}\n", escape_controls(&line))
    }
}
