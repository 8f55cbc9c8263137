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
mod origins;
mod output;
mod prompt;
mod route;
mod scope;
mod sketch;
mod state;
mod upstream;
mod verdict_reads;
mod verdicts;
mod view;
mod withheld;

use std::collections::HashMap;
use std::path::PathBuf;

use self::graph::Graph;
use self::output::Output;
pub(crate) use self::sketch::sketch;
pub(crate) use self::upstream::chain;
use self::view::View;
use crate::config::{self, ActionConfig, Project, WorkConfig, Workflow};
use crate::diagnostic::{Code, Findings};
use crate::digest::Digest;
use crate::expr::Expr;
use crate::plan::{
    Action, Checks, Feed, Guard, Llm, Mcp, Patcher, Plan, Reply, Scope, Tool, Wanted, Work,
};

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Whether the environment must hold what each model needs, such as its key.
    pub(crate) check_keys: bool,
    /// Replaces the project's tool folders.
    pub(crate) user_code: Option<PathBuf>,
}

pub(crate) struct Compiled {
    /// `None` if any finding is an error.
    pub(crate) plan: Option<Plan>,
    pub(crate) findings: Findings,
}

pub(crate) fn compile(project: &Project, name: &str, options: &Options) -> Compiled {
    let mut findings = Findings::default();
    let workflow = config::load(project, name, options.user_code.as_deref(), &mut findings);
    let plan = workflow.and_then(|workflow| loaded(project, &workflow, options, &mut findings));
    Compiled { plan, findings }
}

/// As [`compile`], for a workflow that has been loaded with these `findings`.
pub(crate) fn loaded(
    project: &Project,
    workflow: &Workflow,
    options: &Options,
    findings: &mut Findings,
) -> Option<Plan> {
    let linked = upstream::check(project, workflow, findings);
    let mut plan = plan(project, workflow, linked, options, findings)?;
    verdicts::require(project, workflow, &mut plan, findings);
    Some(plan)
}

/// The parts of an action that needed resolving.
struct Resolved {
    guard: Option<Guard>,
    until: Option<Expr>,
    scope: Scope,
    work: Work,
    checks: Checks,
}

/// `linked` is what the actions of other workflows yield.
fn plan(
    project: &Project,
    workflow: &Workflow,
    mut linked: HashMap<String, Output>,
    options: &Options,
    findings: &mut Findings,
) -> Option<Plan> {
    let graph = Graph::build(workflow, findings);
    let mut outputs = output::all(workflow, &graph, findings);
    for (action, output) in workflow.actions.iter().zip(&mut outputs) {
        if let Some(theirs) = linked.remove(&action.name.value) {
            *output = Output { reply: None, ..theirs };
        }
    }
    origins::trace(&graph, &mut outputs);
    model::check_shared_keys(workflow, findings);
    let mut resolved: Vec<_> = (outputs.iter().enumerate())
        .map(|(index, output)| {
            resolve(&View::new(&graph, &outputs, index), output, project, options, findings)
        })
        .collect();
    if findings.has_errors() {
        return None;
    }

    withheld::hide_reasons(&graph, &outputs, &mut resolved);
    let levels = graph.levels()?;
    let mut order: Vec<_> = resolved.into_iter().zip(outputs).enumerate().collect();
    order.sort_by_key(|(index, _)| levels[*index]);
    let mut ids = vec![0; order.len()];
    order.iter().enumerate().for_each(|(id, (index, _))| ids[*index] = id);
    let (mut actions, mut feeds) = (Vec::new(), Vec::new());
    for (index, (resolved, output)) in order {
        let written = graph.action(index);
        let Resolved { guard, until, scope, work, checks } = resolved?;
        let mut action = Action {
            id: ids[index],
            name: written.name.value.clone(),
            intent: written.intent.clone(),
            level: levels[index],
            needs: graph.needs(index).map(|need| ids[need]).collect(),
            feed: match levels[index] {
                0 => Some(feed(written, &mut feeds, findings)?),
                _ => None,
            },
            gathers: written.place.gathers && graph.needs(index).nth(1).is_some(),
            choosers: (graph.needs(index))
                .filter(|&need| written.place.choosers.contains(&graph.action(need).name.value))
                .map(|need| ids[need])
                .collect(),
            choice: written.place.choice.clone(),
            once: written.once,
            guard,
            until,
            required_verdicts: Vec::new(),
            scope,
            work,
            yields: output.fields,
            checks,
            on_empty: written.on_empty,
            record_limit: written.record_limit,
            file_limit: written.file_limit,
            max_failed: written.max_failed,
            record_concurrency: written.record_concurrency,
            queue: written.queue.clone(),
            is_spread: false,
            timeout: written.timeout,
            output_format: written.output_format,
            definition: Digest::default(),
            script: None,
        };
        let needs: Vec<_> =
            graph.needs(index).map(|n| graph.action(n).name.value.as_str()).collect();
        let workers = action.llm().and_then(|llm| llm.model.imitated_workers());
        action.record_concurrency = workers.or(action.record_concurrency);
        action.definition = definition::digest(&action, &needs);
        actions.push(action);
    }
    Some(Plan {
        name: workflow.name.clone(),
        description: workflow.description.clone(),
        about: workflow.about.clone(),
        state: workflow.state.clone().unwrap_or_default(),
        written_state: workflow.state.clone().unwrap_or_default(),
        user_code: options.user_code.clone(),
        is_stepped: false,
        root: workflow.root.clone(),
        environment: project.environment.clone(),
        io_dir: workflow.io_dir.clone(),
        source: workflow.source.clone(),
        feeds,
        seed_folders: workflow.seed_folders.clone(),
        tool_folders: workflow.functions.folders.clone(),
        functions: workflow.functions.used(),
        function_sources: workflow.functions.sources(),
        sandbox: None,
        actions,
    })
}

