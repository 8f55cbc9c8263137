//! Actions, prompts, schemas and branches that nothing in the project needs.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use crate::config::{Item, Project, Stock, Workflow};
use crate::diagnostic::{Code, Findings, Span};
use crate::plan::{Feed, OutputFormat, Plan};

/// What the workflows that have been checked make use of.
#[derive(Default)]
pub(crate) struct Usage {
    stock: Stock,
    tool_folders: BTreeSet<PathBuf>,
    /// By workflow and name: the actions that another workflow reads.
    linked: HashSet<(String, String)>,
    flows: Vec<(String, Vec<Step>)>,
}

/// An action, at its index in the plan.
struct Step {
    name: String,
    label: String,
    at: Span,
    needs: Vec<usize>,
    asks_a_model: bool,
    /// Whether it leaves files, a verdict, or whatever a tool does.
    has_effect: bool,
}

impl Usage {
    pub(super) fn add(&mut self, workflow: Workflow, plan: &Plan) {
        self.tool_folders.extend(plan.tool_folders.iter().cloned());
        for feed in &plan.feeds {
            if let Feed::Upstream { workflow, action, .. } = feed {
                self.linked.insert((workflow.clone(), action.clone()));
            }
        }
        let branches = workflow.actions.iter().filter_map(|it| it.place.instance.as_ref());
        self.stock.branches.extend(branches.map(|instance| instance.branch.clone()));
        // A workflow that writes no files at all is read from its store.
        if plan.actions.iter().any(|action| action.output_format != OutputFormat::None) {
            self.flows.push((plan.name.clone(), steps(&workflow, plan)));
        }
        self.stock.absorb(workflow.stock);
    }

    /// To be asked only when every workflow of the project has been added.
    pub(crate) fn unused(&self, project: &Project) -> Findings {
        let mut findings = Findings::default();
        for (workflow, steps) in &self.flows {
            let is_linked = |name: &String| self.linked.contains(&(workflow.clone(), name.clone()));
            let mut needed: Vec<_> =
                steps.iter().map(|step| step.has_effect || is_linked(&step.name)).collect();
            for (index, step) in steps.iter().enumerate().rev() {
                if needed[index] {
                    step.needs.iter().for_each(|&need| needed[need] = true);
                } else if step.asks_a_model {
                    let message = format!(
                        "`{}` calls a model, but its answers reach no output file and no tool",
                        step.label
                    );
                    let hint =
                        "remove it, give it an `output_format`, or let an action depend on it";
                    findings.push(Code::UnusedAction.at(&step.at, message).fix(hint).warning());
                }
            }
        }
        let spare = self.stock.spare(project);
        if spare.is_empty() {
            return findings;
        }
        // A name may stand in an action that is turned off, in a template's other arm, or in code.
        let texts = project.texts(&self.tool_folders);
        let lines = || texts.iter().flat_map(|file| file.text.lines());
        for (item, at) in spare {
            if lines().any(|line| names(line, &item)) {
                continue;
            }
            let finding = match item {
                Item::Prompt(name) => Code::UnusedPrompt
                    .at(&at, format!("no workflow uses the prompt `{name}`"))
                    .hint(format!("remove it, or write `prompt: ${name}` on an action")),
                Item::Schema(name) => Code::UnusedSchema
                    .at(&at, format!("no workflow uses the schema `{name}`"))
                    .hint(format!("remove the file, or write `schema: {name}` on an action")),
                Item::Branch(name) => Code::UnusedAction
                    .at(&at, format!("no workflow includes the actions of the branch `{name}`"))
                    .hint(format!("remove the file, or add `- include: {name}` to a workflow")),
            };
            findings.push(finding.warning());
        }
        findings
    }
}

fn steps(workflow: &Workflow, plan: &Plan) -> Vec<Step> {
    let written: super::Written =
        workflow.actions.iter().map(|action| (action.name.value.as_str(), action)).collect();
    let step = |action: &crate::plan::Action| {
        let (config, asks_a_model) = (written[action.name.as_str()], action.llm().is_some());
        Step {
            name: action.name.clone(),
            label: config.label().to_owned(),
            at: config.name.span.clone(),
            needs: action.needs.clone(),
            asks_a_model,
            has_effect: action.output_format != OutputFormat::None
                || action.checks.expect.is_some()
                || action.agent().is_some()
                || !asks_a_model && !config.is_implied(),
        }
    };
    plan.actions.iter().map(step).collect()
}

/// Whether a line of YAML, Jinja or code seems to name the item. A bare word is not enough for a
/// schema or a branch, since actions often have the same names.
fn names(line: &str, item: &Item) -> bool {
    let (name, keys): (_, &[&str]) = match item {
        Item::Prompt(name) => (name, &[""]),
        Item::Schema(name) => (name, &["schema", "suite"]),
        Item::Branch(name) => (name, &["include"]),
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    line.match_indices(name.as_str()).any(|(at, _)| {
        let (before, after) = (&line[..at], &line[at + name.len()..]);
        let is_file = [".yml", ".yaml", ".json"].iter().any(|end| after.starts_with(end));
        let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['"', '\'']);
        let is_item = before.trim() == "-" && after.trim().is_empty();
        let is_keyed = keys.iter().any(|key| before.to_lowercase().contains(key));
        !before.ends_with(is_word)
            && !after.starts_with(is_word)
            && (is_keyed || is_file || is_quoted || is_item)
    })
}
