//! Remembers which records wait at a review in each run that no process works on. The list of runs
//! needs that for all runs, of which only a few have an index.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agac_base::digest::Digest;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::{ReviewSubject, Store, StoreLocation};
use anyhow::Result;

use crate::mutex::locked;
use crate::record_index::RecordIndex;

/// The keys of the waiting records' subjects, by the name of their review.
pub(crate) type WaitingKeys = HashMap<String, Vec<Digest>>;

/// The waiting records by the path of their store.
#[derive(Default)]
pub(crate) struct WaitingReviews(Mutex<HashMap<PathBuf, KnownKeys>>);

struct KnownKeys {
    /// The start of the run's latest command when the keys were read.
    command_start: Option<String>,
    keys: Arc<WaitingKeys>,
}

impl WaitingReviews {
    /// Returns the waiting records. It reads them again only if a new command has started.
    pub(crate) fn of_idle_run(
        &self,
        location: &StoreLocation,
        store: &Store,
        command_start: Option<&str>,
    ) -> Result<Arc<WaitingKeys>> {
        let mut by_store = locked(&self.0);
        let known = by_store.get(location.file());
        if let Some(known) = known.filter(|known| known.command_start.as_deref() == command_start) {
            return Ok(known.keys.clone());
        }
        let keys = Arc::new(keys_in_store(store)?);
        let known = KnownKeys { command_start: command_start.map(Into::into), keys: keys.clone() };
        by_store.insert(location.file().to_owned(), known);
        Ok(keys)
    }
}

fn keys_in_store(store: &Store) -> Result<WaitingKeys> {
    let graph: WorkflowGraph = store.load_setting()?;
    let mut keys = WaitingKeys::new();
    if !store.has_parked_tasks()? {
        return Ok(keys);
    }
    for tree in store.resolved_row_trees_without_source(&graph)? {
        let tree = tree?;
        for node in graph.nodes.iter().filter(|node| node.review.is_some()) {
            let subjects = tree.steps(node).iter().filter_map(ReviewSubject::from_waiting_step);
            keys.entry(node.name.clone()).or_default().extend(subjects.map(|subject| subject.key));
        }
    }
    Ok(keys)
}

pub(crate) fn keys_in_index(index: &RecordIndex) -> WaitingKeys {
    let reviews = index.graph.nodes.iter().filter(|node| node.review.is_some());
    let keys_of = |action: usize| {
        index.actions[action].awaiting_review().map(|(_, subject)| subject.key).collect()
    };
    reviews.map(|node| (node.name.clone(), keys_of(node.id))).collect()
}
