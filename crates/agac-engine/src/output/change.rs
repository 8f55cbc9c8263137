//! Compares each record's output with the one that the latest run replaced, field by field, for
//! `agac diff`.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use agac_base::text::escape_controls;
use agac_store::record::{
    ActionInput, ActionNode, Disposition, JoinResult, Outcome, RecordStep, RowTree,
};
use agac_store::sqlite::{InputRowChange, PreviousOutcome, Store, TaskKey};
use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};
use uuid::Uuid;

/// The fields in which one record's output differs from its earlier output.
#[derive(Serialize)]
pub struct RecordChange {
    action: String,
    source_guid: Uuid,
    file: String,
    /// The record's path below its input row. It is `None` if the record is gone.
    #[serde(skip)]
    pub(crate) path: Option<String>,
    fields: Vec<FieldChange>,
}

/// A field's value before and after. A side is left out where the field did not exist.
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
    /// The outputs whose record no longer reaches the action.
    pub removed: u64,
    /// The records that the run has yet to do or redo, or that wait for a batch or a review.
    pub waiting: u64,
    /// The number of records in which each field changed.
    pub fields: IndexMap<String, u64>,
}

impl ActionChanges {
    /// Counts the records at `node` that come from one input row, and adds those that changed to
    /// `changes`. `previous` is the row's tree before the latest run.
    pub fn add_present(
        &mut self,
        store: &Store,
        previous: &RowTree,
        row_tree: &RowTree,
        node: &Arc<ActionNode>,
        changes: &mut Vec<RecordChange>,
    ) -> Result<()> {
        let previous_steps = previous.steps(node).iter();
        let previous_tasks: HashMap<_, _> = previous_steps
            .clone()
            .filter_map(|step| Some((step.join_result.path(), step.task.as_ref()?)))
            .collect();
        // An action that was added above leaves it open which records came here before.
        let is_previous_known =
            !previous_steps.clone().any(|step| matches!(step.join_result, JoinResult::Waiting(_)));
        for step in row_tree.steps(node) {
            if is_waiting(step) {
                self.waiting += 1;
                continue;
            }
            let Some(input) = step.join_result.ready_input() else { continue };
            let Some(task) = &step.task else { continue };
            let previous_outcome = match previous_tasks.get(&input.identity.path) {
                Some(before) if Arc::ptr_eq(before, task) => PreviousOutcome::Unchanged,
                Some(before) => PreviousOutcome::Replaced(before.outcome.clone()),
                None if is_previous_known => PreviousOutcome::Absent,
                None => store.previous_outcome(&TaskKey::new(node, input))?,
            };
            let change = match previous_outcome {
                PreviousOutcome::Absent => {
                    self.new += u64::from(step.disposition().is_some());
                    continue;
                }
                PreviousOutcome::Unchanged => None,
                PreviousOutcome::Replaced(before) => {
                    RecordChange::from_outcomes(node, input, &before, Some(&task.outcome))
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

    /// Counts the outputs that `node` had in `previous`, the row's tree before the latest run, and
    /// has no longer. It adds them to `changes`.
    pub fn add_removed(
        &mut self,
        previous: &RowTree,
        row_tree: &RowTree,
        node: &Arc<ActionNode>,
        changes: &mut Vec<RecordChange>,
    ) {
        let steps = row_tree.steps(node);
        // While a record is on its way here, it may yet get its output back.
        if steps.iter().any(is_waiting) {
            return;
        }
        let done_steps = steps.iter().filter(|step| step.task.is_some());
        let kept_paths: HashSet<_> = done_steps.map(|step| step.join_result.path()).collect();
        for RecordStep { join_result, task } in previous.steps(node) {
            if let Some(input) = join_result.ready_input()
                && let Some(task) = task
                && matches!(task.outcome, Outcome::Done(_))
                && !kept_paths.contains(&input.identity.path)
            {
                self.removed += 1;
                changes.extend(RecordChange::from_outcomes(node, input, &task.outcome, None));
            }
        }
    }
}

impl RecordChange {
    /// Describes a keyed input row that is changed, new or removed, as a change of `source`.
    pub(crate) fn from_input_row(change: InputRowChange) -> Self {
        let InputRowChange { guid, before, after } = change;
        let (file, after) = after.unzip();
        let state =
            |row: &Option<Value>| Value::from(if row.is_some() { "present" } else { "absent" });
        let mut fields = Vec::new();
        collect_field_changes("_state", Some(&state(&before)), Some(&state(&after)), &mut fields);
        let [before, after] = [before, after].map(|row| row.unwrap_or(Map::new().into()));
        collect_field_changes("", Some(&before), Some(&after), &mut fields);
        Self {
            action: "source".into(),
            source_guid: guid,
            file: file.unwrap_or_default(),
            path: None,
            fields,
        }
    }

    /// Compares two outcomes of a task, of which the second is `None` if the record is gone.
    /// Returns `None` if their states and outputs are equal.
    fn from_outcomes(
        node: &ActionNode,
        input: &ActionInput,
        before: &Outcome,
        after: Option<&Outcome>,
    ) -> Option<Self> {
        let fields = outcome_changes(before, after);
        if fields.is_empty() {
            return None;
        }
        Some(Self {
            action: node.name.clone(),
            source_guid: input.identity.guid,
            file: input.row.file.to_string(),
            path: after.map(|_| input.identity.path.as_str().to_owned()),
            fields,
        })
    }
}

fn is_waiting(step: &RecordStep) -> bool {
    step.disposition().is_some_and(Disposition::is_waiting)
}

fn outcome_changes(before: &Outcome, after: Option<&Outcome>) -> Vec<FieldChange> {
    let mut fields = Vec::new();
    let state_before = Value::from(state_name(before));
    let state_after = Value::from(after.map_or("absent", state_name));
    collect_field_changes("_state", Some(&state_before), Some(&state_after), &mut fields);

    // A task that splits its record has several outputs, which are compared by position.
    let values_before = output_values(before);
    let values_after = after.map(output_values).unwrap_or_default();
    let count = values_before.len().max(values_after.len());
    let empty = Value::Object(Map::new());
    for index in 0..count {
        let before = values_before.get(index).copied().unwrap_or(&empty);
        let after = values_after.get(index).copied().unwrap_or(&empty);
        let path = if count > 1 { format!("[{index}]") } else { String::new() };
        collect_field_changes(&path, Some(before), Some(after), &mut fields);
    }
    fields
}

fn output_values(outcome: &Outcome) -> Vec<&Value> {
    match outcome {
        Outcome::Done(outputs) => outputs.iter().map(|output| output.data.value()).collect(),
        _ => Vec::new(),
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
        Outcome::HeldBack { .. } => "held_back",
        Outcome::OverLimit => "over_limit",
        Outcome::Failed(_) => "failed",
        Outcome::Parked { .. } => "waiting",
    }
}

/// Adds the differences below `path` to `changes`. Objects are compared key by key, and a list
/// counts as one value.
fn collect_field_changes(
    path: &str,
    before: Option<&Value>,
    after: Option<&Value>,
    changes: &mut Vec<FieldChange>,
) {
    if let (Some(Value::Object(before)), Some(Value::Object(after))) = (before, after) {
        for key in after.keys().chain(before.keys().filter(|key| !after.contains_key(*key))) {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            collect_field_changes(&path, before.get(key), after.get(key), changes);
        }
    } else if before != after {
        changes.push(FieldChange {
            field: path.into(),
            before: before.cloned(),
            after: after.cloned(),
        });
    }
}

impl Display for RecordChange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let heading = format!("{}  {}  {}", self.action, self.source_guid, self.file);
        let heading = heading.trim_end();
        writeln!(f, "{}", console::style(escape_controls(heading)).bold())?;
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
