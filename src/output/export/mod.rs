//! Records as a table, for spreadsheets and data frames. See `docs/exports.md`.
//!
//! The rows are gone through twice, once to find the columns and once to write them, so memory does
//! not grow with their number.

mod columns;
mod csv;
mod kind;
mod parquet;

pub(crate) use self::columns::{ExportColumns, ExportRow};
pub(crate) use self::csv::write as write_csv;
pub(crate) use self::parquet::write as write_parquet;
