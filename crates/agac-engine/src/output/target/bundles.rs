//! Writes bundles: for an action whose `output_format` is JSON or JSON Lines, one file in `target/`
//! for each input file, with all the records that came from it.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use agac_store::record::{
    ActionNode, Disposition, GROUPS_FILE, Record, RecordStep, RowTree, TargetEnvelope,
    WorkflowGraph,
};
use agac_store::sqlite::Store;
use agac_workflow::plan::OutputFormat;
use anyhow::{Context, Result};

use super::files::{replace_if_changed, write_error_message};
use crate::output::format::write_json_array;

/// Writes one action's bundles below `target`, and returns the names of those that it left alone.
///
/// `is_whole` says, for the index of an input file, whether its bundle would be complete. An
/// incomplete bundle is not written, since a reader could mistake it for a complete one.
pub(super) fn write_bundles(
    target: &Path,
    store: &Store,
    graph: &WorkflowGraph,
    node: &ActionNode,
    is_whole: impl Fn(u64) -> bool,
) -> Result<Vec<String>> {
    let names = bundle_names(node, &store.file_names()?);
    let mut unwritten = Vec::new();
    // The records come in the order of their input files. A read error is included with the current
    // file, so that it is returned.
    let mut records = store.records(graph, node)?.peekable();
    for (file_index, name) in (0..).zip(names) {
        let records_of_file = std::iter::from_fn(|| {
            records.next_if(|next| match next {
                Ok(record) => record.input.row.file_index == file_index,
                Err(_) => true,
            })
        });
        if is_whole(file_index) {
            let file = target.join(name);
            write_bundle(&file, node.output_format, records_of_file)
                .with_context(|| write_error_message(&file))?;
        } else {
            unwritten.push(name);
            for record in records_of_file {
                record?;
            }
        }
    }
    Ok(unwritten)
}

/// Writes those of `records` that go on to later actions, which leaves out the failed ones.
fn write_bundle(
    file: &Path,
    format: OutputFormat,
    records: impl Iterator<Item = Result<Arc<Record>>>,
) -> Result<()> {
    let published = records.filter(|next| match next {
        Ok(record) => record.state.continues_downstream(),
        Err(_) => true,
    });
    let envelopes = published.map(|record| record.map(TargetEnvelope));
    replace_if_changed(file, |out| {
        if format != OutputFormat::Jsonl {
            return write_json_array(out, envelopes);
        }
        for envelope in envelopes {
            serde_json::to_writer(&mut *out, &envelope?)?;
            writeln!(out)?;
        }
        Ok(())
    })
}

pub(super) fn is_bundled(node: &ActionNode) -> bool {
    matches!(node.output_format, OutputFormat::Json | OutputFormat::Jsonl)
}

/// Returns a name below `target/` for each input file, in order. `a.csv` gives `a.json`, or
/// `a.csv.json` if any two inputs would otherwise give the same name. All groups go in one file.
pub(super) fn bundle_names(node: &ActionNode, inputs: &[String]) -> Vec<String> {
    let extension = match node.output_format {
        OutputFormat::Json => "json",
        OutputFormat::Jsonl => "jsonl",
        OutputFormat::Records | OutputFormat::None => return Vec::new(),
    };
    if node.row_set.is_some() {
        return vec![format!("{}/{GROUPS_FILE}.{extension}", node.name)];
    }
    let stems: HashSet<_> =
        inputs.iter().map(|input| without_extension(input).to_lowercase()).collect();
    let are_stems_distinct = stems.len() == inputs.len();
    let bundle_name = |input: &String| {
        let name = if are_stems_distinct { without_extension(input) } else { input };
        format!("{}/{name}.{extension}", node.name)
    };
    inputs.iter().map(bundle_name).collect()
}

fn without_extension(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// For each action, the input files that have a record waiting at that action or at an earlier one.
pub(super) struct UnfinishedInputs<'a> {
    /// The workflow's actions, or none if no action writes bundles.
    nodes: &'a [Arc<ActionNode>],
    /// The indexes of those input files, for each action.
    by_action: Vec<HashSet<u64>>,
}

impl<'a> UnfinishedInputs<'a> {
    pub(super) fn new(graph: &'a WorkflowGraph) -> Self {
        let has_bundles = graph.nodes.iter().any(|node| is_bundled(node));
        let nodes = if has_bundles { &graph.nodes[..] } else { &[] };
        Self { nodes, by_action: vec![HashSet::new(); nodes.len()] }
    }

    pub(super) fn contains(&self, node: &ActionNode, file_index: u64) -> bool {
        self.by_action[node.id].contains(&file_index)
    }

    /// Notes the actions at which the records of one input row are unfinished.
    pub(super) fn add(&mut self, row_tree: &RowTree) {
        let file = row_tree.row.file_index;
        let row_set = row_tree.row.row_set();
        for node in self.nodes.iter().filter(|node| node.row_set == row_set) {
            let mut dispositions = row_tree.steps(node).iter().filter_map(RecordStep::disposition);
            if dispositions.any(Disposition::is_waiting)
                || !node.has_group_by
                    && node.branches.iter().any(|&above| self.by_action[above].contains(&file))
            {
                self.by_action[node.id].insert(file);
            }
        }
    }
}
