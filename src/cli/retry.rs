//! `agac retry`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use uuid::Uuid;

use super::run::{Pace, watch};
use super::workflow::{self, Agent, Stored};
use super::{print, results, tell};
use crate::compile::Options;
use crate::error::UserError;
use crate::output::format::{count, table};
use crate::runner::{Abandon, Ending, Runner, Selection, Terms};

/// Redo the failed records, and carry them through the actions below
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac retry -a my_workflow --dry-run")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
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
    #[arg(long, value_name = "ACTION:GUID", value_parser = action_and_guid, requires = "reason")]
    #[arg(conflicts_with_all = ["from", "record", "dry_run", "all"])]
    filter: Vec<(String, Uuid)>,
    /// Give up the open batches uncollected, and send their requests again
    #[arg(long, conflicts_with_all = ["filter", "dry_run", "from", "record"])]
    abandon_in_flight: bool,
    /// Why the records are filtered
    #[arg(long, value_name = "TEXT", requires = "filter")]
    reason: Option<String>,
    #[command(flatten)]
    sandbox: super::sandbox::Flags,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    terms: super::terms::Args,
    #[command(flatten)]
    temporal: super::temporal::Flags,
}

fn action_and_guid(text: &str) -> Result<(String, Uuid), String> {
    let (action, guid) = text.rsplit_once(':').ok_or("write it as ACTION:GUID")?;
    Ok((action.to_owned(), guid.parse().map_err(|_| format!("`{guid}` is not a source_guid"))?))
}

pub(super) fn run(args: Args, quiet: bool) -> Result<ExitCode> {
    args.sandbox.choose();
    let name = &args.workflow.name;
    let selection = Selection { from: args.from.clone(), record: args.record };
    if args.dry_run {
        return list(name, &selection);
    }
    let names = std::slice::from_ref(name);
    Ok(results::record(&workflow::project()?, names, || retry(&args, &selection, quiet)))
}

fn list(name: &str, selection: &Selection) -> Result<ExitCode> {
    let stored = Stored::as_last_run(name)?;
    let failed = selection.find(&stored.store, &stored.graph)?;
    tell(format_args!("A retry would redo {}.\n", count(failed.len() as u64, "failed record")));
    let rows =
        failed.into_iter().map(|f| vec![f.key.node.name.clone(), f.guid.to_string(), f.reason]);
    let rows: Vec<_> = rows.collect();
    print(if rows.is_empty() {
        String::new()
    } else {
        table(&["action", "record", "reason"], &rows)
    })
}

fn retry(args: &Args, selection: &Selection, quiet: bool) -> Result<Ending> {
    let name = &args.workflow.name;
    // This refuses a workflow that has never run.
    Stored::as_last_run(name)?;
    let options = Options {
        check_keys: args.filter.is_empty() && !args.temporal.is_on(),
        user_code: args.user_code.clone(),
    };
    let mut plan = args.sandbox.plan((name, name), &options, true)?;
    let workers = args.temporal.spread(std::slice::from_mut(&mut plan))?;
    let terms = Terms { workers, ..args.terms.for_plans(std::slice::from_ref(&plan))? };
    watch(&plan, &terms, quiet, |runner| {
        if let Some(reason) = &args.reason {
            return dismiss(runner, name, &args.filter, reason).map(|()| None);
        }
        let failed = runner.failed(selection)?;
        if args.abandon_in_flight {
            runner.abandon_batches(Abandon::Always)?;
        }
        let resumes = args.abandon_in_flight || terms.wait.is_some() && selection.record.is_none();
        let parked = if resumes { runner.parked_rows()? } else { Default::default() };
        if failed.is_empty() && parked.is_empty() {
            if let Some(guid) = selection.record {
                bail!(
                    UserError::invalid(format!("record {guid} has not failed"))
                        .with_hint(list_hint(name))
                );
            }
            tell("There is no failed record to retry.\n");
            return Ok(Some(runner.standing()?).filter(|stands| stands.ending != Ending::Done));
        }
        let passes = if args.all { args.max_passes } else { 1 };
        runner.retry(failed, &parked, selection, passes, args.pace.settings()).map(Some)
    })
}

fn dismiss(runner: &Runner, name: &str, named: &[(String, Uuid)], reason: &str) -> Result<()> {
    let mut failed = runner.failed(&Selection::default())?;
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
    tell(format_args!("Marked {} as filtered.\n", count(failed.len() as u64, "record")));
    Ok(())
}

fn list_hint(workflow: &str) -> String {
    format!("`agac retry -a {workflow} --dry-run` lists the failed records")
}
