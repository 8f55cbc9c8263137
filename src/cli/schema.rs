//! `agac schema` prints the fields that go into each action, and those that come out.

use std::process::ExitCode;

use agac_engine::api::{ProjectApi, inspect};
use anyhow::Result;

use super::args::{UserCodeArgs, WorkflowArg};
use super::print::{print, print_report};

/// Show each action's input and output fields
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac schema -a my_workflow --verbose")]
pub(super) struct SchemaArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Print JSON, with each action's whole JSON Schema
    #[arg(long)]
    json: bool,
    /// Also show each output's type, description and readers
    #[arg(short, long)]
    verbose: bool,
}

pub(super) fn run(args: SchemaArgs, api: &ProjectApi) -> Result<ExitCode> {
    let plan = api.compile(&args.workflow.name, &args.tools.compile_options())?;
    if args.verbose && !args.json {
        return print(inspect::field_details(&plan));
    }
    print_report(&inspect::fields_view(&plan), args.json)
}
