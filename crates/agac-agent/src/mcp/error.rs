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

pub struct McpCallFailure {
    /// Short, and alike for calls that fail alike.
    pub cause: String,
    /// What is particular to this call.
    pub detail: Option<String>,
    pub hint: Option<String>,
}
