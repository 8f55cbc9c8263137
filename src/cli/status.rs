//! `agac status`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::workflow::{self, Agent, Stored};
use super::{print, print_json, tell};
use crate::output::Report;
use crate::output::format::{number, table};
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
    let actions = if location.exists() {
        let Stored { store, graph } = Stored::open(name)?;
        Report::of(&store, &graph)?.actions
    } else {
        Vec::new()
    };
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
        let actions: Vec<_> = actions.collect();
        return print_json(&json!({"workflow": name, "running": busy, "actions": actions}));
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
    print(text)
}
