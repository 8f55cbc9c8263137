//! `agac traces`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use uuid::Uuid;

use super::workflow::{self, StoredResults};
use super::{buffered_stdout, print_stderr};
use agac_engine::output::CallTrace;
use agac_engine::output::format::write_json_array;
use agac_store::record::{ActionNode, RowTree};

/// Show the prompts that were sent and the replies that came back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac traces -w my_workflow -a classify")]
pub(super) struct TracesArgs {
    /// The workflow
    #[arg(short, long, value_parser = workflow::parse_name)]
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

pub(super) fn run(args: TracesArgs) -> Result<ExitCode> {
    let stored = StoredResults::open_as_last_run(&args.workflow)?;
    let node = stored.graph.find(&args.action)?;
    let traces =
        stored.store.resolved_row_trees_without_source(&stored.graph)?.flat_map(|family| {
            match family.and_then(|family| row_tree_traces(&stored, node, &family, args.record)) {
                Ok(traces) => traces.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        });
    let mut out = buffered_stdout();
    if args.json {
        return write_json_array(out, traces).map(|()| ExitCode::SUCCESS);
    }
    let mut none = true;
    for trace in traces {
        writeln!(out, "{}", trace?)?;
        none = false;
    }
    out.flush()?;
    if none {
        print_stderr("There are no such calls.\n");
    }
    Ok(ExitCode::SUCCESS)
}

fn row_tree_traces(
    stored: &StoredResults,
    node: &ActionNode,
    family: &RowTree,
    id: Option<Uuid>,
) -> Result<Vec<CallTrace>> {
    let mut traces = Vec::new();
    for step in family.steps(node) {
        let Some((input, task)) = step.join_result.ready_input().zip(step.task.as_ref()) else {
            continue;
        };
        let mut made =
            family.records(node).filter(|record| std::sync::Arc::ptr_eq(&record.input, input));
        let wanted = id.is_none_or(|id| {
            input.descends_from(id)
                || input.identity.target_id(&node.name) == id
                || made.any(|record| record.identity.guid == id || record.target_id() == id)
        });
        if wanted {
            traces.extend(CallTrace::load_for_task(&stored.store, input, task)?);
        }
    }
    Ok(traces)
}
