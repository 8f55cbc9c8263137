//! Turns a loaded workflow into a [`Plan`]: resolves every name and checks all that can be known
//! before a call. Only [`compile`] itself, and the pass over an agent, look at files.

mod agent;
mod cases;
mod checks;
mod definition;
mod drops;
mod function_text;
mod graph;
mod guard;
mod mcp;
mod model;
mod options;
mod origins;
mod output;
mod prompt;
mod route;
pub mod sandbox;
mod scope;
mod sketch;
mod state;
mod upstream;
mod verdict_reads;
mod verdicts;
mod view;
mod withheld;

use std::collections::HashMap;
use std::sync::Arc;

use self::graph::DependencyGraph;
pub use self::options::{CompileOptions, SandboxOptions};
use self::output::DeclaredOutput;
pub use self::sketch::outline_actions;
pub use self::upstream::workflow_chain;
use self::view::NameResolver;
use crate::config::{self, ActionConfig, Project, WorkConfig, WorkflowConfig};
use crate::plan::{
    Action, ActionWork, Checks, ContextScope, ExpectedReply, Granularity, Guard, InputSource,
    LlmAction, McpAction, Plan, ReplySpec, StatePatcher, ToolAction,
};
use agac_base::diagnostic::{Code, Findings};
use agac_base::digest::Digest;
use agac_lang::expr::Expr;

pub struct CompileResult {
    /// The plan, unless any finding is an error.
    pub plan: Option<Arc<Plan>>,
    /// What is wrong with the workflow.
    pub findings: Findings,
    /// What is wrong with the sandbox scenario, which is read only if the workflow passes.
    pub scenario_findings: Findings,
}

/// Loads the workflow `name`, checks it, and builds its plan for the kind of run in `options`.
pub fn compile(project: &Project, name: &str, options: &CompileOptions) -> CompileResult {
    let mut findings = Findings::default();
    let mut scenario_findings = Findings::default();
    let workflow =
        config::load_workflow(project, name, options.user_code.as_deref(), &mut findings);
    let mut plan =
        workflow.and_then(|workflow| compile_loaded(project, &workflow, options, &mut findings));
    if let Some(sandbox) = &options.sandbox {
        plan =
            plan.and_then(|plan| sandbox::compile(project, plan, sandbox, &mut scenario_findings));
    }
    CompileResult { plan: plan.map(Arc::new), findings, scenario_findings }
}

/// As [`compile`], for a workflow that has been loaded with these `findings`.
pub(crate) fn compile_loaded(
    project: &Project,
    workflow: &WorkflowConfig,
    options: &CompileOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let linked = upstream::check_links(project, workflow, findings);
    let mut plan = build_plan(project, workflow, linked, options, findings)?;
    verdicts::assign_required_verdicts(project, workflow, &mut plan, findings);
    Some(plan)
}

/// The parts of an action that needed resolving.
struct CompiledActionParts {
    guard: Option<Guard>,
    until: Option<Expr>,
    scope: ContextScope,
    work: ActionWork,
    checks: Checks,
}

