//! Reads a table as seed data, which is reference data that a workflow's prompts can use. It uses
//! the same readers as input does, but is loaded into memory in full and has its own settings.

use std::ops::ControlFlow;

use serde_json::Value;

use super::{DataSource, InputFile, InputReadError, SettingPrefix};

/// How large a seed table may be as JSON. A small workbook or Parquet file can expand to far more
/// than this.
const MAX_SEED_BYTES: usize = 100 << 20;

pub struct SeedTable {
    pub rows: Vec<Value>,
    pub warnings: Vec<String>,
}

/// Why a seed table cannot be read whole.
pub struct SeedTableError {
    /// The place and the cause, as in `orders.csv:14: a quote is not closed`.
    pub message: String,
    pub hint: String,
    /// Whether the hint names a setting.
    pub needs_setting: bool,
}

impl DataSource {
    /// Reads a table whole. A part that cannot be read is an error.
    pub fn read_seed_table(&self, file: &InputFile) -> Result<SeedTable, SeedTableError> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        let outcome = self.read_by_format(file, SettingPrefix::Seed, &mut |row| {
            let row = Value::Object(row);
            bytes += row.to_string().len();
            rows.push(row);
            if bytes > MAX_SEED_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let outcome = outcome.map_err(|error| SeedTableError::new(file, error))?;
        if bytes > MAX_SEED_BYTES {
            let cause = format!("its rows take more than {} MiB as JSON", MAX_SEED_BYTES >> 20);
            let error = InputReadError::new(None, cause, "split it, or stage bulk data as input");
            return Err(SeedTableError::new(file, error));
        }
        if let Some(error) = outcome.unread_parts.into_iter().next() {
            return Err(SeedTableError::new(file, error));
        }
        let with_file_name = |warning| format!("{}: {warning}", file.name);
        Ok(SeedTable { rows, warnings: outcome.warnings.iter().map(with_file_name).collect() })
    }
}

impl SeedTableError {
    fn new(file: &InputFile, error: InputReadError) -> Self {
        Self {
            message: error.message_for_file(&file.name),
            needs_setting: error.seed_hint.is_some(),
            hint: error.seed_hint.unwrap_or(error.hint),
        }
    }
}
