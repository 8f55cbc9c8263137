//! Lets a template read the column `user.name` as `source.user.name`, as guards and scopes do.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use crate::field_path::dotted_group;

/// An object with dots in some of its keys. It lists and prints its keys as they are.
#[derive(Debug)]
pub(super) struct DottedKeys(pub(super) serde_json::Value);

impl Object for DottedKeys {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        match self.0.get(key) {
            Some(field) => Some(super::value(field)),
            None => dotted_group(&self.0, &[key.to_owned()]).as_ref().map(super::value),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let fields = self.0.as_object().into_iter().flatten();
        Enumerator::Values(fields.map(|(key, _)| Value::from(key.as_str())).collect())
    }
}
