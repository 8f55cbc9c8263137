//! `agac dispositions`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::workflow::{StoredResults, WorkflowArg};
use super::{buffered_stdout, print, print_json, print_stderr};
use agac_base::text::escape_controls;
use agac_engine::output::RunReport;
use agac_engine::output::format::{number, table, write_json_array};
use agac_store::record::{ActionNode, Disposition};

/// Count what became of each action's records
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac dispositions -a my_workflow --quarantined")]
pub(super) struct DispositionsArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// List the failed, exhausted and unprocessed records, with reasons
    #[arg(long)]
    quarantined: bool,
    /// List the filtered and skipped records, with reasons
    #[arg(long)]
    filtered: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: DispositionsArgs) -> Result<ExitCode> {
    let stored = StoredResults::open(&args.workflow.name)?;
    let only = args.action.as_deref().map(|name| stored.graph.find(name)).transpose()?;
    let chosen = |node: &ActionNode| only.is_none_or(|only| only.id == node.id);
    if args.quarantined || args.filtered {
        return print_records(&args, &stored, chosen);
    }
    let mut actions = RunReport::load(&stored.store, &stored.graph)?.actions;
    actions.retain(|action| chosen(&action.node));
    if args.json {
        let actions = actions.iter().map(|action| {
            json!({
                "action": action.node.name,
                "dispositions": action.counts,
                "total": action.counts.total(),
                "records": action.records,
            })
        });
        return print_json(&actions.collect::<Vec<_>>());
    }
    let header = "Action Success Failed Exhausted Unprocessed Passthrough Filtered Elsewhere Waiting Total Records";
    let rows = actions.iter().map(|action| {
        let t = &action.counts;
        let counts = [t.success, t.failed, t.exhausted, t.unprocessed, t.passthrough, t.filtered];
        let counts =
            counts.into_iter().chain([t.sent_elsewhere, t.waiting(), t.total(), action.records]);
        [action.node.name.clone()].into_iter().chain(counts.map(number)).collect()
    });
    print(table(&header.split(' ').collect::<Vec<_>>(), &rows.collect::<Vec<_>>()))
}

#[derive(serde::Serialize)]
struct DispositionRow {
    action: String,
    source_guid: uuid::Uuid,
    file: String,
    disposition: &'static str,
    reason: String,
}

fn print_records(
    args: &DispositionsArgs,
    stored: &StoredResults,
    chosen: impl Fn(&ActionNode) -> bool,
) -> Result<ExitCode> {
    let wanted = |disposition: &Disposition| match disposition {
        Disposition::Failed | Disposition::Exhausted | Disposition::Unprocessed => args.quarantined,
        Disposition::Filtered | Disposition::SentElsewhere | Disposition::Passthrough => {
            args.filtered
        }
        Disposition::Success | Disposition::Deferred | Disposition::Pending => false,
    };
    let nodes: Vec<_> = stored.graph.nodes.iter().filter(|node| chosen(node)).collect();
    let listed =
        stored.store.resolved_row_trees_without_source(&stored.graph)?.flat_map(|family| {
            let family = match family {
                Ok(family) => family,
                Err(error) => return vec![Err(error)],
            };
            let steps =
                nodes.iter().flat_map(|node| family.steps(node).iter().map(move |s| (node, s)));
            let listed = steps.filter_map(|(node, step)| {
                Some(Ok(DispositionRow {
                    disposition: step.disposition().filter(wanted)?.name(),
                    action: node.name.clone(),
                    source_guid: step.join_result.input()?.identity.guid,
                    file: family.row.file.to_string(),
                    reason: step.reason()?,
                }))
            });
            listed.collect()
        });
    let mut out = buffered_stdout();
    if args.json {
        return write_json_array(out, listed).map(|()| ExitCode::SUCCESS);
    }
    let width = nodes.iter().map(|node| node.name.chars().count()).max().unwrap_or(0);
    let mut none = true;
    for item in listed {
        let DispositionRow { action, source_guid, disposition, reason, .. } = item?;
        let line = format!("{action:width$}  {source_guid}  {disposition:11}  {reason}");
        writeln!(out, "{}", escape_controls(&line.replace('\n', "\n    ")))?;
        none = false;
    }
    out.flush()?;
    if none {
        print_stderr("There are no such records.\n");
    }
    Ok(ExitCode::SUCCESS)
}
