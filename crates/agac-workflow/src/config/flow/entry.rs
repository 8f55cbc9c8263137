//! Checks one flow entry (`include`, `route`, `join` or `loop`): that it has the keys of its kind,
//! and a name that can be used.

use agac_base::diagnostic::{Code, Finding, Findings, SpannedText};

use crate::config::keys::ValueShape::Map;
use crate::config::keys::{FlowEntryKeys, FlowEntryKind, KeySpec};
use crate::config::validation::check_shape;
use crate::config::yaml_node::YamlNode;

/// The limit leaves room for an action's name, which is appended to form a folder name.
const MAX_NAME_BYTES: usize = 100;

/// A flow entry whose keys are all there, and of the right types.
pub(super) struct FlowEntry {
    /// The value of the key that gives the entry its kind. For an `include`, it is the branch
    /// file's name.
    pub(super) name: SpannedText,
    pub(super) node: YamlNode,
}

impl FlowEntry {
    pub(super) fn read(
        kind: FlowEntryKind,
        item: &YamlNode,
        findings: &mut Findings,
    ) -> Option<Self> {
        let FlowEntryKeys { shape, required, .. } = kind.keys();
        let mut node = item.clone();
        if !check_shape(&mut node, shape, &format!("this `{}`", kind.key()), findings) {
            return None;
        }
        let (_, kind_entry) = item.entries().find(|(key, _)| *key == kind.key())?;
        let Map(tables) = shape else { return None };
        let missing: Vec<_> = (tables.iter().copied().flatten())
            .filter(|key| required.contains(&key.name) && node.get(key.name).is_none())
            .collect();
        for KeySpec { name, description, .. } in &missing {
            let finding = Code::MissingKey
                .error_at(&kind_entry.key_span, format!("this `{}` has no `{name}`", kind.key()));
            findings.push(finding.with_hint(format!("`{name}` is {description}")));
        }
        if !missing.is_empty() {
            return None;
        }
        let name = node.text_at(kind.key())?;
        if kind != FlowEntryKind::Include {
            findings
                .ok_or_report(check_name(&name).and_then(|()| check_no_version_suffix(&name)))?;
        }
        Some(Self { name, node })
    }
}

/// Checks a name that becomes part of actions' full names. Those are joined with `__`, and must be
/// valid identifiers in a guard condition.
pub(super) fn check_name(name: &SpannedText) -> Result<(), Finding> {
    let value = &name.value;
    if value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !value.contains("__")
        && !value.ends_with('_')
        && value.len() <= MAX_NAME_BYTES
    {
        return Ok(());
    }
    let hint = format!(
        "use up to {MAX_NAME_BYTES} letters and digits, starting with a letter, with single `_` between"
    );
    Err(Code::InvalidName
        .error_at(&name.span, format!("`{value}` cannot be a name here"))
        .with_hint(hint))
}

/// Refuses a name such as `check_2`, which could be mistaken for a version of `check`.
fn check_no_version_suffix(name: &SpannedText) -> Result<(), Finding> {
    match name.value.rsplit_once('_') {
        Some((stem, suffix)) if suffix.chars().all(|c| c.is_ascii_digit()) => {
            Err(Code::InvalidName
                .error_at(&name.span, format!("`{}` reads like a version of `{stem}`", name.value))
                .with_hint(format!("write `{stem}{suffix}`")))
        }
        _ => Ok(()),
    }
}
