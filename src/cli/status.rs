//! `agac status`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::workflow::{self, Agent, Stored};
use super::{print, print_json, tell};
use crate::output::format::{number, table};
use crate::output::{Report, Status, failed_inputs};
use crate::record::Tally;
use crate::runner;
use crate::text::printable;

/// Show how far each action is, also while a run is going on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac status -a my_workflow")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let name = &args.workflow.name;
    let location = workflow::location(name)?;
    let mut is_trial = false;
    let mut actions = Vec::new();
    let mut added = Vec::new();
    let mut failed = Vec::new();
    if location.exists() {
        let (Stored { store, graph }, present) = Stored::compared(name)?;
        is_trial = runner::is_trial(&store)?;
        Report { actions, failed_inputs: failed, .. } = Report::of(&store, &graph)?;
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
                "dispositions": action.tally,
                "outdated": action.outdated_count(),
            })
        });
        let added = added.iter().map(|action| {
            let status = Status::Pending.name();
            json!({"action": action, "status": status, "dispositions": Tally::default(), "outdated": 0})
        });
        let actions: Vec<_> = actions.chain(added).collect();
        return print_json(
            &json!({"workflow": name, "running": busy, "limited": is_trial, "actions": actions, "failed_inputs": failed_inputs::to_json(&failed)}),
        );
    }
    if actions.is_empty() {
        tell(format_args!("`{name}` has not run yet. `agac run -a {name}` starts it.\n"));
        return Ok(ExitCode::SUCCESS);
    }
    let rows = actions.iter().map(|action| {
        let tally = &action.tally;
        let words = [action.node.name.clone(), action.status(busy).name().to_owned()];
        let counts = [tally.total(), tally.success, tally.failures(), tally.waiting()];
        words.into_iter().chain(counts.map(number)).collect()
    });
    let header = ["action", "status", "in", "ok", "failed", "waiting"];
    let mut text = table(&header, &rows.collect::<Vec<_>>());
    for line in actions.iter().flat_map(|action| action.outdated_lines()) {
        text += &printable(&line);
        text.push('\n');
    }
    for action in added {
        text += &format!("{} has been added, and has not run.\n", printable(&action));
    }
    text += &failed_inputs::describe(&failed);
    if is_trial {
        text += "Only the start of the input has been read, as the last run had a limit.\n";
    }
    print(text)
}
