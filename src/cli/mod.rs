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
mod flag_values;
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

use self::sandbox::WithSandboxFlag;
use crate::terminal::log;
use crate::terminal::streams::{self, EscapingWriter};
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::output::describe;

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
    command: CliCommand,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    #[value(alias = "human")]
    Text,
    Json,
}

#[derive(Subcommand)]
enum CliCommand {
    Init(init::InitArgs),
    Example(init::ExampleArgs),
    Plan(plan::PlanArgs),
    Run(run::RunArgs),
    Retry(retry::RetryArgs),
    Batch(batch::BatchArgs),
    Worker(temporal::WorkerArgs),
    #[command(flatten)]
    Stepping(stepping::SteppingCommand),
    Validate(validate::ValidateArgs),
    Sandbox(sandbox::SandboxArgs),
    Inspect(inspect::InspectArgs),
    Schema(schema::SchemaArgs),
    ConfigSchema(config_schema::ConfigSchemaArgs),
    Types(types::TypesArgs),
    Transpile(types::TranspileArgs),
    #[command(visible_alias = "compile")]
    Render(render::RenderArgs),
    ListUdfs(udfs::ListUdfsArgs),
    ValidateUdfs(udfs::ValidateUdfsArgs),
    Status(WithSandboxFlag<status::StatusArgs>),
    Preview(WithSandboxFlag<preview::PreviewArgs>),
    Lineage(WithSandboxFlag<lineage::LineageArgs>),
    Records(WithSandboxFlag<records::RecordsArgs>),
    Traces(WithSandboxFlag<traces::TracesArgs>),
    Usage(WithSandboxFlag<usage::UsageArgs>),
    Dispositions(WithSandboxFlag<dispositions::DispositionsArgs>),
    Expect(WithSandboxFlag<expect::ExpectArgs>),
    Diff(WithSandboxFlag<diff::DiffArgs>),
    Ui(ui::UiArgs),
    Docs(docs::DocsArgs),
    Catalog(docs::CatalogArgs),
    Chat(chat::ChatArgs),
    Assistant(assistant::AssistantArgs),
    Mcp(mcp::McpArgs),
    Clean(WithSandboxFlag<clean::CleanArgs>),
    Doctor(doctor::DoctorArgs),
    Skills(skills::SkillsArgs),
    Completions(completions::CompletionsArgs),
}

/// Runs the command named by the process's arguments.
pub(crate) fn main() -> ExitCode {
    agac_engine::runner::raise_open_file_limit();
    agac_base::scratch::remove_abandoned_dirs();
    let result = parse_args().and_then(dispatch);
    workflow::close();
    result.unwrap_or_else(|error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        // The reader has seen enough, as in `agac records | head`.
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        print_error(&describe(&error));
        ExitCode::FAILURE
    })
}

/// Agent Actions' commands that agac lacks, and what comes nearest.
const UNSUPPORTED_COMMANDS: [(&str, &str); 2] = [
    ("export", "`agac records` prints an action's records"),
    ("knowledge", "give reference text to an action as seed data"),
];

