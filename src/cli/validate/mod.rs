//! `agac validate`: the checks that precede a run, and those of `lint`.

pub(super) mod formats;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::formats::{LocatedFinding, WorkflowValidation};
use super::workflow::{self, UserCodeArgs};
use super::{check_exit_code, print, print_json, print_stderr};
use agac_base::diagnostic::{FindingSeverity, Findings};
use agac_base::text::escape_controls;
use agac_engine::output::format::pluralize;
use agac_workflow::compile::CompileOptions;
use agac_workflow::lint::{self, ProjectUsage};

/// Check workflows, with no key, no calls and no writes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac validate
  agac validate -a my_workflow --strict --format github")]
pub(super) struct ValidateArgs {
    /// The workflow to check [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = workflow::parse_name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    agent: Option<String>,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// How to print the findings
    #[arg(long, default_value = "text", ignore_case = true)]
    format: ValidateFormat,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ValidateFormat {
    /// For people
    Text,
    /// For scripts
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub(super) fn run(args: ValidateArgs) -> Result<ExitCode> {
    let project = workflow::find_project()?;
    let user_code = workflow::resolve_user_code(&project, args.tools.user_code.as_deref())?;
    let options = CompileOptions { user_code, ..CompileOptions::default() };
    let is_whole_project = args.agent.is_none();
    let mut names: Vec<_> = match args.agent {
        Some(name) => vec![name],
        None => project.workflows().iter().map(|workflow| workflow.name.clone()).collect(),
    };
    names.sort();
    names.dedup();
    ensure!(
        !names.is_empty(),
        "the project has no workflows; create agent_workflow/NAME/agent_config/NAME.yml"
    );
    // Importing one runs the project's code, which must be asked for by name.
    let is_code = |name: &mut String| project.workflow(name).is_ok_and(|home| home.is_builder());
    let passed_over: Vec<_> =
        names.extract_if(.., |name| is_whole_project && is_code(name)).collect();
    for name in passed_over.iter().map(|name| escape_controls(name)) {
        print_stderr(format_args!(
            "{name}: not checked, as it is code; `agac validate -a {name}` imports it\n"
        ));
    }
    // Workflows share files, and a fault in one of those is shown once.
    let (mut findings, mut located, mut verdicts) = (Findings::default(), Vec::new(), Vec::new());
    let mut usage = ProjectUsage::default();
    for name in names {
        let compiled = lint::lint_workflow(&project, &name, &options, &mut usage);
        let errors = compiled.findings.count(FindingSeverity::Error);
        let warnings = compiled.findings.count(FindingSeverity::Warning);
        let (home, known) = (project.display_workflow_file(&name), findings.as_slice().len());
        findings.append(compiled.findings);
        let new = findings.as_slice()[known..].iter();
        located.extend(new.map(|finding| LocatedFinding::new(finding, &home)));
        let actions = compiled.plan.map(|plan| plan.actions.len());
        let valid = actions.is_some() && !(args.strict && warnings > 0);
        verdicts.push(WorkflowValidation { name, valid, actions, errors, warnings });
    }
    // An error may hide what a workflow uses.
    let is_known = is_whole_project
        && passed_over.is_empty()
        && verdicts.iter().all(|verdict| verdict.actions.is_some());
    let unused = if is_known { usage.unused_findings(&project) } else { Findings::default() };
    located.extend(unused.as_slice().iter().map(|finding| LocatedFinding::new(finding, "")));
    let spare = unused.as_slice().len();
    findings.append(unused);
    located.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
    let mut summary: String = verdicts.iter().map(WorkflowValidation::to_string).collect();
    if spare > 0 {
        let fails = if args.strict { "fails --strict, " } else { "" };
        summary +=
            &format!("the project as a whole: {fails}{}\n", pluralize(spare as u64, "warning"));
    }
    let valid = verdicts.iter().all(|verdict| verdict.valid) && !(args.strict && spare > 0);
    let printed = match args.format {
        ValidateFormat::Text => {
            print_stderr(findings.render(console::colors_enabled_stderr()));
            print(summary)
        }
        ValidateFormat::Json => print_json(
            &serde_json::json!({"valid": valid, "workflows": verdicts, "findings": located}),
        ),
        ValidateFormat::Github => {
            let printed = print(formats::github_annotations(&located, &project.root));
            print_stderr(summary);
            printed
        }
        ValidateFormat::Sarif => {
            print_stderr(summary);
            print_json(&formats::sarif_report(&located, &project.root))
        }
    };
    check_exit_code(valid, printed)
}
