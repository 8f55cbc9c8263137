//! `agac assistant config` shows and changes the assistant's settings: whether chat is on, and
//! which tools, skills and web searches a model may use. The bash policy's commands are in `bash`.

use std::process::ExitCode;

use agac_agent::user_settings::{AssistantConfig, TOOL_NAMES, UserSettings};
use agac_llm::{UserLocation, WebSearch};
use anyhow::Result;
use clap::builder::PossibleValuesParser;

use super::audit::AUDIT_ACTOR;
use super::bash;
use crate::cli::print::{print_json, print_stderr};

#[derive(clap::Subcommand)]
pub(super) enum AssistantConfigCommand {
    /// Print the settings as JSON
    #[command(after_help = "Example:\n  agac assistant config show")]
    Show,
    #[command(flatten)]
    Change(ConfigChangeCommand),
    #[command(flatten)]
    Bash(bash::BashPolicyCommand),
}

#[derive(clap::Subcommand)]
pub(super) enum ConfigChangeCommand {
    /// Switch chat on
    #[command(after_help = "Example:\n  agac assistant config enable")]
    Enable,
    /// Switch chat off
    #[command(after_help = "Example:\n  agac assistant config disable")]
    Disable,
    /// Switch a tool on or off, for chat and for agent actions
    #[command(after_help = "Example:\n  agac assistant config tool bash off")]
    Tool {
        #[arg(value_parser = PossibleValuesParser::new(TOOL_NAMES))]
        name: String,
        switch: OnOff,
    },
    /// Choose the skills that the assistant may load
    #[command(after_help = "Example:\n  agac assistant config skills agac triage")]
    Skills {
        /// The skills, which replace those chosen before
        #[arg(required_unless_present = "none")]
        ids: Vec<String>,
        /// Choose none
        #[arg(long, conflicts_with = "ids")]
        none: bool,
    },
    /// Choose the files and folders that safe mode lets `patch` change without asking
    #[command(after_help = "Example:\n  agac assistant config write-paths assistant/memory notes")]
    WritePaths {
        /// The paths, from a project's root, which replace those chosen before
        #[arg(required_unless_present = "none")]
        paths: Vec<String>,
        /// Choose none
        #[arg(long, conflicts_with = "paths")]
        none: bool,
    },
    /// Choose the soul (system prompt) that is used unless a message names another
    #[command(after_help = "Example:\n  agac assistant config soul default")]
    Soul {
        id: String,
    },
    Search(WebSearchArgs),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum OnOff {
    On,
    Off,
}

/// Switch the provider's web search on or off; the options replace those given before
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac assistant config search on --allowed-domain docs.rs")]
pub(super) struct WebSearchArgs {
    switch: OnOff,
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

pub(super) fn run(command: AssistantConfigCommand, settings: &UserSettings) -> Result<ExitCode> {
    let prints_config = matches!(command, AssistantConfigCommand::Show);
    match command {
        AssistantConfigCommand::Show => {}
        AssistantConfigCommand::Bash(command) => return bash::run(command, settings),
        AssistantConfigCommand::Change(change) => {
            let enables_chat = matches!(change, ConfigChangeCommand::Enable);
            settings.update_config(AUDIT_ACTOR, |config| {
                change.apply(config);
                Ok(())
            })?;
            print_stderr("Saved.\n");
            if enables_chat && settings.config()?.default_model_id.is_none() {
                print_stderr(
                    "Chat also needs a default model; see `agac assistant model add --help`.\n",
                );
            }
        }
    }
    let config = settings.config()?;
    if config.is_enabled() && !config.enabled {
        print_stderr("Chat is on all the same, because of AGAC_AGENT_ENABLED.\n");
    }
    if prints_config { print_json(&config) } else { Ok(ExitCode::SUCCESS) }
}

impl ConfigChangeCommand {
    fn apply(self, config: &mut AssistantConfig) {
        match self {
            Self::Enable => config.enabled = true,
            Self::Disable => config.enabled = false,
            Self::Tool { name, switch } => {
                config.tool_policy.tools.insert(name, switch == OnOff::On);
            }
            Self::Skills { mut ids, none: _ } => {
                ids.sort();
                ids.dedup();
                config.enabled_skills = ids;
            }
            Self::WritePaths { paths, none: _ } => config.tool_policy.write_paths = paths,
            Self::Soul { id } => config.selected_soul_id = Some(id),
            Self::Search(search) => config.web_search = search.into_settings(),
        }
    }
}

impl WebSearchArgs {
    fn into_settings(self) -> WebSearch {
        let Self { city, region, country, timezone, .. } = self;
        let location = UserLocation { city, region, country, timezone };
        WebSearch {
            enabled: self.switch == OnOff::On,
            max_uses: self.max_uses,
            allowed_domains: self.allowed_domain,
            blocked_domains: self.blocked_domain,
            user_location: (location != UserLocation::default()).then_some(location),
        }
    }
}
