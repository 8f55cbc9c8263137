//! One fixed call of an MCP server's tool.

use std::sync::Arc;

use serde_json::Value;

use super::FieldRef;
use crate::plan::mcp_server::McpToolRef;
use crate::schema::Schema;

pub(crate) struct McpAction {
    pub(crate) tool: McpToolRef,
    pub(crate) arguments: Vec<(String, McpArgument)>,
    pub(crate) schema: Arc<Schema>,
}

pub(crate) enum McpArgument {
    /// It is observed. If it is optional and null, the argument is left out.
    Field(FieldRef),
    Constant(Value),
}
