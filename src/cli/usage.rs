//! `agac usage` prints the tokens and the cost of the stored calls.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::api::results::UsageQuery;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::print_report;

/// Show the tokens and the cost of the calls that were made
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac usage -a my_workflow --run last")]
pub(super) struct UsageArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only one run: its number from --runs, or `last`
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// List the runs, with what each cost
    #[arg(long, conflicts_with = "run")]
    runs: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: UsageArgs, api: &ProjectApi) -> Result<ExitCode> {
    let query = match &args.run {
        Some(run) => UsageQuery::OneRun(run),
        None if args.runs => UsageQuery::ByRun,
        None => UsageQuery::ByAction,
    };
    print_report(&api.usage(&args.workflow.name, query)?, args.json)
}
