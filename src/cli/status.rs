//! `agac status` prints how far each action is.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::print_report;

/// Show how far each action is, also while a run is going on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac status -a my_workflow")]
pub(super) struct StatusArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: StatusArgs, api: &ProjectApi) -> Result<ExitCode> {
    print_report(&api.status(&args.workflow.name)?, args.json)
}
