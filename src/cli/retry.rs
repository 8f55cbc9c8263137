//! `agac retry` redoes the failed records, lists them, or marks some as filtered.

use std::path::PathBuf;
use std::process::ExitCode;

use agac_engine::api::ProjectApi;
use agac_engine::api::runs::{PlanRequest, RetryRequest};
use agac_engine::output::format::{pluralize, table};
use agac_engine::runner::{RetrySelection, RunStatus};
use anyhow::Result;
use uuid::Uuid;

use super::args::WorkflowArg;
use super::foreground::{run_and_record, run_with_progress};
use super::print::{print, print_stderr};
use super::run_args::{ConcurrencyArgs, RunOptionsArgs, SandboxRunArgs};
use super::session::Session;
use super::temporal::TemporalArgs;

/// Redo the failed records, and carry them through the actions below
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac retry -a my_workflow --dry-run")]
pub(super) struct RetryArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only failures at this action and below it
    #[arg(long, value_name = "ACTION")]
    from: Option<String>,
    /// Only the record with this source_guid
    #[arg(long, value_name = "GUID")]
    record: Option<Uuid>,
    /// Retry again and again, for as long as each pass fixes some record
    #[arg(long)]
    all: bool,
    /// The most passes that --all makes
    #[arg(long, value_name = "N", default_value_t = 10, requires = "all")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_passes: u32,
    /// Look for Python functions in this folder, in place of the project's
    #[arg(short, long, value_name = "DIR")]
    user_code: Option<PathBuf>,
    /// List what would be redone, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Mark a failed record as filtered for good, and run nothing (repeatable)
    #[arg(long, value_name = "ACTION:GUID", value_parser = parse_action_and_guid)]
    #[arg(requires = "reason", conflicts_with_all = ["from", "record", "dry_run", "all"])]
    filter: Vec<(String, Uuid)>,
    /// Give up the open batches uncollected, and send their requests again
    #[arg(long, conflicts_with_all = ["filter", "dry_run", "from", "record"])]
    abandon_in_flight: bool,
    /// Why the records are filtered
    #[arg(long, value_name = "TEXT", requires = "filter")]
    reason: Option<String>,
    #[command(flatten)]
    pub(super) sandbox: SandboxRunArgs,
    #[command(flatten)]
    concurrency: ConcurrencyArgs,
    #[command(flatten)]
    options: RunOptionsArgs,
    #[command(flatten)]
    temporal: TemporalArgs,
}

fn parse_action_and_guid(text: &str) -> Result<(String, Uuid), String> {
    let (action, guid) = text.rsplit_once(':').ok_or("write it as ACTION:GUID")?;
    Ok((action.to_owned(), guid.parse().map_err(|_| format!("`{guid}` is not a source_guid"))?))
}

pub(super) fn run(args: RetryArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let name = &args.workflow.name;
    let selection = RetrySelection { from_action: args.from.clone(), record: args.record };
    if args.dry_run {
        return print_failed_records(api, name, &selection);
    }
    let work = || retry_failed(&args, api, selection, session.is_quiet);
    Ok(run_and_record(api, &api.project()?, std::slice::from_ref(name), work))
}

fn print_failed_records(
    api: &ProjectApi,
    name: &str,
    selection: &RetrySelection,
) -> Result<ExitCode> {
    let results = api.results_of_last_run(name)?;
    let failed = selection.find_failed(&results.store, &results.graph)?;
    let count = pluralize(failed.len() as u64, "failed record");
    print_stderr(format_args!("A retry would redo {count}.\n"));
    if failed.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let rows: Vec<_> = failed
        .into_iter()
        .map(|task| vec![task.key.node.name.clone(), task.guid.to_string(), task.reason])
        .collect();
    print(table(&["action", "record", "reason"], &rows))
}

fn retry_failed(
    args: &RetryArgs,
    api: &ProjectApi,
    selection: RetrySelection,
    is_quiet: bool,
) -> Result<RunStatus> {
    let name = &args.workflow.name;
    // This refuses a workflow that has never run.
    api.results_of_last_run(name)?;
    let plan_request = PlanRequest {
        workflow: name.clone(),
        user_code: args.user_code.clone(),
        calls_models: args.filter.is_empty(),
        is_distributed: args.temporal.is_enabled(),
        scenario: args.sandbox.scenario.clone(),
        is_retry: true,
        ..PlanRequest::default()
    };
    let plan = api.compile_for_run(name, &plan_request)?;
    let plans = std::slice::from_ref(&plan);
    let remote_workers = args.temporal.remote_worker_options(plans)?;
    let mut options = args.options.to_run_options(api, plans)?;
    options.remote_workers = remote_workers;
    let request = RetryRequest {
        workflow: name.clone(),
        selection,
        max_passes: if args.all { args.max_passes } else { 1 },
        abandons_batches: args.abandon_in_flight,
        waits_for_batches: options.batch_wait.is_some(),
    };
    run_with_progress(api, &plan, &options, is_quiet, |runner| match &args.reason {
        Some(reason) => api.dismiss_failed(runner, name, &args.filter, reason).map(|()| None),
        None => api.retry(runner, &request, args.concurrency.settings()),
    })
}
