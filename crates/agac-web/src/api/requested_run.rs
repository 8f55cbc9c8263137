//! Finds and opens the run that a request names in `?run=`. The value is either a workflow's name,
//! meaning the run that `agac run` works on, or the id of a stepped run, which `agac start` creates
//! and which advances one level of actions at a time.

use std::sync::Arc;

use agac_engine::stepping::{SteppedRun, SteppedRunProgress};
use agac_store::record::ActionNode;
use agac_store::sqlite::{Store, StoreLocation};
use serde::Deserialize;

use crate::record_index::RecordIndex;
use crate::request::RouteRequest;
use crate::response::RouteError;
use crate::run_cache::{IndexFreshness, IndexSnapshot};
use crate::server::WebServer;

/// How many of a run's records one response lists.
pub(super) const ROWS_PER_PAGE: usize = 50;

/// Returns `offset`, or the start of the last page if a list of `total` rows ends before it.
pub(super) fn clamp_offset(offset: usize, total: usize) -> usize {
    if offset < total { offset } else { total.saturating_sub(1) / ROWS_PER_PAGE * ROWS_PER_PAGE }
}

#[derive(Deserialize)]
struct RunNameQuery {
    run: String,
}

/// A run that may not have started yet.
pub(super) struct RequestedRun {
    pub(super) name: String,
    pub(super) location: StoreLocation,
    pub(super) stepped_run: Option<SteppedRun>,
}

/// A run that has a store, with the index of its records.
pub(super) struct IndexedRun {
    pub(super) store: Store,
    pub(super) index: Arc<RecordIndex>,
    /// Whether the index is behind the store, and is being rebuilt.
    pub(super) is_stale: bool,
}

impl RequestedRun {
    pub(super) fn from_request(
        server: &WebServer,
        request: &RouteRequest,
    ) -> Result<Self, RouteError> {
        let RunNameQuery { run: name } = request.query()?;
        if let Ok(run) = server.api.stepped_runs().find(Some(&name)) {
            return Ok(Self { name, location: run.location(), stepped_run: Some(run) });
        }
        let location = server.api.store_location(&name).map_err(RouteError::not_found)?;
        Ok(Self { name, location, stepped_run: None })
    }

    pub(super) fn stepped_progress(&self) -> anyhow::Result<Option<SteppedRunProgress>> {
        let snapshot = self.stepped_run.as_ref().map(SteppedRun::read_snapshot).transpose()?;
        Ok(snapshot.map(|snapshot| snapshot.progress))
    }

    /// Opens the run's store, as the last run left it. A run that has not started gives a 404.
    pub(super) fn open_store(&self) -> Result<Store, RouteError> {
        Store::open_if_exists(&self.location)?
            .ok_or_else(|| RouteError::not_found("it has not run yet"))
    }

    /// Opens the run's store and index, which show what edits have outdated.
    pub(super) fn open(
        &self,
        server: &WebServer,
        freshness: IndexFreshness,
    ) -> Result<IndexedRun, RouteError> {
        let mut store = self.open_store()?;
        let cache = server.run_caches.get_or_create(&self.name, &self.location);
        let IndexSnapshot { index, is_stale } = cache.index(&store, freshness)?;
        store.set_outdated_assumptions(index.outdated.clone());
        Ok(IndexedRun { store, index, is_stale })
    }
}

impl IndexedRun {
    /// Opens the run that a request names, with an index that may be stale.
    pub(super) fn from_request(
        server: &WebServer,
        request: &RouteRequest,
    ) -> Result<Self, RouteError> {
        RequestedRun::from_request(server, request)?.open(server, IndexFreshness::MayBeStale)
    }

    pub(super) fn find_node(&self, action: &str) -> Result<&Arc<ActionNode>, RouteError> {
        self.index.graph.find(action).map_err(RouteError::not_found)
    }
}
