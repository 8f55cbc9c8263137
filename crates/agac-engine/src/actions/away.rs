//! Sends the work of tools to other machines, for an action that is spread.

use anyhow::anyhow;
use serde_json::Value;
use uuid::Uuid;

use super::{Executor, RunStop, TaskExit};
use crate::distributed::{self, ChunkGuard, Coordinator, RemoteError, RemoteOutput, RemoteTask};
use agac_base::digest::DigestBuilder;
use agac_store::record::RowId;
use agac_store::watch::WatchOwner;
use agac_workflow::plan::Action;

impl<'a> Executor<'a> {
    /// The workers that run this action's tools.
    pub(super) fn remote_workers(&self, action: &Action) -> Option<&'a Coordinator<'a>> {
        self.call_cache.remote_workers.filter(|_| action.is_remote)
    }

    /// To be called once a row's tasks are committed.
    pub(crate) fn release_remote_results(&self, row: RowId) {
        self.call_cache.remote_workers.iter().for_each(|fleet| fleet.release_row(row));
    }

    /// What a function or an MCP tool returns on a worker. `None` if it is to be called here.
    pub(super) async fn run_remotely(
        &self,
        action: &Action,
        (row, guid): (RowId, Uuid),
        errand: impl FnOnce() -> serde_json::Result<RemoteTask>,
    ) -> Result<Option<Value>, TaskExit> {
        let Some(fleet) = self.remote_workers(action) else { return Ok(None) };
        let errand = errand().map_err(anyhow::Error::from)?;
        let mut key = DigestBuilder::new();
        key.add_part(action.definition).add_part(&action.name).add_part(guid);
        let key = key.add_part(serde_json::to_vec(&errand).map_err(anyhow::Error::from)?).finish();
        let Some((done, voucher)) =
            remote_result(Box::pin(fleet.run_task(action, key, &errand)).await)?
        else {
            return Ok(None);
        };
        fleet.hold_guard(row, voucher);
        match done {
            RemoteOutput::Value(value) => Ok(Some(value)),
            RemoteOutput::FunctionResult { result, files } => {
                self.python.add_remote_file_accesses(&WatchOwner::from_action(action), files);
                Ok(Some(result?))
            }
            other => Err(unexpected_remote_result(other)),
        }
    }
}

/// `None` if the errand is to be done here.
pub(super) fn remote_result(
    outcome: distributed::RemoteResult,
) -> Result<Option<(RemoteOutput, ChunkGuard)>, TaskExit> {
    match outcome {
        Ok(done) => Ok(Some(done)),
        Err(RemoteError::TooLarge) => Ok(None),
        Err(RemoteError::Stopped | RemoteError::Unclaimed) => {
            Err(TaskExit::Stop(RunStop::Cancelled))
        }
    }
}

pub(super) fn unexpected_remote_result(done: RemoteOutput) -> TaskExit {
    match done {
        RemoteOutput::Failed(failure) => failure.into(),
        _ => anyhow!("a worker's result is not of the kind that was asked for").into(),
    }
}
