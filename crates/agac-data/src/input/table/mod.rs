//! Tables: delimited text, workbooks and Parquet. See `docs/reference/tables.md`.
//!
//! Delimited text and sheets share most steps. `header_search` finds the header among the first
//! rows, `header` names the columns, and `body` turns the rows below into records, without those
//! that `units` and `totals` recognise.

mod body;
mod cell;
mod delimited;
mod evidence;
mod header;
mod header_search;
mod layout;
mod names;
mod parquet;
mod rows;
mod seed;
#[cfg(test)]
mod tests;
mod totals;
mod units;
mod workbook;

pub(super) use self::delimited::read as read_delimited;
pub use self::header::SHEET_FIELD;
pub(super) use self::parquet::read as read_parquet;
pub use self::seed::SeedTableError;
pub(super) use self::workbook::read as read_workbook;

/// How many rows are looked at to work out a table's layout.
const SAMPLE_ROWS: usize = 50;