/// Where in `feeds` the rows of a first action are.
fn feed(action: &ActionConfig, feeds: &mut Vec<Feed>, findings: &mut Findings) -> Option<usize> {
    let feed = match &action.work {
        WorkConfig::Upstream { workflow, io_dir } => {
            let (workflow, io_dir) = (workflow.clone(), io_dir.clone());
            Feed::Upstream { workflow, io_dir, action: action.name.value.clone() }
        }
        _ => Feed::Files(action.chunking.clone()),
    };
    let index = feeds.iter().position(|known| *known == feed).unwrap_or_else(|| {
        feeds.push(feed);
        feeds.len() - 1
    });
    if index >= Feed::MOST {
        let message = format!("the workflow reads its input in more than {} ways", Feed::MOST);
        let hint = "list fewer `upstream` actions, or use fewer chunk settings";
        findings.push(Code::Limit.at(&action.name.span, message).fix(hint));
        return None;
    }
    Some(index)
}

/// Runs every check on one action, whatever the earlier ones find.
fn resolve(
    view: &View,
    output: &Output,
    project: &Project,
    options: &Options,
    findings: &mut Findings,
) -> Option<Resolved> {
    let until = guard::until(view, &view.action.name.value, findings);
    let guard = guard::compile(view, findings);
    let (mut scope, whole_scope) = scope::compile(view, findings);
    let listed_drops = drops::compile(view, &mut scope, findings);
    scope.attachments = scope::attachments(view, &scope, findings);
    let reply = match &output.reply {
        Some(Wanted::Fixed(reply)) => Some(reply),
        _ => None,
    };
    let action = view.action;
    let check_keys = options.check_keys;
    let (agent, model) = match action.work.agent() {
        Some(written) => {
            agent::Reader { action, written, project, check_keys, findings }.compile().unzip()
        }
        None => (None, model::compile(action, reply, project, check_keys, findings)),
    };
    let own = model.as_ref();
    let checks =
        checks::Reader { view, output, own, scope: &mut scope, project, check_keys, findings }
            .compile();
    let work = match &view.action.work {
        WorkConfig::Llm(llm) => {
            let (guard, scope) = (guard.as_ref(), &mut scope);
            let reader = prompt::Reader { view, guard, scope, whole_scope, findings };
            Work::Llm(Box::new(Llm {
                prompt: reader.compile(llm.prompt.as_ref()?)?,
                model: model?,
                dispatched: llm.dispatched.clone(),
                reply: output.reply.clone()?,
                prompt_debug: llm.prompt_debug,
                agent,
            }))
        }
        WorkConfig::Node(callback) => Work::Patch(Patcher::Node(callback.clone())),
        WorkConfig::Tool(tool) if view.action.once => {
            let schema =
                if let Some(Reply::Json { schema }) = reply { schema.clone() } else { None };
            Work::Patch(Patcher::Python { function: tool.function.clone()?, schema })
        }
        WorkConfig::Tool(tool) => {
            if !view.action.scope.listed && view.action.sound {
                let message =
                    format!("the tool `{}` is given nothing of the record", view.action.label());
                let hint =
                    "add `context_scope: {observe: [source.*]}`, or the fields that it reads";
                findings
                    .push(Code::NoInput.at(&view.action.name.span, message).fix(hint).warning());
            }
            scope::keep_seeds(view, &mut scope, std::iter::empty());
            let Reply::Json { schema } = reply? else { return None };
            Work::Tool(Tool {
                function: tool.function.clone()?,
                schema: schema.clone()?,
                per_file: tool.per_file,
                workers: tool.workers,
            })
        }
        WorkConfig::Mcp(written) => {
            let arguments = mcp::arguments(view, written, &mut scope, findings);
            scope::keep_seeds(view, &mut scope, std::iter::empty());
            let tool = written.tool.clone()?;
            if check_keys {
                mcp::check_environment(
                    &tool,
                    &view.action.place_of(&["server"]),
                    project,
                    findings,
                );
            }
            let Reply::Json { schema } = reply? else { return None };
            Work::Mcp(Box::new(Mcp { tool, arguments, schema: schema.clone()? }))
        }
        WorkConfig::Review(review) => {
            if !view.action.scope.listed && view.action.sound {
                let message =
                    format!("the review `{}` shows nothing of the record", view.action.label());
                let hint = "add `context_scope: {observe: [source.*]}`, or the fields to judge";
                findings
                    .push(Code::NoInput.at(&view.action.name.span, message).fix(hint).warning());
            }
            scope::keep_seeds(view, &mut scope, std::iter::empty());
            Work::Review(review.clone())
        }
        WorkConfig::Route(route) => Work::Route(route::compile(view, route, findings)),
        WorkConfig::Pick => Work::Pick,
        WorkConfig::Upstream { .. } => Work::Upstream,
        WorkConfig::Unknown => return None,
    };
    state::trace(view, (guard.as_ref(), &work), &mut scope, findings);
    withheld::compile(view, &mut scope);
    drops::prune(&mut scope, listed_drops);
    scope.aliases = view.aliases(&scope);
    Some(Resolved { guard, until, scope, work, checks })
}
