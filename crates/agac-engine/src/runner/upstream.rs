//! Stages the stored records of the workflows that this one reads.
//!
//! A record that failed or is unfinished there is staged too, so that it is counted here.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{compare_with_workflow, has_only_limited_runs};
use crate::context::ProjectContext;
use crate::event::{Event, EventSink};
use crate::scheduler::EngineSettings;
use agac_base::digest::{Digest, DigestBuilder};
use agac_base::error::UserError;
use agac_store::record::{
    ActionInput, ActionNode, Disposition, FailedInput, InputRow, Record, RecordPath, RowTree,
    UpstreamGap, UpstreamGaps,
};
use agac_store::sqlite::{StagingTransaction, Store, StoreLocation};
use agac_workflow::config::Project;
use agac_workflow::plan::{InputSource, Plan};

/// The actions that a workflow reads from another.
struct UpstreamLink<'a> {
    workflow: &'a str,
    location: StoreLocation,
    /// A bit for each of their feeds.
    source_mask: u64,
    actions: Vec<&'a str>,
}

/// A record of the other workflow, as a row of this one.
struct UpstreamRow<'a> {
    guid: Uuid,
    source: &'a Value,
    carried: Map<String, Value>,
    gaps: UpstreamGaps,
}

impl<'a> UpstreamLink<'a> {
    fn all_from_plan(plan: &'a Plan) -> Vec<Self> {
        let mut links: IndexMap<(&str, &Path), Self> = IndexMap::new();
        for (index, feed) in plan.input_sources.iter().enumerate() {
            let InputSource::Upstream { workflow, io_dir, action } = feed else { continue };
            let link = links.entry((workflow, io_dir)).or_insert_with(|| {
                let location = StoreLocation::new(io_dir, workflow);
                Self { workflow, location, source_mask: 0, actions: Vec::new() }
            });
            link.source_mask |= 1 << index;
            link.actions.push(action);
        }
        links.into_values().collect()
    }

    /// Gives `visit` each input row of the other workflow, with the rows that it yields here.
    fn visit_rows(
        &self,
        mut store: Store,
        project: &Project,
        mut visit: impl FnMut(&InputRow, Vec<UpstreamRow>) -> Result<()>,
    ) -> Result<()> {
        let graph = compare_with_workflow(&mut store, project, self.workflow)?.graph;
        let nodes = self.actions.iter().map(|name| graph.find(name)).collect::<Result<Vec<_>>>()?;
        for family in store.resolved_row_trees(&graph)? {
            let family = family?;
            visit(
                &family.row,
                leaf_rows(&family, &collect_records(&family, &nodes, self.workflow)),
            )?;
        }
        Ok(())
    }
}

pub(super) fn stage(
    project_context: &ProjectContext,
    plan: &Plan,
    settings: &EngineSettings,
    staging: &mut StagingTransaction,
    events: &EventSink,
) -> Result<()> {
    for link in UpstreamLink::all_from_plan(plan) {
        let workflow = link.workflow;
        let context = || format!("`{}` reads `{workflow}` (--upstream runs that first)", plan.name);
        let store = Store::open_for_reading(&link.location).with_context(context)?;
        if !settings.is_limited() && has_only_limited_runs(&store)? {
            bail!(
                UserError::conflict(format!(
                    "`{workflow}` has only been tried on the start of its input"
                ))
                .with_hint(
                    "add --upstream to run all of it first, or give this run a --record-limit too"
                )
            );
        }
        for input in store.failed_inputs()? {
            staging.add_failed_input(to_local_failed_input(input, workflow, staging));
        }
        let mut file = None;
        let mut is_unfinished = false;
        let stage_rows = |input: &InputRow, rows: Vec<UpstreamRow>| {
            if file.replace(input.file_index) != Some(input.file_index) {
                staging.begin_file(&local_file_name(&input.file, workflow, staging));
            }
            for UpstreamRow { guid, source, carried, gaps } in rows {
                is_unfinished |= gaps.values().any(|gap| *gap == UpstreamGap::Waiting);
                staging.add_upstream_record(guid, source, link.source_mask, carried, gaps)?;
            }
            Ok(())
        };
        link.visit_rows(store, &project_context.with_workflows_dir(None).project(), stage_rows)
            .with_context(context)?;
        if is_unfinished {
            events(Event::Warning(format!(
                "some records wait for `{workflow}`, where they are unfinished or outdated; \
                 --upstream runs that first"
            )));
        }
    }
    Ok(())
}

/// The name that a file of another workflow has in this one.
fn local_file_name(file: &str, workflow: &str, staging: &StagingTransaction) -> String {
    if staging.has_file(file) { format!("{workflow}/{file}") } else { file.to_owned() }
}

/// What another workflow has not read is missing from this one too.
fn to_local_failed_input(
    mut input: FailedInput,
    workflow: &str,
    staging: &StagingTransaction,
) -> FailedInput {
    input.file = local_file_name(&input.file, workflow, staging);
    for fault in &mut input.errors {
        fault.cause = format!("in `{workflow}`, {}", fault.cause);
    }
    input
}

