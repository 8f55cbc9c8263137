//! An agent, checked against the assistant's settings and the project's souls and skills.
//!
//! Only a workflow with an agent has those read.

use super::{mcp, model};
use crate::config::host::{AgentDocumentKind, AgentRights, AssistantModel};
use crate::config::{ActionConfig, AgentConfig, ModelConfig, Project};
use crate::plan::AgentSpec;
use crate::plan::agent_names::{TOOL_NAMES, check_listed_path, is_valid_id};
use crate::plan::mcp_server::McpToolRef;
use agac_base::diagnostic::{Code, Findings, Span, SpannedText, unknown_name_hint};
use agac_base::digest::DigestBuilder;
use agac_lang::bash_policy::BashPolicy;
use agac_llm::{GenerationParams, Model, RunMode, TokenUsage};

/// Records are untrusted, so these change nothing.
const DEFAULT_TOOLS: [&str; 5] = ["read", "think", "read_schema", "search_skills", "use_skill"];
const INTERACTIVE_TOOLS: [&str; 2] = ["ask_user", "navigate"];
/// The longest name of a tool that vendors take.
const MAX_TOOL_NAME_CHARS: usize = 64;

pub(super) struct AgentCompiler<'a> {
    pub(super) action: &'a ActionConfig,
    pub(super) config: &'a AgentConfig,
    pub(super) project: &'a Project,
    pub(super) check_keys: bool,
    pub(super) findings: &'a mut Findings,
}

