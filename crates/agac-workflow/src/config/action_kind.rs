//! The kinds of action (a model call, a tool, a review and so on), and the reader that picks one by
//! the action's `kind`.

use std::path::PathBuf;
use std::sync::Arc;

use agac_base::diagnostic::{Code, SpannedText};

use super::agent::AgentConfig;
use super::asset_loader::RawSchema;
use super::llm::LlmConfig;
use super::mcp;
use super::mcp::McpActionConfig;
use super::reader::{ActionHeader, ActionReader, SettingLayers};
use super::reply::ReplyConfig;
use super::sets::OperatorConfig;
use super::tool::ToolConfig;
use crate::plan::{BuilderCallback, Review};

/// What an action does, with the settings that only that kind of action has.
pub enum WorkConfig {
    /// A call of a model, or an agent.
    Llm(Box<LlmConfig>),
    Tool(ToolConfig),
    Mcp(McpActionConfig),
    /// A function of a workflow that is written in TypeScript.
    BuilderNode(BuilderCallback),
    Review(Review),
    Route(RouteConfig),
    /// The action that ends a `join` or a `loop`. It outputs the result of the last dependency that
    /// the record went through.
    Join,
    /// The action of an `unnest`, `dedupe` or `take` entry.
    Operator(OperatorConfig),
    /// A placeholder for the action of this name in another workflow.
    Upstream {
        workflow: String,
        io_dir: PathBuf,
    },
    /// An action whose kind is unknown because of an error.
    Unknown,
}

/// The action that a `route` entry generates, which chooses a case for each record.
pub struct RouteConfig {
    /// The field that chooses the case, written as `action.field` or `source.field`.
    pub on: SpannedText,
    pub cases: Vec<SpannedText>,
    /// Whether a record that matches no case is filtered out.
    pub filters_unmatched: bool,
}

impl WorkConfig {
    /// Returns the action's output schema as it was written.
    pub fn schema(&self) -> Option<&Arc<RawSchema>> {
        match self {
            Self::Llm(llm) => match &llm.reply {
                ReplyConfig::Json { schema } => schema.as_ref(),
                ReplyConfig::Dispatched(dispatch) => Some(&dispatch.schema),
                ReplyConfig::Text { .. } => None,
            },
            Self::Tool(tool) => tool.schema.as_ref(),
            Self::Mcp(mcp) => mcp.schema.as_ref(),
            _ => None,
        }
    }

    pub fn agent(&self) -> Option<&AgentConfig> {
        if let Self::Llm(llm) = self { llm.agent.as_ref() } else { None }
    }

    /// Returns whether this is a Python or an MCP tool, whose output is checked but, unlike a
    /// model's reply, never requested again.
    pub(crate) fn is_tool(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Mcp(_))
    }
}

impl ActionReader<'_> {
    /// Reads the settings that belong to the action's `kind`.
    pub(super) fn read_work(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
    ) -> WorkConfig {
        let kind = layers.merged.lowercase_at("kind");
        if kind.as_deref() != Some("mcp") && action.is_well_formed {
            mcp::warn_of_misplaced_keys(layers.merged, self.findings);
        }
        if let Some(entry) = layers.own.entry("agent")
            && action.is_well_formed
            && kind.as_deref() != Some("agent")
        {
            let finding =
                Code::Incompatible.error_at(&entry.key_span, "only an agent action takes `agent`");
            self.findings.push(finding.with_hint_text("add `kind: agent`, or remove it"));
        }
        match kind.as_deref() {
            None | Some("llm") => WorkConfig::Llm(Box::new(self.read_llm(layers.merged, action))),
            Some("agent") => WorkConfig::Llm(Box::new(self.read_agent(layers, action))),
            Some("tool") => WorkConfig::Tool(self.read_tool(layers, action)),
            Some("mcp") => WorkConfig::Mcp(self.read_mcp(layers, action)),
            Some("hitl") => WorkConfig::Review(self.read_review(layers, action)),
            Some(_) => WorkConfig::Unknown,
        }
    }
}
