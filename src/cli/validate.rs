//! `agac validate` checks workflows, and prints the findings for people or for programs.

use std::process::ExitCode;

use agac_engine::api::{ApiNotice, ProjectApi, Report, ValidationRequest};
use anyhow::Result;

use super::args::{UserCodeArgs, parse_workflow_name};
use super::finding_formats::{github_annotations, sarif_report};
use super::print::{check_exit_code, print, print_json, print_notice, print_stderr};

/// Check workflows, with no key, no calls and no writes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac validate
  agac validate -a my_workflow --strict --format github")]
pub(super) struct ValidateArgs {
    /// The workflow to check [default: all]
    #[arg(short, long, value_name = "WORKFLOW", value_parser = parse_workflow_name)]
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

pub(super) fn run(args: ValidateArgs, api: &ProjectApi) -> Result<ExitCode> {
    let report = api.validate(&ValidationRequest {
        workflow: args.agent,
        user_code: args.tools.user_code,
        is_strict: args.strict,
    })?;
    let root = api.context().root();
    let printed = match args.format {
        ValidateFormat::Text => {
            print_notice(ApiNotice::Findings(&report.findings.with_source));
            print(report.text())
        }
        ValidateFormat::Json => print_json(&report),
        ValidateFormat::Github => {
            let printed = print(github_annotations(&report.findings.located, root));
            print_stderr(report.text());
            printed
        }
        ValidateFormat::Sarif => {
            print_stderr(report.text());
            print_json(&sarif_report(&report.findings.located, root))
        }
    };
    check_exit_code(report.valid, printed)
}
