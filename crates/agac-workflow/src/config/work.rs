//! The settings of each kind of action.

use std::path::PathBuf;
use std::sync::Arc;

use super::action::{ActionConfig, ActionReader, SettingLayers};
use super::agent::AgentConfig;
use super::dispatch::SchemaDispatchConfig;
use super::library::RawSchema;
use super::mcp::{self, McpActionConfig};
use super::node::YamlNode;
use super::prompts::PromptText;
use crate::plan::{BuilderCallback, PythonFunction, Review};
use agac_base::diagnostic::{Code, SpannedText};

const MAX_TOOL_WORKERS: usize = 64;

pub enum WorkConfig {
    Llm(Box<LlmConfig>),
    Tool(ToolConfig),
    Mcp(McpActionConfig),
    /// A function of a builder workflow.
    BuilderNode(BuilderCallback),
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

pub struct LlmConfig {
    /// None if it could not be read.
    pub prompt: Option<PromptText>,
    /// What the prompt's `dispatch_task` calls name, in order.
    pub dispatched_functions: Vec<PythonFunction>,
    pub reply: ReplyConfig,
    pub prompt_debug: bool,
    pub agent: Option<AgentConfig>,
}

pub enum ReplyConfig {
    Text { field: String },
    Json { schema: Option<Arc<RawSchema>> },
    Dispatched(SchemaDispatchConfig),
}

pub struct ToolConfig {
    /// None after an error. So is the schema, which a run-level tool may also lack.
    pub function: Option<PythonFunction>,
    pub schema: Option<Arc<RawSchema>>,
    pub(crate) is_per_file: bool,
    pub workers: usize,
}

pub struct RouteConfig {
    /// `action.field` or `source.field`.
    pub on: SpannedText,
    pub cases: Vec<SpannedText>,
    /// Whether a record that no case takes is filtered.
    pub filters_unmatched: bool,
}

impl WorkConfig {
    /// The schema that it was given, as written.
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

    /// Whether it is a Python or an MCP tool, whose output is checked but never asked for again.
    pub(crate) fn is_tool(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Mcp(_))
    }
}

impl ActionReader<'_> {
    pub(super) fn read_work(
        &mut self,
        layers: &SettingLayers,
        action: &ActionConfig,
    ) -> WorkConfig {
        let kind = layers.merged.lowercase_at("kind");
        if kind.as_deref() != Some("mcp") && action.is_well_formed {
            mcp::warn_of_misplaced_keys(layers.merged, self.findings);
        }
        if let Some(entry) = layers.own.entry("agent").filter(|_| action.is_well_formed)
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

    fn read_tool(&mut self, layers: &SettingLayers, action: &ActionConfig) -> ToolConfig {
        let node = layers.merged;
        let schema = node.get("schema").or(node.get("schema_name"));
        let needed = [
            ("impl", node.get("impl"), "name a function that has `@udf_tool`"),
            ("schema", schema, "list the fields that it returns, as in `schema: {size: integer}`"),
        ];
        let needed = needed.iter().filter(|(key, ..)| *key == "impl" || !action.is_run_level);
        for (key, _, hint) in
            needed.filter(|(_, value, _)| value.is_none() && action.is_well_formed)
        {
            let message = format!("the tool `{}` has no `{key}`", action.base_name());
            self.findings
                .push(Code::MissingKey.error_at(&action.name.span, message).with_hint_text(hint));
        }
        if let Some(mode) = layers.own.text_at("run_mode")
            && mode.value.eq_ignore_ascii_case("batch")
        {
            let finding =
                Code::InvalidValue.error_at(&mode.span, "a tool runs here, not in a batch");
            self.findings.push(finding.with_hint_text("remove `run_mode`").into_warning());
        }
        // A tool may keep state, so an inherited setting must not spread it over several workers.
        let mut workers = 1;
        if let Some(written) = layers.own.get("record_concurrency") {
            workers = node.number_at("record_concurrency").map_or(1, |count| count as usize);
            if workers > MAX_TOOL_WORKERS {
                let message = format!("a tool can have at most {MAX_TOOL_WORKERS} workers");
                let finding = Code::Limit.error_at(&written.span, message);
                self.findings
                    .push(finding.with_hint_text("each is a Python process; ask for fewer"));
            }
        }
        ToolConfig {
            function: (node.text_at("impl")).and_then(|name| {
                self.findings.ok_or_report(self.functions.find("udf_tool", &name))
            }),
            schema: schema.and_then(|schema| self.assets.load_schema(schema, self.findings)),
            is_per_file: node.lowercase_at("granularity").as_deref() == Some("file"),
            workers,
        }
    }

    pub(super) fn read_llm(&mut self, node: &YamlNode, action: &ActionConfig) -> LlmConfig {
        if let Some(granularity) = node.text_at("granularity")
            && granularity.value.eq_ignore_ascii_case("file")
        {
            let message = "a model is given one record at a time, not a file";
            let finding = Code::InvalidValue.error_at(&granularity.span, message);
            self.findings
                .push(finding.with_hint_text("set `granularity: record` on each model action"));
        }
        let mut reply = self.read_json_reply(node);
        if node.flag_at("json_mode") == Some(false) {
            let field = node.string_at("output_field").unwrap_or_else(|| "raw_response".into());
            reply = ReplyConfig::Text { field };
        }
        let prompt = self.read_prompt(node, action);
        LlmConfig {
            dispatched_functions: prompt
                .as_ref()
                .map(|text| self.find_dispatched_functions(text))
                .unwrap_or_default(),
            prompt,
            reply,
            prompt_debug: node.flag_at("prompt_debug") == Some(true),
            agent: None,
        }
    }

    fn read_prompt(&mut self, node: &YamlNode, action: &ActionConfig) -> Option<PromptText> {
        let written = node.text_at("prompt");
        let mut prompt = match &written {
            Some(written) => self.findings.ok_or_report(self.prompts.resolve(written))?,
            None if action.is_well_formed => PromptText::default(),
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
            let message = format!("action `{}` has {lacks}", action.base_name());
            self.findings.push(Code::MissingPrompt.error_at(at, message).with_hint_text(hint));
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
