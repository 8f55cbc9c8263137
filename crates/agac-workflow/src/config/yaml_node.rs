//! A YAML value that remembers where each of its parts was written, with accessors for reading
//! settings from it. A method named `x_at(key)` reads the value under a key of a map.

use std::time::Duration;

use agac_base::diagnostic::{Span, SpannedText};
use indexmap::IndexMap;
use serde_json::{Number, Value};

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

/// A value in a map, with the place of its key.
#[derive(Clone, Debug)]
pub(super) struct YamlEntry {
    pub(super) key_span: Span,
    pub(super) value: YamlNode,
}

impl YamlNode {
    pub(super) fn empty_map(span: &Span) -> Self {
        Self { kind: YamlKind::Map(YamlEntries::new()), span: span.clone() }
    }

    /// Returns the entries of a map. Any other value has none.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &YamlEntry)> {
        let entries = if let YamlKind::Map(entries) = &self.kind { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(name, entry)| (name.as_str(), entry))
    }

    pub(super) fn non_null_entries(&self) -> impl Iterator<Item = (&str, &YamlEntry)> {
        self.entries().filter(|(_, entry)| !entry.value.is_null())
    }

    pub(super) fn entries_mut(&mut self) -> Option<&mut YamlEntries> {
        if let YamlKind::Map(entries) = &mut self.kind { Some(entries) } else { None }
    }

    /// Returns the entry under `key`. A key whose value is null counts as not written.
    pub(super) fn entry(&self, key: &str) -> Option<&YamlEntry> {
        let YamlKind::Map(entries) = &self.kind else { return None };
        entries.get(key).filter(|entry| !entry.value.is_null())
    }

    pub(super) fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Returns whether `span` starts in one of this node's keys or values.
    pub(super) fn contains_span(&self, span: &Span) -> bool {
        match &self.kind {
            YamlKind::List(items) => items.iter().any(|item| item.contains_span(span)),
            _ if self.is_map() => self
                .entries()
                .any(|(_, entry)| entry.key_span.contains(span) || entry.value.contains_span(span)),
            _ => self.span.contains(span),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.kind, YamlKind::Null)
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.kind, YamlKind::Map(_))
    }

    /// Returns whether the value is null, false, or an empty text, list or map.
    pub(super) fn is_unset(&self) -> bool {
        match &self.kind {
            YamlKind::Null | YamlKind::Bool(false) => true,
            YamlKind::Bool(true) | YamlKind::Number(_) => false,
            YamlKind::Text(text) | YamlKind::Deferred(text) => text.is_empty(),
            YamlKind::List(items) => items.is_empty(),
            YamlKind::Map(entries) => entries.is_empty(),
        }
    }

    /// Returns the items of a list. Any other value stands for a list of one.
    pub(super) fn items(&self) -> &[YamlNode] {
        match &self.kind {
            YamlKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns text or a number as a string.
    pub(super) fn string(&self) -> Option<String> {
        match &self.kind {
            YamlKind::Text(text) | YamlKind::Deferred(text) => Some(text.clone()),
            YamlKind::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// Returns the same as [`Self::string`], with the place where it is written.
    pub(super) fn text(&self) -> Option<SpannedText> {
        Some(SpannedText { value: self.string()?, span: self.span.clone() })
    }

    /// Returns a finite number, which may also be written as text.
    pub(super) fn number(&self) -> Option<f64> {
        self.string()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Returns a boolean, which may also be written as text such as `"yes"`.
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

    pub(super) fn items_at(&self, key: &str) -> &[YamlNode] {
        self.get(key).map_or(&[], YamlNode::items)
    }

    pub(super) fn entries_at(
        &self,
        key: &str,
    ) -> impl Iterator<Item = (&str, &YamlEntry)> + use<'_> {
        self.get(key).into_iter().flat_map(YamlNode::entries)
    }

    pub(super) fn non_null_entries_at(
        &self,
        key: &str,
    ) -> impl Iterator<Item = (&str, &YamlEntry)> + use<'_> {
        self.get(key).into_iter().flat_map(YamlNode::non_null_entries)
    }

    pub(super) fn texts_at(&self, key: &str) -> Vec<SpannedText> {
        self.items_at(key).iter().filter_map(YamlNode::text).collect()
    }

    pub(super) fn strings_at(&self, key: &str) -> Vec<String> {
        self.items_at(key).iter().filter_map(YamlNode::string).collect()
    }

    pub(super) fn count_at(&self, key: &str) -> Option<u64> {
        self.number_at(key).map(|count| count as u64)
    }

    pub(super) fn string_at(&self, key: &str) -> Option<String> {
        self.get(key)?.string()
    }

    /// Returns a string in lower case, for keys that take one of a fixed set of words in any case.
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

    /// Returns the place of the deepest value that a path of keys and indexes reaches.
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
            YamlKind::List(items) => {
                for item in items {
                    item.walk(visit);
                }
            }
            YamlKind::Map(entries) => {
                for entry in entries.values_mut() {
                    entry.value.walk(visit);
                }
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
