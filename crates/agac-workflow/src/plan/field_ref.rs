//! A resolved reference to a field. A record holds its input row and the output of each earlier
//! action, each under a name of its own, which is called a namespace.

use serde_json::Value;

/// A reference to `namespace.*`, `namespace.field` or a deeper path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRef {
    /// One of `source`, `seed`, `version`, `workflow` and `state`, or the name of an earlier
    /// action.
    pub namespace: String,
    /// The keys inside the namespace. The wildcard has none.
    pub path: Vec<String>,
    /// The value that stands in for a missing field. With `None`, a missing field fails the record.
    pub default: Option<Value>,
}

impl FieldRef {
    /// Whether all that `other` names is part of what this one names.
    pub fn covers(&self, other: &Self) -> bool {
        self.namespace == other.namespace && other.path.starts_with(&self.path)
    }
}
