//! `agac assistant node` adds, lists and removes nodes: other agac servers to which the assistant
//! may delegate a task.

use std::process::ExitCode;

use agac_agent::user_settings::{RemoteNode, UserSettings};
use agac_engine::output::format::table;
use anyhow::Result;

use super::audit::AUDIT_ACTOR;
use super::secret::read_secret;
use crate::cli::print::{print, print_json};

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

pub(super) fn run(command: NodeCommand, settings: &UserSettings) -> Result<ExitCode> {
    match command {
        NodeCommand::Add { name, url, timeout } => {
            let token = read_secret("Token")?;
            settings.save_node(AUDIT_ACTOR, RemoteNode { name, url, token, timeout })?;
        }
        NodeCommand::Remove { name } => settings.remove_node(AUDIT_ACTOR, &name)?,
        NodeCommand::List { json: false } => {}
        NodeCommand::List { json: true } => {
            let nodes: Vec<_> =
                settings.nodes()?.iter().map(RemoteNode::to_redacted_json).collect();
            return print_json(&nodes);
        }
    }
    let rows = settings
        .nodes()?
        .into_iter()
        .map(|node| vec![node.name, node.url, node.timeout.to_string()]);
    print(table(&["node", "url", "timeout"], &rows.collect::<Vec<_>>()))
}
