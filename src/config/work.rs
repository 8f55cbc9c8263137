//! The settings of each kind of action.

use std::path::PathBuf;
use std::sync::Arc;

use super::action::{ActionConfig, Layers, Reader};
use super::agent::AgentConfig;
use super::dispatch::SchemaDispatchConfig;
use super::library::SchemaText;
use super::mcp::{self, McpConfig};
use super::node::Node;
use super::prompts::PromptText;
use crate::diagnostic::{Code, Text};
use crate::plan::{Callback, Function, Review};

const MAX_WORKERS: usize = 64;

pub(crate) enum WorkConfig {
    Llm(Box<LlmConfig>),
    Tool(ToolConfig),
    Mcp(McpConfig),
    /// A function of a builder workflow.
    Node(Callback),
    Review(Review),
    Route(RouteConfig),
    /// Hands on the output of the last of its dependencies that the record went through.
    Pick,
    /// Stands for the action of this name in another workflow.
    Upstream {
        workflow: String,
        io_dir: PathBuf,
    },
    /// An error hides what it does.
    Unknown,
}

pub(crate) struct LlmConfig {
    /// None if it could not be read.
    pub(crate) prompt: Option<PromptText>,
    /// What the prompt's `dispatch_task` calls name, in order.
    pub(crate) dispatched: Vec<Function>,
    pub(crate) reply: ReplyConfig,
    pub(crate) prompt_debug: bool,
    pub(crate) agent: Option<AgentConfig>,
}

pub(crate) enum ReplyConfig {
    Text { field: String },
    Json { schema: Option<Arc<SchemaText>> },
    Dispatched(SchemaDispatchConfig),
}

pub(crate) struct ToolConfig {
    /// None after an error. So is the schema, which a run-level tool may also lack.
    pub(crate) function: Option<Function>,
    pub(crate) schema: Option<Arc<SchemaText>>,
    pub(crate) per_file: bool,
    pub(crate) workers: usize,
}

pub(crate) struct RouteConfig {
    /// `action.field` or `source.field`.
    pub(crate) on: Text,
    pub(crate) cases: Vec<Text>,
    /// Whether a record that no case takes is filtered.
    pub(crate) filters: bool,
}

impl WorkConfig {
    /// The schema that it was given, as written.
    pub(crate) fn schema(&self) -> Option<&Arc<SchemaText>> {
        match self {
            Self::Llm(llm) => match &llm.reply {
                ReplyConfig::Json { schema } => schema.as_ref(),
                ReplyConfig::Dispatched(dispatch) => Some(&dispatch.written),
                ReplyConfig::Text { .. } => None,
            },
            Self::Tool(tool) => tool.schema.as_ref(),
            Self::Mcp(mcp) => mcp.schema.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn agent(&self) -> Option<&AgentConfig> {
        if let Self::Llm(llm) = self { llm.agent.as_ref() } else { None }
    }

    /// Whether it is a Python or an MCP tool, whose output is checked but never asked for again.
    pub(crate) fn is_tool(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Mcp(_))
    }
}

impl Reader<'_> {
    pub(super) fn work(&mut self, layers: &Layers, action: &ActionConfig) -> WorkConfig {
        let kind = layers.merged.word_at("kind");
        if kind.as_deref() != Some("mcp") && action.sound {
            mcp::doubt_strays(layers.merged, self.findings);
        }
        if let Some(entry) = layers.own.entry("agent").filter(|_| action.sound)
            && kind.as_deref() != Some("agent")
        {
            let finding = Code::Incompatible.at(&entry.key, "only an agent action takes `agent`");
            self.findings.push(finding.fix("add `kind: agent`, or remove it"));
        }
        match kind.as_deref() {
            None | Some("llm") => WorkConfig::Llm(Box::new(self.llm(layers.merged, action))),
            Some("agent") => WorkConfig::Llm(Box::new(self.agent(layers, action))),
            Some("tool") => WorkConfig::Tool(self.tool(layers, action)),
            Some("mcp") => WorkConfig::Mcp(self.mcp(layers, action)),
            Some("hitl") => WorkConfig::Review(self.review(layers, action)),
            Some(_) => WorkConfig::Unknown,
        }
    }

