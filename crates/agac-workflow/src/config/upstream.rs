//! Reads `upstream`, which lists the actions of other workflows whose stored records this workflow
//! reads.

use agac_base::diagnostic::{Code, Finding, Findings};

use super::action::ActionConfig;
use super::action_kind::WorkConfig;
use super::discovery::WorkflowDir;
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
        let workflow_dir = findings.ok_or_report(find_linked_workflow(link, project));
        for name in link.texts_at("actions") {
            let work = match workflow_dir {
                Some(dir) => {
                    WorkConfig::Upstream { workflow: dir.name.clone(), io_dir: dir.io_dir.clone() }
                }
                None => WorkConfig::Unknown,
            };
            actions.push(ActionConfig {
                output_format: OutputFormat::None,
                ..ActionConfig::new(name, work)
            });
        }
    }
    actions
}

/// Finds the workflow that an item of `upstream` names.
fn find_linked_workflow<'a>(
    link: &YamlNode,
    project: &'a Project,
) -> Result<&'a WorkflowDir, Finding> {
    let lists_actions = !link.texts_at("actions").is_empty();
    match link.text_at("workflow") {
        Some(name) if lists_actions => project.find_workflow(&name.value).map_err(|mut finding| {
            finding.span = Some(name.span);
            finding
        }),
        _ => Err(Code::MissingKey
            .error_at(&link.span, "a link needs a `workflow` and its `actions`")
            .with_hint_text("write `{workflow: intake, actions: [sort]}`")),
    }
}
