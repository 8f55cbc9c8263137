//! `agac start`, `ps`, `state`, `use` and `cancel`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Overlay, Sets, Which};
use crate::cli::{interrupt, print, print_json, tell, workflow};
use crate::output::Progress;
use crate::output::format::table;
use crate::runner::{Ending, Runner, Terms};
use crate::stepping::{Driver, Runs};
use crate::text::printable;

/// Start a run to step through, and make it the active one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac start my_workflow --set limit=200")]
pub(crate) struct Start {
    /// The workflow
    #[arg(value_parser = workflow::name)]
    name: String,
    #[command(flatten)]
    overlay: Overlay,
}

/// List the stepped runs that are not over
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac ps -a")]
pub(crate) struct Ps {
    /// Also the completed and cancelled ones
    #[arg(short, long)]
    all: bool,
}

/// Print or edit the state of a stepped run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac state --set limit=500")]
pub(crate) struct Inspect {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    sets: Sets,
}

/// Make a stepped run the active one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac use my_workflow@1a2b3c4d")]
pub(crate) struct Use {
    /// The run, from `agac ps`
    id: String,
}

/// End a stepped run for good
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac cancel -r my_workflow@1a2b3c4d")]
pub(crate) struct Cancel {
    #[command(flatten)]
    which: Which,
}

pub(super) fn start(args: Start, json: bool) -> Result<ExitCode> {
    let project = workflow::surroundings()?;
    let mut plan = super::plan(&project, &args.name, false, json)?;
    args.overlay.apply(&mut plan)?;
    let (home, runs) = (project.workflow(&args.name)?.dir, Runs::of(&project.root));
    let (run, terms) = (runs.create(&plan.name)?, Terms::default());
    (plan.io_dir, plan.is_stepped) = (run.folder.clone(), true);
    let events = Progress::new(&plan, true).events();
    let started = Runner::claim(
        workflow::context()?,
        &plan,
        &terms,
        events.clone(),
        interrupt::listen(events)?,
    )
    .and_then(|runner| {
        Driver::start(
            &run,
            &plan,
            &runner,
            home.strip_prefix(&project.root).unwrap_or(&home).into(),
        )
    });
    if !matches!(started, Ok(true)) {
        // What is left would be passed over, as it has no `run.json`.
        let _ = std::fs::remove_dir_all(&run.folder);
        return started.map(|_| ExitCode::from(Ending::Interrupted as u8));
    }
    runs.activate(&run)?;
    if json {
        print_json(&json!({"id": run.id}))
    } else {
        print(format_args!("{}\n", printable(&run.id)))
    }
}

pub(super) fn ps(args: Ps, json: bool) -> Result<ExitCode> {
    let runs = Runs::of(&workflow::surroundings()?.root);
    let (active, mut listed) = (runs.active(), Vec::new());
    for run in runs.all() {
        match run.read() {
            Ok(it) if it.standing.status.is_over() && !args.all => {}
            Ok(it) => listed.push((active.as_ref() == Some(&run.id), run, it.standing)),
            Err(error) => tell(printable(&format!("warning: {} is left out: {error:#}\n", run.id))),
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
                "step": it.step(),
                "totalSteps": it.total_steps(),
                "active": active,
            })
        });
        return print_json(&listed.collect::<Vec<_>>());
    } else if listed.is_empty() {
        let what = if args.all { "no runs" } else { "no unfinished runs" };
        tell(format_args!("There are {what}. `agac start WORKFLOW` starts one.\n"));
        return Ok(ExitCode::SUCCESS);
    }
    let rows = listed.into_iter().map(|(active, run, it)| {
        let (mark, step) =
            (if active { "*" } else { " " }, format!("{}/{}", it.step(), it.total_steps()));
        vec![format!("{mark} {}", run.id), it.status.name().into(), step, it.created_at]
    });
    print(table(&["  run", "status", "step", "created"], &rows.collect::<Vec<_>>()))
}

pub(super) fn state(args: Inspect, json: bool) -> Result<ExitCode> {
    let ((_, run), sets) = (args.which.find()?, args.sets.set);
    let state =
        if sets.is_empty() { run.read() } else { run.edit(&sets.into_iter().collect()) }?.state;
    if json {
        return print_json(&state);
    }
    print(format_args!("{}\n", printable(&serde_json::to_string_pretty(&state)?)))
}

pub(super) fn activate(args: Use, json: bool) -> Result<ExitCode> {
    let runs = Runs::of(&workflow::surroundings()?.root);
    let run = runs.find(Some(&args.id))?;
    runs.activate(&run)?;
    if json {
        return print_json(&json!({"id": run.id}));
    }
    print(format_args!("{} is the active run.\n", printable(&run.id)))
}

pub(super) fn cancel(args: Cancel, json: bool) -> Result<ExitCode> {
    let (_, run) = args.which.find()?;
    let status = run.cancel()?.standing.status;
    let id = printable(&run.id);
    if !crate::store::Store::read(&run.location())?.open_batches()?.is_empty() {
        tell(format_args!(
            "warning: a vendor's batch goes on; `agac batch cancel -a {id}` stops it\n"
        ));
    }
    if json {
        return print_json(&json!({"id": run.id, "status": status}));
    }
    print(format_args!("{id} is cancelled.\n"))
}
