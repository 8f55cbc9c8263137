//! Replaces the `temporal` module in a build without the feature `temporal`. It has the same
//! interface, but connecting always fails.

use agac_base::environment::Environment;
use agac_base::error::UserError;
use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::temporal_types::{
    ChunkStartRequest, TemporalAddress, TemporalError, WorkerRegistration,
};
use super::wire::ChunkResults;

/// This type has no values, so the methods that take `&self` can never be called.
pub enum TemporalClient {}

impl TemporalClient {
    pub async fn connect(_: &TemporalAddress, _: &Environment) -> Result<Self> {
        bail!(
            UserError::environment("this build of agac has no Temporal support")
                .with_hint("use a release wheel, or build it with `--features temporal`")
        )
    }

    pub(super) async fn start(&self, _: &str, _: &ChunkStartRequest) -> Result<(), TemporalError> {
        match *self {}
    }

    pub(super) async fn result(&self, _: &str) -> Result<ChunkResults, TemporalError> {
        match *self {}
    }

    pub(super) async fn progress(&self, _: &str) -> Option<ChunkResults> {
        match *self {}
    }

    pub(super) async fn cancel(&self, _: &str) -> bool {
        match *self {}
    }

    pub async fn serve(&self, _: WorkerRegistration, _: CancellationToken) -> Result<()> {
        match *self {}
    }
}

pub fn identity() -> String {
    String::new()
}
