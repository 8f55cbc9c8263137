//! `agac assistant user`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{print, tell};
use crate::home::{Accounts, Role};
use crate::output::format::table;

/// Manage what the web page keeps for this machine's user
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac assistant user list")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Manage who may sign in to `agac ui` with a password
    #[command(subcommand, after_help = "Example:\n  agac assistant user list")]
    User(User),
}

#[derive(clap::Subcommand)]
enum User {
    /// Add a user, or replace one; the password is asked for, or read from standard input
    #[command(after_help = "Example:\n  agac assistant user add reviewer --role operator")]
    Add {
        name: String,
        /// What the user may do
        #[arg(long, default_value = "viewer", ignore_case = true)]
        role: Role,
    },
    /// Remove a user, and end their sessions
    #[command(after_help = "Example:\n  agac assistant user remove reviewer")]
    Remove { name: String },
    /// List the users
    #[command(after_help = "Example:\n  agac assistant user list")]
    List,
}

pub(super) fn run(Args { command: Command::User(command) }: Args) -> Result<ExitCode> {
    let accounts = Accounts::of_user();
    match command {
        User::Add { name, role } => accounts.add("cli", &name, role, &password()?)?,
        User::Remove { name } => accounts.remove("cli", &name)?,
        User::List => {}
    }
    let rows = accounts
        .all()?
        .into_iter()
        .map(|(name, it)| vec![name, json!(it.role).as_str().unwrap_or_default().into()]);
    print(table(&["user", "role"], &rows.collect::<Vec<_>>()))
}

fn password() -> io::Result<String> {
    if io::stdin().is_terminal() {
        tell("Password: ");
        return console::Term::stderr().read_secure_line();
    }
    io::stdin().lines().next().unwrap_or(Ok(String::new()))
}
