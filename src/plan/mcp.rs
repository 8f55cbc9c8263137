//! One fixed call of an MCP server's tool.

use std::sync::Arc;

use serde_json::Value;

use super::Reference;
use crate::plan::mcp_server::Tool;
use crate::schema::Schema;

pub(crate) struct Mcp {
    pub(crate) tool: Tool,
    pub(crate) arguments: Vec<(String, Argument)>,
    pub(crate) schema: Arc<Schema>,
}

pub(crate) enum Argument {
    /// It is observed. If it is optional and null, the argument is left out.
    Field(Reference),
    Constant(Value),
}
