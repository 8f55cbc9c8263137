//! Checks the links between workflows.

use std::collections::{HashMap, HashSet};

use super::graph::Graph;
use super::origins;
use super::output::{self, Output};
use crate::config::{self, Project, WorkConfig, Workflow};
use crate::diagnostic::{Code, Findings, Text, suggest};

/// Returns what each linked action yields, by name, so that reads of it are checked like any other.
pub(super) fn check(
    project: &Project,
    workflow: &Workflow,
    findings: &mut Findings,
) -> HashMap<String, Output> {
    let (links, mut yields): (Vec<_>, _) = (links(workflow).collect(), HashMap::new());
    for link in links.chunk_by(|a, b| a.0 == b.0) {
        let (linked, first) = link[0];
        let mut path = vec![workflow.name.clone()];
        if leads_back(project, linked, &mut path, &mut HashSet::new()) {
            let message = format!("workflows read each other: {}", path.join(" -> "));
            findings.push(Code::Cycle.at(&first.span, message).fix("remove one `upstream` link"));
        }
        let Some(other) = load(project, linked).filter(|other| other.complete) else { continue };
        let names = other.actions.iter().map(|action| &*action.name.value);
        let outputs = traced_outputs(project, &other, &[&workflow.name]);
        let mut outputs: HashMap<_, _> = names.clone().zip(outputs).collect();
        for (_, name) in link {
            if !names.clone().any(|known| known == name.value) {
                let message = format!("the workflow `{linked}` has no action `{}`", name.value);
                let hint = suggest(&name.value, names.clone(), "remove it");
                findings.push(Code::UnknownAction.at(&name.span, message).hint(hint));
            }
            yields.extend(outputs.remove(&*name.value).map(|output| (name.value.clone(), output)));
        }
    }
    yields
}

/// What each action of a workflow yields, with its origins in the workflows further up. `readers`
/// are the workflows that led here, to which a cycle would lead back.
fn traced_outputs(project: &Project, workflow: &Workflow, readers: &[&str]) -> Vec<Output> {
    let ignored = &mut Findings::default();
    let graph = Graph::build(workflow, ignored);
    let mut outputs = output::all(workflow, &graph, ignored);
    let readers = [readers, &[workflow.name.as_str()]].concat();
    let links: Vec<_> = links(workflow).filter(|(linked, _)| !readers.contains(linked)).collect();
    for link in links.chunk_by(|a, b| a.0 == b.0) {
        let Some(other) = load(project, link[0].0).filter(|other| other.complete) else { continue };
        for (action, theirs) in other.actions.iter().zip(traced_outputs(project, &other, &readers))
        {
            let name = &action.name.value;
            if link.iter().any(|(_, linked)| linked.value == *name)
                && let Some(&index) = graph.named(name).first()
            {
                outputs[index].origins = theirs.origins;
            }
        }
    }
    origins::trace(&graph, &mut outputs);
    outputs
}

/// `name`, with the workflows that it reads or that read it, at any distance. Each comes after
/// those that it reads.
pub(crate) fn chain(project: &Project, name: &str, before: bool, after: bool) -> Vec<String> {
    let mut wanted = HashSet::from([name.to_owned()]);
    let mut order = Vec::new();
    if before {
        visit(project, name, &mut HashSet::new(), &mut order);
    } else {
        order.push(name.to_owned());
    }
    if after {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        project
            .workflows()
            .iter()
            .for_each(|other| visit(project, &other.name, &mut seen, &mut all));
        for other in all {
            if read_by(project, &other).iter().any(|read| wanted.contains(read))
                && wanted.insert(other.clone())
            {
                order.push(other);
            }
        }
    }
    order
}

/// The workflows that read the records of `name` directly.
pub(super) fn readers(project: &Project, name: &str) -> Vec<String> {
    let others = project.workflows().iter().map(|other| &other.name).filter(|other| *other != name);
    others
        .filter(|other| read_by(project, other).iter().any(|read| read == name))
        .cloned()
        .collect()
}

fn visit(project: &Project, name: &str, seen: &mut HashSet<String>, order: &mut Vec<String>) {
    if seen.insert(name.to_owned()) {
        read_by(project, name).iter().for_each(|read| visit(project, read, seen, order));
        order.push(name.to_owned());
    }
}

/// The workflows whose records `name` reads. Its own faults are for its own check to report.
fn read_by(project: &Project, name: &str) -> Vec<String> {
    // A builder workflow has no links, and loading it would run its code.
    let is_yaml = project.workflow(name).is_ok_and(|home| !home.is_builder());
    let workflow = is_yaml.then(|| load(project, name)).flatten();
    let mut names: Vec<_> =
        workflow.iter().flat_map(links).map(|(linked, _)| linked.to_owned()).collect();
    names.dedup();
    names
}

fn load(project: &Project, name: &str) -> Option<Workflow> {
    config::load(project, name, None, &mut Findings::default())
}

/// Each linked action, with its workflow.
fn links(workflow: &Workflow) -> impl Iterator<Item = (&str, &Text)> {
    workflow.actions.iter().filter_map(|action| match &action.work {
        WorkConfig::Upstream { workflow, .. } => Some((workflow.as_str(), &action.name)),
        _ => None,
    })
}

/// Whether links lead from `next` to the start of `path`, which then holds the way.
fn leads_back(
    project: &Project,
    next: &str,
    path: &mut Vec<String>,
    seen: &mut HashSet<String>,
) -> bool {
    path.push(next.to_owned());
    let found = path[0] == next
        || seen.insert(next.to_owned())
            && read_by(project, next).iter().any(|other| leads_back(project, other, path, seen));
    if !found {
        path.pop();
    }
    found
}
