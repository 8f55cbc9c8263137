//! An action of `kind: mcp`, which makes one fixed call of an MCP server's tool for each record.

use std::sync::Arc;

use agac_lang::schema::Schema;
use serde_json::Value;

use super::field_ref::FieldRef;
use crate::plan::mcp_server::McpToolRef;

pub struct McpAction {
    pub tool: McpToolRef,
    pub arguments: Vec<(String, McpArgument)>,
    pub schema: Arc<Schema>,
}

pub enum McpArgument {
    /// A field that the action observes. If it is optional and null, the argument is left out.
    Field(FieldRef),
    Constant(Value),
}
