//! The keys that describe an MCP server, and those that name one of its tools.

use super::spec::ValueShape::{Dict, Flag, List, OneOf, Text};
use super::spec::{KeySpec, key};

pub(super) const MCP_SERVER_KEYS: &[KeySpec] = &[
    key("command", Text, "the program that serves over stdio"),
    key("args", List(&Text), "a list of the program's arguments"),
    key("env", Dict(&OneOf(&[Text, Flag])), "a map of the variables that the program is given"),
    key("cwd", Text, "the folder that the program runs in"),
];

pub(super) const SERVER_KEY: KeySpec =
    key("server", Text, "the name of one of the project's `mcp_servers`");
pub(super) const TOOL_KEY: KeySpec = key("tool", Text, "the name of that server's tool");
