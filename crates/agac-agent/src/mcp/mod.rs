//! A client of the project's MCP servers. See `docs/reference/mcp.md`.
//!
//! Callers use an [`McpServerPool`], which keeps a `connection` to each server. A connection talks
//! to a `process`, whose command line comes from `launch`.

mod connection;
mod error;
mod launch;
mod pool;
mod process;
mod tool_result;

pub use self::error::{McpCallFailure, McpError};
pub use self::pool::McpServerPool;
