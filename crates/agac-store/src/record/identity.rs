//! The paths that place a record among the descendants of its input row, and the ids derived from
//! them. No id is random, so every run gives a record the same id.

use std::fmt::Display;
use std::sync::Arc;

use agac_base::pyjson;
use serde_json::Value;
use uuid::Uuid;

use super::InputRow;

/// Returns the `source_guid` of an input row, as Agent Actions (agac's predecessor) computes it.
pub(crate) fn row_guid(row: &Value) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, pyjson::to_canonical_json(row).as_bytes())
}

/// Returns the `source_guid` of the `n`th repeat of a row, counting from 1.
pub(crate) fn repeat_guid(first: Uuid, n: u64) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("agac:repeat:{first}:{n}").as_bytes())
}

fn aggregate_guid(file: &str, path: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("agac:{file}{path}").as_bytes())
}

/// A record's position among the descendants of its input row: `row`, then `/<action>:<index>` for
/// each split. An `unnest` puts a digest of the item in place of the index. A row that a file tool
/// made from no record in particular (an aggregate) starts a new path, `@<action>:<index>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordPath(Arc<str>);

impl RecordPath {
    pub(super) fn root() -> Self {
        Self("row".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn is_aggregate(&self) -> bool {
        self.0.starts_with('@')
    }

    /// Returns the ids of the records that this one was split from, and then its own.
    pub fn guids(&self, row: &InputRow) -> Vec<Uuid> {
        self.guids_from(row.guid, &row.file)
    }

    pub(super) fn guids_from(&self, row_guid: Uuid, file: &str) -> Vec<Uuid> {
        let mut steps = self.0.split('/');
        let mut guid = match steps.next() {
            Some(start) if self.is_aggregate() => aggregate_guid(file, start),
            _ => row_guid,
        };
        let mut guids = vec![guid];
        for step in steps {
            guid = Uuid::new_v5(&guid, format!("/{step}").as_bytes());
            guids.push(guid);
        }
        guids
    }

    /// Returns the paths of the records that this one was split from.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }
}

impl From<&str> for RecordPath {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl std::borrow::Borrow<str> for RecordPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug)]
pub struct RecordIdentity {
    pub path: RecordPath,
    pub guid: Uuid,
    /// The id of the record that this one was split from.
    pub parent: Option<Uuid>,
}

impl RecordIdentity {
    pub(super) fn for_aggregate(file: &str, action: &str, index: usize) -> Self {
        let path = format!("@{action}:{index}");
        let guid = aggregate_guid(file, &path);
        Self { path: path.as_str().into(), guid, parent: None }
    }

    pub(super) fn split_child(&self, action: &str, label: impl Display) -> Self {
        let step = format!("/{action}:{label}");
        Self {
            path: format!("{}{step}", self.path.as_str()).as_str().into(),
            guid: Uuid::new_v5(&self.guid, step.as_bytes()),
            parent: Some(self.guid),
        }
    }

    /// Returns the id of this record at one action.
    pub fn target_id(&self, action: &str) -> Uuid {
        Uuid::new_v5(&self.guid, action.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn row_ids_match_those_of_agent_actions() {
        let first = row_guid(&json!({"text": "rye loaf"}));
        assert_eq!(first.to_string(), "a0e68ee8-2d0a-5619-92e2-e5f4ce6835ee");
        assert_eq!(repeat_guid(first, 1).to_string(), "343929fd-35a5-559c-983f-492f1f5715b8");
    }
}
