//! `agac assistant config`

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use super::{ACTOR, bash};
use crate::cli::{print_json, tell};
use crate::home::{Config, Home, TOOLS};
use crate::vendors::{UserLocation, WebSearch};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the settings as JSON
    #[command(after_help = "Example:\n  agac assistant config show")]
    Show,
    #[command(flatten)]
    Change(Change),
    #[command(flatten)]
    Bash(bash::Command),
}

#[derive(clap::Subcommand)]
pub(super) enum Change {
    /// Switch chat on
    #[command(after_help = "Example:\n  agac assistant config enable")]
    Enable,
    /// Switch chat off
    #[command(after_help = "Example:\n  agac assistant config disable")]
    Disable,
    /// Switch a tool on or off, for chat and for agent actions
    #[command(after_help = "Example:\n  agac assistant config tool bash off")]
    Tool {
        #[arg(value_parser = PossibleValuesParser::new(TOOLS))]
        name: String,
        switch: Switch,
    },
    /// Choose the skills that the assistant may load
    #[command(after_help = "Example:\n  agac assistant config skills agac triage")]
    Skills {
        /// All of them, in place of those chosen before
        #[arg(required_unless_present = "none")]
        ids: Vec<String>,
        /// Choose none
        #[arg(long, conflicts_with = "ids")]
        none: bool,
    },
    /// Choose the files and folders that safe mode lets `patch` change without asking
    #[command(after_help = "Example:\n  agac assistant config write-paths assistant/memory notes")]
    WritePaths {
        /// All of them, from a project's root, in place of those chosen before
        #[arg(required_unless_present = "none")]
        paths: Vec<String>,
        /// Choose none
        #[arg(long, conflicts_with = "paths")]
        none: bool,
    },
    /// Choose the soul that a message has unless it names another
    #[command(after_help = "Example:\n  agac assistant config soul default")]
    Soul {
        id: String,
    },
    Search(Search),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Switch {
    On,
    Off,
}

/// Switch the provider's web search on or off; the options replace those given before
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac assistant config search on --allowed-domain docs.rs")]
pub(super) struct Search {
    switch: Switch,
    /// Most searches in one call of the model
    #[arg(long, value_name = "N")]
    max_uses: Option<u32>,
    /// Search only here (repeatable)
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',')]
    allowed_domain: Vec<String>,
    /// Never search here (repeatable)
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',')]
    blocked_domain: Vec<String>,
    /// The user's city
    #[arg(long)]
    city: Option<String>,
    /// The user's region
    #[arg(long)]
    region: Option<String>,
    /// The user's country, as two letters
    #[arg(long, value_name = "CODE")]
    country: Option<String>,
    /// The user's time zone, such as Europe/Paris
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

pub(super) fn run(command: Command, home: &Home) -> Result<ExitCode> {
    let is_shown = matches!(command, Command::Show);
    match command {
        Command::Show => {}
        Command::Bash(command) => return bash::run(command, home),
        Command::Change(change) => {
            let enables = matches!(change, Change::Enable);
            home.change_config(ACTOR, |config| {
                change.apply(config);
                Ok(())
            })?;
            tell("Saved.\n");
            if enables && home.config()?.default_model_id.is_none() {
                tell("Chat also needs a default model; see `agac assistant model add --help`.\n");
            }
        }
    }
    let config = home.config()?;
    if config.is_enabled() && !config.enabled {
        tell("Chat is on all the same, because of AGAC_AGENT_ENABLED.\n");
    }
    if is_shown { print_json(&config) } else { Ok(ExitCode::SUCCESS) }
}

impl Change {
    fn apply(self, config: &mut Config) {
        match self {
            Self::Enable => config.enabled = true,
            Self::Disable => config.enabled = false,
            Self::Tool { name, switch } => {
                config.tool_policy.tools.insert(name, switch == Switch::On);
            }
            Self::Skills { mut ids, none: _ } => {
                ids.sort();
                ids.dedup();
                config.enabled_skills = ids;
            }
            Self::WritePaths { paths, none: _ } => config.tool_policy.write_paths = paths,
            Self::Soul { id } => config.selected_soul_id = Some(id),
            Self::Search(search) => config.web_search = search.settings(),
        }
    }
}

impl Search {
    fn settings(self) -> WebSearch {
        let Self { city, region, country, timezone, .. } = self;
        let location = UserLocation { city, region, country, timezone };
        WebSearch {
            enabled: self.switch == Switch::On,
            max_uses: self.max_uses,
            allowed_domains: self.allowed_domain,
            blocked_domains: self.blocked_domain,
            user_location: Some(location).filter(|it| *it != UserLocation::default()),
        }
    }
}
