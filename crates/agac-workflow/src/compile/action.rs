//! Compiles one action by running each pass over it: guard, scope, model, checks and the work
//! itself. Each pass runs even if an earlier one found errors, so that all errors are reported.

use std::sync::Arc;

use agac_base::diagnostic::{Code, Findings};
use agac_lang::schema::Schema;
use agac_llm::Model;

use super::action_parts::CompiledActionParts;
use super::agent::AgentCompiler;
use super::checks::ChecksCompiler;
use super::name_resolver::NameResolver;
use super::output::DeclaredOutput;
use super::prompt::PromptCompiler;
use super::sets::GroupingCompiler;
use super::{drops, guard, mcp, model, route, scope, sets, state, withheld};
use crate::config::{McpActionConfig, Project, WorkConfig};
use crate::plan::{
    ActionWork, AgentSpec, ContextScope, ExpectedReply, Guard, LlmAction, McpAction, ReplySpec,
    StatePatcher, ToolAction,
};

pub(super) struct ActionCompiler<'a> {
    pub(super) resolver: &'a NameResolver<'a>,
    /// The fields that this action outputs.
    pub(super) output: &'a DeclaredOutput,
    pub(super) project: &'a Project,
    /// Whether to check that the environment has what the action needs, such as its model's key.
    pub(super) check_keys: bool,
    pub(super) findings: &'a mut Findings,
}

/// The results of the earlier passes that an action's work is built from.
struct WorkInputs<'a> {
    guard: Option<&'a Guard>,
    scope: &'a mut ContextScope,
    /// Whether the scope has all its references, with none left out after an error.
    is_scope_complete: bool,
    model: Option<Model>,
    agent: Option<AgentSpec>,
}

impl<'a> ActionCompiler<'a> {
    /// Returns `None` if an error keeps the action from being built.
    pub(super) fn compile(mut self) -> Option<CompiledActionParts> {
        let resolver = self.resolver;
        let until = guard::compile_until(resolver, &resolver.action.name.value, self.findings);
        let guard = guard::compile(resolver, self.findings);
        let (mut scope, is_scope_complete) = scope::compile(resolver, self.findings);
        let listed_drop_count = drops::compile(resolver, &mut scope, self.findings);
        scope.attachments = scope::compile_attachments(resolver, &scope, self.findings);
        let (agent, model) = self.compile_agent_and_model();
        let checks = ChecksCompiler {
            resolver,
            output: self.output,
            action_model: model.as_ref(),
            scope: &mut scope,
            project: self.project,
            check_keys: self.check_keys,
            findings: self.findings,
        }
        .compile();
        let grouping_config = resolver.action.grouping.as_ref();
        let fold_text = grouping_config.and_then(|config| config.fold.as_ref()?.prompt.as_ref());
        let fold_prompt = fold_text.and_then(|text| {
            let guard = guard.as_ref();
            let scope = &mut scope;
            let findings = &mut *self.findings;
            PromptCompiler { resolver, guard, scope, is_scope_complete, findings }.compile(text)
        });
        let work = self.compile_work(WorkInputs {
            guard: guard.as_ref(),
            scope: &mut scope,
            is_scope_complete,
            model,
            agent,
        })?;
        let prompts = work.prompt().into_iter().chain(&fold_prompt).collect::<Vec<_>>();
        if !prompts.is_empty() {
            scope::retain_seeds_of_prompts(resolver, &mut scope, &prompts);
        }
        state::collect_state_reads(
            resolver,
            guard.as_ref(),
            &work,
            &prompts,
            &mut scope,
            self.findings,
        );
        let grouping = match grouping_config {
            Some(config) => {
                let compiler = GroupingCompiler {
                    resolver,
                    config,
                    guard: guard.as_ref(),
                    scope: &scope,
                    checks: &checks,
                    findings: self.findings,
                };
                Some(compiler.compile(&work, fold_prompt)?)
            }
            None => None,
        };
        withheld::compile(resolver, &mut scope);
        drops::prune_unused(&mut scope, listed_drop_count);
        scope.aliases = resolver.aliases(&scope);
        Some(CompiledActionParts { guard, until, scope, work, checks, grouping })
    }

    /// Returns the agent, if the action is one, and the model that the action calls.
    fn compile_agent_and_model(&mut self) -> (Option<AgentSpec>, Option<Model>) {
        let Self { project, check_keys, .. } = *self;
        let action = self.resolver.action;
        let reply = self.fixed_reply();
        let findings = &mut *self.findings;
        match action.work.agent() {
            Some(config) => {
                AgentCompiler { action, config, project, check_keys, findings }.compile().unzip()
            }
            None => (None, model::compile(action, reply, project, check_keys, findings)),
        }
    }

