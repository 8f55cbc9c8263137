//! `agac skills` copies agac's guide and manual into a project as a skill: a folder of notes that a
//! coding assistant such as Claude Code or Codex reads.

use std::process::ExitCode;

use agac_agent::manual;
use agac_engine::output::format;
use anyhow::Result;

use super::print::{print, print_stderr};
use super::session::Session;
use crate::bundle::skill;

/// Install notes that teach a coding assistant to write workflows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac skills install --claude")]
pub(super) struct SkillsArgs {
    #[command(subcommand)]
    command: SkillsCommand,
}

#[derive(clap::Subcommand)]
enum SkillsCommand {
    /// List the built-in skills
    #[command(after_help = "Example:\n  agac skills list")]
    List,
    /// Copy the skills into the project
    #[command(after_help = "Example:\n  agac skills install --claude --codex")]
    #[command(group = clap::ArgGroup::new("assistant").required(true).multiple(true))]
    Install {
        /// For Claude Code, in .claude/skills/
        #[arg(long, group = "assistant")]
        claude: bool,
        /// For Codex, in .agents/skills/
        #[arg(long, group = "assistant")]
        codex: bool,
        /// Replace files that differ
        #[arg(short, long)]
        force: bool,
    },
}

pub(super) fn run(args: SkillsArgs, session: &Session) -> Result<ExitCode> {
    let SkillsCommand::Install { claude, codex, force } = args.command else {
        return print(format_args!("{}: {}\n", manual::NAME, manual::description()));
    };
    let root = session.api()?.project()?.root;
    let bundle = skill::bundle();
    let skill_folder =
        |assistant_dir: &str| root.join(assistant_dir).join("skills").join(manual::NAME);
    let mut folders = Vec::new();
    if claude {
        folders.push(skill_folder(".claude"));
    }
    if codex {
        folders.push(skill_folder(".agents"));
    }
    if !force {
        for folder in &folders {
            bundle.check_no_conflicts(folder)?;
        }
    }
    for folder in &folders {
        bundle.write(folder)?;
        print_stderr(format_args!("Installed {}\n", format::display_path(folder)));
    }
    Ok(ExitCode::SUCCESS)
}