/// A digest of what each linked action holds now, by action and record.
#[derive(Default)]
pub(super) struct UpstreamDigests(HashMap<String, HashMap<Uuid, Digest>>);

impl UpstreamDigests {
    /// It leaves out a workflow whose results cannot be read, since a run will say why.
    pub(super) fn load(plan: &Plan, project: &Project) -> Self {
        let mut results = Self::default();
        for link in UpstreamLink::all_from_plan(plan) {
            let mut digests = vec![HashMap::new(); link.actions.len()];
            let note = |_: &InputRow, rows: Vec<UpstreamRow>| {
                for row in rows {
                    for (action, digests) in link.actions.iter().zip(&mut digests) {
                        digests.insert(
                            row.guid,
                            value_digest(row.carried.get(*action), row.gaps.get(*action)),
                        );
                    }
                }
                Ok(())
            };
            if Store::open_for_reading(&link.location)
                .and_then(|store| link.visit_rows(store, project, note))
                .is_ok()
            {
                results.0.extend(link.actions.iter().map(|&action| action.to_owned()).zip(digests));
            }
        }
        results
    }

    /// Whether `action` no longer holds what `input` was staged with.
    pub(super) fn has_changed(&self, action: &str, input: &ActionInput) -> bool {
        let staged =
            input.upstream_namespaces().find(|(name, _)| *name == action).map(|(_, value)| value);
        let staged = value_digest(staged, input.row.upstream_gaps.get(action));
        self.0.get(action).is_some_and(|digests| digests.get(&input.row.guid) != Some(&staged))
    }
}

fn value_digest(value: Option<&Value>, gap: Option<&UpstreamGap>) -> Digest {
    DigestBuilder::new().add_part(json!([value, gap]).to_string()).finish()
}

/// What the linked actions hold for one record.
#[derive(Default)]
struct UpstreamRecord<'a> {
    /// The ids of the records that it was split from.
    ancestors: Vec<Uuid>,
    records: Vec<&'a Record>,
    gaps: UpstreamGaps,
}

type UpstreamRecords<'a> = IndexMap<Uuid, UpstreamRecord<'a>>;

fn collect_records<'a>(
    family: &'a RowTree,
    nodes: &[&Arc<ActionNode>],
    workflow: &str,
) -> UpstreamRecords<'a> {
    let mut pieces = UpstreamRecords::new();
    for node in nodes {
        for record in family.records(node) {
            let gap = match (record.outdated_reason(), record.failure()) {
                (Some(_), _) => Some(UpstreamGap::Waiting),
                (None, Some((action, failure))) => Some(UpstreamGap::Failed {
                    workflow: workflow.to_owned(),
                    action: action.to_owned(),
                    reason: failure.reason(),
                }),
                (None, None) if record.state.continues_downstream() => None,
                (None, None) => continue,
            };
            let piece = pieces.entry(record.identity.guid).or_default();
            piece.ancestors = record.input.guids().collect();
            piece.ancestors.dedup();
            piece.ancestors.retain(|guid| *guid != record.identity.guid);
            piece.records.extend(record.state.continues_downstream().then_some(record.as_ref()));
            piece.gaps.extend(gap.map(|gap| (node.name.clone(), gap)));
        }
        for step in family.steps(node) {
            if step.disposition().is_some_and(Disposition::is_waiting) {
                add_waiting(&mut pieces, &family.row, step.join_result.path(), node);
            }
        }
    }
    pieces
}

fn add_waiting(pieces: &mut UpstreamRecords, row: &InputRow, path: &RecordPath, node: &ActionNode) {
    let mut guids = path.guids(row);
    let Some(guid) = guids.pop() else { return };
    let piece = pieces
        .entry(guid)
        .or_insert_with(|| UpstreamRecord { ancestors: guids, ..UpstreamRecord::default() });
    piece.gaps.insert(node.name.clone(), UpstreamGap::Waiting);
}

/// One row for each record that was split furthest.
fn leaf_rows<'a>(family: &'a RowTree, pieces: &UpstreamRecords<'a>) -> Vec<UpstreamRow<'a>> {
    let split: HashSet<_> = pieces.values().flat_map(|piece| &piece.ancestors).collect();
    let mut rows = Vec::new();
    for (guid, own) in pieces.iter().filter(|(guid, _)| !split.contains(guid)) {
        let inherited = own.ancestors.iter().filter_map(|guid| pieces.get(guid));
        let mut carried = Map::new();
        let mut gaps = UpstreamGaps::new();
        for piece in inherited.chain([own]) {
            let content =
                piece.records.iter().flat_map(|record| record.downstream_content().skip(1));
            carried.extend(content.map(|(name, value)| (name.into(), value.clone())));
            gaps.extend(piece.gaps.clone());
        }
        // A file tool's row may keep only a part of `source`, which is the first namespace.
        let source = own.records.last().and_then(|record| record.downstream_content().next());
        let source = source.map_or(family.row.data.value(), |(_, source)| source);
        rows.push(UpstreamRow { guid: *guid, source, carried, gaps });
    }
    rows
}
