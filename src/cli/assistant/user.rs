//! `agac assistant user` manages who may sign in to `agac ui`: the accounts, their roles, and their
//! API tokens.

use std::process::ExitCode;

use agac_agent::user_settings::{UserAccounts, UserRole};
use agac_engine::output::format::table;
use anyhow::Result;

use super::audit::AUDIT_ACTOR;
use super::secret::read_secret;
use crate::cli::flag_values::FlagValue;
use crate::cli::print::{print, print_stderr};

#[derive(clap::Subcommand)]
pub(super) enum UserCommand {
    /// Add a user, or replace one; the password is asked for, or read from standard input
    #[command(after_help = "Example:\n  agac assistant user add reviewer --role operator")]
    Add {
        name: String,
        /// What the user may do
        #[arg(long, default_value = "viewer", ignore_case = true)]
        #[arg(value_parser = UserRole::parser())]
        role: UserRole,
    },
    /// Remove a user, and end their sessions and tokens
    #[command(after_help = "Example:\n  agac assistant user remove reviewer")]
    Remove { name: String },
    /// List the users
    #[command(after_help = "Example:\n  agac assistant user list")]
    List,
    /// Make an API token that acts as a user, and print it this once
    #[command(after_help = "Example:\n  agac assistant user token reviewer")]
    Token { name: String },
    /// List the ids of the API tokens
    #[command(after_help = "Example:\n  agac assistant user tokens")]
    Tokens,
    /// Revoke a user's API tokens
    #[command(after_help = "Example:\n  agac assistant user revoke reviewer 1a2b3c4d")]
    Revoke {
        name: String,
        /// Only the token with this id [default: all]
        id: Option<String>,
    },
}

pub(super) fn run(command: UserCommand, accounts: &UserAccounts) -> Result<ExitCode> {
    match command {
        UserCommand::Add { name, role } => {
            let password = read_secret("Password")?;
            accounts.add(AUDIT_ACTOR, &name, role, &password)?;
        }
        UserCommand::Remove { name } => accounts.remove(AUDIT_ACTOR, &name)?,
        UserCommand::List => {}
        UserCommand::Token { name } => {
            let token = accounts.add_token(AUDIT_ACTOR, &name)?;
            print_stderr(format_args!("This token acts as `{name}`. It cannot be shown again.\n"));
            return print(token + "\n");
        }
        UserCommand::Tokens => return print_tokens(accounts),
        UserCommand::Revoke { name, id } => {
            accounts.revoke_tokens(AUDIT_ACTOR, &name, id.as_deref())?;
            return print_tokens(accounts);
        }
    }
    let rows = accounts
        .load_all()?
        .into_iter()
        .map(|(name, account)| vec![name, account.role.flag_name().to_owned()]);
    print(table(&["user", "role"], &rows.collect::<Vec<_>>()))
}

fn print_tokens(accounts: &UserAccounts) -> Result<ExitCode> {
    let mut rows = Vec::new();
    for (name, account) in accounts.load_all()? {
        for token in account.tokens {
            rows.push(vec![name.clone(), token.id, token.created_at]);
        }
    }
    print(table(&["user", "id", "created"], &rows))
}
