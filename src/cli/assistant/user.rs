//! `agac assistant user`

use std::process::ExitCode;

use anyhow::Result;

use super::{ACTOR, secret, word};
use crate::cli::{print, tell};
use crate::home::{Accounts, Role};
use crate::output::format::table;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add a user, or replace one; the password is asked for, or read from standard input
    #[command(after_help = "Example:\n  agac assistant user add reviewer --role operator")]
    Add {
        name: String,
        /// What the user may do
        #[arg(long, default_value = "viewer", ignore_case = true)]
        role: Role,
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
    /// End a user's API tokens
    #[command(after_help = "Example:\n  agac assistant user revoke reviewer 1a2b3c4d")]
    Revoke {
        name: String,
        /// Only the token with this id [default: all]
        id: Option<String>,
    },
}

pub(super) fn run(command: Command, accounts: &Accounts) -> Result<ExitCode> {
    match command {
        Command::Add { name, role } => accounts.add(ACTOR, &name, role, &secret("Password")?)?,
        Command::Remove { name } => accounts.remove(ACTOR, &name)?,
        Command::List => {}
        Command::Token { name } => {
            let token = accounts.add_token(ACTOR, &name)?;
            tell(format_args!("This token acts as `{name}`. It cannot be shown again.\n"));
            return print(token + "\n");
        }
        Command::Tokens => return tokens(accounts),
        Command::Revoke { name, id } => {
            accounts.revoke_tokens(ACTOR, &name, id.as_deref())?;
            return tokens(accounts);
        }
    }
    let rows = accounts.all()?.into_iter().map(|(name, it)| vec![name, word(it.role)]);
    print(table(&["user", "role"], &rows.collect::<Vec<_>>()))
}

fn tokens(accounts: &Accounts) -> Result<ExitCode> {
    let rows = accounts.all()?.into_iter().flat_map(|(name, account)| {
        account.tokens.into_iter().map(move |it| vec![name.clone(), it.id, it.created_at])
    });
    print(table(&["user", "id", "created"], &rows.collect::<Vec<_>>()))
}
