//! The earlier fields that a row loses when a file tool makes it from several records.
//!
//! A file tool is given all the records of a file at once. A row that it makes from several is
//! stored with the first of them, and lists the fields on which they differ. The row's content is
//! that first record's without those fields.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A list of field paths. Each path is a namespace, followed by the keys inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DifferingFields(pub(super) Vec<Vec<String>>);

impl DifferingFields {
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
    /// null would mean that its action skipped the record.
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