/// `linked` is what the actions of other workflows yield.
fn build_plan(
    project: &Project,
    workflow: &WorkflowConfig,
    mut linked: HashMap<String, DeclaredOutput>,
    options: &CompileOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let graph = DependencyGraph::build(workflow, findings);
    let mut outputs = output::declared_outputs(workflow, &graph, findings);
    for (action, output) in workflow.actions.iter().zip(&mut outputs) {
        if let Some(theirs) = linked.remove(&action.name.value) {
            *output = DeclaredOutput { reply: None, ..theirs };
        }
    }
    origins::assign_origins(&graph, &mut outputs);
    model::check_shared_keys(workflow, findings);
    let mut resolved: Vec<_> = (outputs.iter().enumerate())
        .map(|(index, output)| {
            resolve_action(
                &NameResolver::new(&graph, &outputs, index),
                output,
                project,
                options,
                findings,
            )
        })
        .collect();
    if findings.has_errors() {
        return None;
    }

    withheld::hide_judge_reasons(&graph, &outputs, &mut resolved);
    let levels = graph.levels()?;
    let mut order: Vec<_> = resolved.into_iter().zip(outputs).enumerate().collect();
    order.sort_by_key(|(index, _)| levels[*index]);
    let mut ids = vec![0; order.len()];
    order.iter().enumerate().for_each(|(id, (index, _))| ids[*index] = id);
    let (mut actions, mut feeds) = (Vec::new(), Vec::new());
    for (index, (resolved, output)) in order {
        let written = graph.action(index);
        let CompiledActionParts { guard, until, scope, work, checks } = resolved?;
        let mut action = Action {
            id: ids[index],
            name: written.name.value.clone(),
            intent: written.intent.clone(),
            level: levels[index],
            needs: graph.needs(index).map(|need| ids[need]).collect(),
            input_source: match levels[index] {
                0 => Some(register_input_source(written, &mut feeds, findings)?),
                _ => None,
            },
            merges_branches: written.flow.has_builder_edges && graph.needs(index).nth(1).is_some(),
            cond_edge_sources: (graph.needs(index))
                .filter(|&need| {
                    written.flow.choosing_dependencies.contains(&graph.action(need).name.value)
                })
                .map(|need| ids[need])
                .collect(),
            cond_edge: written.flow.choice.clone(),
            granularity: granularity(written),
            guard,
            until,
            required_verdicts: Vec::new(),
            scope,
            work,
            output_fields: output.fields,
            checks,
            on_empty: written.on_empty,
            record_limit: written.record_limit,
            file_limit: written.file_limit,
            max_failed: written.max_failed,
            record_concurrency: written.record_concurrency,
            queue: written.queue.clone(),
            is_remote: false,
            timeout: written.timeout,
            output_format: written.output_format,
            definition: Digest::default(),
            mock_script: None,
        };
        let needs: Vec<_> =
            graph.needs(index).map(|n| graph.action(n).name.value.as_str()).collect();
        let workers = action.llm().and_then(|llm| llm.model.emulated_batch_workers());
        action.record_concurrency = workers.or(action.record_concurrency);
        action.is_remote = options.is_distributed && action.may_run_tools_remotely();
        action.definition = definition::definition_digest(&action, &needs);
        actions.push(action);
    }
    let configured_state = workflow.state.clone().unwrap_or_default();
    let mut initial_state = configured_state.clone();
    initial_state.extend(options.state_overlay.clone());
    Some(Plan {
        name: workflow.name.clone(),
        description: workflow.description.clone(),
        metadata: workflow.about.clone(),
        initial_state,
        configured_state,
        user_code: options.user_code.clone(),
        is_stepped: options.stepped_run_dir.is_some(),
        root: workflow.root.clone(),
        environment: project.environment.clone(),
        io_dir: options.stepped_run_dir.as_ref().unwrap_or(&workflow.io_dir).clone(),
        source: workflow.source.clone(),
        input_sources: feeds,
        seed_folders: workflow.seed_folders.clone(),
        tool_folders: workflow.functions.folders.clone(),
        functions: workflow.functions.used_functions(),
        function_sources: workflow.functions.sources(),
        sandbox: None,
        actions,
    })
}

fn granularity(action: &ActionConfig) -> Granularity {
    match &action.work {
        _ if action.is_run_level => Granularity::Run,
        WorkConfig::Tool(tool) if tool.is_per_file => Granularity::File,
        _ => Granularity::Record,
    }
}

/// Where in `feeds` the rows of a first action are.
fn register_input_source(
    action: &ActionConfig,
    feeds: &mut Vec<InputSource>,
    findings: &mut Findings,
) -> Option<usize> {
    let feed = match &action.work {
        WorkConfig::Upstream { workflow, io_dir } => {
            let (workflow, io_dir) = (workflow.clone(), io_dir.clone());
            InputSource::Upstream { workflow, io_dir, action: action.name.value.clone() }
        }
        _ => InputSource::Files(action.chunking.clone()),
    };
    let index = feeds.iter().position(|known| *known == feed).unwrap_or_else(|| {
        feeds.push(feed);
        feeds.len() - 1
    });
    if index >= InputSource::MAX_PER_PLAN {
        let message =
            format!("the workflow reads its input in more than {} ways", InputSource::MAX_PER_PLAN);
        let hint = "list fewer `upstream` actions, or use fewer chunk settings";
        findings.push(Code::Limit.error_at(&action.name.span, message).with_hint_text(hint));
        return None;
    }
    Some(index)
}

