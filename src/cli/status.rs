//! `agac status`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::workflow::{self, StoredResults, WorkflowArg};
use super::{print, print_json, print_stderr};
use agac_base::text::escape_controls;
use agac_engine::output::format::{number, table};
use agac_engine::output::{ActionStatus, RunReport, failed_inputs};
use agac_engine::runner;
use agac_store::record::DispositionCounts;

/// Show how far each action is, also while a run is going on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac status -a my_workflow")]
pub(super) struct StatusArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: StatusArgs) -> Result<ExitCode> {
    let name = &args.workflow.name;
    let location = workflow::store_location(name)?;
    let mut is_trial = false;
    let mut actions = Vec::new();
    let mut added = Vec::new();
    let mut failed = Vec::new();
    if location.exists() {
        let (StoredResults { store, graph }, present) = StoredResults::open_and_compare(name)?;
        is_trial = runner::has_only_limited_runs(&store)?;
        RunReport { actions, failed_inputs: failed, .. } = RunReport::load(&store, &graph)?;
        let written = present.plan.iter().flat_map(|plan| &plan.actions);
        let new = written.filter(|action| !actions.is_empty() && graph.find(&action.name).is_err());
        added.extend(new.map(|action| action.name.clone()));
    }
    let busy = location.is_busy();
    if args.json {
        let actions = actions.iter().map(|action| {
            let status = action.status(busy).name();
            json!({
                "action": action.node.name,
                "status": status,
                "dispositions": action.counts,
                "outdated": action.outdated_count(),
            })
        });
        let added = added.iter().map(|action| {
            let status = ActionStatus::Pending.name();
            json!({"action": action, "status": status, "dispositions": DispositionCounts::default(), "outdated": 0})
        });
        let actions: Vec<_> = actions.chain(added).collect();
        return print_json(
            &json!({"workflow": name, "running": busy, "limited": is_trial, "actions": actions, "failed_inputs": failed_inputs::to_json(&failed)}),
        );
    }
    if actions.is_empty() {
        print_stderr(format_args!("`{name}` has not run yet. `agac run -a {name}` starts it.\n"));
        return Ok(ExitCode::SUCCESS);
    }
    let rows = actions.iter().map(|action| {
        let tally = &action.counts;
        let words = [action.node.name.clone(), action.status(busy).name().to_owned()];
        let counts = [tally.total(), tally.success, tally.failures(), tally.waiting()];
        words.into_iter().chain(counts.map(number)).collect()
    });
    let header = ["action", "status", "in", "ok", "failed", "waiting"];
    let mut text = table(&header, &rows.collect::<Vec<_>>());
    for line in actions.iter().flat_map(|action| action.outdated_lines()) {
        text += &escape_controls(&line);
        text.push('\n');
    }
    for action in added {
        text += &format!("{} has been added, and has not run.\n", escape_controls(&action));
    }
    text += &failed_inputs::describe(&failed);
    if is_trial {
        text += "Only the start of the input has been read, as the last run had a limit.\n";
    }
    print(text)
}
