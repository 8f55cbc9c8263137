//! The settings that make a model action an agent, which calls tools in a loop until it has an
//! answer. See `docs/reference/agents.md`.

use agac_base::digest::Digest;
use agac_lang::bash_policy::{BashPolicy, DefaultBehavior};
use agac_llm::{Usd, WebSearch};
use serde_json::{Value, json};

use crate::plan::mcp_server::McpToolRef;

pub struct AgentSpec {
    /// The names of the built-in tools that the agent may call, apart from `output`.
    pub tools: Vec<String>,
    /// The MCP tools that the agent may call, each with the name that the model knows it by.
    pub mcp_tools: Vec<(String, McpToolRef)>,
    /// The text of the agent's soul, the document that gives it its persona.
    pub soul: String,
    /// The skills that the agent may load. `None` stands for those that the assistant's settings
    /// enable.
    pub skills: Option<Vec<String>>,
    /// The digest of the project's files for the soul and the listed skills.
    pub(crate) library_digest: Digest,
    pub instructions: String,
    pub memory: bool,
    pub web_search: Option<WebSearch>,
    /// The paths that `read` may reach besides seed data, from the project's root.
    pub read_paths: Vec<String>,
    /// The paths that `patch` may change in safe mode, from the project's root.
    pub write_paths: Vec<String>,
    pub safe_mode: bool,
    pub bash_policy: Option<BashPolicy>,
    pub supports_thinking: bool,
    pub context_window: Option<u32>,
    pub max_iterations: u32,
    pub max_cost: Option<Usd>,
    /// Whether the agent takes its records one at a time, since they may change the same files.
    pub is_sequential: bool,
}

impl AgentSpec {
    pub fn can_change_files(&self) -> bool {
        self.tools.iter().any(|tool| tool == "bash" || tool == "patch")
    }

    /// Returns all that shapes a conversation, for a digest. The limits only end a conversation, so
    /// with higher ones it goes on where it ended. With no `..`, a new field forces a decision.
    pub fn definition(&self) -> Value {
        let Self {
            tools,
            mcp_tools,
            soul: _,
            skills,
            library_digest,
            instructions,
            memory,
            web_search,
            read_paths,
            write_paths,
            safe_mode,
            bash_policy,
            supports_thinking,
            context_window: _,
            max_iterations: _,
            max_cost: _,
            is_sequential: _,
        } = self;
        let mcp_tools: Value =
            mcp_tools.iter().map(|(name, tool)| json!([name, tool.server.definition()])).collect();
        // Stored digests spell an unset `default_behavior` as `allow`.
        let mut bash_policy = bash_policy.clone();
        if let Some(policy) = &mut bash_policy
            && policy.default_behavior == DefaultBehavior::Ask
        {
            policy.default_behavior = DefaultBehavior::Allow;
        }
        let mut definition = json!([
            tools,
            mcp_tools,
            skills,
            library_digest.to_string(),
            instructions,
            memory,
            web_search,
            safe_mode,
            bash_policy,
            supports_thinking
        ]);
        // An agent that lists no paths keeps the digest under which its work is stored.
        if let Value::Array(parts) = &mut definition
            && !(read_paths.is_empty() && write_paths.is_empty())
        {
            parts.push(json!([read_paths, write_paths]));
        }
        definition
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().chain(self.mcp_tools.iter().map(|(name, _)| name))
    }
}
