//! Checks values against the tables of keys.

use super::keys::{self, KeySpec, ValueShape, protective};
use super::node::{YamlEntries, YamlKind, YamlNode};
use agac_base::diagnostic::{Code, FindingSeverity, Findings, Span, closest_name, quoted_list};

/// Checks the map `node` and removes what does not fit, so that reading it cannot fail.
/// Returns false if an error was found.
pub(super) fn check(
    node: &mut YamlNode,
    shape: &ValueShape,
    label: &str,
    findings: &mut Findings,
) -> bool {
    let mut checker = ShapeChecker { findings, is_well_formed: true };
    checker.check_value(
        node,
        shape,
        (label, "a map of keys, one `key: value` a line"),
        FindingSeverity::Error,
    );
    checker.is_well_formed
}

struct ShapeChecker<'a> {
    findings: &'a mut Findings,
    is_well_formed: bool,
}

impl ShapeChecker<'_> {
    /// `key` is the name and description of the key that the value is under.
    fn check_value(
        &mut self,
        node: &mut YamlNode,
        shape: &ValueShape,
        key: (&str, &str),
        unknown: FindingSeverity,
    ) {
        if matches!(node.kind, YamlKind::Null) || is_deferred(node) {
            return;
        }
        if !shape.accepts(node) {
            let (name, about) = key;
            let near = match (shape, node.string()) {
                (ValueShape::Word(words), Some(word)) => closest_name(&word, words.iter().copied()),
                _ => None,
            };
            let hint = match (near, &node.kind, shape) {
                (Some(word), ..) => format!("did you mean `{word}`?"),
                (_, YamlKind::Bool(_), ValueShape::Text) => {
                    "put it in quotes to make it text".to_owned()
                }
                _ => format!("`{name}` is {about}"),
            };
            let message = format!("expected {} for `{name}`", shape.describe());
            self.findings.push(Code::InvalidValue.error_at(&node.span, message).with_hint(hint));
            self.is_well_formed = false;
            node.kind = YamlKind::Null;
            return;
        }
        match (shape, &mut node.kind) {
            (ValueShape::OneOf(shapes), _) => {
                if let Some(shape) = shapes.iter().find(|shape| shape.accepts(node)) {
                    self.check_value(node, shape, key, unknown);
                }
            }
            (ValueShape::List(item), YamlKind::List(items)) => {
                items.iter_mut().for_each(|node| self.check_value(node, item, key, unknown));
            }
            (ValueShape::List(item), _) => self.check_value(node, item, key, unknown),
            (ValueShape::Dict(item), YamlKind::Map(entries)) => {
                for entry in entries.values_mut() {
                    self.check_value(&mut entry.value, item, key, unknown);
                }
            }
            (ValueShape::Map(keys), YamlKind::Map(entries)) => {
                self.check_map(entries, keys, key.0, unknown)
            }
            (ValueShape::LenientMap(keys), YamlKind::Map(entries)) => {
                self.check_map(entries, keys, key.0, FindingSeverity::Warning);
            }
            _ => {}
        }
    }

    fn check_map(
        &mut self,
        entries: &mut YamlEntries,
        keys: &[&[KeySpec]],
        label: &str,
        unknown: FindingSeverity,
    ) {
        let keys = || keys.iter().copied().flatten();
        let is_strict = protective::STRICT_BLOCKS.contains(&label);
        let unknown = if is_strict { FindingSeverity::Error } else { unknown };
        for (name, mut entry) in std::mem::take(entries) {
            let mut key = keys().find(|key| key.name == name);
            if key.is_none() {
                // Such keys commonly hold YAML anchors.
                let is_private = name.starts_with("x-") || name.starts_with('_');
                if is_private && unknown == FindingSeverity::Warning {
                    continue;
                }
                let is_top_level = label.contains(' ');
                let is_harmful = !matches!(entry.value.kind, YamlKind::Null)
                    && protective::is_unsafe_to_ignore(&name, &entry.value, keys(), is_top_level);
                let unknown = if is_harmful { FindingSeverity::Error } else { unknown };
                let near = closest_name(&name, keys().map(|key| key.name));
                let names: Vec<_> = keys().map(|key| key.name).collect();
                self.report_unknown_key(&name, &entry.key_span, label, near, &names, unknown);
                // The run is refused anyway. Reading the key as it was meant saves the user the
                // errors that its absence would cause.
                key =
                    keys().find(|key| Some(key.name) == near && unknown == FindingSeverity::Error);
                if key.is_some_and(|key| entries.contains_key(key.name)) {
                    continue;
                }
            }
            if key.is_some_and(|key| protective::ignores_protective_key(key, &entry.value)) {
                let message = format!(
                    "`{name}` has no effect here, but holds a setting that keeps data back or says \
                     where it goes"
                );
                let hint =
                    "write that setting on the action itself, or in the workflow's `defaults`";
                let finding = Code::UnknownKey.error_at(&entry.key_span, message);
                self.findings.push(finding.with_hint_text(hint).without_excerpt());
                self.is_well_formed = false;
            } else if let Some(key) = key {
                self.check_value(
                    &mut entry.value,
                    &key.shape,
                    (key.name, key.description),
                    unknown,
                );
                entries.insert(key.name.to_owned(), entry);
            }
        }
    }

    fn report_unknown_key(
        &mut self,
        name: &str,
        span: &Span,
        label: &str,
        near: Option<&str>,
        names: &[&str],
        severity: FindingSeverity,
    ) {
        let among = |keys: &[KeySpec]| keys.iter().any(|key| key.name == name);
        let hint = match near {
            _ if name == "defaults" => {
                "a workflow file takes `defaults`, and agent_actions.yml `default_agent_config`"
                    .into()
            }
            _ if among(keys::ACTION_ONLY_KEYS) => format!("`{name}` goes directly on each action"),
            _ if among(keys::DEFAULTS_ONLY_KEYS) => format!("`{name}` goes under `defaults`"),
            Some(near) => format!("did you mean `{near}`?"),
            None if names.len() <= 10 => {
                format!("use one of {}", quoted_list(names.iter().copied()))
            }
            None => "remove it, or check its indentation".to_owned(),
        };
        let place = if label.contains(' ') { label.to_owned() } else { format!("`{label}`") };
        let finding = Code::UnknownKey.error_at(span, format!("unknown key `{name}` in {place}"));
        self.findings.push(finding.with_hint(hint).with_severity(severity));
        self.is_well_formed &= severity == FindingSeverity::Warning || near.is_some();
    }
}

