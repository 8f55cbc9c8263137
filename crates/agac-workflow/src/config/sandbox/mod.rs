//! The two files of a sandbox run: its scenario, and what is expected of it.

mod expected;
mod scenario;

use std::path::{Path, PathBuf};

pub use self::expected::{
    ABSENT_DISPOSITION, ExpectedValue, RecordAssertionConfig, SandboxExpectationsConfig,
};
pub use self::scenario::{ActionMockConfig, Scenario, ScenarioInput};
use super::keys::ValueShape::{self, Any, Dict};
use super::keys::{KeySpec, key};
use super::node::YamlNode;
use super::project::Project;
use super::{shape, yaml};
use crate::plan::RecordMatcher;
use agac_base::diagnostic::{Code, Findings, Span, SpannedText};

const MATCH_KEY: KeySpec = key("match", Dict(&Any), "a map such as `{source.id: 7}`");

/// An item of `records`: which records, and what it says of them at each action.
pub struct SandboxCase<T> {
    pub matches: RecordMatcher,
    pub span: Span,
    /// The keys of `match`.
    pub match_paths: Vec<SpannedText>,
    pub actions: Vec<T>,
}

/// `<stem>.<workflow>.yml` in the project's root, or else `<stem>.yml`.
pub fn find_file(project: &Project, stem: &str, workflow: &str) -> Option<PathBuf> {
    let stems = [format!("{stem}.{workflow}"), stem.to_owned()];
    let names = stems.iter().flat_map(|stem| ["yml", "yaml"].map(|end| format!("{stem}.{end}")));
    names.map(|name| project.root.join(name)).find(|path| path.is_file())
}

/// `None` once an error is noted. These files hold sample data, so they are not templates.
fn load_file(
    project: &Project,
    path: &Path,
    (shape, label): (&ValueShape, &str),
    findings: &mut Findings,
) -> Option<YamlNode> {
    let file = findings.ok_or_report(project.read_file(path))?;
    let node = yaml::parse_file(&file, findings);
    let mut node = findings.ok_or_report(node)?;
    shape::check(&mut node, shape, label, findings).then_some(node)
}

fn list_at<'a>(node: &'a YamlNode, key: &str) -> &'a [YamlNode] {
    node.get(key).map_or(&[], YamlNode::items)
}

/// The entries of a map, null ones too.
fn named_entries(map: Option<&YamlNode>) -> impl Iterator<Item = (SpannedText, &YamlNode)> {
    let entries = map.into_iter().flat_map(YamlNode::entries);
    entries.map(|(name, entry)| {
        (SpannedText { value: name.into(), span: entry.key_span.clone() }, &entry.value)
    })
}

fn split_path(path: &str) -> Vec<String> {
    path.split('.').map(str::to_owned).collect()
}

fn read_cases<T>(
    file: &YamlNode,
    findings: &mut Findings,
    read: impl Fn(SpannedText, &YamlNode, &mut Findings) -> T,
) -> Vec<SandboxCase<T>> {
    let case = |item: &YamlNode| {
        for key in ["match", "actions"] {
            if named_entries(item.get(key)).next().is_none() {
                let finding =
                    Code::MissingKey.error_at(&item.span, format!("this item has no `{key}`"));
                let hint = "write it as `{match: {source.id: 7}, actions: {NAME: {...}}}`";
                findings.push(finding.with_hint_text(hint));
            }
        }
        let terms = || named_entries(item.get("match"));
        SandboxCase {
            matches: RecordMatcher(
                terms().map(|(path, it)| (split_path(&path.value), it.to_json())).collect(),
            ),
            span: item.get("match").unwrap_or(item).span.clone(),
            match_paths: terms().map(|(path, _)| path).collect(),
            actions: named_entries(item.get("actions"))
                .map(|(name, it)| read(name, it, findings))
                .collect(),
        }
    };
    list_at(file, "records").iter().map(case).collect()
}
