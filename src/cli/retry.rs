//! `agac retry`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use uuid::Uuid;

use super::run::{ConcurrencyArgs, run_with_progress};
use super::workflow::{self, StoredResults, WorkflowArg};
use super::{print, print_stderr, results};
use agac_base::error::UserError;
use agac_engine::output::format::{pluralize, table};
use agac_engine::runner::{AbandonMode, RetrySelection, RunOptions, RunStatus, WorkflowRunner};
use agac_workflow::compile::CompileOptions;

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
    /// Retry again and again, for as long as each pass mends some record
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
    #[arg(long, value_name = "ACTION:GUID", value_parser = parse_action_and_guid, requires = "reason")]
    #[arg(conflicts_with_all = ["from", "record", "dry_run", "all"])]
    filter: Vec<(String, Uuid)>,
    /// Give up the open batches uncollected, and send their requests again
    #[arg(long, conflicts_with_all = ["filter", "dry_run", "from", "record"])]
    abandon_in_flight: bool,
    /// Why the records are filtered
    #[arg(long, value_name = "TEXT", requires = "filter")]
    reason: Option<String>,
    #[command(flatten)]
    sandbox: super::sandbox::SandboxRunArgs,
    #[command(flatten)]
    pace: ConcurrencyArgs,
    #[command(flatten)]
    terms: super::terms::RunOptionsArgs,
    #[command(flatten)]
    temporal: super::temporal::TemporalArgs,
}

fn parse_action_and_guid(text: &str) -> Result<(String, Uuid), String> {
    let (action, guid) = text.rsplit_once(':').ok_or("write it as ACTION:GUID")?;
    Ok((action.to_owned(), guid.parse().map_err(|_| format!("`{guid}` is not a source_guid"))?))
}

pub(super) fn run(args: RetryArgs, quiet: bool) -> Result<ExitCode> {
    args.sandbox.enable_if_requested();
    let name = &args.workflow.name;
    let selection = RetrySelection { from_action: args.from.clone(), record: args.record };
    if args.dry_run {
        return print_failed_records(name, &selection);
    }
    let names = std::slice::from_ref(name);
    Ok(results::run_and_record(&workflow::find_project()?, names, || {
        retry_failed(&args, &selection, quiet)
    }))
}

fn print_failed_records(name: &str, selection: &RetrySelection) -> Result<ExitCode> {
    let stored = StoredResults::open_as_last_run(name)?;
    let failed = selection.find_failed(&stored.store, &stored.graph)?;
    print_stderr(format_args!(
        "A retry would redo {}.\n",
        pluralize(failed.len() as u64, "failed record")
    ));
    let rows =
        failed.into_iter().map(|f| vec![f.key.node.name.clone(), f.guid.to_string(), f.reason]);
    let rows: Vec<_> = rows.collect();
    print(if rows.is_empty() {
        String::new()
    } else {
        table(&["action", "record", "reason"], &rows)
    })
}

fn retry_failed(args: &RetryArgs, selection: &RetrySelection, quiet: bool) -> Result<RunStatus> {
    let name = &args.workflow.name;
    // This refuses a workflow that has never run.
    StoredResults::open_as_last_run(name)?;
    let options = CompileOptions {
        check_keys: args.filter.is_empty() && !args.temporal.is_enabled(),
        user_code: args.user_code.clone(),
        is_distributed: args.temporal.is_enabled(),
        ..CompileOptions::default()
    };
    let plan = args.sandbox.compile_plan((name, name), &options, true)?;
    let workers = args.temporal.remote_worker_options(std::slice::from_ref(&plan))?;
    let terms = RunOptions {
        remote_workers: workers,
        ..args.terms.to_run_options(std::slice::from_ref(&plan))?
    };
    run_with_progress(&plan, &terms, quiet, |runner| {
        if let Some(reason) = &args.reason {
            return mark_filtered(runner, name, &args.filter, reason).map(|()| None);
        }
        let failed = runner.failed_tasks(selection)?;
        if args.abandon_in_flight {
            runner.abandon_batches(AbandonMode::Always)?;
        }
        let resumes =
            args.abandon_in_flight || terms.batch_wait.is_some() && selection.record.is_none();
        let parked = if resumes { runner.parked_rows()? } else { Default::default() };
        if failed.is_empty() && parked.is_empty() {
            if let Some(guid) = selection.record {
                bail!(
                    UserError::invalid(format!("record {guid} has not failed"))
                        .with_hint(list_hint(name))
                );
            }
            print_stderr("There is no failed record to retry.\n");
            return Ok(
                Some(runner.current_result()?).filter(|stands| stands.status != RunStatus::Done)
            );
        }
        let passes = if args.all { args.max_passes } else { 1 };
        runner.retry(failed, &parked, selection, passes, args.pace.settings()).map(Some)
    })
}

fn mark_filtered(
    runner: &WorkflowRunner,
    name: &str,
    named: &[(String, Uuid)],
    reason: &str,
) -> Result<()> {
    let mut failed = runner.failed_tasks(&RetrySelection::default())?;
    failed.retain(|f| {
        named.iter().any(|(action, guid)| *action == f.key.node.name && *guid == f.guid)
    });
    for (action, guid) in named {
        if !failed.iter().any(|f| *action == f.key.node.name && *guid == f.guid) {
            bail!(
                UserError::invalid(format!("record {guid} has not failed at `{action}`"))
                    .with_hint(list_hint(name))
            );
        }
    }
    runner.dismiss(&failed, reason)?;
    print_stderr(format_args!(
        "Marked {} as filtered.\n",
        pluralize(failed.len() as u64, "record")
    ));
    Ok(())
}

fn list_hint(workflow: &str) -> String {
    format!("`agac retry -a {workflow} --dry-run` lists the failed records")
}
