//! Runs a file tool, which is a Python function that is given all the records of an input file at
//! once, and assigns the rows that it returns to the records that they came from.
//!
//! A row names its source records by their positions. A row that names none is an *aggregate*.

use std::collections::HashSet;
use std::iter;

use agac_agent::ErrorMask;
use agac_base::text::truncate_chars;
use agac_store::record::{NO_ROW, Outcome, RecordFailure, TaskOutput};
use agac_workflow::plan::{Action, ToolAction};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::executor::Executor;
use super::flat_item::FlatItemKeys;
use super::outputs::outcome_from_outputs;
use super::record_view::RecordView;
use super::task::{RunStop, TaskExit};
use super::tool::check_tool_row;

/// The most characters of an error's cause or detail that are copied to each record of the file.
const MAX_COPIED_ERROR_CHARS: usize = 1_000;
const SEVERAL_AGGREGATES_WARNING: &str = "the tool returned several rows that name no input, so they \
    keep only the earlier fields that are equal in all records; to keep each record's own, return \
    the items themselves, or a FileUDFResult with `source_index`";

/// One row that a file tool returned, as the Python worker reports it.
#[derive(Deserialize)]
struct FileToolRow {
    /// The positions of the records that the row was made from.
    sources: Vec<usize>,
    /// Whether the tool gave the positions as a list.
    #[serde(default, rename = "group")]
    is_group: bool,
    data: Value,
}

impl FileToolRow {
    fn is_aggregate(&self) -> bool {
        self.sources.is_empty()
    }

    /// The position of the record that this row is assigned to.
    fn owner(&self) -> usize {
        self.sources.first().copied().unwrap_or(0)
    }
}

impl Executor<'_> {
    /// Returns the outcome of each record. A warning about the whole file is returned with the
    /// first record's outcome.
    pub(crate) async fn run_file_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        records: Vec<(Uuid, RecordView)>,
    ) -> Result<Vec<(Outcome, Option<String>)>, RunStop> {
        let guids: Vec<_> = records.iter().map(|(guid, _)| *guid).collect();
        let mut warning = None;
        let outcomes = async {
            let rows = self.call_file_tool(action, tool, records).await?;
            if rows.is_empty() {
                return Err(TaskExit::Outcome(outcome_from_outputs(action, Vec::new())));
            }
            let aggregate_count = rows.iter().filter(|row| row.is_aggregate()).count();
            let outcomes = assign_rows_to_records(tool, rows, &guids, &self.python.mask)?;
            if aggregate_count > 1 {
                warning = Some(SEVERAL_AGGREGATES_WARNING.to_owned());
            }
            Ok(outcomes)
        };
        let outcomes = match outcomes.await {
            Ok(outcomes) => outcomes,
            Err(exit) => repeat_outcome(exit.into_outcome()?, guids.len()),
        };
        Ok(outcomes.into_iter().map(|outcome| (outcome, warning.take())).collect())
    }

    /// Calls the function with one flat item for each record, and returns its rows.
    async fn call_file_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        records: Vec<(Uuid, RecordView)>,
    ) -> Result<Vec<FileToolRow>, TaskExit> {
        let first_guid = records.first().map(|(guid, _)| *guid).unwrap_or_default();
        let mut keys = FlatItemKeys::new(&action.scope);
        let mut items = Vec::with_capacity(records.len());
        for (_, view) in records {
            items.push(keys.flatten(view.context));
        }
        let arguments = (items, keys.aliases());
        let returned = self.call_tool(action, tool, NO_ROW, first_guid, arguments).await?;
        let mut rows: Vec<FileToolRow> = serde_json::from_value(returned).map_err(|error| {
            let name = &tool.function.name;
            RecordFailure::new(format!("`{name}` returned rows that cannot be read"))
                .detail(self.python.mask.apply(&error.to_string()))
        })?;
        for row in &mut rows {
            keys.restore_bare_names(&tool.schema, &mut row.data);
        }
        Ok(rows)
    }
}

/// Gives all `count` records of the file the same outcome. An error may quote every item, so only
/// the first record keeps all of its detail.
fn repeat_outcome(mut outcome: Outcome, count: usize) -> Vec<Outcome> {
    let mut copy = outcome.clone();
    if let Outcome::Failed(first) = &mut outcome
        && let Outcome::Failed(other) = &mut copy
    {
        // The run's summary groups failures by cause, so the cause must be the same in all.
        first.cause = truncate_chars(&first.cause, MAX_COPIED_ERROR_CHARS).into_owned();
        other.cause.clone_from(&first.cause);
        other.detail =
            first.detail.as_ref().map(|text| truncate_chars(text, MAX_COPIED_ERROR_CHARS).into());
    }
    iter::once(outcome).chain(iter::repeat(copy)).take(count).collect()
}

/// Assigns each row to the first of its source records, and an aggregate to the file's first
/// record. Returns an outcome for each of `guids`, or a failure of the whole file.
fn assign_rows_to_records(
    tool: &ToolAction,
    rows: Vec<FileToolRow>,
    guids: &[Uuid],
    mask: &ErrorMask,
) -> Result<Vec<Outcome>, RecordFailure> {
    let has_aggregate = rows.iter().any(FileToolRow::is_aggregate);
    // A record that no row names is assumed to be part of the aggregate, if there is one.
    let outcome_if_unnamed = if has_aggregate { Outcome::Consumed } else { Outcome::Unclaimed };
    let mut outcomes = vec![outcome_if_unnamed; guids.len()];
    let owners_of_shared_rows: HashSet<usize> =
        rows.iter().filter(|row| row.sources.len() != 1).map(FileToolRow::owner).collect();
    for (rank, row) in (0..).zip(rows) {
        let owner = row.owner();
        let FileToolRow { sources, is_group, data } = row;
        if let Some(index) = sources.iter().find(|&&index| index >= guids.len()) {
            let cause = format!("`{}` names an input that it was not given", tool.function.name);
            return Err(RecordFailure::new(cause)
                .detail(format!("`source_index` is {index}, and it had {} items", guids.len()))
                .hint("`source_index` counts the tool's items from 0"));
        }
        if let Err(failure) = check_tool_row(tool, &data, mask) {
            // A bad row made from one record fails only that record, unless that would silently
            // lose a row which is assigned to it but stands for other records too.
            if sources.len() != 1 || owners_of_shared_rows.contains(&owner) {
                return Err(failure);
            }
            outcomes[owner] = Outcome::Failed(failure);
            continue;
        }
        for &index in &sources {
            if matches!(outcomes[index], Outcome::Unclaimed) {
                outcomes[index] = Outcome::Consumed;
            }
        }
        let combined_guids = if sources.len() > 1 {
            sources.iter().map(|&index| guids[index]).collect()
        } else {
            Default::default()
        };
        let output = TaskOutput {
            rank: Some(rank),
            sources: combined_guids,
            is_aggregate: sources.is_empty(),
            is_group,
            ..TaskOutput::from(data)
        };
        match &mut outcomes[owner] {
            Outcome::Done(outputs) => outputs.push(output),
            Outcome::Failed(_) => {}
            other => *other = Outcome::Done(vec![output]),
        }
    }
    Ok(outcomes)
}
