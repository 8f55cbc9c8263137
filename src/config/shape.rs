//! Checks values against the tables of keys.

use super::keys::{self, Key, Shape, protective};
use super::node::{Entries, Kind, Node};
use crate::diagnostic::{Code, Findings, Severity, Span, nearest, quoted};

/// Checks the map `node` and removes what does not fit, so that reading it cannot fail.
/// Returns false if an error was found.
pub(super) fn check(node: &mut Node, shape: &Shape, label: &str, findings: &mut Findings) -> bool {
    let mut checker = Checker { findings, sound: true };
    checker.value(node, shape, (label, "a map of keys, one `key: value` a line"), Severity::Error);
    checker.sound
}

struct Checker<'a> {
    findings: &'a mut Findings,
    sound: bool,
}

impl Checker<'_> {
    /// `key` is the name and description of the key that the value is under.
    fn value(&mut self, node: &mut Node, shape: &Shape, key: (&str, &str), unknown: Severity) {
        if matches!(node.kind, Kind::Null) || awaits_version(node) {
            return;
        }
        if !shape.admits(node) {
            let (name, about) = key;
            let near = match (shape, node.string()) {
                (Shape::Word(words), Some(word)) => nearest(&word, words.iter().copied()),
                _ => None,
            };
            let hint = match (near, &node.kind, shape) {
                (Some(word), ..) => format!("did you mean `{word}`?"),
                (_, Kind::Bool(_), Shape::Text) => "put it in quotes to make it text".to_owned(),
                _ => format!("`{name}` is {about}"),
            };
            let message = format!("expected {} for `{name}`", shape.describe());
            self.findings.push(Code::InvalidValue.at(&node.span, message).hint(hint));
            self.sound = false;
            node.kind = Kind::Null;
            return;
        }
        match (shape, &mut node.kind) {
            (Shape::OneOf(shapes), _) => {
                if let Some(shape) = shapes.iter().find(|shape| shape.admits(node)) {
                    self.value(node, shape, key, unknown);
                }
            }
            (Shape::List(item), Kind::List(items)) => {
                items.iter_mut().for_each(|node| self.value(node, item, key, unknown));
            }
            (Shape::List(item), _) => self.value(node, item, key, unknown),
            (Shape::Dict(item), Kind::Map(entries)) => {
                for entry in entries.values_mut() {
                    self.value(&mut entry.value, item, key, unknown);
                }
            }
            (Shape::Map(keys), Kind::Map(entries)) => self.map(entries, keys, key.0, unknown),
            (Shape::Loose(keys), Kind::Map(entries)) => {
                self.map(entries, keys, key.0, Severity::Warning);
            }
            _ => {}
        }
    }

    fn map(&mut self, entries: &mut Entries, keys: &[&[Key]], label: &str, unknown: Severity) {
        let keys = || keys.iter().copied().flatten();
        let is_strict = protective::STRICT_BLOCKS.contains(&label);
        let unknown = if is_strict { Severity::Error } else { unknown };
        for (name, mut entry) in std::mem::take(entries) {
            let mut key = keys().find(|key| key.name == name);
            if key.is_none() {
                // Such keys commonly hold YAML anchors.
                let is_private = name.starts_with("x-") || name.starts_with('_');
                if is_private && unknown == Severity::Warning {
                    continue;
                }
                let is_top_level = label.contains(' ');
                let is_harmful = !matches!(entry.value.kind, Kind::Null)
                    && protective::must_be_refused(&name, &entry.value, keys(), is_top_level);
                let unknown = if is_harmful { Severity::Error } else { unknown };
                let near = nearest(&name, keys().map(|key| key.name));
                let names: Vec<_> = keys().map(|key| key.name).collect();
                self.unknown_key(&name, &entry.key, label, near, &names, unknown);
                // The run is refused anyway. Reading the key as it was meant saves the user the
                // errors that its absence would cause.
                key = keys().find(|key| Some(key.name) == near && unknown == Severity::Error);
                if key.is_some_and(|key| entries.contains_key(key.name)) {
                    continue;
                }
            }
            if key.is_some_and(|key| protective::is_lost_under(key, &entry.value)) {
                let message = format!(
                    "`{name}` has no effect here, but holds a setting that keeps data back or says \
                     where it goes"
                );
                let hint =
                    "write that setting on the action itself, or in the workflow's `defaults`";
                let finding = Code::UnknownKey.at(&entry.key, message);
                self.findings.push(finding.fix(hint).without_excerpt());
                self.sound = false;
            } else if let Some(key) = key {
                self.value(&mut entry.value, &key.shape, (key.name, key.about), unknown);
                entries.insert(key.name.to_owned(), entry);
            }
        }
    }

    fn unknown_key(
        &mut self,
        name: &str,
        span: &Span,
        label: &str,
        near: Option<&str>,
        names: &[&str],
        severity: Severity,
    ) {
        let among = |keys: &[Key]| keys.iter().any(|key| key.name == name);
        let hint = match near {
            _ if name == "defaults" => {
                "a workflow file takes `defaults`, and agent_actions.yml `default_agent_config`"
                    .into()
            }
            _ if among(keys::OWN) => format!("`{name}` goes directly on each action"),
            _ if among(keys::DEFAULTS_ONLY) => format!("`{name}` goes under `defaults`"),
            Some(near) => format!("did you mean `{near}`?"),
            None if names.len() <= 10 => format!("use one of {}", quoted(names.iter().copied())),
            None => "remove it, or check its indentation".to_owned(),
        };
        let place = if label.contains(' ') { label.to_owned() } else { format!("`{label}`") };
        let finding = Code::UnknownKey.at(span, format!("unknown key `{name}` in {place}"));
        self.findings.push(finding.hint(hint).severity(severity));
        self.sound &= severity == Severity::Warning || near.is_some();
    }
}

/// A default may use a version's variable, and is then checked with each action.
fn awaits_version(node: &Node) -> bool {
    matches!(node.kind, Kind::Deferred(_))
}

impl Shape {
    /// Looks no deeper than the value itself.
    fn admits(&self, node: &Node) -> bool {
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
                matches!(node.kind, Kind::List(_)) || (!node.is_map() && item.admits(node))
            }
            Self::Dict(_) | Self::Map(_) | Self::Loose(_) => node.is_map(),
            Self::OneOf(shapes) => shapes.iter().any(|shape| shape.admits(node)),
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
            Self::Word(words) => format!("one of {}", quoted(words.iter().copied())),
            Self::List(_) => "a list".into(),
            Self::Dict(_) | Self::Map(_) | Self::Loose(_) => "a map".into(),
            Self::OneOf(shapes) => {
                shapes.iter().map(Self::describe).collect::<Vec<_>>().join(" or ")
            }
        }
    }
}
