//! How one record's output differs from what it was, field by field.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use agac_base::text::escape_controls;
use agac_store::record::{ActionInput, ActionNode, Outcome, RowTree};
use agac_store::sqlite::{PreviousOutcome, Store, TaskKey};

#[derive(Serialize)]
pub struct RecordChange {
    action: String,
    source_guid: Uuid,
    file: String,
    fields: Vec<FieldChange>,
}

/// A side is left out where the field did not exist.
#[derive(Serialize)]
struct FieldChange {
    field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Value>,
}

/// What the latest run did to one action's records.
#[derive(Default, Serialize)]
pub struct ActionChanges {
    pub changed: u64,
    pub same: u64,
    pub new: u64,
    /// How often each field changed.
    pub fields: IndexMap<String, u64>,
}

impl ActionChanges {
    /// Counts a family's records at `node`, and adds those that changed to `changes`.
    pub fn add_row_tree(
        &mut self,
        store: &Store,
        family: &RowTree,
        node: &Arc<ActionNode>,
        changes: &mut Vec<RecordChange>,
    ) -> Result<()> {
        for step in family.steps(node) {
            let Some((input, task)) = step.join_result.ready_input().zip(step.task.as_ref()) else {
                continue;
            };
            let change = match store.previous_outcome(&TaskKey::new(node, input))? {
                PreviousOutcome::Absent => {
                    self.new += u64::from(step.disposition().is_some());
                    continue;
                }
                PreviousOutcome::Unchanged => None,
                PreviousOutcome::Replaced(before) => {
                    RecordChange::from_outcomes(node, input, &before, &task.outcome)
                }
            };
            match change {
                Some(change) => {
                    self.changed += 1;
                    for FieldChange { field, .. } in &change.fields {
                        *self.fields.entry(field.clone()).or_default() += 1;
                    }
                    changes.push(change);
                }
                None => self.same += u64::from(step.disposition().is_some()),
            }
        }
        Ok(())
    }
}

impl RecordChange {
    /// `None` if the two outcomes come to the same.
    fn from_outcomes(
        node: &ActionNode,
        input: &ActionInput,
        before: &Outcome,
        after: &Outcome,
    ) -> Option<Self> {
        let mut fields = Vec::new();
        let states = [before, after].map(|outcome| Value::from(state_name(outcome)));
        collect_field_changes("_state", Some(&states[0]), Some(&states[1]), &mut fields);
        let outputs = [before, after].map(|outcome| match outcome {
            Outcome::Done(outputs) => &outputs[..],
            _ => &[],
        });
        let (count, nothing) = (outputs[0].len().max(outputs[1].len()), Map::new().into());
        for index in 0..count {
            let [before, after] =
                outputs.map(|all| all.get(index).map_or(&nothing, |output| output.data.value()));
            let path = if count > 1 { format!("[{index}]") } else { String::new() };
            collect_field_changes(&path, Some(before), Some(after), &mut fields);
        }
        (!fields.is_empty()).then(|| Self {
            action: node.name.clone(),
            source_guid: input.identity.guid,
            file: input.row.file.to_string(),
            fields,
        })
    }
}

fn state_name(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Done(_) => "processed",
        Outcome::Skipped { .. } => "skipped",
        Outcome::Filtered { .. } | Outcome::Dismissed { .. } => "filtered",
        Outcome::Elsewhere => "sent_elsewhere",
        Outcome::Consumed => "folded",
        Outcome::Unclaimed => "left_out",
        Outcome::OverLimit => "over_limit",
        Outcome::Failed(_) => "failed",
        Outcome::Parked { .. } => "waiting",
    }
}

/// Objects are compared key by key. A list is one value.
fn collect_field_changes(
    path: &str,
    before: Option<&Value>,
    after: Option<&Value>,
    into: &mut Vec<FieldChange>,
) {
    if let (Some(Value::Object(before)), Some(Value::Object(after))) = (before, after) {
        for key in after.keys().chain(before.keys().filter(|key| !after.contains_key(*key))) {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            collect_field_changes(&path, before.get(key), after.get(key), into);
        }
    } else if before != after {
        into.push(FieldChange {
            field: path.into(),
            before: before.cloned(),
            after: after.cloned(),
        });
    }
}

impl Display for RecordChange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let heading = format!("{}  {}  {}", self.action, self.source_guid, self.file);
        writeln!(f, "{}", console::style(escape_controls(&heading)).bold())?;
        for FieldChange { field, before, after } in &self.fields {
            let line = |sign, value: &Value| {
                escape_controls(&format!("  {sign} {field}: {value}")).into_owned()
            };
            if let Some(before) = before {
                writeln!(f, "{}", console::style(line('-', before)).red())?;
            }
            if let Some(after) = after {
                writeln!(f, "{}", console::style(line('+', after)).green())?;
            }
        }
        Ok(())
    }
}
