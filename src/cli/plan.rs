//! `agac plan` prints what a run would do and cost.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::runner::RunStatus;
use anyhow::Result;

use super::args::{UserCodeArgs, WorkflowArg};
use super::interrupt;
use super::print::print_report;
use super::run_args::RunSelectionArgs;
use crate::terminal::ProgressReporter;

/// Show what a run would do and cost, and spend nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  agac plan -a my_workflow\n  agac plan -a my_workflow --fresh --json"
)]
pub(super) struct PlanArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: RunSelectionArgs,
}

pub(super) fn run(args: PlanArgs, api: &ProjectApi) -> Result<ExitCode> {
    let plan = api.compile(&args.workflow.name, &args.tools.compile_options())?;
    let warnings = ProgressReporter::new(&plan, true).event_sink();
    let stop = interrupt::listen(warnings.clone())?;
    match api.forecast(&plan, &args.selection.to_selection(), warnings, stop)? {
        Some(forecast) => print_report(&forecast, args.json),
        None => Ok(ExitCode::from(RunStatus::Interrupted as u8)),
    }
}
