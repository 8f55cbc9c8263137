//! `agac traces` prints the prompts that an action sent and the replies that came back.

use std::io::Write;
use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::output::format::write_json_array;
use anyhow::Result;
use uuid::Uuid;

use super::args::parse_workflow_name;
use super::print::{buffered_stdout, print_stderr};

/// Show the prompts that were sent and the replies that came back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac traces -w my_workflow -a classify")]
pub(super) struct TracesArgs {
    /// The workflow
    #[arg(short, long, value_parser = parse_workflow_name)]
    workflow: String,
    /// The action
    #[arg(short = 'a', long, visible_short_alias = 'A')]
    action: String,
    /// Only the record with this source_guid or target_id
    #[arg(long, value_name = "ID")]
    record: Option<Uuid>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: TracesArgs, api: &ProjectApi) -> Result<ExitCode> {
    let results = api.results_of_last_run(&args.workflow)?;
    let traces = results.traces(&args.action, args.record)?;
    let mut out = buffered_stdout();
    if args.json {
        write_json_array(out, traces)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut has_calls = false;
    for trace in traces {
        writeln!(out, "{}", trace?)?;
        has_calls = true;
    }
    out.flush()?;
    if !has_calls {
        print_stderr("There are no such calls.\n");
    }
    Ok(ExitCode::SUCCESS)
}
