//! `agac assistant node`

use std::process::ExitCode;

use anyhow::Result;

use super::{AUDIT_ACTOR, read_secret};
use crate::cli::print::print;
use crate::cli::print::print_json;
use agac_agent::user_settings::{RemoteNode, UserSettings};
use agac_engine::output::format::table;

#[derive(clap::Subcommand)]
pub(super) enum NodeCommand {
    /// Add a node, or replace one; its token is asked for, or read from standard input
    #[command(after_help = "Example:\n  agac assistant node add lab https://lab.example.com")]
    Add {
        name: String,
        /// Where its `agac ui` is served; HTTPS, unless that is on this machine
        url: String,
        /// How long a task may take
        #[arg(long, value_name = "SECONDS", default_value_t = RemoteNode::default().timeout)]
        timeout: u64,
    },
    /// Remove a node, and forget its token
    #[command(after_help = "Example:\n  agac assistant node remove lab")]
    Remove { name: String },
    /// List the nodes
    #[command(after_help = "Example:\n  agac assistant node list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn run(command: NodeCommand, home: &UserSettings) -> Result<ExitCode> {
    match command {
        NodeCommand::Add { name, url, timeout } => {
            home.save_node(
                AUDIT_ACTOR,
                RemoteNode { name, url, token: read_secret("Token")?, timeout },
            )?;
        }
        NodeCommand::Remove { name } => home.remove_node(AUDIT_ACTOR, &name)?,
        NodeCommand::List { json: false } => {}
        NodeCommand::List { json: true } => {
            return print_json(
                &home.nodes()?.iter().map(RemoteNode::to_redacted_json).collect::<Vec<_>>(),
            );
        }
    }
    let rows = home.nodes()?.into_iter().map(|it| vec![it.name, it.url, it.timeout.to_string()]);
    print(table(&["node", "url", "timeout"], &rows.collect::<Vec<_>>()))
}
