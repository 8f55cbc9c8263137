//! `agac completions` prints a shell's completion script, which clap generates from the commands.

use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::print::print;

/// Print a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac completions bash > ~/.local/share/bash-completion/completions/agac
  agac completions fish > ~/.config/fish/completions/agac.fish")]
pub(super) struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

/// Prints the script for `agac`, the top command.
pub(super) fn run(args: CompletionsArgs, mut agac: Command) -> Result<ExitCode> {
    // The generator panics if a write fails, as on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut agac, "agac", &mut script);
    print(String::from_utf8(script)?)
}
