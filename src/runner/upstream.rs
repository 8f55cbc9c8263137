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

use super::{compare, is_trial};
use crate::config::Project;
use crate::context::ProjectContext;
use crate::digest::{Digest, Hasher};
use crate::engine::Settings;
use crate::error::UserError;
use crate::event::{Event, Events};
use crate::plan::{Feed, Plan};
use crate::record::{
    Disposition, FailedInput, Family, Gap, Gaps, Input, Node, Record, RecordPath, Row,
};
use crate::store::{Location, Staging, Store};

/// The actions that a workflow reads from another.
struct Link<'a> {
    workflow: &'a str,
    location: Location,
    /// A bit for each of their feeds.
    feeds: u64,
    actions: Vec<&'a str>,
}

/// A record of the other workflow, as a row of this one.
struct LinkedRow<'a> {
    guid: Uuid,
    source: &'a Value,
    carried: Map<String, Value>,
    gaps: Gaps,
}

impl<'a> Link<'a> {
    fn all(plan: &'a Plan) -> Vec<Self> {
        let mut links: IndexMap<(&str, &Path), Self> = IndexMap::new();
        for (index, feed) in plan.feeds.iter().enumerate() {
            let Feed::Upstream { workflow, io_dir, action } = feed else { continue };
            let link = links.entry((workflow, io_dir)).or_insert_with(|| {
                let location = Location::new(io_dir, workflow);
                Self { workflow, location, feeds: 0, actions: Vec::new() }
            });
            link.feeds |= 1 << index;
            link.actions.push(action);
        }
        links.into_values().collect()
    }

    /// Gives `visit` each input row of the other workflow, with the rows that it yields here.
    fn walk(
        &self,
        mut store: Store,
        project: &Project,
        mut visit: impl FnMut(&Row, Vec<LinkedRow>) -> Result<()>,
    ) -> Result<()> {
        let graph = compare(&mut store, project, self.workflow)?.graph;
        let nodes = self.actions.iter().map(|name| graph.find(name)).collect::<Result<Vec<_>>>()?;
        for family in store.replay(&graph)? {
            let family = family?;
            visit(&family.row, rows(&family, &pieces(&family, &nodes, self.workflow)))?;
        }
        Ok(())
    }
}