    fn tool(&mut self, layers: &Layers, action: &ActionConfig) -> ToolConfig {
        let node = layers.merged;
        let schema = node.get("schema").or(node.get("schema_name"));
        let needed = [
            ("impl", node.get("impl"), "name a function that has `@udf_tool`"),
            ("schema", schema, "list the fields that it returns, as in `schema: {size: integer}`"),
        ];
        let needed = needed.iter().filter(|(key, ..)| *key == "impl" || !action.once);
        for (key, _, hint) in needed.filter(|(_, value, _)| value.is_none() && action.sound) {
            let message = format!("the tool `{}` has no `{key}`", action.label());
            self.findings.push(Code::MissingKey.at(&action.name.span, message).fix(hint));
        }
        if let Some(mode) = layers.own.text_at("run_mode")
            && mode.value.eq_ignore_ascii_case("batch")
        {
            let finding = Code::InvalidValue.at(&mode.span, "a tool runs here, not in a batch");
            self.findings.push(finding.fix("remove `run_mode`").warning());
        }
        // A tool may keep state, so an inherited setting must not spread it over several workers.
        let mut workers = 1;
        if let Some(written) = layers.own.get("record_concurrency") {
            workers = node.number_at("record_concurrency").map_or(1, |count| count as usize);
            if workers > MAX_WORKERS {
                let message = format!("a tool can have at most {MAX_WORKERS} workers");
                let finding = Code::Limit.at(&written.span, message);
                self.findings.push(finding.fix("each is a Python process; ask for fewer"));
            }
        }
        ToolConfig {
            function: (node.text_at("impl"))
                .and_then(|name| self.findings.keep(self.functions.find("udf_tool", &name))),
            schema: schema.and_then(|schema| self.library.schema(schema, self.findings)),
            per_file: node.word_at("granularity").as_deref() == Some("file"),
            workers,
        }
    }

    pub(super) fn llm(&mut self, node: &Node, action: &ActionConfig) -> LlmConfig {
        if let Some(granularity) = node.text_at("granularity")
            && granularity.value.eq_ignore_ascii_case("file")
        {
            let message = "a model is given one record at a time, not a file";
            let finding = Code::InvalidValue.at(&granularity.span, message);
            self.findings.push(finding.fix("set `granularity: record` on each model action"));
        }
        let mut reply = self.json_reply(node);
        if node.flag_at("json_mode") == Some(false) {
            let field = node.string_at("output_field").unwrap_or_else(|| "raw_response".into());
            reply = ReplyConfig::Text { field };
        }
        let prompt = self.prompt(node, action);
        LlmConfig {
            dispatched: prompt.as_ref().map(|text| self.dispatched(text)).unwrap_or_default(),
            prompt,
            reply,
            prompt_debug: node.flag_at("prompt_debug") == Some(true),
            agent: None,
        }
    }

    fn prompt(&mut self, node: &Node, action: &ActionConfig) -> Option<PromptText> {
        let written = node.text_at("prompt");
        let mut prompt = match &written {
            Some(written) => self.findings.keep(self.prompts.resolve(written))?,
            None if action.sound => PromptText::default(),
            None => return None,
        };
        if prompt.pieces.iter().all(|piece| piece.value.trim().is_empty()) {
            let (at, lacks) = match &written {
                Some(written) => (&written.span, "an empty prompt"),
                None => (&action.name.span, "no `prompt`"),
            };
            let hint = match node.get("impl") {
                Some(_) => "an action with `impl` also needs `kind: tool`",
                None => "give `prompt` a template, or `$file.Name` for one in the prompt store",
            };
            let message = format!("action `{}` has {lacks}", action.label());
            self.findings.push(Code::MissingPrompt.at(at, message).fix(hint));
            return None;
        }
        if let Some(version) = &action.version {
            prompt
                .pieces
                .iter_mut()
                .for_each(|piece| piece.value = version.substitute(&piece.value));
        }
        Some(prompt)
    }
}
