//! `agac expect` prints the rules that a workflow's outputs must meet, or how many outputs passed
//! them.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::print_report;

/// Show the rules that outputs must meet, and how they fared
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
pub(super) struct ExpectArgs {
    #[command(subcommand)]
    command: ExpectCommand,
}

#[derive(clap::Subcommand)]
enum ExpectCommand {
    /// List the rules that a run would apply
    #[command(after_help = "Example:\n  agac expect list -a my_workflow")]
    List(ExpectFilterArgs),
    /// Count the stored verdicts, by action and by rule
    #[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
    Report {
        #[command(flatten)]
        filter: ExpectFilterArgs,
        /// Exit 1 if less than this share of an action's records passed
        #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
        fail_under: Option<f64>,
    },
}

#[derive(clap::Args)]
struct ExpectFilterArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a number from 0 to 100")
}

pub(super) fn run(args: ExpectArgs, api: &ProjectApi) -> Result<ExitCode> {
    match args.command {
        ExpectCommand::List(filter) => {
            let rules = api.list_rules(&filter.workflow.name, filter.action.as_deref())?;
            print_report(&rules, filter.json)
        }
        ExpectCommand::Report { filter, fail_under } => {
            let report = api.expectation_report(&filter.workflow.name, filter.action.as_deref())?;
            let exit_code = print_report(&report, filter.json)?;
            if let Some(percent) = fail_under {
                report.check_pass_rate(percent)?;
            }
            Ok(exit_code)
        }
    }
}
