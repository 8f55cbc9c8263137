//! Records as a table, for spreadsheets and data frames. See `docs/reference/exports.md`.
//!
//! The rows are gone through twice, once to find the columns and once to write them, so memory does
//! not grow with their number.

mod columns;
mod csv;
mod kind;
mod parquet;

pub use self::columns::{ExportColumns, ExportRow};
pub use self::csv::write as write_csv;
pub use self::parquet::write as write_parquet;
