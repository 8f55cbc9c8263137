//! Stages the rows of an input that has a `data_source.key`, and collects the rows whose key is
//! missing or repeated, so that one refusal can name them all.

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::field_path::value_at_dotted;
use agac_base::text::{escape_controls, truncate_chars};
use agac_store::record::{RowKeyError, keyed_row_guid};
use agac_store::sqlite::{RowPlace, StagingTransaction};
use anyhow::Result;
use serde_json::Value;

use crate::output::format::pluralize;

/// The most rows that a refusal names. The rest are counted.
const MAX_LISTED_ROWS: usize = 10;
const MAX_SHOWN_KEY_CHARS: usize = 100;

/// Adds rows to the input, under their key if they have one.
pub(super) struct RowStager<'a> {
    columns: &'a [String],
    problems: Vec<String>,
    problem_count: u64,
    /// The hint for the first row that lacks a key's column altogether.
    column_hint: Option<String>,
}

impl<'a> RowStager<'a> {
    pub(super) fn new(columns: &'a [String]) -> Self {
        Self { columns, problems: Vec::new(), problem_count: 0, column_hint: None }
    }

    pub(super) fn add_row(
        &mut self,
        staging: &mut StagingTransaction,
        file: &str,
        row: &Value,
        source_mask: u64,
        place: RowPlace,
    ) -> Result<()> {
        if self.columns.is_empty() {
            return staging.add_row(row, source_mask, place);
        }
        let problem = match keyed_row_guid(row, self.columns) {
            Err(RowKeyError::Missing(column)) => {
                if self.column_hint.is_none() && value_at_dotted(row, column).is_none() {
                    self.column_hint = Some(unknown_column_hint(row, column));
                }
                format!("has no `{column}`")
            }
            Err(RowKeyError::NotPlain(column)) => format!("has a list or an object in `{column}`"),
            Ok(guid) => match staging.add_keyed_row(guid, row, source_mask, place)? {
                None => return Ok(()),
                Some((other_file, number)) => {
                    format!(
                        "repeats the key of {other_file}, row {number}: {}",
                        self.describe_key(row)
                    )
                }
            },
        };
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED_ROWS {
            let place = match (place.row, place.chunk) {
                (Some(number), _) => format!("row {number}"),
                (None, number) => format!("chunk {}", number.unwrap_or_default()),
            };
            self.problems.push(escape_controls(&format!("{file}, {place} {problem}")).into_owned());
        }
        Ok(())
    }

    fn describe_key(&self, row: &Value) -> String {
        let describe = |column: &String| {
            format!("{column} = {}", value_at_dotted(row, column).unwrap_or(&Value::Null))
        };
        let text = self.columns.iter().map(describe).collect::<Vec<_>>().join(", ");
        truncate_chars(&text, MAX_SHOWN_KEY_CHARS).into_owned()
    }

    /// Returns the error that refuses the input, if some row has no key of its own.
    pub(super) fn into_error(mut self) -> Option<UserError> {
        let unlisted = self.problem_count - self.problems.len() as u64;
        if unlisted > 0 {
            self.problems.push(format!("and {}", pluralize(unlisted, "more row")));
        }
        let message = format!("each row needs a key of its own\n  {}", self.problems.join("\n  "));
        let general_hint = "correct these rows, or name other columns in `data_source.key`";
        let hint = self.column_hint.unwrap_or_else(|| general_hint.to_owned());
        (self.problem_count > 0).then(|| UserError::invalid(message).with_hint(hint))
    }
}

fn unknown_column_hint(row: &Value, column: &str) -> String {
    let columns = row.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let column = column.strip_prefix("source.").unwrap_or(column);
    let hint = unknown_name_hint(column, columns, "give these rows that column");
    escape_controls(&format!("in `data_source.key`, {hint}")).into_owned()
}
