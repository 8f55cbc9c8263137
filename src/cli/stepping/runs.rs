//! `agac start`, `ps`, `state`, `use` and `cancel`

use agac_workflow::compile::CompileOptions;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{RunIdArgs, SetStateArgs, StateOverlayArgs};
use crate::cli::{interrupt, print, print_json, print_stderr, workflow};
use crate::terminal::ProgressReporter;
use agac_base::text::escape_controls;
use agac_engine::output::format::table;
use agac_engine::runner::{RunOptions, RunStatus, WorkflowRunner};
use agac_engine::stepping::{StepDriver, SteppedRuns};

/// Start a run to step through, and make it the active one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac start my_workflow --set limit=200")]
pub(crate) struct StartArgs {
    /// The workflow
    #[arg(value_parser = workflow::parse_name)]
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
    which: RunIdArgs,
    #[command(flatten)]
    sets: SetStateArgs,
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
    which: RunIdArgs,
}

pub(super) fn start(args: StartArgs, json: bool) -> Result<ExitCode> {
    let project = workflow::project_or_current_dir()?;
    let runs = SteppedRuns::new(&project.root);
    let run = runs.new_run(&args.name);
    let options = CompileOptions {
        state_overlay: args.overlay.values()?,
        stepped_run_dir: Some(run.folder.clone()),
        ..CompileOptions::default()
    };
    let plan = super::compile_plan(&project, &args.name, &options, json)?;
    let home = project.workflow(&args.name)?.dir;
    runs.create(&run)?;
    let terms = RunOptions::default();
    let events = ProgressReporter::new(&plan, true).event_sink();
    let started = WorkflowRunner::open(
        workflow::context()?,
        &plan,
        &terms,
        events.clone(),
        interrupt::listen(events)?,
    )
    .and_then(|runner| {
        StepDriver::start(
            &run,
            &plan,
            &runner,
            home.strip_prefix(&project.root).unwrap_or(&home).into(),
        )
    });
    if !matches!(started, Ok(true)) {
        // What is left would be passed over, as it has no `run.json`.
        let _ = std::fs::remove_dir_all(&run.folder);
        return started.map(|_| ExitCode::from(RunStatus::Interrupted as u8));
    }
    runs.activate(&run)?;
    if json {
        print_json(&json!({"id": run.id}))
    } else {
        print(format_args!("{}\n", escape_controls(&run.id)))
    }
}

pub(super) fn ps(args: PsArgs, json: bool) -> Result<ExitCode> {
    let runs = SteppedRuns::new(&workflow::project_or_current_dir()?.root);
    let (active, mut listed) = (runs.active_id(), Vec::new());
    for run in runs.all() {
        match run.read_snapshot() {
            Ok(it) if it.progress.status.is_finished() && !args.all => {}
            Ok(it) => listed.push((active.as_ref() == Some(&run.id), run, it.progress)),
            Err(error) => print_stderr(escape_controls(&format!(
                "warning: {} is left out: {error:#}\n",
                run.id
            ))),
        }
    }
    listed.sort_by(|a, b| a.2.created_at.cmp(&b.2.created_at));
    if json {
        let listed = listed.iter().map(|(active, run, it)| {
            json!({
                "id": run.id,
                "status": it.status,
                "graphName": run.workflow(),
                "createdAt": it.created_at,
                "step": it.current_step(),
                "totalSteps": it.total_steps(),
                "active": active,
            })
        });
        return print_json(&listed.collect::<Vec<_>>());
    } else if listed.is_empty() {
        let what = if args.all { "no runs" } else { "no unfinished runs" };
        print_stderr(format_args!("There are {what}. `agac start WORKFLOW` starts one.\n"));
        return Ok(ExitCode::SUCCESS);
    }
    let rows = listed.into_iter().map(|(active, run, it)| {
        let (mark, step) =
            (if active { "*" } else { " " }, format!("{}/{}", it.current_step(), it.total_steps()));
        vec![format!("{mark} {}", run.id), it.status.name().into(), step, it.created_at]
    });
    print(table(&["  run", "status", "step", "created"], &rows.collect::<Vec<_>>()))
}

pub(super) fn state(args: StateArgs, json: bool) -> Result<ExitCode> {
    let ((_, run), sets) = (args.which.find_run()?, args.sets.set);
    let state = if sets.is_empty() {
        run.read_snapshot()
    } else {
        run.edit_state(&sets.into_iter().collect())
    }?
    .state;
    if json {
        return print_json(&state);
    }
    print(format_args!("{}\n", escape_controls(&serde_json::to_string_pretty(&state)?)))
}

pub(super) fn activate(args: UseArgs, json: bool) -> Result<ExitCode> {
    let runs = SteppedRuns::new(&workflow::project_or_current_dir()?.root);
    let run = runs.find(Some(&args.id))?;
    runs.activate(&run)?;
    if json {
        return print_json(&json!({"id": run.id}));
    }
    print(format_args!("{} is the active run.\n", escape_controls(&run.id)))
}

pub(super) fn cancel(args: CancelArgs, json: bool) -> Result<ExitCode> {
    let (_, run) = args.which.find_run()?;
    let status = run.cancel()?.progress.status;
    let id = escape_controls(&run.id);
    if !agac_store::sqlite::Store::open_for_reading(&run.location())?.open_batches()?.is_empty() {
        print_stderr(format_args!(
            "warning: a vendor's batch goes on; `agac batch cancel -a {id}` stops it\n"
        ));
    }
    if json {
        return print_json(&json!({"id": run.id, "status": status}));
    }
    print(format_args!("{id} is cancelled.\n"))
}
