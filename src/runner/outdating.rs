//! Finds what has changed around a workflow since its results were stored.
//!
//! An action's definition leaves out the environment and the data that only some records read, so
//! the store keeps those apart. A run marks what they outdate. A reader only assumes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Runner, watching};
use crate::actions::overruled;
use crate::compile::{self, Options};
use crate::config::Project;
use crate::digest::{Digest, Hasher};
use crate::event::Event;
use crate::plan::{Action, Plan};
use crate::record::{Course, Graph, Input, Node, Outdated, Task};
use crate::store::{Setting, Store, TaskCheck, Upgrade};
use crate::watch::{Check, Owner, ProjectFiles};

/// What the last run's results rest on, besides their definitions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Surroundings {
    /// The folder that `--user-code` named, which a reader needs to compile the same workflow.
    user_code: Option<PathBuf>,
    actions: BTreeMap<String, ActionSurroundings>,
}

#[derive(Serialize, Deserialize)]
struct ActionSurroundings {
    /// The address of each of its models' servers, by vendor.
    servers: BTreeMap<String, String>,
    /// Covers the seed files that records choose, and the part of the written state that it reads.
    shared_data: Digest,
}

impl Setting for Surroundings {
    const NAME: &str = "surroundings";
}

impl Surroundings {
    fn of(plan: &Plan) -> Self {
        let actions = plan.actions.iter().map(|action| {
            let servers = action.models().filter_map(|model| {
                let address = model.environment_address()?;
                Some((model.provider.clone(), address.url))
            });
            let shared_data = shared_data(plan, action);
            (action.name.clone(), ActionSurroundings { servers: servers.collect(), shared_data })
        });
        Self { user_code: plan.user_code.clone(), actions: actions.collect() }
    }
}

fn shared_data(plan: &Plan, action: &Action) -> Digest {
    let mut hasher = Hasher::new();
    hasher.part(json!(action.part_of(&plan.written_state)).to_string());
    for (choice, data) in action.scope.chosen_seeds.iter().flat_map(|seed| &seed.files) {
        hasher.part(choice).part(data.to_string());
    }
    hasher.finish()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    Run,
    /// A reader is often started without the variables of the job whose results it reads.
    Reader,
}

/// The actions whose stored results are outdated by something outside their definitions.
fn changes<'a>(plan: &'a Plan, store: &Store, asker: Asker) -> Result<Vec<(&'a Action, Outdated)>> {
    let stored: Surroundings = store.get()?;
    let is_first_run_after_upgrade = asker == Asker::Run
        && stored.actions.is_empty()
        && store.get::<Upgrade>()?.has_version_1_calls;
    let mut changes = Vec::new();
    for action in &plan.actions {
        let Some(before) = stored.actions.get(&action.name) else {
            if is_first_run_after_upgrade && converts_numbers(action) {
                changes.push((action, Outdated::Rules));
            }
            continue;
        };
        if before.shared_data != shared_data(plan, action) {
            changes.push((action, Outdated::SharedData));
        }
        if has_other_server(action, before, asker) {
            changes.push((action, Outdated::Server));
        }
    }
    Ok(changes)
}

/// Whether its prompt has `int` or `float`, which version 1 let turn `1,200` into 0. Writing such a
/// prompt again is free where it comes out the same.
fn converts_numbers(action: &Action) -> bool {
    let Some(llm) = action.llm().filter(|llm| llm.dispatched.is_empty()) else { return false };
    let filters = llm.prompt.source().split('|').skip(1);
    let mut names =
        filters.filter_map(|text| text.trim_start().split(|c: char| !c.is_alphabetic()).next());
    names.any(|name| name == "int" || name == "float")
}

fn has_other_server(action: &Action, before: &ActionSurroundings, asker: Asker) -> bool {
    action.models().any(|model| {
        let address = model.environment_address();
        let address = address.filter(|address| asker == Asker::Run || !address.is_default);
        let earlier = before.servers.get(&model.provider);
        address.zip(earlier).is_some_and(|(address, earlier)| address.url != *earlier)
    })
}

