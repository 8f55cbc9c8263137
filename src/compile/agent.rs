//! An agent, checked against the assistant's settings and the project's souls and skills.
//!
//! Only a workflow with an agent has those read.

use super::{mcp, model};
use crate::config::host::{AgentDocumentKind, AgentRights, AssistantModel};
use crate::config::{ActionConfig, AgentConfig, ModelConfig, Project};
use crate::diagnostic::{Code, Findings, Span, Text, suggest};
use crate::digest::Hasher;
use crate::plan::Agent;
use crate::plan::agent_names::{TOOLS, check_listed_path, is_id};
use crate::plan::mcp_server::Tool;
use crate::policy::BashPolicy;
use crate::vendors::{Model, Params, RunMode, Usage};

/// Records are untrusted, so these change nothing.
const USUAL_TOOLS: [&str; 5] = ["read", "think", "read_schema", "search_skills", "use_skill"];
const ATTENDED_TOOLS: [&str; 2] = ["ask_user", "navigate"];
/// The longest name of a tool that vendors take.
const LONGEST_NAME: usize = 64;

pub(super) struct Reader<'a> {
    pub(super) action: &'a ActionConfig,
    pub(super) written: &'a AgentConfig,
    pub(super) project: &'a Project,
    pub(super) check_keys: bool,
    pub(super) findings: &'a mut Findings,
}

