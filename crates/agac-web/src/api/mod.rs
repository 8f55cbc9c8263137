//! The routes under `/api`. In those about runs, `?run=` names a workflow, for the run of
//! `agac run`, or a stepped run.

pub(super) mod chat;
pub(super) mod library;
pub(super) mod records;
pub(super) mod reviews;
pub(super) mod runs;
pub(super) mod settings;

use std::sync::Arc;

use serde::Deserialize;

use super::WebServer;
use super::index::RecordIndex;
use super::reply::{RouteError, RouteRequest};
use agac_engine::stepping::{SteppedRun, SteppedRuns};
use agac_store::record::ActionNode;
use agac_store::sqlite::{Store, StoreLocation};

const ROWS_PER_PAGE: usize = 50;

struct RequestedRun {
    name: String,
    location: StoreLocation,
    stepped_run: Option<SteppedRun>,
}

/// A run that has results.
struct IndexedRun {
    store: Store,
    index: Arc<RecordIndex>,
    /// The index is behind the store, and is being rebuilt.
    is_stale: bool,
}

impl RequestedRun {
    fn from_request(server: &WebServer, asked: &RouteRequest) -> Result<Self, RouteError> {
        #[derive(Deserialize)]
        struct Named {
            run: String,
        }
        let name = asked.query::<Named>()?.run;
        if let Ok(run) = SteppedRuns::new(server.context.root()).find(Some(&name)) {
            return Ok(Self { name, location: run.location(), stepped_run: Some(run) });
        }
        let home = server.open_project().workflow(&name).map_err(RouteError::not_found)?;
        Ok(Self { name, location: StoreLocation::new(&home.io_dir, &home.name), stepped_run: None })
    }

    /// With `wait`, the index is sure to be up to date.
    fn open(&self, server: &WebServer, wait: bool) -> Result<IndexedRun, RouteError> {
        let store = Store::open_if_exists(&self.location)?
            .ok_or_else(|| RouteError::not_found("it has not run yet"))?;
        let (index, is_current) =
            server.run_caches.get_or_create(&self.location).index(&store, wait)?;
        Ok(IndexedRun { store, index, is_stale: !is_current })
    }
}

impl IndexedRun {
    fn find_node(&self, name: &str) -> Result<&Arc<ActionNode>, RouteError> {
        self.index.graph.find(name).map_err(RouteError::not_found)
    }
}
