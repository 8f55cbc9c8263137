//! The command line: thin callers of the other stages.

mod assistant;
mod batch;
mod chat;
mod choice;
mod clean;
mod completions;
mod config_schema;
mod diff;
mod dispositions;
mod docs;
mod doctor;
mod expect;
mod init;
mod inspect;
mod interrupt;
mod lineage;
mod mcp;
mod plan;
mod preview;
mod records;
mod render;
mod results;
mod retry;
mod run;
mod sandbox;
mod schema;
mod skills;
mod status;
mod stepping;
mod temporal;
mod terms;
mod traces;
mod types;
mod udfs;
mod ui;
mod usage;
mod validate;
mod workflow;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::error::ContextKind;
use clap::{Parser, Subcommand};
use console::style;

use self::sandbox::Either;
use crate::error::UserError;
use crate::output::terminal::{self, EscapingWriter};
use crate::output::{describe, log};
use crate::text::printable;

/// Runs batch LLM pipelines written as YAML action graphs
#[derive(Parser)]
#[command(name = "agac", version, max_term_width = 100)]
#[command(after_help = "Example:\n  agac run -a my_workflow")]
struct Cli {
    /// Print no progress
    #[arg(short, long, global = true)]
    quiet: bool,
    /// How standard error is written
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    #[arg(env = "AGENT_ACTIONS_LOG_FORMAT", hide_env = true)]
    log_format: LogFormat,
    /// Look for workflows only in this folder
    #[arg(long, global = true, value_name = "DIR")]
    workflows_dir: Option<PathBuf>,
    /// Accepted for Agent Actions' scripts; errors always show their whole cause
    #[arg(short, long, hide = true)]
    verbose: bool,
    /// Accepted for Agent Actions' scripts, as --verbose is
    #[arg(long, hide = true)]
    debug: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    #[value(alias = "human")]
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Example(init::Examples),
    Plan(plan::Args),
    Run(run::Args),
    Retry(retry::Args),
    Batch(batch::Args),
    Worker(temporal::Args),
    #[command(flatten)]
    Stepping(stepping::Command),
    Validate(validate::Args),
    Sandbox(sandbox::Args),
    Inspect(inspect::Args),
    Schema(schema::Args),
    ConfigSchema(config_schema::Args),
    Types(types::Types),
    Transpile(types::Transpile),
    #[command(visible_alias = "compile")]
    Render(render::Args),
    ListUdfs(udfs::List),
    ValidateUdfs(udfs::Validate),
    Status(Either<status::Args>),
    Preview(Either<preview::Args>),
    Lineage(Either<lineage::Args>),
    Records(Either<records::Args>),
    Traces(Either<traces::Args>),
    Usage(Either<usage::Args>),
    Dispositions(Either<dispositions::Args>),
    Expect(Either<expect::Args>),
    Diff(Either<diff::Args>),
    Ui(ui::Args),
    Docs(docs::Args),
    Catalog(docs::Catalog),
    Chat(chat::Args),
    Assistant(assistant::Args),
    Mcp(mcp::Args),
    Clean(Either<clean::Args>),
    Doctor(doctor::Args),
    Skills(skills::Args),
    Completions(completions::Args),
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    crate::runner::raise_open_file_limit();
    crate::scratch::remove_abandoned();
    let result = parse().and_then(dispatch);
    workflow::close();
    result.unwrap_or_else(|error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        // The reader has seen enough, as in `agac records | head`.
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        complain(&describe(&error));
        ExitCode::FAILURE
    })
}

/// Agent Actions' commands that agac lacks, and what comes nearest.
const LACKING: [(&str, &str); 2] = [
    ("export", "`agac records` prints an action's records"),
    ("knowledge", "give reference text to an action as seed data"),
];

