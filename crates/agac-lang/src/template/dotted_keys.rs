//! Lets a template read the column `user.name` as `source.user.name`, and the key `"0"` as `.0`, as
//! guard conditions do.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ValueKind};

/// Builds a template object from its fields. Keys that contain dots or are numbers can be read as
/// paths.
pub fn to_template_object(fields: Vec<(&str, Value)>) -> Value {
    if fields.iter().any(|(key, _)| DottedKeys::is_needed_for(key)) {
        return DottedKeys::wrap(fields, Vec::new());
    }
    Value::from_pairs(fields)
}

/// An object with dots or numbers for some of its keys. It lists and prints its keys as they are.
#[derive(Debug)]
struct DottedKeys {
    fields: IndexMap<Arc<str>, Value>,
    /// The object's own fields with dots in their keys, and those that it inherits from its parent:
    /// if the parent has the key `user.name`, the object `user` gets `name`. Each value comes with
    /// its position in the written order.
    dotted_fields: BTreeMap<Arc<str>, (usize, Value)>,
}

impl DottedKeys {
    fn is_needed_for(key: &str) -> bool {
        key.contains('.') || key.parse::<usize>().is_ok()
    }

    /// Builds the object. `from_parent` contains the parent's dotted fields that belong under this
    /// object.
    fn wrap<'a>(
        fields: impl IntoIterator<Item = (&'a str, Value)>,
        from_parent: Vec<(&str, Value)>,
    ) -> Value {
        let fields: IndexMap<Arc<str>, _> =
            fields.into_iter().map(|(key, field)| (key.into(), field)).collect();
        let mut in_order: IndexMap<Arc<str>, _> =
            from_parent.into_iter().map(|(key, field)| (key.into(), field)).collect();
        for (key, field) in &fields {
            if key.contains('.') {
                in_order.insert(key.clone(), field.clone());
            }
        }
        let dotted_fields = in_order
            .into_iter()
            .enumerate()
            .map(|(position, (key, field))| (key, (position, field)))
            .collect();
        Value::from_object(Self { fields, dotted_fields })
    }

    /// Returns the dotted fields whose keys start with `key` and a dot, each with the rest of its
    /// key.
    fn fields_under(&self, key: &str) -> Vec<(&str, Value)> {
        let prefix = format!("{key}.");
        let from_prefix =
            self.dotted_fields.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        let mut group: Vec<_> = from_prefix
            .map_while(|(key, member)| Some((key.strip_prefix(&prefix)?, member)))
            .collect();
        group.sort_by_key(|(_, (position, _))| *position);
        group.into_iter().map(|(rest, (_, field))| (rest, field.clone())).collect()
    }
}

impl Object for DottedKeys {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if key.as_str().is_none() && !key.is_integer() {
            return None;
        }
        let key = key.to_string();
        let from_parent = || self.dotted_fields.get(&*key).map(|(_, field)| field);
        let Some(field) = self.fields.get(&*key).or_else(from_parent) else {
            let group = self.fields_under(&key);
            return (!group.is_empty()).then(|| to_template_object(group));
        };
        let group =
            if field.kind() == ValueKind::Map { self.fields_under(&key) } else { Vec::new() };
        if group.is_empty() {
            return Some(field.clone());
        }
        // Both the object `user` and keys such as `user.name` exist, so they are merged.
        let keys: Vec<_> = field.try_iter().ok()?.collect();
        let own_fields =
            keys.iter().filter_map(|key| Some((key.as_str()?, field.get_item(key).ok()?)));
        Some(Self::wrap(own_fields, group))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.keys().cloned().map(Value::from).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.fields.len())
    }
}
