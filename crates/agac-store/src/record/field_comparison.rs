//! Compares the records that a file tool (an action that is given a whole file's records) combined
//! into one row, and finds the fields on which they differ. The combined row passes on only the
//! fields that they share.

use indexmap::IndexSet;
use serde_json::Value;

use super::{ActionInput, DifferingFields};

impl DifferingFields {
    /// Finds the fields of the first of `members` that the others do not all share.
    pub fn from_inputs(members: &[&ActionInput]) -> Self {
        let mut differing = Self::default();
        let Some((first, others)) = members.split_first() else { return differing };
        for (name, value) in first.content() {
            let others: Vec<_> = others
                .iter()
                .map(|other| other.content().find(|(own, _)| *own == name).map(|(_, value)| value))
                .collect();
            differing.collect_differences(vec![name.to_owned()], value, &others);
        }
        differing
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
        if let Some(fields) = value.as_object()
            && let Some(objects) = objects
        {
            let child_path = |key: &String| [&path[..], std::slice::from_ref(key)].concat();
            let mut keeps_some = false;
            for (key, value) in fields {
                let others: Vec<_> = objects.iter().map(|object| object.get(key)).collect();
                keeps_some |= self.collect_differences(child_path(key), value, &others);
            }
            if keeps_some {
                let other_keys = objects.iter().flat_map(|object| object.keys());
                let missing_keys: IndexSet<_> =
                    other_keys.filter(|key| !fields.contains_key(*key)).collect();
                self.0.extend(missing_keys.into_iter().map(child_path));
                return true;
            }
        }
        self.0.truncate(length_before);
        self.0.push(path);
        false
    }
}
