//! `agac skills`

use crate::cli::session::Session;
use std::process::ExitCode;

use anyhow::Result;

use super::print::print;
use super::print::print_stderr;
use crate::bundle::skill;
use agac_agent::manual;
use agac_engine::output::format;

/// Install notes that teach a coding assistant to write workflows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac skills install --claude")]
pub(super) struct SkillsArgs {
    #[command(subcommand)]
    command: SkillsCommand,
}

#[derive(clap::Subcommand)]
enum SkillsCommand {
    /// List the skills that agac carries
    #[command(after_help = "Example:\n  agac skills list")]
    List,
    /// Copy them into the project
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
    let (root, bundle) = (session.api()?.project()?.root, skill::bundle());
    let homes = [claude.then_some(".claude"), codex.then_some(".agents")].into_iter().flatten();
    let folders: Vec<_> = homes.map(|it| root.join(it).join("skills").join(manual::NAME)).collect();
    if !force {
        folders.iter().try_for_each(|folder| bundle.check_no_conflicts(folder))?;
    }
    for folder in &folders {
        bundle.write(folder)?;
        print_stderr(format_args!("Installed {}\n", format::display_path(folder)));
    }
    Ok(ExitCode::SUCCESS)
}