impl Reader<'_> {
    pub(super) fn compile(mut self) -> Option<(Agent, Model)> {
        let written = self.written;
        let (tools, mcp_tools) = (self.tools(), self.mcp_tools());
        let mut library = Hasher::new();
        let default = Text { value: "default".into(), span: self.action.name.span.clone() };
        let soul = self.entry(
            AgentDocumentKind::Soul,
            written.soul.as_ref().unwrap_or(&default),
            &mut library,
        );
        for skill in written.skills.iter().flatten() {
            self.entry(AgentDocumentKind::Skill, skill, &mut library);
        }
        if let Some(first) = written.skills.iter().flatten().next()
            && !tools.iter().any(|tool| tool == "use_skill")
        {
            let finding = Code::Incompatible.at(&first.span, "the agent cannot load its skills");
            self.findings.push(finding.fix("add `search_skills` and `use_skill` to `tools`"));
        }
        let (model, entry) = self.model(self.action.model.as_ref()?)?;
        let agent = Agent {
            tools,
            mcp_tools,
            soul: soul?,
            skills: written
                .skills
                .as_ref()
                .map(|all| all.iter().map(|it| it.value.clone()).collect()),
            library: library.finish(),
            instructions: written.instructions.clone(),
            memory: written.memory,
            search: written.search.clone(),
            read_paths: self.paths(&written.read_paths),
            write_paths: self.paths(&written.write_paths),
            safe_mode: written.safe_mode,
            bash_policy: written.bash_policy.clone(),
            thinks: entry.as_ref().is_some_and(|entry| entry.supports_thinking),
            context_window: entry.and_then(|entry| entry.context_window),
            max_iterations: written.max_iterations,
            max_cost: written.max_cost,
            works_alone: written.works_alone,
        };
        if let Ok(rights) = self.project.host.agent_rights() {
            self.warn_of_unusable_tools(&agent, &rights);
        }
        Some((agent, model))
    }

    fn paths(&mut self, written: &[Text]) -> Vec<String> {
        for path in written {
            if let Err(error) = check_listed_path(&path.value) {
                self.findings.push(Code::InvalidValue.explain(&path.span, &error, "fix the path"));
            }
        }
        written.iter().map(|path| path.value.clone()).collect()
    }

    /// Nobody can approve anything during a run, so safe mode refuses what no rule allows.
    fn warn_of_unusable_tools(&mut self, agent: &Agent, rights: &AgentRights) {
        if !agent.safe_mode {
            return;
        }
        let mut policies = [&rights.bash_policy].into_iter().chain(&agent.bash_policy);
        let may_run = policies.any(BashPolicy::allows_anything);
        let may_write =
            agent.memory || !agent.write_paths.is_empty() || !rights.write_paths.is_empty();
        let listed = self.written.tools.iter().flatten();
        for tool in listed.filter(|tool| agent.tools.contains(&tool.value)) {
            let hint = match tool.value.as_str() {
                "bash" if !may_run => {
                    "allow its commands, as in `bash_policy: {rules: [{pattern: '^pytest', action: allow}]}`"
                }
                "patch" if !may_write => "list the files that it may change under `write_paths`",
                _ => continue,
            };
            let message = format!("safe mode will refuse every call of `{}`", tool.value);
            self.findings.push(Code::Incompatible.at(&tool.span, message).fix(hint).warning());
        }
    }

    fn place(&self, key: &str) -> Span {
        self.action.place_of(&["agent", key])
    }

    fn tools(&mut self) -> Vec<String> {
        let rights = self.project.host.agent_rights().map_err(|error| {
            Code::Environment.explain(
                &self.action.name.span,
                &error,
                "mend the assistant's settings",
            )
        });
        let rights = self.findings.keep(rights);
        let Some(listed) = &self.written.tools else { return USUAL_TOOLS.map(Into::into).into() };
        let mut tools = Vec::new();
        for Text { value: name, span } in listed.iter().filter(|tool| tool.value != "output") {
            self.findings.push(if ATTENDED_TOOLS.contains(&name.as_str()) {
                Code::Incompatible
                    .at(span, format!("`{name}` needs a person, and a run has none"))
                    .fix("remove it; an action of `kind: hitl` can ask one")
            } else if !TOOLS.contains(&name.as_str()) {
                let known = TOOLS.into_iter().filter(|tool| !ATTENDED_TOOLS.contains(tool));
                let hint = suggest(name, known, "list an MCP tool as `{server: x, tool: y}`");
                Code::UnknownName.at(span, format!("there is no tool `{name}`")).hint(hint)
            } else if rights.as_ref().is_some_and(|rights| rights.disabled_tools.contains(name)) {
                Code::Incompatible
                    .at(span, format!("`{name}` is switched off in the assistant's settings"))
                    .fix("remove it, or have an admin switch it on with `agac assistant config`")
            } else {
                tools.extend((!tools.contains(name)).then(|| name.clone()));
                continue;
            });
        }
        tools
    }

    fn mcp_tools(&mut self) -> Vec<(String, Tool)> {
        let mut tools: Vec<(String, Tool)> = Vec::new();
        for (tool, at) in &self.written.mcp_tools {
            let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            let name = format!("{}__{}", tool.server.name, tool.name);
            let name: String = name.chars().map(plain).take(LONGEST_NAME).collect();
            if tools.iter().any(|(other, _)| *other == name) {
                let message = format!("the model would know two tools as `{name}`");
                let hint = "list each tool once, or give the server a shorter name";
                self.findings.push(Code::InvalidName.at(at, message).fix(hint));
            }
            if self.check_keys {
                mcp::check_environment(tool, at, self.project, self.findings);
            }
            tools.push((name, tool.clone()));
        }
        tools
    }

    /// The body of a soul or a skill. A new release's built-in ones must redo nothing.
    fn entry(&mut self, kind: AgentDocumentKind, id: &Text, digest: &mut Hasher) -> Option<String> {
        let host = &self.project.host;
        let document = host.agent_document(kind, &id.value).map_err(|error| {
            let ids = host.agent_document_ids(kind);
            if !is_id(&id.value) || ids.contains(&id.value) {
                return Code::InvalidValue.explain(&id.span, &error, "mend the file");
            }
            let (noun, file) = match kind {
                AgentDocumentKind::Soul => ("soul", format!("souls/{}.md", id.value)),
                AgentDocumentKind::Skill => ("skill", format!("skills/{}/SKILL.md", id.value)),
            };
            let ids = ids.iter().map(String::as_str);
            let hint = suggest(&id.value, ids, &format!("write assistant/{file}"));
            Code::UnknownName.at(&id.span, format!("there is no {noun} `{}`", id.value)).hint(hint)
        });
        let document = self.findings.keep(document)?;
        digest.part(if document.is_built_in { "" } else { document.body.as_str() });
        Some(document.body)
    }

    /// With its entry, if it is one of the assistant's.
    fn model(&mut self, config: &ModelConfig) -> Option<(Model, Option<AssistantModel>)> {
        let Self { action, written, project, check_keys, .. } = *self;
        let place = |key| action.place_of(&[key]);
        if config.run_mode == RunMode::Batch {
            let finding =
                Code::Incompatible.at(&place("run_mode"), "an agent cannot work in a batch");
            self.findings.push(finding.fix("set `run_mode: online` on the action"));
        }
        if let Some(first) = config.attachments.first() {
            let finding = Code::Incompatible.at(&first.span, "an agent takes no attachments");
            self.findings.push(finding.fix("let a model action above it describe them"));
        }
        let config = &ModelConfig { run_mode: RunMode::Online, ..config.clone() };
        let is_named =
            written.model.is_none() && (config.vendor.is_some() || config.name.is_some());
        let (mut model, entry, at) = if is_named {
            let model = model::resolve(action, config, None, project, check_keys, self.findings)?;
            (model, None, place("model_vendor"))
        } else {
            let (model, entry) = self.assistants(config)?;
            let model = model::vet(action, config, model, None, check_keys, self.findings);
            (model, Some(entry), self.place("model"))
        };
        // Each turn repeats all before it.
        model.caches_prompt =
            config.caches_prompt || !config.places.contains_key("enable_prompt_caching");
        let checked = model.check_talk(None).map_err(|missing| (missing, at)).and_then(|()| {
            let search = written.search.as_ref();
            model.check_talk(search).map_err(|missing| (missing, self.place("web_search")))
        });
        if let Err((missing, at)) = checked {
            self.findings.push(Code::Incompatible.at(&at, missing.message).hint(missing.hint));
        }
        if written.max_cost.is_some() && model.cost(Usage::default()).is_none() {
            let message =
                format!("`max_cost` needs the price of `{}`, which is unknown", model.name);
            let finding = Code::Incompatible.at(&self.place("max_cost"), message);
            self.findings.push(finding.fix("add it under `prices` in agent_actions.yml"));
        }
        Some((model, entry))
    }

    /// One of the assistant's models, called as the action says.
    fn assistants(&mut self, config: &ModelConfig) -> Option<(Model, AssistantModel)> {
        let id = self.written.model.as_ref().map(|id| id.value.trim());
        let found = self.project.host.assistant_model(id);
        let found = found.map_err(|error| match id {
            Some(_) => Code::UnknownName.explain(&self.place("model"), &error, "see `agac assistant model`"),
            None => Code::MissingKey
                .at(&self.action.name.span, format!("the agent `{}` has no model", self.action.label()))
                .fix("set `model_vendor` and `model_name`, or add a default with `agac assistant model add`"),
        });
        let entry = self.findings.keep(found)?;
        let model = entry.model.clone();
        let max_tokens = config.params.max_tokens.or(model.params.max_tokens);
        let model = Model {
            params: Params { max_tokens, ..config.params.clone() },
            rates: config.prices.get(&model.name).copied().or(model.rates),
            rate_limit: config.rate_limit,
            retry: config.retry,
            timeout: config.timeout,
            ..model
        };
        Some((model, entry))
    }
}
