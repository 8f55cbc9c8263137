//! A YAML value that remembers where each of its parts was written.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Number, Value};

use agac_base::diagnostic::{Span, SpannedText};

#[derive(Clone, Debug)]
pub struct YamlNode {
    pub(super) kind: YamlKind,
    pub(super) span: Span,
}

#[derive(Clone, Debug)]
pub(super) enum YamlKind {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    /// Text with Jinja tags that wait for a version or a record.
    Deferred(String),
    List(Vec<YamlNode>),
    Map(YamlEntries),
}

pub(super) type YamlEntries = IndexMap<String, YamlEntry>;

#[derive(Clone, Debug)]
pub(super) struct YamlEntry {
    pub(super) key_span: Span,
    pub(super) value: YamlNode,
}

impl YamlNode {
    pub(super) fn empty_map(span: &Span) -> Self {
        Self { kind: YamlKind::Map(YamlEntries::new()), span: span.clone() }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &YamlEntry)> {
        let entries = if let YamlKind::Map(entries) = &self.kind { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(name, entry)| (name.as_str(), entry))
    }

    /// The entries that are not null.
    pub(super) fn non_null_entries(&self) -> impl Iterator<Item = (&str, &YamlEntry)> {
        self.entries().filter(|(_, entry)| !matches!(entry.value.kind, YamlKind::Null))
    }

    pub(super) fn entries_mut(&mut self) -> Option<&mut YamlEntries> {
        if let YamlKind::Map(entries) = &mut self.kind { Some(entries) } else { None }
    }

    /// A key that is null counts as not written.
    pub(super) fn entry(&self, key: &str) -> Option<&YamlEntry> {
        let YamlKind::Map(entries) = &self.kind else { return None };
        entries.get(key).filter(|entry| !matches!(entry.value.kind, YamlKind::Null))
    }

    pub(super) fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Whether `span` starts in one of its keys or values.
    pub(super) fn contains_span(&self, span: &Span) -> bool {
        match &self.kind {
            YamlKind::List(items) => items.iter().any(|item| item.contains_span(span)),
            _ if self.is_map() => self
                .entries()
                .any(|(_, it)| it.key_span.contains(span) || it.value.contains_span(span)),
            _ => self.span.contains(span),
        }
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.kind, YamlKind::Map(_))
    }

    /// Whether it is null, false, or an empty text, list or map.
    pub(super) fn is_unset(&self) -> bool {
        match &self.kind {
            YamlKind::Null | YamlKind::Bool(false) => true,
            YamlKind::Bool(true) | YamlKind::Number(_) => false,
            YamlKind::Text(text) | YamlKind::Deferred(text) => text.is_empty(),
            YamlKind::List(items) => items.is_empty(),
            YamlKind::Map(entries) => entries.is_empty(),
        }
    }

    /// A list's items. Any other value stands for a list of one.
    pub(super) fn items(&self) -> &[YamlNode] {
        match &self.kind {
            YamlKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn string(&self) -> Option<String> {
        match &self.kind {
            YamlKind::Text(text) | YamlKind::Deferred(text) => Some(text.clone()),
            YamlKind::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    pub(super) fn text(&self) -> Option<SpannedText> {
        Some(SpannedText { value: self.string()?, span: self.span.clone() })
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.string()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub(super) fn flag(&self) -> Option<bool> {
        if let YamlKind::Bool(flag) = self.kind {
            return Some(flag);
        }
        match self.string()?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    pub(super) fn text_at(&self, key: &str) -> Option<SpannedText> {
        self.get(key)?.text()
    }

    pub(super) fn texts_at(&self, key: &str) -> Vec<SpannedText> {
        self.get(key).map_or(&[][..], YamlNode::items).iter().filter_map(YamlNode::text).collect()
    }

    pub(super) fn string_at(&self, key: &str) -> Option<String> {
        self.get(key)?.string()
    }

    /// One of a fixed set of words, which may be written in any case.
    pub(super) fn lowercase_at(&self, key: &str) -> Option<String> {
        Some(self.string_at(key)?.to_lowercase())
    }

    pub(super) fn number_at(&self, key: &str) -> Option<f64> {
        self.get(key)?.number()
    }

    pub(super) fn seconds_at(&self, key: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(self.number_at(key)?).ok()
    }

    pub(super) fn flag_at(&self, key: &str) -> Option<bool> {
        self.get(key)?.flag()
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.kind {
            YamlKind::Null => Value::Null,
            YamlKind::Bool(flag) => Value::Bool(*flag),
            YamlKind::Number(number) => Value::Number(number.clone()),
            YamlKind::Text(text) | YamlKind::Deferred(text) => Value::String(text.clone()),
            YamlKind::List(items) => items.iter().map(YamlNode::to_json).collect(),
            YamlKind::Map(_) => {
                self.entries().map(|(name, entry)| (name, entry.value.to_json())).collect()
            }
        }
    }

    /// The place of the deepest value that a path of keys and indexes reaches.
    pub(crate) fn locate(&self, path: &[String]) -> &Span {
        let child = path.first().and_then(|step| match &self.kind {
            YamlKind::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.get(step),
        });
        child.map_or(&self.span, |child| child.locate(&path[1..]))
    }

    /// Visits this value and all inside it, each before its parts.
    pub(super) fn walk(&mut self, visit: &mut impl FnMut(&mut YamlNode)) {
        visit(self);
        match &mut self.kind {
            YamlKind::List(items) => items.iter_mut().for_each(|item| item.walk(visit)),
            YamlKind::Map(entries) => {
                entries.values_mut().for_each(|entry| entry.value.walk(visit))
            }
            _ => {}
        }
    }

    pub(super) fn rename_keys(&mut self, rename: impl Fn(&str) -> String) {
        if let Some(entries) = self.entries_mut() {
            *entries = entries.drain(..).map(|(name, entry)| (rename(&name), entry)).collect();
        }
    }
}
