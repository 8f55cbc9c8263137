//! The earlier fields of a row that a file tool made from several records.
//!
//! Such a row is stored with its first member, and lists the fields on which the members differ.
//! Its content is that member's without those fields.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ActionInput;

/// Each path is a namespace, followed by the keys inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DifferingFields(Vec<Vec<String>>);

impl DifferingFields {
    pub fn from_inputs(members: &[&ActionInput]) -> Self {
        let mut found = Self::default();
        let Some((first, others)) = members.split_first() else { return found };
        for (name, value) in first.content() {
            let others: Vec<_> = others
                .iter()
                .map(|other| other.content().find(|(own, _)| *own == name).map(|(_, value)| value))
                .collect();
            found.collect_differences(vec![name.to_owned()], value, &others);
        }
        found
    }

    /// Adds the parts of `value` that differ in `others`. Returns whether any part is kept.
    fn collect_differences(
        &mut self,
        path: Vec<String>,
        value: &Value,
        others: &[Option<&Value>],
    ) -> bool {
        if others.iter().all(|other| *other == Some(value)) {
            return true;
        }
        let length_before = self.0.len();
        let objects: Option<Vec<_>> = others.iter().map(|other| (*other)?.as_object()).collect();
        if let Some((fields, objects)) = value.as_object().zip(objects) {
            let below = |key: &String| [&path[..], std::slice::from_ref(key)].concat();
            let mut keeps_some = false;
            for (key, value) in fields {
                let others: Vec<_> = objects.iter().map(|object| object.get(key)).collect();
                keeps_some |= self.collect_differences(below(key), value, &others);
            }
            if keeps_some {
                let other_keys = objects.iter().flat_map(|object| object.keys());
                let lacking: IndexSet<_> =
                    other_keys.filter(|key| !fields.contains_key(*key)).collect();
                self.0.extend(lacking.into_iter().map(below));
                return true;
            }
        }
        self.0.truncate(length_before);
        self.0.push(path);
        false
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `field`, a dotted path that starts with a namespace, is one of these or inside one.
    pub(super) fn covers(&self, field: &str) -> bool {
        self.0.iter().any(|path| {
            let rest = field.strip_prefix(&path.join("."));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        })
    }

    /// Removes these fields from `content`. A namespace with no field left becomes empty, since
    /// null would say that its action skipped the record.
    pub(super) fn remove_from(&self, content: &mut Map<String, Value>) {
        for path in &self.0 {
            let Some((last, above)) = path.split_last() else { continue };
            let parent =
                above.iter().try_fold(&mut *content, |map, key| map.get_mut(key)?.as_object_mut());
            let Some(parent) = parent else { continue };
            if !above.is_empty() {
                parent.shift_remove(last);
            } else if let Some(namespace) = parent.get_mut(last) {
                *namespace = Value::Object(Map::new());
            }
        }
    }
}
