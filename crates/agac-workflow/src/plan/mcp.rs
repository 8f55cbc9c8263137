//! One fixed call of an MCP server's tool.

use std::sync::Arc;

use serde_json::Value;

use super::FieldRef;
use crate::plan::mcp_server::McpToolRef;
use agac_lang::schema::Schema;

pub struct McpAction {
    pub tool: McpToolRef,
    pub arguments: Vec<(String, McpArgument)>,
    pub schema: Arc<Schema>,
}

pub enum McpArgument {
    /// It is observed. If it is optional and null, the argument is left out.
    Field(FieldRef),
    Constant(Value),
}
