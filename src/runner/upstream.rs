//! Stages the stored records of the workflows that this one reads.
//!
//! A record that failed or is unfinished there is staged too, so that it is counted here.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Map;
use uuid::Uuid;

use super::outdating;
use crate::config::Project;
use crate::event::{Event, Events};
use crate::plan::{Feed, Plan};
use crate::record::{Disposition, Family, Gap, Gaps, Node, Record, RecordPath, Row};
use crate::store::{Location, Staging, Store};

pub(super) fn stage(plan: &Plan, staging: &mut Staging, events: &Events) -> Result<()> {
    let mut links: IndexMap<(&str, &Path), (u64, Vec<&str>)> = IndexMap::new();
    for (index, feed) in plan.feeds.iter().enumerate() {
        if let Feed::Upstream { workflow, io_dir, action } = feed {
            let (feeds, actions) = links.entry((workflow, io_dir)).or_default();
            *feeds |= 1 << index;
            actions.push(action);
        }
    }
    for ((workflow, io_dir), (feeds, actions)) in links {
        let context = || format!("`{}` reads `{workflow}` (--upstream runs that first)", plan.name);
        let mut store = Store::read(&Location::new(io_dir, workflow)).with_context(context)?;
        let project = Project::find(&plan.root, None)?;
        let graph = outdating::compare(&mut store, &project, workflow)?.graph;
        let nodes = actions.iter().map(|name| graph.find(name).with_context(context));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let mut file = None;
        let mut is_unfinished = false;
        for family in store.replay(&graph)? {
            let family = family?;
            if file.replace(family.row.file_index) != Some(family.row.file_index) {
                match &*family.row.file {
                    name if staging.has_file(name) => {
                        staging.begin_file(&format!("{workflow}/{name}"))
                    }
                    name => staging.begin_file(name),
                }
            }
            is_unfinished |= carry(&family, &pieces(&family, &nodes, workflow), feeds, staging)?;
        }
        if is_unfinished {
            events(Event::Warning(format!(
                "some records wait for `{workflow}`, where they are unfinished or outdated; \
                 --upstream runs that first"
            )));
        }
    }
    Ok(())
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
            if matches!(step.disposition(), Some(Disposition::Pending | Disposition::Deferred)) {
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

/// Stages one row for each record that was split furthest. Returns whether any of them waits.
fn carry(family: &Family, pieces: &Pieces, feeds: u64, staging: &mut Staging) -> Result<bool> {
    let split: HashSet<_> = pieces.values().flat_map(|piece| &piece.ancestors).collect();
    let mut is_waiting = false;
    for (guid, own) in pieces.iter().filter(|(guid, _)| !split.contains(guid)) {
        let inherited = own.ancestors.iter().filter_map(|guid| pieces.get(guid));
        let mut carried = Map::new();
        let mut gaps = Gaps::new();
        for piece in inherited.chain([own]) {
            let content = piece.records.iter().flat_map(|record| record.content_below().skip(1));
            carried.extend(content.map(|(name, value)| (name.into(), value.clone())));
            gaps.extend(piece.gaps.clone());
        }
        is_waiting |= gaps.values().any(|gap| *gap == Gap::Waiting);
        // A file tool's row may keep only a part of `source`, which is the first namespace.
        let source = own.records.last().and_then(|record| record.content_below().next());
        let source = source.map_or(family.row.data.value(), |(_, source)| source);
        staging.carry(*guid, source, feeds, carried, gaps)?;
    }
    Ok(is_waiting)
}
