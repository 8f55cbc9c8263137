//! `agac sandbox check` runs workflows afresh in the sandbox, where every model's answers are fake,
//! and compares the results with the expectations in the project's `sandbox_expected.yml`.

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
use indexmap::IndexSet;
use serde::Serialize;

use super::args::{UserCodeArgs, parse_workflow_name};
use super::finding_formats::github_annotations;
use super::foreground::run_with_progress;
use super::print::{print, print_json, print_notice, print_stderr};
use super::run_args::ConcurrencyArgs;

/// The exit code if an expectation is not met, or a workflow cannot run.
const EXIT_FAILED: u8 = 1;
/// The exit code if an expectations file has errors.
const EXIT_INVALID_EXPECTATIONS: u8 = 2;

/// Test workflows on fake answers, with no key and no model call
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
malformed expectations file, 130 interrupted.")]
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
    /// How to print unmet expectations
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

/// The outcome of checking one workflow.
#[derive(Serialize)]
struct SandboxCheckResult {
    name: String,
    passed: bool,
    /// The run's exit code, if it came to an end.
    exit_code: Option<u8>,
    expectations_file: Option<String>,
    expectations: u64,
    unmet: u64,
    /// The exit code that this result asks for. The command exits with the highest.
    #[serde(skip)]
    command_exit_code: u8,
}

pub(super) fn run(args: SandboxArgs, api: &ProjectApi) -> Result<ExitCode> {
    let SandboxCommand::Check(args) = args.command;
    let project = api.project()?;
    let mut selected: Vec<_> = match &args.agent {
        Some(name) => vec![project.workflow(name)?.name],
        None => project.workflows().iter().map(|workflow| workflow.name.clone()).collect(),
    };
    selected.sort();
    selected.dedup();
    ensure!(
        !selected.is_empty(),
        UserError::not_found("the project has no workflows").with_hint("`agac init .` writes one")
    );
    // The workflows that a selected one reads have to run before it.
    let linked = compile::LinkedWorkflows { upstream: true, downstream: false };
    let with_upstream = |name: &String| compile::workflow_chain(&project, name, linked);
    let order: IndexSet<_> = selected.iter().flat_map(with_upstream).collect();

    let mut findings = FindingList::default();
    let mut results = Vec::new();
    for name in &order {
        let mut workflow_findings = Findings::default();
        if args.agent.is_none() && results.is_empty() {
            workflow_findings.extend(orphaned_expectation_warnings(&project, &selected));
        }
        let result = args.check_workflow(
            api,
            &project,
            name,
            selected.contains(name),
            &mut workflow_findings,
        )?;
        if result.exit_code == Some(RunStatus::Interrupted as u8) {
            return Ok(ExitCode::from(RunStatus::Interrupted as u8));
        }
        findings.append(workflow_findings, &project.display_workflow_file(name));
        if selected.contains(name) || !result.passed {
            results.push(result);
        }
    }
    let summary: String = results.iter().map(SandboxCheckResult::summary_line).collect();
    let printed = match args.format {
        SandboxCheckFormat::Text => {
            print_notice(ApiNotice::Findings(&findings.with_source));
            print(summary)
        }
        SandboxCheckFormat::Json => {
            let passed = results.iter().all(|result| result.passed);
            print_json(&serde_json::json!(
                {"passed": passed, "fake": true, "workflows": results, "findings": findings}
            ))
        }
        SandboxCheckFormat::Github => {
            print_stderr(summary);
            print(github_annotations(&findings.located, &project.root))
        }
    };
    match results.iter().map(|result| result.command_exit_code).max() {
        None | Some(0) => printed,
        Some(code) => Ok(ExitCode::from(code)),
    }
}

/// Warns of each `sandbox_expected.NAME.yml` whose name is no workflow's. After a workflow is
/// renamed, its expectations would otherwise be silently ignored.
fn orphaned_expectation_warnings(project: &Project, workflows: &[String]) -> Vec<Finding> {
    let mut warnings = Vec::new();
    let Ok(entries) = project.root.read_dir() else { return warnings };
    for entry in entries.flatten() {
        let Ok(file) = entry.file_name().into_string() else { continue };
        let Some(name) = workflow_of_expectations_file(&file) else { continue };
        if workflows.iter().any(|known| known == name) {
            continue;
        }
        let known = workflows.iter().map(String::as_str);
        let hint = unknown_name_hint(name, known, "give it with --expected");
        let message = format!("{file} is not checked, as there is no workflow `{name}`");
        warnings
            .push(Code::UnknownWorkflow.error_without_span(message).with_hint(hint).into_warning());
    }
    warnings
}

