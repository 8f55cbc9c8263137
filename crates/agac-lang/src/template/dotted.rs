//! Lets a template read the column `user.name` as `source.user.name`, and the key `"0"` as `.0`, as
//! guards and scopes do.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ValueKind};

/// An object with dots or numbers for some of its keys. It lists and prints its keys as they are.
#[derive(Debug)]
pub(super) struct DottedKeys {
    fields: IndexMap<Arc<str>, Value>,
    /// Its fields with dots in their keys, and those that lie beside it, as `user.name` does beside
    /// the object `user`. Each has its place in the written order.
    dotted_fields: BTreeMap<Arc<str>, (usize, Value)>,
}

impl DottedKeys {
    pub(super) fn is_needed_for(key: &str) -> bool {
        key.contains('.') || key.parse::<usize>().is_ok()
    }

    pub(super) fn wrap<'a>(
        fields: impl IntoIterator<Item = (&'a str, Value)>,
        beside: Vec<(&str, Value)>,
    ) -> Value {
        let fields: IndexMap<Arc<str>, _> =
            fields.into_iter().map(|(key, field)| (key.into(), field)).collect();
        let mut dotted: IndexMap<Arc<str>, _> =
            beside.into_iter().map(|(key, field)| (key.into(), field)).collect();
        let own = fields.iter().filter(|(key, _)| key.contains('.'));
        dotted.extend(own.map(|(key, field)| (key.clone(), field.clone())));
        let numbered = dotted.into_iter().enumerate();
        let dotted = numbered.map(|(place, (key, field))| (key, (place, field))).collect();
        Value::from_object(Self { fields, dotted_fields: dotted })
    }

    /// The dotted fields that start with `key`, by the rest of their keys.
    fn fields_under(&self, key: &str) -> Vec<(&str, Value)> {
        let prefix = format!("{key}.");
        let later =
            self.dotted_fields.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        let mut group: Vec<_> =
            later.map_while(|(key, member)| Some((key.strip_prefix(&prefix)?, member))).collect();
        group.sort_by_key(|(_, (place, _))| *place);
        group.into_iter().map(|(rest, (_, field))| (rest, field.clone())).collect()
    }
}

impl Object for DottedKeys {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = (key.as_str().is_some() || key.is_integer()).then(|| key.to_string())?;
        let beside = || self.dotted_fields.get(&*key).map(|(_, field)| field);
        let Some(field) = self.fields.get(&*key).or_else(beside) else {
            let group = self.fields_under(&key);
            return (!group.is_empty()).then(|| super::to_template_object(group));
        };
        let group =
            if field.kind() == ValueKind::Map { self.fields_under(&key) } else { Vec::new() };
        if group.is_empty() {
            return Some(field.clone());
        }
        let keys: Vec<_> = field.try_iter().ok()?.collect();
        let own = keys.iter().filter_map(|key| Some((key.as_str()?, field.get_item(key).ok()?)));
        Some(Self::wrap(own, group))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.keys().cloned().map(Value::from).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.fields.len())
    }
}
