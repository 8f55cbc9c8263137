//! Why a tool of an MCP server gave no result.

use crate::error::UserError;

pub(crate) enum McpError {
    /// This call failed. Later calls are unaffected.
    Failed(McpCallFailure),
    /// No call of this tool can succeed.
    Unavailable(UserError),
    /// The run is ending, and the call was not started or not finished.
    Stopped,
}

pub(crate) struct McpCallFailure {
    /// Short, and alike for calls that fail alike.
    pub(crate) cause: String,
    /// What is particular to this call.
    pub(crate) detail: Option<String>,
    pub(crate) hint: Option<String>,
}
