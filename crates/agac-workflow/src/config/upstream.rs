//! `upstream`: actions of other workflows whose stored records this one reads.

use super::action::ActionConfig;
use super::node::YamlNode;
use super::project::Project;
use super::work::WorkConfig;
use crate::plan::OutputFormat;
use agac_base::diagnostic::{Code, Findings};

/// A stand-in for each listed action. `file` is the workflow file.
pub(super) fn read_actions(
    file: &YamlNode,
    project: &Project,
    findings: &mut Findings,
) -> Vec<ActionConfig> {
    let mut actions = Vec::new();
    for link in file.get("upstream").map_or(&[][..], YamlNode::items).iter().filter(|l| l.is_map())
    {
        let names = link.texts_at("actions");
        let home = match link.text_at("workflow").filter(|_| !names.is_empty()) {
            Some(name) => (project.find_workflow(&name.value)).map_err(|mut finding| {
                finding.span = Some(name.span);
                finding
            }),
            None => Err(Code::MissingKey
                .error_at(&link.span, "a link needs a `workflow` and its `actions`")
                .with_hint_text("write `{workflow: intake, actions: [sort]}`")),
        };
        let home = findings.ok_or_report(home);
        actions.extend(names.into_iter().map(|name| {
            let work = home.map_or(WorkConfig::Unknown, |home| WorkConfig::Upstream {
                workflow: home.name.clone(),
                io_dir: home.io_dir.clone(),
            });
            ActionConfig { output_format: OutputFormat::None, ..ActionConfig::new(name, work) }
        }));
    }
    actions
}
