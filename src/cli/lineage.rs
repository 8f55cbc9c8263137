//! `agac lineage` prints all that happened to one record.

use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::api::results::RecordIdPrefix;
use anyhow::Result;

use super::args::WorkflowArg;
use super::print::{print, print_json};

/// Show all that happened to one record, from its input row on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac lineage -w my_workflow 5d1c0a7e")]
pub(super) struct LineageArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// A source_guid or a target_id, or its first 6 or more characters
    #[arg(value_name = "GUID", value_parser = RecordIdPrefix::parse)]
    id: RecordIdPrefix,
    /// Leave out prompts and replies
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: LineageArgs, api: &ProjectApi) -> Result<ExitCode> {
    let lineage = api.lineage(&args.workflow.name, &args.id)?;
    if args.json {
        print_json(&lineage)
    } else if args.brief {
        print(lineage.display_without_calls())
    } else {
        print(lineage)
    }
}
