//! Why a tool of an MCP server gave no result.

use agac_base::error::UserError;

pub enum McpError {
    /// This call failed. Later calls are unaffected.
    Failed(McpCallFailure),
    /// No call of this tool can succeed.
    Unavailable(UserError),
    /// The run is ending, and the call was not started or not finished.
    Stopped,
}

/// The explanation of one failed call.
pub struct McpCallFailure {
    /// A short summary, which is the same for calls that fail in the same way.
    pub cause: String,
    /// The details that are specific to this call.
    pub detail: Option<String>,
    pub hint: Option<String>,
}
