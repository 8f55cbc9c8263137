//! A table's row before it is turned into a record, and spreadsheet cell names such as `B7`.

use std::ops::RangeInclusive;
use std::rc::Rc;

use serde_json::Value;

use super::cell::{UNCALCULATED_MARKER, cell_text};
use super::text_row::TextRow;

/// A row that is not empty, with its values as a record would have them.
#[derive(Default)]
pub(super) struct DataRow {
    /// The row's line in its file or sheet, counted from 1.
    pub(super) line: u64,
    /// The row's own values. A merged cell's value is only in the cell at its top left.
    pub(super) cells: Vec<Value>,
    /// Whether an empty row lies just above this one.
    pub(super) follows_empty_row: bool,
    /// The merged cells that reach into this row, from left to right.
    pub(super) merged_cells: Vec<MergedCell>,
    /// The columns in which the row has a formula with no saved result.
    pub(super) uncalculated_columns: Vec<usize>,
    /// Whether one of the row's cells is a formula that adds up the cells above it.
    pub(super) has_sum_formula: bool,
}

/// A range of a sheet's cells that shows one value.
#[derive(Clone)]
pub(super) struct MergedCell {
    pub(super) lines: RangeInclusive<u64>,
    pub(super) columns: RangeInclusive<usize>,
    pub(super) value: Rc<Value>,
}

impl DataRow {
    /// Returns the row as delimited text would have it, with `width` cells.
    pub(super) fn to_text_row(&self, width: usize) -> TextRow {
        let mut cells: Vec<String> = self.cells.iter().map(cell_text).collect();
        cells.resize(width, String::new());
        for &column in &self.uncalculated_columns {
            cells[column] = UNCALCULATED_MARKER.to_owned();
        }
        TextRow { line: self.line, cells, follows_empty_row: self.follows_empty_row }
    }

    /// Returns each of the first `width` columns that a merged cell covers, once, with that cell.
    pub(super) fn merged_columns(
        &self,
        width: usize,
    ) -> impl Iterator<Item = (usize, &MergedCell)> {
        let mut covered_until = 0;
        self.merged_cells.iter().flat_map(move |merged| {
            let start = covered_until.max(*merged.columns.start());
            covered_until = covered_until.max(merged.columns.end() + 1);
            (start..covered_until.min(width)).map(move |column| (column, merged))
        })
    }
}

/// Returns a cell's name in a spreadsheet, such as `B7`. Columns count from 0.
pub(super) fn cell_name(line: u64, column: usize) -> String {
    format!("{}{line}", column_letters(column))
}

pub(super) fn column_letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    match column / 26 {
        0 => last.to_string(),
        higher => format!("{}{last}", column_letters(higher - 1)),
    }
}
