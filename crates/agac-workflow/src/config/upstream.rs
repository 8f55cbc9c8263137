//! Reads `upstream`, which lists the actions of other workflows whose stored records this workflow
//! reads.

use agac_base::diagnostic::{Code, Findings};

use super::action::ActionConfig;
use super::action_kind::WorkConfig;
use super::project::Project;
use super::yaml_node::YamlNode;
use crate::plan::OutputFormat;

/// Returns a stand-in for each listed action. `file` is the workflow file.
pub(super) fn read_actions(
    file: &YamlNode,
    project: &Project,
    findings: &mut Findings,
) -> Vec<ActionConfig> {
    let mut actions = Vec::new();
    for link in file.items_at("upstream").iter().filter(|link| link.is_map()) {
        let names = link.texts_at("actions");
        let workflow_dir = match link.text_at("workflow").filter(|_| !names.is_empty()) {
            Some(name) => (project.find_workflow(&name.value)).map_err(|mut finding| {
                finding.span = Some(name.span);
                finding
            }),
            None => Err(Code::MissingKey
                .error_at(&link.span, "a link needs a `workflow` and its `actions`")
                .with_hint_text("write `{workflow: intake, actions: [sort]}`")),
        };
        let workflow_dir = findings.ok_or_report(workflow_dir);
        actions.extend(names.into_iter().map(|name| {
            let work =
                workflow_dir.map_or(WorkConfig::Unknown, |workflow_dir| WorkConfig::Upstream {
                    workflow: workflow_dir.name.clone(),
                    io_dir: workflow_dir.io_dir.clone(),
                });
            ActionConfig { output_format: OutputFormat::None, ..ActionConfig::new(name, work) }
        }));
    }
    actions
}
