//! `agac diff`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::workflow::{Agent, Stored};
use super::{stdout, tell};
use crate::output::Changes;
use crate::output::format::{json_array, number, table};
use crate::runner::selector;

/// Fields that the summary names for one action.
const SHOWN_FIELDS: usize = 5;

/// Show which records' outputs the latest run changed, field by field
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac diff -a my_workflow --action triage")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let Stored { store, graph } = Stored::as_last_run(&args.workflow.name)?;
    let chosen = match &args.action {
        Some(name) => selector::named(&graph, name)?,
        None => (0..graph.nodes.len()).collect(),
    };
    let mut counts: Vec<_> =
        chosen.iter().map(|&id| (&graph.nodes[id], Changes::default())).collect();
    let changes = store.outline(&graph)?.flat_map(|family| {
        let mut changes = Vec::new();
        let compared = family.and_then(|family| {
            (counts.iter_mut())
                .try_for_each(|(node, counts)| counts.add(&store, &family, node, &mut changes))
        });
        changes.into_iter().map(Ok).chain(compared.err().map(Err))
    });
    let mut out = stdout();
    if args.json {
        return json_array(out, changes).map(|()| ExitCode::SUCCESS);
    }
    for change in changes {
        writeln!(out, "{}", change?)?;
    }
    out.flush()?;
    let rows = counts.into_iter().map(|(node, Changes { changed, same, new, mut fields })| {
        fields.sort_by(|_, a, _, b| b.cmp(a));
        let fields = fields.iter().take(SHOWN_FIELDS);
        let fields: Vec<_> = fields.map(|(name, n)| format!("{name} ({})", number(*n))).collect();
        vec![node.name.clone(), number(changed), number(same), number(new), fields.join(", ")]
    });
    tell(table(&["action", "changed", "same", "new", "fields"], &rows.collect::<Vec<_>>()));
    Ok(ExitCode::SUCCESS)
}
