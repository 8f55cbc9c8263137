//! `agac assistant`

mod bash;
mod config;
mod model;
mod node;
mod user;

use std::io::{self, BufRead, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::tell;
use crate::error::UserError;
use crate::home::Home;

/// In the audit log. No user can have this name.
const ACTOR: &str = "(command line)";
const LONGEST_SECRET: u64 = 16 << 10;

/// Manage the assistant's settings, models and nodes, and the users of `agac ui`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac assistant model add main --preset claude-sonnet
  agac assistant config enable")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show or change the settings
    #[command(subcommand, after_help = "Example:\n  agac assistant config show")]
    Config(config::Command),
    /// Manage the models that the assistant may use
    #[command(subcommand, after_help = "Example:\n  agac assistant model list")]
    Model(model::Command),
    /// Manage who may sign in to `agac ui`, with a password or a token
    #[command(subcommand, after_help = "Example:\n  agac assistant user list")]
    User(user::Command),
    /// Manage the other agac servers to which the assistant may hand a task
    #[command(subcommand, after_help = "Example:\n  agac assistant node list")]
    Node(node::Command),
}

pub(super) fn run(Args { command }: Args) -> Result<ExitCode> {
    let home = Home::of_user();
    match command {
        Command::Config(command) => config::run(command, &home),
        Command::Model(command) => model::run(command, &home),
        Command::User(command) => user::run(command, &home.accounts()),
        Command::Node(command) => node::run(command, &home),
    }
}

/// Asks for a secret, or reads a line of standard input. Others can see a command's arguments.
fn secret(label: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        tell(format_args!("{label}: "));
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let line = io::stdin().lock().take(LONGEST_SECRET).lines().next().transpose();
    let line = line.context("cannot read standard input")?.unwrap_or_default();
    ensure!(
        (line.len() as u64) < LONGEST_SECRET,
        UserError::limit("the line on standard input is too long")
            .with_hint(format!("give the {} alone", label.to_lowercase()))
    );
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}

/// A value's name, as it is typed.
fn word(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
}
