//! Reads tables: delimited text (CSV and TSV), Excel workbooks and Parquet. See
//! `docs/reference/tables.md`.
//!
//! Delimited text and sheets share most steps. `header_search` finds the header among the first
//! rows, `header` names the columns, and `body` turns the rows below into records, without the
//! summary rows that `units` and `totals` recognise.

mod body;
mod cell;
mod data_row;
mod delimited;
mod delimited_layout;
mod delimited_rows;
mod header;
mod header_search;
mod names;
mod notes;
mod parquet;
#[cfg(test)]
mod tests;
mod text_row;
mod total_labels;
mod totals;
mod unit_names;
mod units;
mod workbook;

pub(super) use self::delimited::read as read_delimited;
pub use self::header::SHEET_FIELD;
pub(super) use self::parquet::read as read_parquet;
pub(super) use self::workbook::read as read_workbook;