pub(super) fn stage(
    project_context: &ProjectContext,
    plan: &Plan,
    settings: &Settings,
    staging: &mut Staging,
    events: &Events,
) -> Result<()> {
    for link in Link::all(plan) {
        let workflow = link.workflow;
        let context = || format!("`{}` reads `{workflow}` (--upstream runs that first)", plan.name);
        let store = Store::read(&link.location).with_context(context)?;
        if !settings.is_limited() && is_trial(&store)? {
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
            staging.note_failed(failed_upstream(input, workflow, staging));
        }
        let mut file = None;
        let mut is_unfinished = false;
        let stage_rows = |input: &Row, rows: Vec<LinkedRow>| {
            if file.replace(input.file_index) != Some(input.file_index) {
                staging.begin_file(&name_here(&input.file, workflow, staging));
            }
            for LinkedRow { guid, source, carried, gaps } in rows {
                is_unfinished |= gaps.values().any(|gap| *gap == Gap::Waiting);
                staging.carry(guid, source, link.feeds, carried, gaps)?;
            }
            Ok(())
        };
        link.walk(store, &project_context.with_workflows_dir(None).project(), stage_rows)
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
fn name_here(file: &str, workflow: &str, staging: &Staging) -> String {
    if staging.has_file(file) { format!("{workflow}/{file}") } else { file.to_owned() }
}

/// What another workflow has not read is missing from this one too.
fn failed_upstream(mut input: FailedInput, workflow: &str, staging: &Staging) -> FailedInput {
    input.file = name_here(&input.file, workflow, staging);
    for fault in &mut input.faults {
        fault.cause = format!("in `{workflow}`, {}", fault.cause);
    }
    input
}

/// A digest of what each linked action holds now, by action and record.
#[derive(Default)]
pub(super) struct Results(HashMap<String, HashMap<Uuid, Digest>>);

impl Results {
    /// It leaves out a workflow whose results cannot be read, since a run will say why.
    pub(super) fn read(plan: &Plan, project: &Project) -> Self {
        let mut results = Self::default();
        for link in Link::all(plan) {
            let mut digests = vec![HashMap::new(); link.actions.len()];
            let note = |_: &Row, rows: Vec<LinkedRow>| {
                for row in rows {
                    for (action, digests) in link.actions.iter().zip(&mut digests) {
                        digests.insert(
                            row.guid,
                            digest(row.carried.get(*action), row.gaps.get(*action)),
                        );
                    }
                }
                Ok(())
            };
            if Store::read(&link.location).and_then(|store| link.walk(store, project, note)).is_ok()
            {
                results.0.extend(link.actions.iter().map(|&action| action.to_owned()).zip(digests));
            }
        }
        results
    }

    /// Whether `action` no longer holds what `input` was staged with.
    pub(super) fn has_changed(&self, action: &str, input: &Input) -> bool {
        let staged = input.carried().find(|(name, _)| *name == action).map(|(_, value)| value);
        let staged = digest(staged, input.row.gaps.get(action));
        self.0.get(action).is_some_and(|digests| digests.get(&input.row.guid) != Some(&staged))
    }
}

fn digest(value: Option<&Value>, gap: Option<&Gap>) -> Digest {
    Hasher::new().part(json!([value, gap]).to_string()).finish()
}

/// What the linked actions hold for one record.
#[derive(Default)]
struct Piece<'a> {
    /// The ids of the records that it was split from.
    ancestors: Vec<Uuid>,
    records: Vec<&'a Record>,
    gaps: Gaps,
}

type Pieces<'a> = IndexMap<Uuid, Piece<'a>>;

fn pieces<'a>(family: &'a Family, nodes: &[&Arc<Node>], workflow: &str) -> Pieces<'a> {
    let mut pieces = Pieces::new();
    for node in nodes {
        for record in family.records(node) {
            let gap = match (record.outdated(), record.failure()) {
                (Some(_), _) => Some(Gap::Waiting),
                (None, Some((action, failure))) => Some(Gap::Failed {
                    workflow: workflow.to_owned(),
                    action: action.to_owned(),
                    reason: failure.reason(),
                }),
                (None, None) if record.state.goes_on() => None,
                (None, None) => continue,
            };
            let piece = pieces.entry(record.identity.guid).or_default();
            piece.ancestors = record.input.guids().collect();
            piece.ancestors.dedup();
            piece.ancestors.retain(|guid| *guid != record.identity.guid);
            piece.records.extend(record.state.goes_on().then_some(record.as_ref()));
            piece.gaps.extend(gap.map(|gap| (node.name.clone(), gap)));
        }
        for step in family.steps(node) {
            if step.disposition().is_some_and(Disposition::is_waiting) {
                add_waiting(&mut pieces, &family.row, step.arrival.path(), node);
            }
        }
    }
    pieces
}

fn add_waiting(pieces: &mut Pieces, row: &Row, path: &RecordPath, node: &Node) {
    let mut guids = path.guids(row);
    let Some(guid) = guids.pop() else { return };
    let piece =
        pieces.entry(guid).or_insert_with(|| Piece { ancestors: guids, ..Piece::default() });
    piece.gaps.insert(node.name.clone(), Gap::Waiting);
}

/// One row for each record that was split furthest.
fn rows<'a>(family: &'a Family, pieces: &Pieces<'a>) -> Vec<LinkedRow<'a>> {
    let split: HashSet<_> = pieces.values().flat_map(|piece| &piece.ancestors).collect();
    let mut rows = Vec::new();
    for (guid, own) in pieces.iter().filter(|(guid, _)| !split.contains(guid)) {
        let inherited = own.ancestors.iter().filter_map(|guid| pieces.get(guid));
        let mut carried = Map::new();
        let mut gaps = Gaps::new();
        for piece in inherited.chain([own]) {
            let content = piece.records.iter().flat_map(|record| record.content_below().skip(1));
            carried.extend(content.map(|(name, value)| (name.into(), value.clone())));
            gaps.extend(piece.gaps.clone());
        }
        // A file tool's row may keep only a part of `source`, which is the first namespace.
        let source = own.records.last().and_then(|record| record.content_below().next());
        let source = source.map_or(family.row.data.value(), |(_, source)| source);
        rows.push(LinkedRow { guid: *guid, source, carried, gaps });
    }
    rows
}
