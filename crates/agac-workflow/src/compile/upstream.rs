//! Checks the links between workflows.

use std::collections::{HashMap, HashSet};

use super::graph::DependencyGraph;
use super::origins;
use super::output::{self, DeclaredOutput};
use crate::config::{self, Project, WorkConfig, WorkflowConfig};
use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};

/// Returns what each linked action yields, by name, so that reads of it are checked like any other.
pub(super) fn check_links(
    project: &Project,
    workflow: &WorkflowConfig,
    findings: &mut Findings,
) -> HashMap<String, DeclaredOutput> {
    let (links, mut yields): (Vec<_>, _) = (linked_actions(workflow).collect(), HashMap::new());
    for link in links.chunk_by(|a, b| a.0 == b.0) {
        let (linked, first) = link[0];
        let mut path = vec![workflow.name.clone()];
        if find_cycle(project, linked, &mut path, &mut HashSet::new()) {
            let message = format!("workflows read each other: {}", path.join(" -> "));
            findings.push(
                Code::Cycle
                    .error_at(&first.span, message)
                    .with_hint_text("remove one `upstream` link"),
            );
        }
        let Some(other) = load_ignoring_findings(project, linked).filter(|other| other.is_complete)
        else {
            continue;
        };
        let names = other.actions.iter().map(|action| &*action.name.value);
        let outputs = outputs_with_origins(project, &other, &[&workflow.name]);
        let mut outputs: HashMap<_, _> = names.clone().zip(outputs).collect();
        for (_, name) in link {
            if !names.clone().any(|known| known == name.value) {
                let message = format!("the workflow `{linked}` has no action `{}`", name.value);
                let hint = unknown_name_hint(&name.value, names.clone(), "remove it");
                findings.push(Code::UnknownAction.error_at(&name.span, message).with_hint(hint));
            }
            yields.extend(outputs.remove(&*name.value).map(|output| (name.value.clone(), output)));
        }
    }
    yields
}

/// What each action of a workflow yields, with its origins in the workflows further up. `readers`
/// are the workflows that led here, to which a cycle would lead back.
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
        linked_actions(workflow).filter(|(linked, _)| !readers.contains(linked)).collect();
    for link in links.chunk_by(|a, b| a.0 == b.0) {
        let Some(other) =
            load_ignoring_findings(project, link[0].0).filter(|other| other.is_complete)
        else {
            continue;
        };
        for (action, theirs) in
            other.actions.iter().zip(outputs_with_origins(project, &other, &readers))
        {
            let name = &action.name.value;
            if link.iter().any(|(_, linked)| linked.value == *name)
                && let Some(&index) = graph.indexes_named(name).first()
            {
                outputs[index].origins = theirs.origins;
            }
        }
    }
    origins::assign_origins(&graph, &mut outputs);
    outputs
}

/// `name`, with the workflows that it reads or that read it, at any distance. Each comes after
/// those that it reads.
pub fn workflow_chain(project: &Project, name: &str, before: bool, after: bool) -> Vec<String> {
    let mut wanted = HashSet::from([name.to_owned()]);
    let mut order = Vec::new();
    if before {
        visit_upstream_first(project, name, &mut HashSet::new(), &mut order);
    } else {
        order.push(name.to_owned());
    }
    if after {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        project
            .workflows()
            .iter()
            .for_each(|other| visit_upstream_first(project, &other.name, &mut seen, &mut all));
        for other in all {
            if upstream_workflows(project, &other).iter().any(|read| wanted.contains(read))
                && wanted.insert(other.clone())
            {
                order.push(other);
            }
        }
    }
    order
}

/// The workflows that read the records of `name` directly.
pub(super) fn downstream_workflows(project: &Project, name: &str) -> Vec<String> {
    let others = project.workflows().iter().map(|other| &other.name).filter(|other| *other != name);
    others
        .filter(|other| upstream_workflows(project, other).iter().any(|read| read == name))
        .cloned()
        .collect()
}

fn visit_upstream_first(
    project: &Project,
    name: &str,
    seen: &mut HashSet<String>,
    order: &mut Vec<String>,
) {
    if seen.insert(name.to_owned()) {
        upstream_workflows(project, name)
            .iter()
            .for_each(|read| visit_upstream_first(project, read, seen, order));
        order.push(name.to_owned());
    }
}

/// The workflows whose records `name` reads. Its own faults are for its own check to report.
fn upstream_workflows(project: &Project, name: &str) -> Vec<String> {
    // A builder workflow has no links, and loading it would run its code.
    let is_yaml = project.workflow(name).is_ok_and(|home| !home.is_builder());
    let workflow = is_yaml.then(|| load_ignoring_findings(project, name)).flatten();
    let mut names: Vec<_> =
        workflow.iter().flat_map(linked_actions).map(|(linked, _)| linked.to_owned()).collect();
    names.dedup();
    names
}

fn load_ignoring_findings(project: &Project, name: &str) -> Option<WorkflowConfig> {
    config::load_workflow(project, name, None, &mut Findings::default())
}

/// Each linked action, with its workflow.
fn linked_actions(workflow: &WorkflowConfig) -> impl Iterator<Item = (&str, &SpannedText)> {
    workflow.actions.iter().filter_map(|action| match &action.work {
        WorkConfig::Upstream { workflow, .. } => Some((workflow.as_str(), &action.name)),
        _ => None,
    })
}

/// Whether links lead from `next` to the start of `path`, which then holds the way.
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
