//! `agac assistant` edits the settings in the user's home folder: what the assistant may do, its
//! models, the other servers ("nodes") that it may use, and who may sign in to `agac ui`.

mod audit;
mod bash;
mod config;
mod model;
mod node;
mod secret;
mod user;

use std::process::ExitCode;

use agac_agent::user_settings::UserSettings;
use anyhow::Result;

/// Manage the assistant's settings, models and nodes, and the users of `agac ui`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac assistant model add main --preset claude-sonnet
  agac assistant config enable")]
pub(super) struct AssistantArgs {
    #[command(subcommand)]
    command: AssistantCommand,
}

#[derive(clap::Subcommand)]
enum AssistantCommand {
    /// Show or change the settings
    #[command(subcommand, after_help = "Example:\n  agac assistant config show")]
    Config(config::AssistantConfigCommand),
    /// Manage the models that the assistant may use
    #[command(subcommand, after_help = "Example:\n  agac assistant model list")]
    Model(model::ModelCommand),
    /// Manage who may sign in to `agac ui`, with a password or a token
    #[command(subcommand, after_help = "Example:\n  agac assistant user list")]
    User(user::UserCommand),
    /// Manage the other agac servers to which the assistant may hand a task
    #[command(subcommand, after_help = "Example:\n  agac assistant node list")]
    Node(node::NodeCommand),
}

pub(super) fn run(args: AssistantArgs) -> Result<ExitCode> {
    let settings = UserSettings::for_current_user();
    match args.command {
        AssistantCommand::Config(command) => config::run(command, &settings),
        AssistantCommand::Model(command) => model::run(command, &settings),
        AssistantCommand::User(command) => user::run(command, &settings.accounts()),
        AssistantCommand::Node(command) => node::run(command, &settings),
    }
}