    /// Builds the part of the action that depends on its kind. `None` follows a reported error.
    fn compile_work(&mut self, inputs: WorkInputs) -> Option<ActionWork> {
        let WorkInputs { guard, scope, is_scope_complete, model, agent } = inputs;
        let resolver = self.resolver;
        let name = resolver.action.base_name();
        Some(match &resolver.action.work {
            WorkConfig::Llm(llm) => {
                let findings = &mut *self.findings;
                let compiler =
                    PromptCompiler { resolver, guard, scope, is_scope_complete, findings };
                ActionWork::Llm(Box::new(LlmAction {
                    prompt: compiler.compile(llm.prompt.as_ref()?)?,
                    model: model?,
                    dispatched_functions: llm.dispatched_functions.clone(),
                    reply: self.output.reply.clone()?,
                    prompt_debug: llm.prompt_debug,
                    shares_answers: llm.shares_answers,
                    agent,
                }))
            }
            WorkConfig::BuilderNode(callback) => {
                ActionWork::StatePatch(StatePatcher::Node(callback.clone()))
            }
            WorkConfig::Tool(tool) if resolver.action.is_run_level => {
                let function = tool.function.clone()?;
                ActionWork::StatePatch(StatePatcher::Python { function, schema: self.schema() })
            }
            WorkConfig::Tool(tool) => {
                self.warn_if_no_scope(
                    format!("the tool `{name}` is given nothing of the record"),
                    "add `context_scope: {observe: [source.*]}`, or the fields that it reads",
                );
                scope::retain_observed_seeds(resolver, scope);
                ActionWork::Tool(ToolAction {
                    function: tool.function.clone()?,
                    schema: self.schema()?,
                    workers: tool.workers,
                })
            }
            WorkConfig::Mcp(config) => ActionWork::Mcp(Box::new(self.compile_mcp(config, scope)?)),
            WorkConfig::Review(review) => {
                self.warn_if_no_scope(
                    format!("the review `{name}` shows nothing of the record"),
                    "add `context_scope: {observe: [source.*]}`, or the fields to judge",
                );
                scope::retain_observed_seeds(resolver, scope);
                ActionWork::Review(review.clone())
            }
            WorkConfig::Route(config) => {
                ActionWork::Route(route::compile(resolver, config, self.findings))
            }
            WorkConfig::Join => ActionWork::Join,
            WorkConfig::Operator(operator) => {
                sets::compile_operator(resolver, operator, self.findings)?
            }
            WorkConfig::Upstream { .. } => ActionWork::Upstream,
            WorkConfig::Unknown => return None,
        })
    }

    fn compile_mcp(
        &mut self,
        config: &McpActionConfig,
        scope: &mut ContextScope,
    ) -> Option<McpAction> {
        let arguments = mcp::compile_arguments(self.resolver, config, scope, self.findings);
        scope::retain_observed_seeds(self.resolver, scope);
        let tool = config.tool.clone()?;
        if self.check_keys {
            let span = self.resolver.action.span_of(&["server"]);
            mcp::check_environment(&tool, &span, self.project, self.findings);
        }
        Some(McpAction { tool, arguments, schema: self.schema()? })
    }

    /// Reports a warning if the action has no `context_scope`. A malformed action is exempt, since
    /// its scope may only have failed to load.
    fn warn_if_no_scope(&mut self, message: String, hint: &'static str) {
        let action = self.resolver.action;
        if !action.scope.is_explicit && action.is_well_formed && action.grouping.is_none() {
            let finding = Code::NoInput.error_at(&action.name.span, message);
            self.findings.push(finding.with_hint_text(hint).into_warning());
        }
    }

    /// Returns the form of the action's reply, if that is the same for every record.
    fn fixed_reply(&self) -> Option<&'a ExpectedReply> {
        match &self.output.reply {
            Some(ReplySpec::Fixed(reply)) => Some(reply),
            _ => None,
        }
    }

    /// Returns the schema of the action's output, if it has a fixed one.
    fn schema(&self) -> Option<Arc<Schema>> {
        match self.fixed_reply()? {
            ExpectedReply::Json { schema } => schema.clone(),
            ExpectedReply::Text { .. } => None,
        }
    }
}
