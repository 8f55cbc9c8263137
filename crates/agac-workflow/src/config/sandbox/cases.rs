//! Reads `records`, which both files of a sandbox run have. Each item (a case) selects records with
//! `match`, and says something about them at some actions.

use agac_base::diagnostic::{Code, Findings, Span, SpannedText};

use super::file::named_entries;
use crate::config::keys::ValueShape::{Any, Dict};
use crate::config::keys::{KeySpec, key};
use crate::config::yaml_node::YamlNode;
use crate::plan::RecordMatcher;

pub(super) const MATCH_KEY: KeySpec = key("match", Dict(&Any), "a map such as `{source.id: 7}`");

/// An item of `records`. `T` is what it says about the matching records at one action.
pub struct SandboxCase<T> {
    pub matches: RecordMatcher,
    pub span: Span,
    /// The keys of `match`.
    pub match_paths: Vec<SpannedText>,
    pub actions: Vec<T>,
}

fn split_path(path: &str) -> Vec<String> {
    path.split('.').map(str::to_owned).collect()
}

/// Reads a file's `records`. `read_action` reads what is written under an action's name.
pub(super) fn read_cases<T>(
    file: &YamlNode,
    findings: &mut Findings,
    read_action: impl Fn(SpannedText, &YamlNode, &mut Findings) -> T,
) -> Vec<SandboxCase<T>> {
    let read_case = |item: &YamlNode| {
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
                terms().map(|(path, value)| (split_path(&path.value), value.to_json())).collect(),
            ),
            span: item.get("match").unwrap_or(item).span.clone(),
            match_paths: terms().map(|(path, _)| path).collect(),
            actions: named_entries(item.get("actions"))
                .map(|(name, value)| read_action(name, value, findings))
                .collect(),
        }
    };
    file.items_at("records").iter().map(read_case).collect()
}
