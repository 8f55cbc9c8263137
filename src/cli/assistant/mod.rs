//! `agac assistant`

mod bash;
mod config;
mod model;
mod node;
mod user;

use std::io::{self, BufRead, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::print::print_stderr;
use agac_agent::user_settings::UserSettings;
use agac_base::error::UserError;

/// In the audit log. No user can have this name.
const AUDIT_ACTOR: &str = "(command line)";
const MAX_SECRET_BYTES: u64 = 16 << 10;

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

pub(super) fn run(AssistantArgs { command }: AssistantArgs) -> Result<ExitCode> {
    let home = UserSettings::for_current_user();
    match command {
        AssistantCommand::Config(command) => config::run(command, &home),
        AssistantCommand::Model(command) => model::run(command, &home),
        AssistantCommand::User(command) => user::run(command, &home.accounts()),
        AssistantCommand::Node(command) => node::run(command, &home),
    }
}

/// Asks for a secret, or reads a line of standard input. Others can see a command's arguments.
fn read_secret(label: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        print_stderr(format_args!("{label}: "));
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let line = io::stdin().lock().take(MAX_SECRET_BYTES).lines().next().transpose();
    let line = line.context("cannot read standard input")?.unwrap_or_default();
    ensure!(
        (line.len() as u64) < MAX_SECRET_BYTES,
        UserError::limit("the line on standard input is too long")
            .with_hint(format!("give the {} alone", label.to_lowercase()))
    );
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}