impl AgentCompiler<'_> {
    pub(super) fn compile(mut self) -> Option<(AgentSpec, Model)> {
        let written = self.config;
        let (tools, mcp_tools) = (self.resolve_tools(), self.resolve_mcp_tools());
        let mut library = DigestBuilder::new();
        let default = SpannedText { value: "default".into(), span: self.action.name.span.clone() };
        let soul = self.load_library_entry(
            AgentDocumentKind::Soul,
            written.soul.as_ref().unwrap_or(&default),
            &mut library,
        );
        for skill in written.skills.iter().flatten() {
            self.load_library_entry(AgentDocumentKind::Skill, skill, &mut library);
        }
        if let Some(first) = written.skills.iter().flatten().next()
            && !tools.iter().any(|tool| tool == "use_skill")
        {
            let finding =
                Code::Incompatible.error_at(&first.span, "the agent cannot load its skills");
            self.findings
                .push(finding.with_hint_text("add `search_skills` and `use_skill` to `tools`"));
        }
        let (model, entry) = self.resolve_model(self.action.model.as_ref()?)?;
        let agent = AgentSpec {
            tools,
            mcp_tools,
            soul: soul?,
            skills: written
                .skills
                .as_ref()
                .map(|all| all.iter().map(|it| it.value.clone()).collect()),
            library_digest: library.finish(),
            instructions: written.instructions.clone(),
            memory: written.memory,
            web_search: written.web_search.clone(),
            read_paths: self.check_paths(&written.read_paths),
            write_paths: self.check_paths(&written.write_paths),
            safe_mode: written.safe_mode,
            bash_policy: written.bash_policy.clone(),
            supports_thinking: entry.as_ref().is_some_and(|entry| entry.supports_thinking),
            context_window: entry.and_then(|entry| entry.context_window),
            max_iterations: written.max_iterations,
            max_cost: written.max_cost,
            is_sequential: written.is_sequential,
        };
        if let Ok(rights) = self.project.host.agent_rights() {
            self.warn_of_unusable_tools(&agent, &rights);
        }
        Some((agent, model))
    }

    fn check_paths(&mut self, written: &[SpannedText]) -> Vec<String> {
        for path in written {
            if let Err(error) = check_listed_path(&path.value) {
                self.findings.push(Code::InvalidValue.wrap_error(
                    &path.span,
                    &error,
                    "fix the path",
                ));
            }
        }
        written.iter().map(|path| path.value.clone()).collect()
    }

    /// Nobody can approve anything during a run, so safe mode refuses what no rule allows.
    fn warn_of_unusable_tools(&mut self, agent: &AgentSpec, rights: &AgentRights) {
        if !agent.safe_mode {
            return;
        }
        let mut policies = [&rights.bash_policy].into_iter().chain(&agent.bash_policy);
        let may_run = policies.any(BashPolicy::allows_any_command);
        let may_write =
            agent.memory || !agent.write_paths.is_empty() || !rights.write_paths.is_empty();
        let listed = self.config.tools.iter().flatten();
        for tool in listed.filter(|tool| agent.tools.contains(&tool.value)) {
            let hint = match tool.value.as_str() {
                "bash" if !may_run => {
                    "allow its commands, as in `bash_policy: {rules: [{pattern: '^pytest', action: allow}]}`"
                }
                "patch" if !may_write => "list the files that it may change under `write_paths`",
                _ => continue,
            };
            let message = format!("safe mode will refuse every call of `{}`", tool.value);
            self.findings.push(
                Code::Incompatible
                    .error_at(&tool.span, message)
                    .with_hint_text(hint)
                    .into_warning(),
            );
        }
    }

    fn key_span(&self, key: &str) -> Span {
        self.action.span_of(&["agent", key])
    }

    fn resolve_tools(&mut self) -> Vec<String> {
        let rights = self.project.host.agent_rights().map_err(|error| {
            Code::Environment.wrap_error(
                &self.action.name.span,
                &error,
                "mend the assistant's settings",
            )
        });
        let rights = self.findings.ok_or_report(rights);
        let Some(listed) = &self.config.tools else { return DEFAULT_TOOLS.map(Into::into).into() };
        let mut tools = Vec::new();
        for SpannedText { value: name, span } in listed.iter().filter(|tool| tool.value != "output")
        {
            self.findings.push(if INTERACTIVE_TOOLS.contains(&name.as_str()) {
                Code::Incompatible
                    .error_at(span, format!("`{name}` needs a person, and a run has none"))
                    .with_hint_text("remove it; an action of `kind: hitl` can ask one")
            } else if !TOOL_NAMES.contains(&name.as_str()) {
                let known = TOOL_NAMES.into_iter().filter(|tool| !INTERACTIVE_TOOLS.contains(tool));
                let hint =
                    unknown_name_hint(name, known, "list an MCP tool as `{server: x, tool: y}`");
                Code::UnknownName
                    .error_at(span, format!("there is no tool `{name}`"))
                    .with_hint(hint)
            } else if rights.as_ref().is_some_and(|rights| rights.disabled_tools.contains(name)) {
                Code::Incompatible
                    .error_at(span, format!("`{name}` is switched off in the assistant's settings"))
                    .with_hint_text(
                        "remove it, or have an admin switch it on with `agac assistant config`",
                    )
            } else {
                tools.extend((!tools.contains(name)).then(|| name.clone()));
                continue;
            });
        }
        tools
    }

    fn resolve_mcp_tools(&mut self) -> Vec<(String, McpToolRef)> {
        let mut tools: Vec<(String, McpToolRef)> = Vec::new();
        for (tool, at) in &self.config.mcp_tools {
            let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            let name = format!("{}__{}", tool.server.name, tool.name);
            let name: String = name.chars().map(plain).take(MAX_TOOL_NAME_CHARS).collect();
            if tools.iter().any(|(other, _)| *other == name) {
                let message = format!("the model would know two tools as `{name}`");
                let hint = "list each tool once, or give the server a shorter name";
                self.findings.push(Code::InvalidName.error_at(at, message).with_hint_text(hint));
            }
            if self.check_keys {
                mcp::check_environment(tool, at, self.project, self.findings);
            }
            tools.push((name, tool.clone()));
        }
        tools
    }

    /// The body of a soul or a skill. A new release's built-in ones must redo nothing.
    fn load_library_entry(
        &mut self,
        kind: AgentDocumentKind,
        id: &SpannedText,
        digest: &mut DigestBuilder,
    ) -> Option<String> {
        let host = &self.project.host;
        let document = host.agent_document(kind, &id.value).map_err(|error| {
            let ids = host.agent_document_ids(kind);
            if !is_valid_id(&id.value) || ids.contains(&id.value) {
                return Code::InvalidValue.wrap_error(&id.span, &error, "mend the file");
            }
            let (noun, file) = match kind {
                AgentDocumentKind::Soul => ("soul", format!("souls/{}.md", id.value)),
                AgentDocumentKind::Skill => ("skill", format!("skills/{}/SKILL.md", id.value)),
            };
            let ids = ids.iter().map(String::as_str);
            let hint = unknown_name_hint(&id.value, ids, &format!("write assistant/{file}"));
            Code::UnknownName
                .error_at(&id.span, format!("there is no {noun} `{}`", id.value))
                .with_hint(hint)
        });
        let document = self.findings.ok_or_report(document)?;
        digest.add_part(if document.is_built_in { "" } else { document.body.as_str() });
        Some(document.body)
    }

    /// With its entry, if it is one of the assistant's.
    fn resolve_model(&mut self, config: &ModelConfig) -> Option<(Model, Option<AssistantModel>)> {
        let Self { action, config: written, project, check_keys, .. } = *self;
        let place = |key| action.span_of(&[key]);
        if config.run_mode == RunMode::Batch {
            let finding =
                Code::Incompatible.error_at(&place("run_mode"), "an agent cannot work in a batch");
            self.findings.push(finding.with_hint_text("set `run_mode: online` on the action"));
        }
        if let Some(first) = config.attachments.first() {
            let finding = Code::Incompatible.error_at(&first.span, "an agent takes no attachments");
            self.findings.push(finding.with_hint_text("let a model action above it describe them"));
        }
        let config = &ModelConfig { run_mode: RunMode::Online, ..config.clone() };
        let is_named =
            written.model.is_none() && (config.vendor.is_some() || config.name.is_some());
        let (mut model, entry, at) = if is_named {
            let model = model::resolve(action, config, None, project, check_keys, self.findings)?;
            (model, None, place("model_vendor"))
        } else {
            let (model, entry) = self.resolve_assistant_model(config)?;
            let model =
                model::validate_model(action, config, model, None, check_keys, self.findings);
            (model, Some(entry), self.key_span("model"))
        };
        // Each turn repeats all before it.
        model.caches_prompt =
            config.caches_prompt || !config.value_spans.contains_key("enable_prompt_caching");
        let checked =
            model.check_chat_support(None).map_err(|missing| (missing, at)).and_then(|()| {
                let search = written.web_search.as_ref();
                model
                    .check_chat_support(search)
                    .map_err(|missing| (missing, self.key_span("web_search")))
            });
        if let Err((missing, at)) = checked {
            self.findings
                .push(Code::Incompatible.error_at(&at, missing.message).with_hint(missing.hint));
        }
        if written.max_cost.is_some() && model.cost(TokenUsage::default()).is_none() {
            let message =
                format!("`max_cost` needs the price of `{}`, which is unknown", model.name);
            let finding = Code::Incompatible.error_at(&self.key_span("max_cost"), message);
            self.findings
                .push(finding.with_hint_text("add it under `prices` in agent_actions.yml"));
        }
        Some((model, entry))
    }

    /// One of the assistant's models, called as the action says.
    fn resolve_assistant_model(&mut self, config: &ModelConfig) -> Option<(Model, AssistantModel)> {
        let id = self.config.model.as_ref().map(|id| id.value.trim());
        let found = self.project.host.assistant_model(id);
        let found = found.map_err(|error| match id {
            Some(_) => Code::UnknownName.wrap_error(&self.key_span("model"), &error, "see `agac assistant model`"),
            None => Code::MissingKey
                .error_at(&self.action.name.span, format!("the agent `{}` has no model", self.action.base_name()))
                .with_hint_text("set `model_vendor` and `model_name`, or add a default with `agac assistant model add`"),
        });
        let entry = self.findings.ok_or_report(found)?;
        let model = entry.model.clone();
        let max_tokens = config.params.max_tokens.or(model.params.max_tokens);
        let model = Model {
            params: GenerationParams { max_tokens, ..config.params.clone() },
            rates: config.prices.get(&model.name).copied().or(model.rates),
            rate_limit: config.rate_limit,
            retry: config.retry,
            timeout: config.timeout,
            ..model
        };
        Some((model, entry))
    }
}