fn workflow_of_expectations_file(file_name: &str) -> Option<&str> {
    let stem = file_name.strip_suffix(".yml").or_else(|| file_name.strip_suffix(".yaml"))?;
    stem.strip_prefix("sandbox_expected.")
}

impl SandboxCheckArgs {
    /// Compiles and runs one workflow. If it `is_selected`, its results are compared with its
    /// expectations. Otherwise it runs only because a selected workflow reads its output.
    fn check_workflow(
        &self,
        api: &ProjectApi,
        project: &Project,
        name: &str,
        is_selected: bool,
        findings: &mut Findings,
    ) -> Result<SandboxCheckResult> {
        let mut result = SandboxCheckResult {
            name: name.to_owned(),
            passed: false,
            exit_code: None,
            expectations_file: None,
            expectations: 0,
            unmet: 0,
            command_exit_code: EXIT_FAILED,
        };
        let user_code = resolve_user_code(project, self.tools.user_code.as_deref())?;
        let sandbox = Some(api.sandbox_options(self.scenario.as_deref(), is_selected, false));
        let options = CompileOptions { user_code, sandbox, ..CompileOptions::default() };
        let compiled = compile::compile(project, name, &options);
        findings.append(compiled.findings);
        findings.append(compiled.scenario_findings);
        let Some(plan) = compiled.plan else { return Ok(result) };
        let mut expectations = None;
        if is_selected {
            expectations =
                ResolvedExpectations::load(project, &plan, self.expected.as_deref(), findings);
            if expectations.is_none() {
                result.command_exit_code = EXIT_INVALID_EXPECTATIONS;
                return Ok(result);
            }
        }
        let file = expectations.as_ref().and_then(|expectations| expectations.file.as_ref());
        result.expectations_file = file.map(|file| project.display_path(file));
        match self.run_and_compare(api, &plan, expectations.as_ref(), findings) {
            Ok((status, ExpectationResults { checked_count, unmet })) => {
                result.expectations = checked_count;
                result.unmet = unmet.len() as u64;
                result.exit_code = Some(status as u8);
                result.passed = unmet.is_empty();
                result.command_exit_code = if result.passed { 0 } else { EXIT_FAILED };
                findings.extend(unmet);
            }
            Err(error) => {
                let UserError { message, hint, .. } = UserError::from_chain(&error);
                findings.push(Code::Environment.error_without_span(message).with_hint(hint));
            }
        }
        Ok(result)
    }

    fn run_and_compare(
        &self,
        api: &ProjectApi,
        plan: &Plan,
        expectations: Option<&ResolvedExpectations>,
        findings: &mut Findings,
    ) -> Result<(RunStatus, ExpectationResults)> {
        let Some(sandbox) = &plan.sandbox else { bail!("`{}` is not in the sandbox", plan.name) };
        let mut outcome = ExpectationResults::default();
        let is_quiet = true;
        let status = run_with_progress(api, plan, &RunOptions::default(), is_quiet, |runner| {
            let finished = runner.run(&self.concurrency.settings(), &RedoRequest::Everything)?;
            // The results are read while the store is locked, so no other run can change them.
            if finished.status != RunStatus::Interrupted {
                let StoredResults { store, graph } =
                    StoredResults::open_at(&StoreLocation::new(&plan.io_dir, &plan.name))?;
                findings.extend(sandbox::unmatched_case_warnings(plan, &store, &graph)?);
                if let Some(expectations) = expectations {
                    let exit_code = finished.status as u8;
                    let fault_counts = sandbox.injected_faults.counts();
                    outcome = expectations.check_run(&store, &graph, exit_code, fault_counts)?;
                }
            }
            Ok(Some(finished))
        })?;
        Ok((status, outcome))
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
                "{name}: {} on fake answers, exit code {code}; add sandbox_expected.{name}.yml \
                 to check more",
                if self.passed { "passed" } else { "FAILED" }
            ),
        };
        format!("{}\n", escape_controls(&line))
    }
}
