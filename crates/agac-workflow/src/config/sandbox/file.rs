//! Finds and parses the YAML files of a sandbox run.

use std::path::{Path, PathBuf};

use agac_base::diagnostic::{Findings, SpannedText};

use crate::config::keys::ValueShape;
use crate::config::project::Project;
use crate::config::validation::check_shape;
use crate::config::yaml;
use crate::config::yaml_node::YamlNode;

/// Finds `<stem>.<workflow>.yml` in the project's root, or else `<stem>.yml`.
pub fn find_file(project: &Project, stem: &str, workflow: &str) -> Option<PathBuf> {
    let stems = [format!("{stem}.{workflow}"), stem.to_owned()];
    let names = stems
        .iter()
        .flat_map(|stem| ["yml", "yaml"].map(|extension| format!("{stem}.{extension}")));
    names.map(|name| project.root.join(name)).find(|path| path.is_file())
}

/// Parses a file and checks it against `shape`. Returns `None` after an error. These files hold
/// sample data, so they are not rendered as templates.
pub(super) fn load_file(
    project: &Project,
    path: &Path,
    shape: &ValueShape,
    label: &str,
    findings: &mut Findings,
) -> Option<YamlNode> {
    let file = findings.ok_or_report(project.read_file(path))?;
    let node = yaml::parse_file(&file, findings);
    let mut node = findings.ok_or_report(node)?;
    check_shape(&mut node, shape, label, findings).then_some(node)
}

/// Returns the entries of a map, including null ones, each with the place of its key.
pub(super) fn named_entries(
    map: Option<&YamlNode>,
) -> impl Iterator<Item = (SpannedText, &YamlNode)> {
    let entries = map.into_iter().flat_map(YamlNode::entries);
    entries.map(|(name, entry)| {
        (SpannedText { value: name.into(), span: entry.key_span.clone() }, &entry.value)
    })
}
