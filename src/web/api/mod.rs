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

use super::Server;
use super::index::Index;
use super::reply::{Asked, Refusal};
use crate::record::Node;
use crate::stepping::{Run, Runs};
use crate::store::{Location, Store};

const PAGE_ROWS: usize = 50;

struct Target {
    name: String,
    location: Location,
    stepped: Option<Run>,
}

/// A run that has results.
struct Opened {
    store: Store,
    index: Arc<Index>,
    /// The index is behind the store, and is being rebuilt.
    is_stale: bool,
}

impl Target {
    fn of(server: &Server, asked: &Asked) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Named {
            run: String,
        }
        let name = asked.query::<Named>()?.run;
        if let Ok(run) = Runs::of(server.context.root()).find(Some(&name)) {
            return Ok(Self { name, location: run.location(), stepped: Some(run) });
        }
        let home = server.project().workflow(&name).map_err(Refusal::missing)?;
        Ok(Self { name, location: Location::new(&home.io_dir, &home.name), stepped: None })
    }

    /// With `wait`, the index is sure to be up to date.
    fn open(&self, server: &Server, wait: bool) -> Result<Opened, Refusal> {
        let store =
            Store::find(&self.location)?.ok_or_else(|| Refusal::missing("it has not run yet"))?;
        let (index, is_current) = server.watches.of(&self.location).index(&store, wait)?;
        Ok(Opened { store, index, is_stale: !is_current })
    }
}

impl Opened {
    fn node(&self, name: &str) -> Result<&Arc<Node>, Refusal> {
        self.index.graph.find(name).map_err(Refusal::missing)
    }
}
