//! `agac start`, `ps`, `state`, `use` and `cancel` manage stepped runs, which advance one level of
//! actions at each `agac next`.

use std::process::ExitCode;

use agac_base::text::escape_controls;
use agac_engine::api::ApiNotice;
use agac_engine::runner::RunStatus;
use agac_store::sqlite::Store;
use anyhow::Result;
use serde_json::json;

use super::args::{RunIdArgs, findings_place};
use crate::cli::args::parse_workflow_name;
use crate::cli::interrupt;
use crate::cli::print::{print, print_json, print_notice, print_report};
use crate::cli::session::Session;
use crate::cli::state_args::{SetStateArgs, StateOverlayArgs};
use crate::terminal::ProgressReporter;

/// Start a run to step through, and make it the active one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac start my_workflow --set limit=200")]
pub(crate) struct StartArgs {
    /// The workflow
    #[arg(value_parser = parse_workflow_name)]
    name: String,
    #[command(flatten)]
    overlay: StateOverlayArgs,
}

/// List the stepped runs that are not over
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac ps -a")]
pub(crate) struct PsArgs {
    /// Also the completed and cancelled ones
    #[arg(short, long)]
    all: bool,
}

/// Print or edit the state of a stepped run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac state --set limit=500")]
pub(crate) struct StateArgs {
    #[command(flatten)]
    run_id: RunIdArgs,
    #[command(flatten)]
    assignments: SetStateArgs,
}

/// Make a stepped run the active one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac use my_workflow@1a2b3c4d")]
pub(crate) struct UseArgs {
    /// The run, from `agac ps`
    id: String,
}

/// End a stepped run for good
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac cancel -r my_workflow@1a2b3c4d")]
pub(crate) struct CancelArgs {
    #[command(flatten)]
    run_id: RunIdArgs,
}

pub(super) fn start(args: StartArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let api = session.api()?;
    let state = args.overlay.values()?;
    let (run, plan) = api.prepare_stepped_run(&args.name, state, findings_place(as_json))?;
    let warnings = ProgressReporter::new(&plan, true).event_sink();
    let stop = interrupt::listen(warnings.clone())?;
    if !api.start_stepped_run(&run, &plan, warnings, stop)? {
        return Ok(ExitCode::from(RunStatus::Interrupted as u8));
    }
    if as_json {
        return print_json(&json!({"id": run.id}));
    }
    print(format_args!("{}\n", escape_controls(&run.id)))
}

pub(super) fn ps(args: PsArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    print_report(&session.api()?.list_stepped_runs(args.all), as_json)
}

pub(super) fn state(args: StateArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let run = args.run_id.find(session.api()?)?;
    let patch = args.assignments.values();
    let snapshot = if patch.is_empty() { run.read_snapshot()? } else { run.edit_state(&patch)? };
    if as_json {
        return print_json(&snapshot.state);
    }
    let text = serde_json::to_string_pretty(&snapshot.state)?;
    print(format_args!("{}\n", escape_controls(&text)))
}

pub(super) fn activate(args: UseArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let runs = session.api()?.stepped_runs();
    let run = runs.find(Some(&args.id))?;
    runs.activate(&run)?;
    if as_json {
        return print_json(&json!({"id": run.id}));
    }
    print(format_args!("{} is the active run.\n", escape_controls(&run.id)))
}

pub(super) fn cancel(args: CancelArgs, session: &Session, as_json: bool) -> Result<ExitCode> {
    let run = args.run_id.find(session.api()?)?;
    let status = run.cancel()?.progress.status;
    if !Store::open_for_reading(&run.location())?.open_batches()?.is_empty() {
        let warning =
            format!("a vendor's batch goes on; `agac batch cancel -a {}` stops it", run.id);
        print_notice(ApiNotice::Warning(warning));
    }
    if as_json {
        return print_json(&json!({"id": run.id, "status": status}));
    }
    print(format_args!("{} is cancelled.\n", escape_controls(&run.id)))
}