fn parse() -> Result<Cli> {
    Cli::try_parse().or_else(|error| {
        let unknown = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
        match LACKING.iter().find(|(name, _)| unknown.as_deref() == Some(name)) {
            Some((name, hint)) => {
                bail!(
                    UserError::not_found(format!("`agac {name}` is not available in this version"))
                        .with_hint(*hint)
                )
            }
            None => {
                let given = |word: &str| std::env::args_os().any(|arg| arg == word);
                let steps = std::env::args_os().nth(1).is_some_and(|command| {
                    stepping::Command::has_subcommand(&command.to_string_lossy())
                });
                if steps && given("--json") && error.use_stderr() {
                    stepping::print_error("usage", error.to_string().trim());
                }
                if error.use_stderr() {
                    results::record_usage_error(error.to_string().trim());
                }
                error.exit()
            }
        }
    })
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    if cli.log_format == LogFormat::Json {
        log::use_json();
    }
    cli.workflows_dir.into_iter().for_each(workflow::use_shelf);
    match cli.command {
        Command::Init(args) => init::init(args),
        Command::Example(args) => init::example(args),
        Command::Plan(args) => plan::run(args),
        Command::Run(args) => run::run(args, cli.quiet),
        Command::Retry(args) => retry::run(args, cli.quiet),
        Command::Validate(args) => validate::run(args),
        Command::Sandbox(args) => sandbox::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Schema(args) => schema::run(args),
        Command::ConfigSchema(args) => config_schema::run(args),
        Command::Types(args) => types::types(args),
        Command::Transpile(args) => types::transpile(args),
        Command::Stepping(command) => stepping::run(command, cli.quiet),
        Command::Render(args) => render::run(args),
        Command::ListUdfs(args) => udfs::list(args),
        Command::ValidateUdfs(args) => udfs::validate(args),
        Command::Preview(args) => preview::run(args.chosen()),
        Command::Lineage(args) => lineage::run(args.chosen()),
        Command::Ui(args) => ui::run(args),
        Command::Docs(args) => docs::run(args),
        Command::Catalog(args) => docs::catalog(args),
        Command::Chat(args) => chat::run(args, cli.quiet),
        Command::Assistant(args) => assistant::run(args),
        Command::Mcp(args) => mcp::run(args),
        Command::Clean(args) => clean::run(args.chosen()),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Skills(args) => skills::run(args),
        Command::Status(args) => status::run(args.chosen()),
        Command::Records(args) => records::run(args.chosen()),
        Command::Traces(args) => traces::run(args.chosen()),
        Command::Worker(args) => temporal::work(args, cli.quiet),
        Command::Batch(args) => batch::run(args),
        Command::Usage(args) => usage::run(args.chosen()),
        Command::Dispositions(args) => dispositions::run(args.chosen()),
        Command::Expect(args) => expect::run(args.chosen()),
        Command::Diff(args) => diff::run(args.chosen()),
    }
}

/// The error with its causes, and the remedy if it comes from a damaged store.
fn user_error(error: &anyhow::Error) -> UserError {
    let user_error = UserError::from_chain(error);
    match crate::store::damage_hint(error) {
        Some(hint) => UserError::damaged(user_error.message).with_hint(hint),
        None => user_error,
    }
}

fn describe(error: &anyhow::Error) -> String {
    user_error(error).to_string()
}

fn complain(message: &str) {
    tell(format_args!("{} {}\n", style("error:").for_stderr().red().bold(), printable(message)));
}

/// Writes to standard error. Unlike `eprint!`, it survives a log that has been closed.
fn tell(text: impl std::fmt::Display) {
    if log::is_json() {
        return log::message(&text.to_string());
    }
    let _ = io::stderr().write_all(&terminal::escape(text.to_string().as_bytes()));
}

/// Standard output, buffered. The caller flushes it.
fn stdout() -> io::BufWriter<EscapingWriter<io::StdoutLock<'static>>> {
    io::BufWriter::new(EscapingWriter::new(io::stdout().lock()))
}

/// Prints a command's data. A reader that has gone changes nothing for the command.
fn print(text: impl std::fmt::Display) -> Result<ExitCode> {
    let mut out = stdout();
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if !terminal::is_stdout_closed(&error) => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Ends a check, whose outcome has been printed.
fn verdict(passed: bool, printed: Result<ExitCode>) -> Result<ExitCode> {
    if passed { printed } else { Ok(ExitCode::FAILURE) }
}

fn print_json(value: &impl serde::Serialize) -> Result<ExitCode> {
    print(format_args!("{}\n", serde_json::to_string_pretty(value)?))
}
