//! Shortens a record's fields for a row of a table. The record's own view shows them whole.

use agac_base::text::truncate_chars;
use agac_lang::checks::VERDICT_KEY;
use serde::Serialize;
use serde_json::Value;

const MAX_CELL_CHARS: usize = 240;
const MAX_CELLS: usize = 12;

#[derive(Default, Serialize)]
pub(super) struct RecordCells<'a> {
    /// The name and the text of the first fields.
    cells: Vec<(&'a str, String)>,
    /// How many further fields the record has.
    more: usize,
}

impl<'a> RecordCells<'a> {
    pub(super) fn new(record: &'a Value) -> Self {
        let Some(fields) = record.as_object() else { return Self::default() };
        let first = fields.iter().take(MAX_CELLS);
        Self {
            cells: first.map(|(name, value)| (name.as_str(), cell_text(name, value))).collect(),
            more: fields.len().saturating_sub(MAX_CELLS),
        }
    }
}

fn cell_text(name: &str, value: &Value) -> String {
    if name == VERDICT_KEY {
        match value["overall_pass"].as_bool() {
            Some(true) => return "passed".into(),
            Some(false) => return "failed".into(),
            None => {}
        }
    }
    match value {
        Value::String(text) => truncate_cell(text),
        _ => truncate_cell(&value.to_string()),
    }
}

pub(super) fn truncate_cell(text: &str) -> String {
    truncate_chars(text, MAX_CELL_CHARS).into_owned()
}