/// A default may use a version's variable, and is then checked with each action.
fn is_deferred(node: &YamlNode) -> bool {
    matches!(node.kind, YamlKind::Deferred(_))
}

impl ValueShape {
    /// Looks no deeper than the value itself.
    fn accepts(&self, node: &YamlNode) -> bool {
        match self {
            Self::Any => true,
            Self::Text => node.string().is_some(),
            Self::Flag => node.flag().is_some(),
            Self::False => node.flag() == Some(false),
            Self::Integer(min, max) => node.number().is_some_and(|number| {
                number.fract() == 0.0 && (f64::from(*min)..=f64::from(*max)).contains(&number)
            }),
            Self::Number(min, max) => node.number().is_some_and(|n| (*min..=*max).contains(&n)),
            Self::Word(words) => {
                node.string().is_some_and(|word| words.contains(&word.to_lowercase().as_str()))
            }
            Self::List(item) => {
                matches!(node.kind, YamlKind::List(_)) || (!node.is_map() && item.accepts(node))
            }
            Self::Dict(_) | Self::Map(_) | Self::LenientMap(_) => node.is_map(),
            Self::OneOf(shapes) => shapes.iter().any(|shape| shape.accepts(node)),
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Any | Self::Text => "text".into(),
            Self::Flag => "true or false".into(),
            Self::False => "false".into(),
            Self::Integer(min, u32::MAX) => format!("a whole number of {min} or more"),
            Self::Integer(min, max) => format!("a whole number from {min} to {max}"),
            Self::Number(min, max) => format!("a number from {min} to {max}"),
            Self::Word(words) => format!("one of {}", quoted_list(words.iter().copied())),
            Self::List(_) => "a list".into(),
            Self::Dict(_) | Self::Map(_) | Self::LenientMap(_) => "a map".into(),
            Self::OneOf(shapes) => {
                shapes.iter().map(Self::describe).collect::<Vec<_>>().join(" or ")
            }
        }
    }
}