impl Runner<'_> {
    /// Marks the results that a change of their surroundings has outdated.
    pub(super) fn mark_outdated(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        if plan.is_stepped {
            return Ok(());
        }
        for (action, reason) in changes(plan, store, Asker::Run)? {
            if reason == Outdated::SharedData {
                // The engine compares what each record sees, and redoes only those that differ.
                store.mark_unchecked(&action.name, reason, store.next_invocation()?)?;
            } else {
                store.outdate(&action.name, reason)?;
                let note =
                    format!("The results of {} are outdated: {}", action.name, reason.reason());
                (self.events)(Event::Note(note));
            }
        }
        self.outdate_changed_files()?;
        store.set(&Surroundings::of(plan))
    }

    /// Stores the state that this run starts from. `--set` may have changed it since the last.
    pub(super) fn begin_course(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        let earlier: Course = store.get()?;
        for action in &plan.actions {
            if !plan.is_stepped && action.part_of(&earlier.initial) != action.part_of(&plan.state) {
                store.mark_unchecked(
                    &action.name,
                    Outdated::SharedData,
                    store.next_invocation()?,
                )?;
            }
        }
        store.set(&Course { initial: plan.state.clone(), state: plan.state.clone(), ..earlier })
    }
}

/// Stored results, held against the workflow as it is now.
pub(crate) struct Comparison {
    /// The stored graph, with today's definitions.
    pub(crate) graph: Graph,
    /// `None` if the workflow does not pass its checks, so that edits cannot be seen.
    pub(crate) plan: Option<Arc<Plan>>,
}

/// Makes `store` show as outdated whatever an edit or the environment has outdated since the last
/// run. It writes nothing.
pub(crate) fn compare(store: &mut Store, project: &Project, workflow: &str) -> Result<Comparison> {
    let mut graph: Graph = store.get()?;
    let user_code = store.get::<Surroundings>()?.user_code;
    let options = Options { user_code, check_keys: false };
    let Some(plan) = compile::compile(project, workflow, &options).plan else {
        return Ok(Comparison { graph, plan: None });
    };
    for (action, reason) in changes(&plan, store, Asker::Reader)? {
        store.assume_outdated(&action.name, reason);
    }
    let actions: BTreeMap<_, _> =
        plan.actions.iter().map(|action| (action.name.as_str(), action)).collect();
    let files = ProjectFiles::of(&plan);
    for node in &mut graph.nodes {
        match actions.get(node.name.as_str()) {
            Some(action) => update(Arc::make_mut(node), action),
            None => store.assume_outdated(&node.name, Outdated::Edited),
        }
        let owner = Owner { action: node.name.clone(), definition: node.definition };
        if let Check::Changed(_) = watching::check(store, &files, &owner)? {
            store.assume_outdated(&node.name, Outdated::Files);
        }
    }
    let plan = Arc::new(plan);
    store.check_tasks(policy_check(plan.clone(), &graph));
    Ok(Comparison { graph, plan: Some(plan) })
}

/// Tests stored tasks against what no definition covers, such as `on_exhausted`.
fn policy_check(plan: Arc<Plan>, graph: &Graph) -> TaskCheck {
    let position =
        |node: &Arc<Node>| plan.actions.iter().position(|action| action.name == node.name);
    let actions: Vec<_> = graph.nodes.iter().map(position).collect();
    let reads_source = plan.actions.iter().any(|action| !action.required_verdicts.is_empty());
    let outdated = move |node: &Node, input: &Input, task: &Task| {
        overruled(&plan, &plan.actions[actions[node.id]?], input, task)
    };
    TaskCheck { outdated: Box::new(outdated), reads_source }
}

fn update(node: &mut Node, action: &Action) {
    // A sandbox run stores the definition that it made, beside the one that it made it from.
    if node.written_definition != Some(action.definition) {
        node.definition = action.definition;
    }
    node.sends_context = action.scope.sends_context;
    if let Some((stored, review)) = node.review.as_mut().zip(action.review()) {
        stored.auto_approves = review.auto_approves;
    }
}
