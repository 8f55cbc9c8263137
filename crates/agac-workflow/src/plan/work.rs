//! The kinds of work that an action can do, with the settings of each.

use std::sync::Arc;

use agac_lang::schema::Schema;
use agac_lang::template::PromptTemplate;
use agac_llm::Model;
use indexmap::IndexMap;
use serde_json::Value;

use super::agent::AgentSpec;
use super::function::PythonFunction;
use super::mcp::McpAction;
use super::review::Review;
use super::sets::{Dedupe, FieldPath, Take};
use super::state::StatePatcher;

/// What an action does with a record.
pub enum ActionWork {
    Llm(Box<LlmAction>),
    Tool(ToolAction),
    Mcp(Box<McpAction>),
    StatePatch(StatePatcher),
    Review(Review),
    Route(RouteAction),
    /// Hands on the output of the last of its dependencies that the record went through. Unlike
    /// other joins, it takes a record that some of them sent elsewhere.
    Join,
    /// Hands on the namespace of its own name, which its rows bring from another workflow.
    Upstream,
    /// Splits a record into one for each item of the list in this field.
    Unnest(FieldPath),
    Dedupe(Dedupe),
    Take(Take),
}

impl ActionWork {
    pub(crate) fn prompt(&self) -> Option<&PromptTemplate> {
        if let Self::Llm(llm) = self { Some(&llm.prompt) } else { None }
    }

    /// Returns the name of this kind of action, as users see it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Llm(llm) if llm.agent.is_some() => "agent",
            Self::Llm(_) => "llm",
            Self::Tool(_) | Self::StatePatch(StatePatcher::Python { .. }) => "tool",
            Self::StatePatch(StatePatcher::Node(_)) => "node",
            Self::Mcp(_) => "mcp",
            Self::Review(_) => "hitl",
            Self::Route(_) => "route",
            Self::Join => "join",
            Self::Upstream => "upstream",
            Self::Unnest(_) => "unnest",
            Self::Dedupe(_) => "dedupe",
            Self::Take(_) => "take",
        }
    }
}

/// A call of one of the project's Python functions.
pub struct ToolAction {
    pub function: PythonFunction,
    pub schema: Arc<Schema>,
    /// The number of processes. With one, the tool shares the common worker and gets its records in
    /// order.
    pub workers: usize,
}

/// A router, which yields `{case: ...}`: the value of a field if it is one of `cases`, or else
/// `default`.
pub struct RouteAction {
    /// The field to route on: a namespace, then the keys inside it.
    pub field_path: Vec<String>,
    pub cases: Vec<String>,
    /// Whether a record that no case takes is filtered.
    pub filters_unmatched: bool,
}

/// A call of a model, or a whole conversation if it has an `agent`.
pub struct LlmAction {
    pub model: Model,
    /// The prompt, which holds `version` and the bare version names as globals.
    pub prompt: PromptTemplate,
    /// The functions that the prompt's `dispatch_task` calls name, in order.
    pub dispatched_functions: Vec<PythonFunction>,
    pub reply: ReplySpec,
    pub prompt_debug: bool,
    /// Whether equal requests share one answer, as `reuse: request` asks.
    pub shares_answers: bool,
    pub agent: Option<AgentSpec>,
}

/// The reply that an action wants, or the way to find that out for a record.
#[derive(Clone)]
pub enum ReplySpec {
    Fixed(ExpectedReply),
    Dispatched(Arc<SchemaDispatch>),
}

/// A schema that functions complete, or pick, for each record.
pub struct SchemaDispatch {
    pub name: Option<String>,
    pub raw_schema: Value,
    pub required_by_default: bool,
    pub calls: Vec<SchemaCall>,
    pub candidate_schemas: IndexMap<String, Arc<Schema>>,
}

/// A `dispatch_task` call inside a schema.
#[derive(Clone)]
pub struct SchemaCall {
    /// The keys and indexes that lead to the string that the call's result replaces.
    pub path: Vec<String>,
    pub function: PythonFunction,
    pub arguments: Vec<String>,
}

/// The form that a model's reply must have.
#[derive(Clone)]
pub enum ExpectedReply {
    /// Plain text, which is stored under `field`.
    Text {
        field: String,
    },
    Json {
        schema: Option<Arc<Schema>>,
    },
}