fn parse_args() -> Result<Cli> {
    Cli::try_parse().or_else(|error| {
        let unknown = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
        match UNSUPPORTED_COMMANDS.iter().find(|(name, _)| unknown.as_deref() == Some(name)) {
            Some((name, hint)) => {
                bail!(
                    UserError::not_found(format!("`agac {name}` is not available in this version"))
                        .with_hint(*hint)
                )
            }
            None => {
                let given = |word: &str| std::env::args_os().any(|arg| arg == word);
                let steps = std::env::args_os().nth(1).is_some_and(|command| {
                    stepping::SteppingCommand::has_subcommand(&command.to_string_lossy())
                });
                if steps && given("--json") && error.use_stderr() {
                    stepping::print_json_error("usage", error.to_string().trim());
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
    cli.workflows_dir.into_iter().for_each(workflow::set_workflows_dir);
    match cli.command {
        CliCommand::Init(args) => init::run_init(args),
        CliCommand::Example(args) => init::run_example(args),
        CliCommand::Plan(args) => plan::run(args),
        CliCommand::Run(args) => run::run(args, cli.quiet),
        CliCommand::Retry(args) => retry::run(args, cli.quiet),
        CliCommand::Validate(args) => validate::run(args),
        CliCommand::Sandbox(args) => sandbox::run(args),
        CliCommand::Inspect(args) => inspect::run(args),
        CliCommand::Schema(args) => schema::run(args),
        CliCommand::ConfigSchema(args) => config_schema::run(args),
        CliCommand::Types(args) => types::print_types(args),
        CliCommand::Transpile(args) => types::print_transpiled(args),
        CliCommand::Stepping(command) => stepping::run(command, cli.quiet),
        CliCommand::Render(args) => render::run(args),
        CliCommand::ListUdfs(args) => udfs::list(args),
        CliCommand::ValidateUdfs(args) => udfs::validate(args),
        CliCommand::Preview(args) => preview::run(args.apply_sandbox_flag()),
        CliCommand::Lineage(args) => lineage::run(args.apply_sandbox_flag()),
        CliCommand::Ui(args) => ui::run(args),
        CliCommand::Docs(args) => docs::run(args),
        CliCommand::Catalog(args) => docs::print_catalog(args),
        CliCommand::Chat(args) => chat::run(args, cli.quiet),
        CliCommand::Assistant(args) => assistant::run(args),
        CliCommand::Mcp(args) => mcp::run(args),
        CliCommand::Clean(args) => clean::run(args.apply_sandbox_flag()),
        CliCommand::Doctor(args) => doctor::run(args),
        CliCommand::Completions(args) => completions::run(args),
        CliCommand::Skills(args) => skills::run(args),
        CliCommand::Status(args) => status::run(args.apply_sandbox_flag()),
        CliCommand::Records(args) => records::run(args.apply_sandbox_flag()),
        CliCommand::Traces(args) => traces::run(args.apply_sandbox_flag()),
        CliCommand::Worker(args) => temporal::run_worker(args, cli.quiet),
        CliCommand::Batch(args) => batch::run(args),
        CliCommand::Usage(args) => usage::run(args.apply_sandbox_flag()),
        CliCommand::Dispositions(args) => dispositions::run(args.apply_sandbox_flag()),
        CliCommand::Expect(args) => expect::run(args.apply_sandbox_flag()),
        CliCommand::Diff(args) => diff::run(args.apply_sandbox_flag()),
    }
}

/// The error with its causes, and the remedy if it comes from a damaged store.
fn user_error(error: &anyhow::Error) -> UserError {
    let user_error = UserError::from_chain(error);
    match agac_store::sqlite::damage_hint(error) {
        Some(hint) => UserError::damaged(user_error.message).with_hint(hint),
        None => user_error,
    }
}

fn describe(error: &anyhow::Error) -> String {
    user_error(error).to_string()
}

fn print_error(message: &str) {
    print_stderr(format_args!(
        "{} {}\n",
        style("error:").for_stderr().red().bold(),
        escape_controls(message)
    ));
}

/// Writes to standard error. Unlike `eprint!`, it survives a log that has been closed.
fn print_stderr(text: impl std::fmt::Display) {
    if log::is_json() {
        return log::write_message(&text.to_string());
    }
    let _ = io::stderr().write_all(&streams::escape_controls(text.to_string().as_bytes()));
}

/// Standard output, buffered. The caller flushes it.
fn buffered_stdout() -> io::BufWriter<EscapingWriter<io::StdoutLock<'static>>> {
    io::BufWriter::new(EscapingWriter::new(io::stdout().lock()))
}

/// Prints a command's data. A reader that has gone changes nothing for the command.
fn print(text: impl std::fmt::Display) -> Result<ExitCode> {
    let mut out = buffered_stdout();
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if !streams::is_stdout_closed(&error) => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Ends a check, whose outcome has been printed.
fn check_exit_code(passed: bool, printed: Result<ExitCode>) -> Result<ExitCode> {
    if passed { printed } else { Ok(ExitCode::FAILURE) }
}

fn print_json(value: &impl serde::Serialize) -> Result<ExitCode> {
    print(format_args!("{}\n", serde_json::to_string_pretty(value)?))
}
