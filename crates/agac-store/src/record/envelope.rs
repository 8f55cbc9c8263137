//! Writes a record as the JSON object, or envelope, that `target/` and `agac records` show: its
//! content together with its ids, state and lineage.

use std::sync::Arc;

use agac_base::field_path::{is_within, value_at};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Record;

/// A record as readers are shown it. It holds no time and no random id, so equal work gives equal
/// bytes.
pub struct RecordEnvelope(pub Arc<Record>);

/// A record as `target/` holds it. It is never shown as outdated, because those files stay as they
/// are until a run replaces their records.
pub struct TargetEnvelope(pub Arc<Record>);

impl Serialize for RecordEnvelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (state, reason) = self.0.display_state();
        EnvelopeFields { record: &self.0, state, reason, includes_ancestors: true }
            .serialize(serializer)
    }
}

impl RecordEnvelope {
    /// Returns the value at a dotted path. It reads the record's ancestors only if the path needs
    /// them.
    pub fn field(&self, path: &str) -> serde_json::Result<Option<Value>> {
        let record = &self.0;
        let steps: Vec<_> = path.split('.').collect();
        let includes_ancestors = match steps[..] {
            ["content", name, ref inner @ ..] if let Some(fields) = record.namespace(name) => {
                return Ok(value_at(fields, inner).cloned());
            }
            ["content", name, ..] => record.content().any(|(own, _)| is_within(own, name)),
            ["content" | "lineage" | "root_target_id", ..] => true,
            _ => false,
        };
        let (state, reason) = record.display_state();
        let envelope =
            serde_json::to_value(EnvelopeFields { record, state, reason, includes_ancestors })?;
        Ok(value_at(&envelope, &steps).cloned())
    }
}

impl Serialize for TargetEnvelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let state = &self.0.state;
        EnvelopeFields {
            record: &self.0,
            state: state.name(),
            reason: state.reason(),
            includes_ancestors: true,
        }
        .serialize(serializer)
    }
}

struct EnvelopeFields<'a> {
    record: &'a Record,
    state: &'static str,
    reason: Option<String>,
    /// Whether the record's ancestors are read. If not, `content` is missing, and `lineage` and
    /// `root_target_id` are wrong.
    includes_ancestors: bool,
}

impl Serialize for EnvelopeFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = self.record;
        let input = &record.input;
        let notes = record.task.as_deref().map(|task| &task.notes);
        let ancestors = if self.includes_ancestors { input.ancestors() } else { Vec::new() };
        let chain = || ancestors.iter().map(|above| &***above).chain([record]);
        let root = chain().next().unwrap_or(record);

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("_action", &record.node.name)?;
        map.serialize_entry("_file", &input.row.file)?;
        map.serialize_entry("_state", self.state)?;
        map.serialize_entry("source_guid", &record.identity.guid)?;
        if let Some(parent) = &record.identity.parent {
            map.serialize_entry("parent_source_guid", parent)?;
        } else if let Some(first) = &input.row.repeat_of {
            map.serialize_entry("repeat_of_source_guid", first)?;
        }
        if let Some(output) = record.output() {
            if !output.sources.is_empty() {
                map.serialize_entry("producer_source_guids", &output.sources)?;
            }
            if output.is_aggregate {
                map.serialize_entry("aggregated_by", &record.node.name)?;
            }
        }
        map.serialize_entry("target_id", &record.target_id())?;
        map.serialize_entry(
            "parent_target_id",
            &input.parents.first().map(|parent| parent.target_id()),
        )?;
        map.serialize_entry("root_target_id", &root.target_id())?;
        map.serialize_entry("node_id", &node_id(record))?;
        map.serialize_entry("lineage", &chain().map(node_id).collect::<Vec<_>>())?;
        if input.parents.len() > 1 {
            let sources: Vec<_> = input.parents.iter().map(|parent| node_id(parent)).collect();
            map.serialize_entry("lineage_sources", &sources)?;
        }
        if record.node.is_versioned {
            let id = Uuid::new_v5(&input.identity.guid, b"/versions");
            map.serialize_entry("version_correlation_id", &id)?;
        }
        match notes.and_then(|notes| notes.origin.as_ref()) {
            Some(origin) => map.serialize_entry("metadata", origin)?,
            None => map.serialize_entry("metadata", &json!({}))?,
        }
        if self.includes_ancestors {
            map.serialize_entry("content", &EnvelopeContent(record))?;
        }
        if let Some(reprompt) = notes.and_then(|notes| notes.reprompt.as_ref()) {
            map.serialize_entry("_recovery", &json!({ "reprompt": reprompt }))?;
        }
        let history = self.reason.as_ref().map(|reason| {
            let action = &record.node.name;
            json!({"action": action, "from": "active", "to": self.state, "reason": reason})
        });
        map.serialize_entry("_state_schema_version", &1)?;
        map.serialize_entry("_state_history", history.as_slice())?;
        map.end()
    }
}

struct EnvelopeContent<'a>(&'a Record);

impl Serialize for EnvelopeContent<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.content())
    }
}

fn node_id(record: &Record) -> String {
    format!("{}_{}", record.node.name, record.target_id())
}
