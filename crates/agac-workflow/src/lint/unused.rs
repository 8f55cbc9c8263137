//! Warns of actions, prompts, schemas and branches that nothing in the project needs. Each workflow
//! adds what it uses to a [`ProjectUsage`], which is asked for its findings at the end.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use agac_base::diagnostic::{Code, Findings, Span};

use super::action_configs::action_configs_by_name;
use crate::config::{Project, ProjectAsset, ProjectAssets, WorkflowConfig};
use crate::plan::{Action, InputSource, OutputFormat, Plan};

/// What the workflows that have been checked make use of.
#[derive(Default)]
pub struct ProjectUsage {
    assets: ProjectAssets,
    tool_folders: BTreeSet<PathBuf>,
    /// The actions that another workflow reads, as pairs of a workflow's name and an action's.
    upstream_actions: HashSet<(String, String)>,
    /// The name of each workflow that writes files, with its actions in the plan's order.
    workflow_actions: Vec<(String, Vec<ActionUsageInfo>)>,
}

/// What decides whether an action is needed.
struct ActionUsageInfo {
    name: String,
    base_name: String,
    span: Span,
    needs: Vec<usize>,
    calls_model: bool,
    /// Whether the action leaves something behind: files, a verdict, or whatever a tool does.
    has_effect: bool,
}

impl ProjectUsage {
    pub(super) fn add_workflow(&mut self, workflow: WorkflowConfig, plan: &Plan) {
        self.tool_folders.extend(plan.tool_folders.iter().cloned());
        for source in &plan.input_sources {
            if let InputSource::Upstream { workflow, action, .. } = source {
                self.upstream_actions.insert((workflow.clone(), action.clone()));
            }
        }
        let branches =
            workflow.actions.iter().filter_map(|action| action.flow.branch_instance.as_ref());
        self.assets.used_branches.extend(branches.map(|instance| instance.branch_name.clone()));
        // A workflow that writes no files at all is read from its store.
        if plan.actions.iter().any(|action| action.output_format != OutputFormat::None) {
            self.workflow_actions.push((plan.name.clone(), action_usage_infos(&workflow, plan)));
        }
        self.assets.merge(workflow.assets);
    }

    /// Returns the warnings. Call it only when every workflow of the project has been added.
    pub fn unused_findings(&self, project: &Project) -> Findings {
        let mut findings = Findings::default();
        self.warn_of_unused_actions(&mut findings);
        self.warn_of_unused_assets(project, &mut findings);
        findings
    }

    fn warn_of_unused_actions(&self, findings: &mut Findings) {
        for (workflow, actions) in &self.workflow_actions {
            let is_read_downstream =
                |name: &String| self.upstream_actions.contains(&(workflow.clone(), name.clone()));
            let mut needed: Vec<_> = actions
                .iter()
                .map(|action| action.has_effect || is_read_downstream(&action.name))
                .collect();
            for (index, action) in actions.iter().enumerate().rev() {
                if needed[index] {
                    for &need in &action.needs {
                        needed[need] = true;
                    }
                } else if action.calls_model {
                    let message = format!(
                        "`{}` calls a model, but its answers reach no output file and no tool",
                        action.base_name
                    );
                    let hint =
                        "remove it, give it an `output_format`, or let an action depend on it";
                    findings.push(
                        Code::UnusedAction
                            .error_at(&action.span, message)
                            .with_hint_text(hint)
                            .into_warning(),
                    );
                }
            }
        }
    }

    fn warn_of_unused_assets(&self, project: &Project, findings: &mut Findings) {
        let unused = self.assets.unused(project);
        if unused.is_empty() {
            return;
        }
        // A name may stand in an action that is turned off, in a template's other arm, or in code.
        let texts = project.referencing_files(&self.tool_folders);
        let lines = || texts.iter().flat_map(|file| file.text.lines());
        for (asset, span) in unused {
            if lines().any(|line| line_names_asset(line, &asset)) {
                continue;
            }
            let finding = match asset {
                ProjectAsset::Prompt(name) => Code::UnusedPrompt
                    .error_at(&span, format!("no workflow uses the prompt `{name}`"))
                    .with_hint(format!("remove it, or write `prompt: ${name}` on an action")),
                ProjectAsset::Schema(name) => Code::UnusedSchema
                    .error_at(&span, format!("no workflow uses the schema `{name}`"))
                    .with_hint(format!("remove the file, or write `schema: {name}` on an action")),
                ProjectAsset::Branch(name) => Code::UnusedAction
                    .error_at(
                        &span,
                        format!("no workflow includes the actions of the branch `{name}`"),
                    )
                    .with_hint(format!(
                        "remove the file, or add `- include: {name}` to a workflow"
                    )),
            };
            findings.push(finding.into_warning());
        }
    }
}

fn action_usage_infos(workflow: &WorkflowConfig, plan: &Plan) -> Vec<ActionUsageInfo> {
    let configs = action_configs_by_name(workflow);
    let usage_info = |action: &Action| {
        let config = configs[action.name.as_str()];
        let calls_model = action.llm().is_some();
        ActionUsageInfo {
            name: action.name.clone(),
            base_name: config.base_name().to_owned(),
            span: config.name.span.clone(),
            needs: action.needs.clone(),
            calls_model,
            has_effect: action.output_format != OutputFormat::None
                || action.checks.expect.is_some()
                || action.agent().is_some()
                || !calls_model && !config.is_flow_generated(),
        }
    };
    plan.actions.iter().map(usage_info).collect()
}

/// Whether a line of YAML, Jinja or code seems to name the asset. A bare word is not enough for a
/// schema or a branch, since actions often have the same names.
fn line_names_asset(line: &str, asset: &ProjectAsset) -> bool {
    let (name, keys): (_, &[&str]) = match asset {
        ProjectAsset::Prompt(name) => (name, &[""]),
        ProjectAsset::Schema(name) => (name, &["schema", "suite"]),
        ProjectAsset::Branch(name) => (name, &["include"]),
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    line.match_indices(name.as_str()).any(|(start, _)| {
        let before = &line[..start];
        let after = &line[start + name.len()..];
        let is_file =
            [".yml", ".yaml", ".json"].iter().any(|extension| after.starts_with(extension));
        let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['"', '\'']);
        let is_list_item = before.trim() == "-" && after.trim().is_empty();
        let is_keyed = keys.iter().any(|key| before.to_lowercase().contains(key));
        !before.ends_with(is_word)
            && !after.starts_with(is_word)
            && (is_keyed || is_file || is_quoted || is_list_item)
    })
}
