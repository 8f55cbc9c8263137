//! `agac ls` lists the workflows, and `agac show` draws one.

use std::process::ExitCode;

use agac_engine::output::diagram;
use anyhow::Result;

use super::args::findings_place;
use crate::cli::args::parse_workflow_name;
use crate::cli::print::{print, print_report};
use crate::cli::session::Session;

/// List the workflows, of this project and of the home folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac ls --json")]
pub(crate) struct LsArgs {}

/// Draw a workflow's graph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac show my_workflow --format mermaid")]
pub(crate) struct ShowArgs {
    /// The workflow
    #[arg(value_parser = parse_workflow_name)]
    name: String,
    /// How to draw it
    #[arg(long, default_value = "text", ignore_case = true, conflicts_with = "json")]
    format: GraphFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GraphFormat {
    Text,
    Mermaid,
    Dot,
}

pub(super) fn ls(_: LsArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    print_report(&session.api()?.list_workflows(), as_json)
}

pub(super) fn show(args: ShowArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let details = session.api()?.describe_workflow(&args.name, findings_place(as_json))?;
    match args.format {
        GraphFormat::Text => print_report(&details, as_json),
        GraphFormat::Mermaid => print(diagram::render_mermaid(&details.plan)),
        GraphFormat::Dot => print(diagram::render_dot(&details.plan)),
    }
}
