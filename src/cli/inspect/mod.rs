//! `agac inspect`: what a workflow compiles to.

mod action;
mod context;
mod graph;
mod levels;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap::error::ErrorKind;
use serde_json::Value;

use super::workflow::{self, UserCodeArgs};
use super::{Cli, describe, print, print_json};
use agac_base::text::escape_controls;

/// Check a workflow and show its actions by level
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac inspect -a my_workflow
  agac inspect action draft_reply -a my_workflow")]
pub(super) struct InspectArgs {
    #[command(subcommand)]
    part: Option<InspectCommand>,
    /// The workflow (required)
    #[arg(short, long, global = true, value_name = "WORKFLOW", value_parser = workflow::parse_name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    agent: Option<String>,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum InspectCommand {
    /// Show one action, with its defaults applied and its prompt
    #[command(after_help = "Example:\n  agac inspect action draft_reply -a my_workflow")]
    Action {
        /// The action
        name: String,
    },
    /// Show which fields one action can see
    #[command(after_help = "Example:\n  agac inspect context draft_reply -a my_workflow")]
    Context {
        /// The action
        name: String,
    },
    /// Show the actions by level, or draw them
    #[command(after_help = "Example:\n  agac inspect graph -a my_workflow --mermaid")]
    Graph {
        /// Print a Mermaid flowchart
        #[arg(long, conflicts_with = "json")]
        mermaid: bool,
    },
    /// Show what each action waits for, reads and feeds
    #[command(after_help = "Example:\n  agac inspect dependencies -a my_workflow")]
    Dependencies {
        /// Only this action
        #[arg(short = 'A', long)]
        action: Option<String>,
    },
}

/// One view of a plan, for people and for programs.
struct InspectView {
    text: String,
    json: Value,
}

pub(super) fn run(args: InspectArgs) -> Result<ExitCode> {
    // An option that may stand on either side of a subcommand cannot be marked as required.
    let Some(name) = &args.agent else {
        let message = "name the workflow, as in `agac inspect -a my_workflow`";
        Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit();
    };
    let plan = workflow::compile_plan(name, &args.tools.compile_options())?;
    let shown = match &args.part {
        None => levels::view(&plan),
        Some(InspectCommand::Action { name }) => {
            action::view(&plan, describe::find_action(&plan, name)?)
        }
        Some(InspectCommand::Context { name }) => {
            context::view(&plan, describe::find_action(&plan, name)?)
        }
        Some(InspectCommand::Graph { mermaid: true }) => {
            return print(escape_controls(&agac_engine::output::diagram::render_mermaid(&plan)));
        }
        Some(InspectCommand::Graph { mermaid: false }) => {
            InspectView { json: graph::dependencies_view(&plan, None).json, ..levels::view(&plan) }
        }
        Some(InspectCommand::Dependencies { action }) => {
            let only =
                action.as_deref().map(|name| describe::find_action(&plan, name)).transpose()?;
            graph::dependencies_view(&plan, only)
        }
    };
    if args.json { print_json(&shown.json) } else { print(escape_controls(&shown.text)) }
}
