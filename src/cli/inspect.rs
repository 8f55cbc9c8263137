//! `agac inspect` prints what a workflow compiles to.

use std::process::ExitCode;

use agac_base::text::escape_controls;
use agac_engine::api::{ProjectApi, inspect};
use agac_engine::output::diagram;
use anyhow::{Result, bail};
use clap::error::ErrorKind;

use super::args::{UserCodeArgs, parse_workflow_name};
use super::print::{print, print_report};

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
    #[arg(short, long, global = true, value_name = "WORKFLOW", value_parser = parse_workflow_name)]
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

pub(super) fn run(args: InspectArgs, api: &ProjectApi) -> Result<ExitCode> {
    // An option that may come on either side of a subcommand cannot be marked as required.
    let Some(name) = &args.agent else {
        let message = "name the workflow, as in `agac inspect -a my_workflow`";
        bail!(clap::Error::raw(ErrorKind::MissingRequiredArgument, message));
    };
    let plan = api.compile(name, &args.tools.compile_options())?;
    let view = match &args.part {
        None => inspect::levels_view(&plan),
        Some(InspectCommand::Action { name }) => inspect::action_view(&plan, name)?,
        Some(InspectCommand::Context { name }) => inspect::context_view(&plan, name)?,
        Some(InspectCommand::Graph { mermaid: true }) => {
            return print(escape_controls(&diagram::render_mermaid(&plan)));
        }
        Some(InspectCommand::Graph { .. }) if args.json => inspect::dependencies_view(&plan, None)?,
        Some(InspectCommand::Graph { .. }) => inspect::levels_view(&plan),
        Some(InspectCommand::Dependencies { action }) => {
            inspect::dependencies_view(&plan, action.as_deref())?
        }
    };
    print_report(&view, args.json)
}