/// Runs every check on one action, whatever the earlier ones find.
fn resolve_action(
    view: &NameResolver,
    output: &DeclaredOutput,
    project: &Project,
    options: &CompileOptions,
    findings: &mut Findings,
) -> Option<CompiledActionParts> {
    let until = guard::compile_until(view, &view.action.name.value, findings);
    let guard = guard::compile(view, findings);
    let (mut scope, whole_scope) = scope::compile(view, findings);
    let listed_drops = drops::compile(view, &mut scope, findings);
    scope.attachments = scope::compile_attachments(view, &scope, findings);
    let reply = match &output.reply {
        Some(ReplySpec::Fixed(reply)) => Some(reply),
        _ => None,
    };
    let action = view.action;
    let check_keys = options.check_keys;
    let (agent, model) = match action.work.agent() {
        Some(written) => {
            agent::AgentCompiler { action, config: written, project, check_keys, findings }
                .compile()
                .unzip()
        }
        None => (None, model::compile(action, reply, project, check_keys, findings)),
    };
    let own = model.as_ref();
    let checks = checks::ChecksCompiler {
        view,
        output,
        action_model: own,
        scope: &mut scope,
        project,
        check_keys,
        findings,
    }
    .compile();
    let work = match &view.action.work {
        WorkConfig::Llm(llm) => {
            let (guard, scope) = (guard.as_ref(), &mut scope);
            let reader = prompt::PromptCompiler {
                view,
                guard,
                scope,
                is_scope_complete: whole_scope,
                findings,
            };
            ActionWork::Llm(Box::new(LlmAction {
                prompt: reader.compile(llm.prompt.as_ref()?)?,
                model: model?,
                dispatched_functions: llm.dispatched_functions.clone(),
                reply: output.reply.clone()?,
                prompt_debug: llm.prompt_debug,
                agent,
            }))
        }
        WorkConfig::BuilderNode(callback) => {
            ActionWork::StatePatch(StatePatcher::Node(callback.clone()))
        }
        WorkConfig::Tool(tool) if view.action.is_run_level => {
            let schema = if let Some(ExpectedReply::Json { schema }) = reply {
                schema.clone()
            } else {
                None
            };
            ActionWork::StatePatch(StatePatcher::Python {
                function: tool.function.clone()?,
                schema,
            })
        }
        WorkConfig::Tool(tool) => {
            if !view.action.scope.is_explicit && view.action.is_well_formed {
                let message = format!(
                    "the tool `{}` is given nothing of the record",
                    view.action.base_name()
                );
                let hint =
                    "add `context_scope: {observe: [source.*]}`, or the fields that it reads";
                findings.push(
                    Code::NoInput
                        .error_at(&view.action.name.span, message)
                        .with_hint_text(hint)
                        .into_warning(),
                );
            }
            scope::retain_used_seeds(view, &mut scope, std::iter::empty());
            let ExpectedReply::Json { schema } = reply? else { return None };
            ActionWork::Tool(ToolAction {
                function: tool.function.clone()?,
                schema: schema.clone()?,
                workers: tool.workers,
            })
        }
        WorkConfig::Mcp(written) => {
            let arguments = mcp::compile_arguments(view, written, &mut scope, findings);
            scope::retain_used_seeds(view, &mut scope, std::iter::empty());
            let tool = written.tool.clone()?;
            if check_keys {
                mcp::check_environment(&tool, &view.action.span_of(&["server"]), project, findings);
            }
            let ExpectedReply::Json { schema } = reply? else { return None };
            ActionWork::Mcp(Box::new(McpAction { tool, arguments, schema: schema.clone()? }))
        }
        WorkConfig::Review(review) => {
            if !view.action.scope.is_explicit && view.action.is_well_formed {
                let message =
                    format!("the review `{}` shows nothing of the record", view.action.base_name());
                let hint = "add `context_scope: {observe: [source.*]}`, or the fields to judge";
                findings.push(
                    Code::NoInput
                        .error_at(&view.action.name.span, message)
                        .with_hint_text(hint)
                        .into_warning(),
                );
            }
            scope::retain_used_seeds(view, &mut scope, std::iter::empty());
            ActionWork::Review(review.clone())
        }
        WorkConfig::Route(route) => ActionWork::Route(route::compile(view, route, findings)),
        WorkConfig::Pick => ActionWork::Join,
        WorkConfig::Upstream { .. } => ActionWork::Upstream,
        WorkConfig::Unknown => return None,
    };
    state::collect_state_reads(view, (guard.as_ref(), &work), &mut scope, findings);
    withheld::compile(view, &mut scope);
    drops::prune_unused(&mut scope, listed_drops);
    scope.aliases = view.aliases(&scope);
    Some(CompiledActionParts { guard, until, scope, work, checks })
}
