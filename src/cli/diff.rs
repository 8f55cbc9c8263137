//! `agac diff` prints the outputs that the latest run changed.

use std::io::Write;
use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::api::results::ChangeCounts;
use agac_engine::output::format::write_json_array;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::{buffered_stdout, print_stderr};

/// Show which records' outputs the latest run changed, field by field
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac diff -a my_workflow --action triage")]
pub(super) struct DiffArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: DiffArgs, api: &ProjectApi) -> Result<ExitCode> {
    let results = api.results_of_last_run(&args.workflow.name)?;
    let mut counts = ChangeCounts::new(&results.store, &results.graph, args.action.as_deref())?;
    let changes = counts.all_changes()?;
    let mut out = buffered_stdout();
    if args.json {
        write_json_array(out, changes)?;
        return Ok(ExitCode::SUCCESS);
    }
    for change in changes {
        writeln!(out, "{}", change?)?;
    }
    out.flush()?;
    print_stderr(counts.summary());
    Ok(ExitCode::SUCCESS)
}
