//! A table as seed data. It is read as input is, but whole, and with settings of its own.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::input::{DataSource, InputFile, InputReadError};

/// How large a seed table may be as JSON. A small workbook or Parquet file can hold far more.
const MAX_SEED_BYTES: usize = 100 << 20;
/// How the readers' hints name a setting.
const INPUT_SETTINGS_PREFIX: &str = "defaults.data_source.";

pub struct SeedTable {
    pub rows: Vec<Value>,
    pub warnings: Vec<String>,
}

/// Why a seed table cannot be read whole.
pub struct SeedTableError {
    /// Starts with the file and the line.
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
        let reading = self.read_by_format(file, &mut |row| {
            let row = Value::Object(row);
            bytes += row.to_string().len();
            rows.push(row);
            if bytes > MAX_SEED_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let reading = reading.map_err(|fault| SeedTableError::new(file, fault))?;
        if bytes > MAX_SEED_BYTES {
            let cause = format!("its rows take more than {} MiB as JSON", MAX_SEED_BYTES >> 20);
            let fault = InputReadError::new(None, cause, "split it, or stage bulk data as input");
            return Err(SeedTableError::new(file, fault));
        }
        if let Some(fault) = reading.unread_parts.into_iter().next() {
            return Err(SeedTableError::new(file, fault));
        }
        let for_seed =
            |text: &String| format!("{}: {}", file.name, text.replace(INPUT_SETTINGS_PREFIX, ""));
        Ok(SeedTable { rows, warnings: reading.warnings.iter().map(for_seed).collect() })
    }
}

impl SeedTableError {
    fn new(file: &InputFile, fault: InputReadError) -> Self {
        Self {
            message: fault.message_for_file(&file.name),
            hint: fault.hint.replace(INPUT_SETTINGS_PREFIX, ""),
            needs_setting: fault.hint.contains(INPUT_SETTINGS_PREFIX),
        }
    }
}
