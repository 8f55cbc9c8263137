//! The commands for stepped runs, which advance one level at a time. A level is a group of actions
//! that depend only on earlier levels. With `--json`, each command prints its errors as JSON too,
//! with a code for scripts.

mod args;
mod next;
mod runs;
mod workflows;

use std::process::ExitCode;

use agac_engine::stepping::coded_error_json;
use anyhow::Result;

use super::print::print_json;
use super::session::Session;

#[derive(clap::Subcommand)]
pub(super) enum SteppingCommand {
    Ls(WithJsonFlag<workflows::LsArgs>),
    Show(WithJsonFlag<workflows::ShowArgs>),
    Start(WithJsonFlag<runs::StartArgs>),
    Next(WithJsonFlag<next::NextArgs>),
    Ps(WithJsonFlag<runs::PsArgs>),
    State(WithJsonFlag<runs::StateArgs>),
    Use(WithJsonFlag<runs::UseArgs>),
    Cancel(WithJsonFlag<runs::CancelArgs>),
}

// Adds `--json` to a command. A doc comment here would replace that command's help.
#[derive(clap::Args)]
pub(super) struct WithJsonFlag<A: clap::Args> {
    #[command(flatten)]
    args: A,
    /// Print JSON, also for an error
    #[arg(long)]
    json: bool,
}

impl<A: clap::Args> WithJsonFlag<A> {
    /// Calls `command` with the arguments, the session, and whether `--json` was given.
    fn run(
        self,
        session: &Session,
        command: fn(A, &Session, bool) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let result = command(self.args, session, self.json);
        if let Err(error) = &result
            && self.json
        {
            print_json_error(error);
        }
        result
    }
}

pub(super) fn print_json_error(error: &anyhow::Error) {
    // If this cannot be printed, the error still goes to standard error.
    let _ = print_json(&coded_error_json(error));
}

pub(super) fn run(command: SteppingCommand, session: &Session) -> Result<ExitCode> {
    match command {
        SteppingCommand::Ls(command) => command.run(session, workflows::ls),
        SteppingCommand::Show(command) => command.run(session, workflows::show),
        SteppingCommand::Start(command) => command.run(session, runs::start),
        SteppingCommand::Next(command) => command.run(session, next::next),
        SteppingCommand::Ps(command) => command.run(session, runs::ps),
        SteppingCommand::State(command) => command.run(session, runs::state),
        SteppingCommand::Use(command) => command.run(session, runs::activate),
        SteppingCommand::Cancel(command) => command.run(session, runs::cancel),
    }
}
