//! Checks the `upstream` links by which one workflow reads the records of another, and orders
//! workflows by those links.

use std::collections::{HashMap, HashSet};

use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};

use super::graph::DependencyGraph;
use super::origins;
use super::output::{self, DeclaredOutput};
use crate::config::{self, Project, WorkConfig, WorkflowConfig};

/// An action of another workflow that this one reads.
struct LinkedAction<'a> {
    workflow: &'a str,
    name: &'a SpannedText,
}

/// Checks the workflow's links. Returns what each linked action yields, by name, so that reads of
/// it are checked like any other.
pub(super) fn check_links(
    project: &Project,
    workflow: &WorkflowConfig,
    findings: &mut Findings,
) -> HashMap<String, DeclaredOutput> {
    let links: Vec<_> = linked_actions(workflow).collect();
    let mut linked_outputs = HashMap::new();
    for group in links.chunk_by(|a, b| a.workflow == b.workflow) {
        let other_name = group[0].workflow;
        let mut path = vec![workflow.name.clone()];
        if find_cycle(project, other_name, &mut path, &mut HashSet::new()) {
            let message = format!("workflows read each other: {}", path.join(" -> "));
            let finding = Code::Cycle.error_at(&group[0].name.span, message);
            findings.push(finding.with_hint_text("remove one `upstream` link"));
        }
        // A broken workflow's errors are reported when it is compiled itself.
        let Some(other) = load_complete(project, other_name) else { continue };
        let names = other.actions.iter().map(|action| &*action.name.value);
        let outputs = outputs_with_origins(project, &other, &[&workflow.name]);
        let mut outputs: HashMap<_, _> = names.clone().zip(outputs).collect();
        for LinkedAction { name, .. } in group {
            if !names.clone().any(|known| known == name.value) {
                let message = format!("the workflow `{other_name}` has no action `{}`", name.value);
                let hint = unknown_name_hint(&name.value, names.clone(), "remove it");
                findings.push(Code::UnknownAction.error_at(&name.span, message).with_hint(hint));
            }
            if let Some(output) = outputs.remove(&*name.value) {
                linked_outputs.insert(name.value.clone(), output);
            }
        }
    }
    linked_outputs
}

/// Returns the output of each action of a workflow, with its origins (the actions that produced it)
/// traced through upstream workflows. `readers` are the workflows already being visited, which are
/// skipped to avoid a cycle.
fn outputs_with_origins(
    project: &Project,
    workflow: &WorkflowConfig,
    readers: &[&str],
) -> Vec<DeclaredOutput> {
    let ignored = &mut Findings::default();
    let graph = DependencyGraph::build(workflow, ignored);
    let mut outputs = output::declared_outputs(workflow, &graph, ignored);
    let readers = [readers, &[workflow.name.as_str()]].concat();
    let links: Vec<_> =
        linked_actions(workflow).filter(|link| !readers.contains(&link.workflow)).collect();
    for group in links.chunk_by(|a, b| a.workflow == b.workflow) {
        let Some(other) = load_complete(project, group[0].workflow) else { continue };
        let other_outputs = outputs_with_origins(project, &other, &readers);
        for (action, other_output) in other.actions.iter().zip(other_outputs) {
            let name = &action.name.value;
            if group.iter().any(|link| link.name.value == *name)
                && let Some(&index) = graph.indexes_named(name).first()
            {
                outputs[index].origins = other_output.origins;
            }
        }
    }
    origins::assign_origins(&graph, &mut outputs);
    outputs
}

/// Which linked workflows, direct or indirect, to include with a given workflow.
#[derive(Clone, Copy)]
pub struct LinkedWorkflows {
    /// Whether to include the workflows that it reads.
    pub upstream: bool,
    /// Whether to include the workflows that read it.
    pub downstream: bool,
}

/// Returns `name` with the workflows that are linked to it. Each workflow comes after the workflows
/// that it reads.
pub fn workflow_chain(project: &Project, name: &str, linked: LinkedWorkflows) -> Vec<String> {
    let mut included = HashSet::from([name.to_owned()]);
    let mut order = Vec::new();
    if linked.upstream {
        visit_upstream_first(project, name, &mut HashSet::new(), &mut order);
    } else {
        order.push(name.to_owned());
    }
    if linked.downstream {
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        for other in project.workflows() {
            visit_upstream_first(project, &other.name, &mut seen, &mut all);
        }
        for other in all {
            if upstream_workflows(project, &other)
                .iter()
                .any(|upstream| included.contains(upstream))
                && included.insert(other.clone())
            {
                order.push(other);
            }
        }
    }
    order
}

/// Returns the workflows that read the records of `name` directly.
pub(super) fn downstream_workflows(project: &Project, name: &str) -> Vec<String> {
    let others = project.workflows().iter().map(|other| &other.name).filter(|other| *other != name);
    others
        .filter(|other| upstream_workflows(project, other).iter().any(|upstream| upstream == name))
        .cloned()
        .collect()
}

/// Adds `name` to `order`, after the workflows that it reads, unless it has been seen.
fn visit_upstream_first(
    project: &Project,
    name: &str,
    seen: &mut HashSet<String>,
    order: &mut Vec<String>,
) {
    if seen.insert(name.to_owned()) {
        for upstream in upstream_workflows(project, name) {
            visit_upstream_first(project, &upstream, seen, order);
        }
        order.push(name.to_owned());
    }
}

/// Returns the workflows whose records `name` reads. Errors in `name` are ignored, since they are
/// reported when that workflow is compiled.
fn upstream_workflows(project: &Project, name: &str) -> Vec<String> {
    // A builder workflow is defined in code. It has no links, and loading it would run its code.
    let is_yaml = project.workflow(name).is_ok_and(|entry| !entry.is_builder());
    if !is_yaml {
        return Vec::new();
    }
    let Some(workflow) = load_ignoring_findings(project, name) else { return Vec::new() };
    let mut names: Vec<_> =
        linked_actions(&workflow).map(|link| link.workflow.to_owned()).collect();
    names.dedup();
    names
}

fn load_ignoring_findings(project: &Project, name: &str) -> Option<WorkflowConfig> {
    config::load_workflow(project, name, None, &mut Findings::default())
}

/// Loads a workflow, unless an error has left some of its actions out.
fn load_complete(project: &Project, name: &str) -> Option<WorkflowConfig> {
    load_ignoring_findings(project, name).filter(|workflow| workflow.is_complete)
}

fn linked_actions(workflow: &WorkflowConfig) -> impl Iterator<Item = LinkedAction<'_>> {
    workflow.actions.iter().filter_map(|action| match &action.work {
        WorkConfig::Upstream { workflow, .. } => {
            Some(LinkedAction { workflow, name: &action.name })
        }
        _ => None,
    })
}

/// Whether links lead from `next` back to the start of `path`. If so, `path` then contains the
/// cycle.
fn find_cycle(
    project: &Project,
    next: &str,
    path: &mut Vec<String>,
    seen: &mut HashSet<String>,
) -> bool {
    path.push(next.to_owned());
    let found = path[0] == next
        || seen.insert(next.to_owned())
            && upstream_workflows(project, next)
                .iter()
                .any(|other| find_cycle(project, other, path, seen));
    if !found {
        path.pop();
    }
    found
}
