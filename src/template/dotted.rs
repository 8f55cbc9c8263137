//! Lets a template read the column `user.name` as `source.user.name`, and the key `"0"` as `.0`, as
//! guards and scopes do.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};
use serde_json::Value as Json;

type Map = serde_json::Map<String, Json>;

/// An object with dots or numbers for some of its keys. It lists and prints its keys as they are.
#[derive(Debug)]
pub(super) struct DottedKeys {
    fields: Map,
    /// Its fields with dots in their keys, and those that lie beside it, as `user.name` does beside
    /// the object `user`.
    dotted: Map,
}

impl DottedKeys {
    pub(super) fn is_needed_for(fields: &Map) -> bool {
        fields.keys().any(|key| key.contains('.') || key.parse::<usize>().is_ok())
    }

    pub(super) fn wrap(fields: &Map, beside: Map) -> Value {
        let mut dotted = beside;
        let own = fields.iter().filter(|(key, _)| key.contains('.'));
        dotted.extend(own.map(|(key, field)| (key.clone(), field.clone())));
        Value::from_object(Self { fields: fields.clone(), dotted })
    }
}

impl Object for DottedKeys {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = (key.as_str().is_some() || key.is_integer()).then(|| key.to_string())?;
        let prefix = format!("{key}.");
        let group: Map = (self.dotted.iter())
            .filter_map(|(key, field)| Some((key.strip_prefix(&prefix)?.into(), field.clone())))
            .collect();
        match self.fields.get(&key).or_else(|| self.dotted.get(&key)) {
            Some(Json::Object(fields)) if !group.is_empty() => Some(Self::wrap(fields, group)),
            Some(field) => Some(super::value(field)),
            None => (!group.is_empty()).then(|| super::value(&group.into())),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.keys().map(|key| Value::from(key.as_str())).collect())
    }
}
