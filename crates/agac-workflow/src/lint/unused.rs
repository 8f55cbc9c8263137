//! Actions, prompts, schemas and branches that nothing in the project needs.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use crate::config::{Project, ProjectAsset, ProjectAssets, WorkflowConfig};
use crate::plan::{InputSource, OutputFormat, Plan};
use agac_base::diagnostic::{Code, Findings, Span};

/// What the workflows that have been checked make use of.
#[derive(Default)]
pub struct ProjectUsage {
    assets: ProjectAssets,
    tool_folders: BTreeSet<PathBuf>,
    /// By workflow and name: the actions that another workflow reads.
    upstream_actions: HashSet<(String, String)>,
    workflow_actions: Vec<(String, Vec<ActionUsageInfo>)>,
}

/// An action, at its index in the plan.
struct ActionUsageInfo {
    name: String,
    base_name: String,
    span: Span,
    needs: Vec<usize>,
    calls_model: bool,
    /// Whether it leaves files, a verdict, or whatever a tool does.
    has_effect: bool,
}

impl ProjectUsage {
    pub(super) fn add_workflow(&mut self, workflow: WorkflowConfig, plan: &Plan) {
        self.tool_folders.extend(plan.tool_folders.iter().cloned());
        for feed in &plan.input_sources {
            if let InputSource::Upstream { workflow, action, .. } = feed {
                self.upstream_actions.insert((workflow.clone(), action.clone()));
            }
        }
        let branches = workflow.actions.iter().filter_map(|it| it.flow.branch_instance.as_ref());
        self.assets.used_branches.extend(branches.map(|instance| instance.branch_name.clone()));
        // A workflow that writes no files at all is read from its store.
        if plan.actions.iter().any(|action| action.output_format != OutputFormat::None) {
            self.workflow_actions.push((plan.name.clone(), action_usage_infos(&workflow, plan)));
        }
        self.assets.merge(workflow.assets);
    }

    /// To be asked only when every workflow of the project has been added.
    pub fn unused_findings(&self, project: &Project) -> Findings {
        let mut findings = Findings::default();
        for (workflow, steps) in &self.workflow_actions {
            let is_linked =
                |name: &String| self.upstream_actions.contains(&(workflow.clone(), name.clone()));
            let mut needed: Vec<_> =
                steps.iter().map(|step| step.has_effect || is_linked(&step.name)).collect();
            for (index, step) in steps.iter().enumerate().rev() {
                if needed[index] {
                    step.needs.iter().for_each(|&need| needed[need] = true);
                } else if step.calls_model {
                    let message = format!(
                        "`{}` calls a model, but its answers reach no output file and no tool",
                        step.base_name
                    );
                    let hint =
                        "remove it, give it an `output_format`, or let an action depend on it";
                    findings.push(
                        Code::UnusedAction
                            .error_at(&step.span, message)
                            .with_hint_text(hint)
                            .into_warning(),
                    );
                }
            }
        }
        let spare = self.assets.unused(project);
        if spare.is_empty() {
            return findings;
        }
        // A name may stand in an action that is turned off, in a template's other arm, or in code.
        let texts = project.referencing_files(&self.tool_folders);
        let lines = || texts.iter().flat_map(|file| file.text.lines());
        for (item, at) in spare {
            if lines().any(|line| line_names_asset(line, &item)) {
                continue;
            }
            let finding = match item {
                ProjectAsset::Prompt(name) => Code::UnusedPrompt
                    .error_at(&at, format!("no workflow uses the prompt `{name}`"))
                    .with_hint(format!("remove it, or write `prompt: ${name}` on an action")),
                ProjectAsset::Schema(name) => Code::UnusedSchema
                    .error_at(&at, format!("no workflow uses the schema `{name}`"))
                    .with_hint(format!("remove the file, or write `schema: {name}` on an action")),
                ProjectAsset::Branch(name) => Code::UnusedAction
                    .error_at(
                        &at,
                        format!("no workflow includes the actions of the branch `{name}`"),
                    )
                    .with_hint(format!(
                        "remove the file, or add `- include: {name}` to a workflow"
                    )),
            };
            findings.push(finding.into_warning());
        }
        findings
    }
}

fn action_usage_infos(workflow: &WorkflowConfig, plan: &Plan) -> Vec<ActionUsageInfo> {
    let written: super::ActionConfigsByName =
        workflow.actions.iter().map(|action| (action.name.value.as_str(), action)).collect();
    let step = |action: &crate::plan::Action| {
        let (config, asks_a_model) = (written[action.name.as_str()], action.llm().is_some());
        ActionUsageInfo {
            name: action.name.clone(),
            base_name: config.base_name().to_owned(),
            span: config.name.span.clone(),
            needs: action.needs.clone(),
            calls_model: asks_a_model,
            has_effect: action.output_format != OutputFormat::None
                || action.checks.expect.is_some()
                || action.agent().is_some()
                || !asks_a_model && !config.is_flow_generated(),
        }
    };
    plan.actions.iter().map(step).collect()
}

/// Whether a line of YAML, Jinja or code seems to name the item. A bare word is not enough for a
/// schema or a branch, since actions often have the same names.
fn line_names_asset(line: &str, item: &ProjectAsset) -> bool {
    let (name, keys): (_, &[&str]) = match item {
        ProjectAsset::Prompt(name) => (name, &[""]),
        ProjectAsset::Schema(name) => (name, &["schema", "suite"]),
        ProjectAsset::Branch(name) => (name, &["include"]),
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
