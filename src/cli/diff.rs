//! `agac diff`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::workflow::{StoredResults, WorkflowArg};
use super::{buffered_stdout, print_stderr};
use agac_engine::output::ActionChanges;
use agac_engine::output::format::{number, table, write_json_array};
use agac_engine::runner::selector;

/// Fields that the summary names for one action.
const MAX_SUMMARY_FIELDS: usize = 5;

/// Show which records' outputs the latest run changed, field by field
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac diff -a my_workflow --action triage")]
pub(super) struct DiffArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: DiffArgs) -> Result<ExitCode> {
    let StoredResults { store, graph } = StoredResults::open_as_last_run(&args.workflow.name)?;
    let chosen = match &args.action {
        Some(name) => selector::actions_named(&graph, name)?,
        None => (0..graph.nodes.len()).collect(),
    };
    let mut counts: Vec<_> =
        chosen.iter().map(|&id| (&graph.nodes[id], ActionChanges::default())).collect();
    let changes = store.resolved_row_trees_without_source(&graph)?.flat_map(|family| {
        let mut changes = Vec::new();
        let compared = family.and_then(|family| {
            (counts.iter_mut()).try_for_each(|(node, counts)| {
                counts.add_row_tree(&store, &family, node, &mut changes)
            })
        });
        changes.into_iter().map(Ok).chain(compared.err().map(Err))
    });
    let mut out = buffered_stdout();
    if args.json {
        return write_json_array(out, changes).map(|()| ExitCode::SUCCESS);
    }
    for change in changes {
        writeln!(out, "{}", change?)?;
    }
    out.flush()?;
    let rows =
        counts.into_iter().map(|(node, ActionChanges { changed, same, new, mut fields })| {
            fields.sort_by(|_, a, _, b| b.cmp(a));
            let fields = fields.iter().take(MAX_SUMMARY_FIELDS);
            let fields: Vec<_> =
                fields.map(|(name, n)| format!("{name} ({})", number(*n))).collect();
            vec![node.name.clone(), number(changed), number(same), number(new), fields.join(", ")]
        });
    print_stderr(table(&["action", "changed", "same", "new", "fields"], &rows.collect::<Vec<_>>()));
    Ok(ExitCode::SUCCESS)
}
