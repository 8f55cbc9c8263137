//! Counts and lists records by their disposition: what became of each at an action.

use std::io::Write;
use std::sync::Arc;

use agac_base::text::escape_controls;
use agac_store::record::{ActionNode, Disposition, DispositionCounts, RowTree};
use anyhow::Result;
use serde::Serialize;
use uuid::Uuid;

use super::stored::StoredResults;
use crate::api::report::Report;
use crate::output::RunReport;
use crate::output::format::{number, table};

#[derive(Serialize)]
#[serde(transparent)]
pub struct DispositionReport(Vec<ActionDispositions>);

#[derive(Serialize)]
struct ActionDispositions {
    action: String,
    dispositions: DispositionCounts,
    /// The number of records that came to the action.
    total: u64,
    /// The number of records that the action produced, which can exceed `total` if it splits them.
    records: u64,
}

/// Which records to list.
#[derive(Clone, Copy)]
pub struct DispositionFilter<'a> {
    /// The action. The default is all of them.
    pub action: Option<&'a str>,
    /// Whether to list the failed, exhausted and unprocessed records.
    pub quarantined: bool,
    /// Whether to list the filtered and skipped records, and those that took another branch.
    pub filtered: bool,
}

impl DispositionFilter<'_> {
    fn includes(&self, disposition: Disposition) -> bool {
        use Disposition::{
            Deferred, Exhausted, Failed, Filtered, NotNeeded, Passthrough, Pending, SentElsewhere,
            Success, Unprocessed,
        };
        match disposition {
            Failed | Exhausted | Unprocessed => self.quarantined,
            Filtered | SentElsewhere | Passthrough => self.filtered,
            Success | NotNeeded | Deferred | Pending => false,
        }
    }
}

/// One record that did not succeed at an action.
#[derive(Serialize)]
pub struct DispositionRow {
    action: String,
    source_guid: Uuid,
    file: String,
    disposition: &'static str,
    reason: String,
}

impl StoredResults {
    /// The action of this name, or all actions.
    pub(super) fn chosen_nodes(&self, action: Option<&str>) -> Result<Vec<&Arc<ActionNode>>> {
        Ok(match action {
            Some(name) => vec![self.graph.find(name)?],
            None => self.graph.nodes.iter().collect(),
        })
    }

    pub fn count_dispositions(&self, action: Option<&str>) -> Result<DispositionReport> {
        let only = action.map(|name| self.graph.find(name)).transpose()?;
        let mut actions = Vec::new();
        for report in RunReport::load(&self.store, &self.graph)?.actions {
            if only.is_none_or(|only| only.id == report.node.id) {
                actions.push(ActionDispositions {
                    action: report.node.name.clone(),
                    dispositions: report.counts,
                    total: report.counts.total(),
                    records: report.records,
                });
            }
        }
        Ok(DispositionReport(actions))
    }

    /// Streams the records that `filter` chooses, in the order of the input.
    pub fn list_dispositions<'a>(
        &'a self,
        filter: DispositionFilter<'a>,
    ) -> Result<impl Iterator<Item = Result<DispositionRow>> + 'a> {
        let nodes = self.chosen_nodes(filter.action)?;
        let trees = self.store.resolved_row_trees_without_source(&self.graph)?;
        Ok(trees.flat_map(move |tree| match tree {
            Ok(tree) => rows_of_tree(&tree, &nodes, filter).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Writes a line for each record that `filter` chooses. Returns whether there was any.
    pub fn write_dispositions(
        &self,
        filter: DispositionFilter,
        mut out: impl Write,
    ) -> Result<bool> {
        let nodes = self.chosen_nodes(filter.action)?;
        let width = nodes.iter().map(|node| node.name.chars().count()).max().unwrap_or(0);
        let mut has_rows = false;
        for row in self.list_dispositions(filter)? {
            let DispositionRow { action, source_guid, disposition, reason, .. } = row?;
            let line = format!("{action:width$}  {source_guid}  {disposition:11}  {reason}");
            writeln!(out, "{}", escape_controls(&line.replace('\n', "\n    ")))?;
            has_rows = true;
        }
        out.flush()?;
        Ok(has_rows)
    }
}

fn rows_of_tree(
    tree: &RowTree,
    nodes: &[&Arc<ActionNode>],
    filter: DispositionFilter,
) -> Vec<DispositionRow> {
    let mut rows = Vec::new();
    for node in nodes {
        for step in tree.steps(node) {
            if let Some(disposition) = step.disposition()
                && filter.includes(disposition)
                && let Some(input) = step.join_result.input()
                && let Some(reason) = step.reason()
            {
                rows.push(DispositionRow {
                    action: node.name.clone(),
                    source_guid: input.identity.guid,
                    file: tree.row.file.to_string(),
                    disposition: disposition.name(),
                    reason,
                });
            }
        }
    }
    rows
}

impl Report for DispositionReport {
    fn text(&self) -> String {
        let header = [
            "Action",
            "Success",
            "Failed",
            "Exhausted",
            "Unprocessed",
            "Passthrough",
            "Filtered",
            "Elsewhere",
            "Not needed",
            "Waiting",
            "Total",
            "Records",
        ];
        let rows: Vec<_> = self.0.iter().map(ActionDispositions::table_row).collect();
        table(&header, &rows)
    }
}

impl ActionDispositions {
    fn table_row(&self) -> Vec<String> {
        let counts = &self.dispositions;
        let figures = [
            counts.success,
            counts.failed,
            counts.exhausted,
            counts.unprocessed,
            counts.passthrough,
            counts.filtered,
            counts.sent_elsewhere,
            counts.not_needed,
            counts.waiting(),
            self.total,
            self.records,
        ];
        let mut row = vec![self.action.clone()];
        row.extend(figures.map(number));
        row
    }
}
