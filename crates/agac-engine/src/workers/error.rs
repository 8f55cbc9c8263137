//! Why a call of one of the project's functions, or of an MCP tool, gave no value.

use agac_agent::mcp::{McpCallFailure, McpError};
use agac_store::record::RecordFailure;

/// Why a call gave no value, as an action sees it.
#[derive(Debug)]
pub enum FunctionCallError {
    /// The function raised an exception, hung or killed its process. Later calls are unaffected.
    Failed(RecordFailure),
    /// No function can run.
    Unavailable(anyhow::Error),
    /// The run is ending, and the call was not started or not finished.
    Stopped,
    /// This is a dry run, which runs none of the project's code.
    DryRun,
}

impl From<McpError> for FunctionCallError {
    fn from(error: McpError) -> Self {
        match error {
            McpError::Failed(McpCallFailure { cause, detail, hint }) => {
                Self::Failed(RecordFailure { detail, hint, ..RecordFailure::new(cause) })
            }
            McpError::Unavailable(error) => Self::Unavailable(error.into()),
            McpError::Stopped => Self::Stopped,
        }
    }
}

/// Why one worker process gave no value. The caller may retry the call in another process.
pub(super) enum WorkerProcessError {
    Failed(RecordFailure),
    /// The process had died before it read the request, so the function was never called.
    RequestUnread(RecordFailure),
    /// The call failed while agac was stopping, perhaps because of the same signal.
    Stopped,
}

impl From<WorkerProcessError> for FunctionCallError {
    fn from(error: WorkerProcessError) -> Self {
        match error {
            WorkerProcessError::Failed(failure) | WorkerProcessError::RequestUnread(failure) => {
                Self::Failed(failure)
            }
            WorkerProcessError::Stopped => Self::Stopped,
        }
    }
}
