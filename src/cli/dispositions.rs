//! `agac dispositions` counts what became of the records, or lists those that did not succeed.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::api::results::DispositionFilter;
use agac_engine::output::format::write_json_array;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::{buffered_stdout, print_report, print_stderr};

/// Count what became of each action's records
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac dispositions -a my_workflow --quarantined")]
pub(super) struct DispositionsArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// List the failed, exhausted and unprocessed records, with reasons
    #[arg(long)]
    quarantined: bool,
    /// List the filtered and skipped records, with reasons
    #[arg(long)]
    filtered: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: DispositionsArgs, api: &ProjectApi) -> Result<ExitCode> {
    let results = api.results(&args.workflow.name)?;
    let action = args.action.as_deref();
    if !args.quarantined && !args.filtered {
        return print_report(&results.count_dispositions(action)?, args.json);
    }
    let filter =
        DispositionFilter { action, quarantined: args.quarantined, filtered: args.filtered };
    if args.json {
        write_json_array(buffered_stdout(), results.list_dispositions(filter)?)?;
    } else if !results.write_dispositions(filter, buffered_stdout())? {
        print_stderr("There are no such records.\n");
    }
    Ok(ExitCode::SUCCESS)
}
