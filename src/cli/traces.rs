//! `agac traces`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use uuid::Uuid;

use super::workflow::{self, Stored};
use super::{stdout, tell};
use crate::output::Trace;
use crate::output::format::json_array;
use crate::record::{Family, Node};

/// Show the prompts that were sent and the replies that came back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac traces -w my_workflow -a classify")]
pub(super) struct Args {
    /// The workflow
    #[arg(short, long, value_parser = workflow::name)]
    workflow: String,
    /// The action
    #[arg(short = 'a', long, visible_short_alias = 'A')]
    action: String,
    /// Only the record with this source_guid or target_id
    #[arg(long, value_name = "ID")]
    record: Option<Uuid>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let stored = Stored::as_last_run(&args.workflow)?;
    let node = stored.graph.find(&args.action)?;
    let traces = stored.store.outline(&stored.graph)?.flat_map(|family| {
        match family.and_then(|family| of_family(&stored, node, &family, args.record)) {
            Ok(traces) => traces.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    });
    let mut out = stdout();
    if args.json {
        return json_array(out, traces).map(|()| ExitCode::SUCCESS);
    }
    let mut none = true;
    for trace in traces {
        writeln!(out, "{}", trace?)?;
        none = false;
    }
    out.flush()?;
    if none {
        tell("There are no such calls.\n");
    }
    Ok(ExitCode::SUCCESS)
}

fn of_family(
    stored: &Stored,
    node: &Node,
    family: &Family,
    id: Option<Uuid>,
) -> Result<Vec<Trace>> {
    let mut traces = Vec::new();
    for step in family.steps(node) {
        let Some((input, task)) = step.arrival.ready().zip(step.task.as_ref()) else { continue };
        let mut made =
            family.records(node).filter(|record| std::sync::Arc::ptr_eq(&record.input, input));
        let wanted = id.is_none_or(|id| {
            input.stems_from(id)
                || input.identity.target_id(&node.name) == id
                || made.any(|record| record.identity.guid == id || record.target_id() == id)
        });
        if wanted {
            traces.extend(Trace::of_task(&stored.store, input, task)?);
        }
    }
    Ok(traces)
}
