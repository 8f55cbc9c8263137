//! Has a worker on another machine call an action's Python function or MCP tool, in a distributed
//! run. The worker's side is in `remote_executor`.

use agac_base::digest::DigestBuilder;
use agac_store::record::RowId;
use agac_store::watch::WatchOwner;
use agac_workflow::plan::Action;
use anyhow::anyhow;
use serde_json::Value;
use uuid::Uuid;

use super::executor::Executor;
use super::task::{RunStop, TaskExit};
use crate::distributed::{
    ChunkGuard, Coordinator, RemoteError, RemoteOutput, RemoteResult, RemoteTask,
};

impl<'a> Executor<'a> {
    /// Returns the workers that run this action's tools, or `None` if the tools run here.
    pub(super) fn remote_workers(&self, action: &Action) -> Option<&'a Coordinator<'a>> {
        if action.is_remote { self.call_cache.remote_workers } else { None }
    }

    /// Releases a row's remote results, which were kept so that they could be recovered after a
    /// crash. Call it once the row's tasks are committed.
    pub(crate) fn release_remote_results(&self, row: RowId) {
        if let Some(workers) = self.call_cache.remote_workers {
            workers.release_row(row);
        }
    }

    /// Runs a tool on a worker for the record `guid` of `row`, and returns its value. Returns
    /// `None` if the tool is to be called here instead. `build_task` is called only if there are
    /// workers.
    pub(super) async fn run_remotely(
        &self,
        action: &Action,
        row: RowId,
        guid: Uuid,
        build_task: impl FnOnce() -> serde_json::Result<RemoteTask>,
    ) -> Result<Option<Value>, TaskExit> {
        let Some(workers) = self.remote_workers(action) else { return Ok(None) };
        let task = build_task().map_err(anyhow::Error::from)?;
        let key = DigestBuilder::new()
            .add_part(action.definition)
            .add_part(&action.name)
            .add_part(guid)
            .add_part(serde_json::to_vec(&task).map_err(anyhow::Error::from)?)
            .finish();
        let result = Box::pin(workers.run_task(action, key, &task)).await;
        let Some((output, guard)) = remote_result(result)? else { return Ok(None) };
        workers.hold_guard(row, guard);
        match output {
            RemoteOutput::Value(value) => Ok(Some(value)),
            RemoteOutput::FunctionResult { result, files } => {
                self.python.add_remote_file_accesses(&WatchOwner::from_action(action), files);
                Ok(Some(result?))
            }
            other => Err(unexpected_remote_result(other)),
        }
    }
}

/// Returns a worker's output, or `None` if the work is too large to send and must be done here.
pub(super) fn remote_result(
    result: RemoteResult,
) -> Result<Option<(RemoteOutput, ChunkGuard)>, TaskExit> {
    match result {
        Ok(output) => Ok(Some(output)),
        Err(RemoteError::TooLarge) => Ok(None),
        Err(RemoteError::Stopped | RemoteError::Unclaimed) => {
            Err(TaskExit::Stop(RunStop::Cancelled))
        }
    }
}

/// Ends the task for an output that is not of the kind asked for. A reported failure fails the
/// record, and anything else stops the run.
pub(super) fn unexpected_remote_result(output: RemoteOutput) -> TaskExit {
    match output {
        RemoteOutput::Failed(failure) => failure.into(),
        _ => anyhow!("a worker's result is not of the kind that was asked for").into(),
    }
}
