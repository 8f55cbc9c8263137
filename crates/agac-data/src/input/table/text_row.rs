//! A table's row as text, and the questions about its shape that help to find the header.
//!
//! A cell is filled if it holds more than white space.

use std::collections::HashSet;

/// How many rows are looked at to work out a table's layout.
pub(super) const SAMPLE_ROWS: usize = 50;
/// Longer text is not treated as the name of a column.
const MAX_NAME_BYTES: usize = 80;

pub(super) struct TextRow {
    /// The line of its file or sheet on which the row starts, counted from 1.
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
    /// Whether an empty row lies just above this one.
    pub(super) follows_empty_row: bool,
}

impl TextRow {
    /// Returns the number of cells up to the last that is filled.
    pub(super) fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }

    /// Returns the filled cells, without the spaces around them.
    pub(super) fn filled_cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    pub(super) fn filled_count(&self) -> usize {
        self.filled_cells().count()
    }

    pub(super) fn is_filled(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| !is_blank(cell))
    }

    pub(super) fn filled_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| self.is_filled(column))
    }

    pub(super) fn has_single_value(&self) -> bool {
        self.filled_count() == 1
    }

    /// Whether a cell holds several words.
    pub(super) fn has_phrase(&self) -> bool {
        self.filled_cells().any(|cell| cell.contains(' '))
    }

    pub(super) fn is_comment(&self) -> bool {
        self.cells[0].starts_with("# ")
    }

    /// Whether a cell starts with a space, as it does when a sentence is cut at a comma.
    pub(super) fn has_leading_space(&self) -> bool {
        self.cells.iter().any(|cell| cell.starts_with(' '))
    }

    /// Whether the row has several values, and none is a label such as `Date:` or an exclamation.
    pub(super) fn has_unlabelled_values(&self) -> bool {
        !self.has_single_value()
            && !self.filled_cells().any(|cell| cell.ends_with(['!', ':', '：']))
    }

    /// Whether the row has several values, and each could name a column: it is short, and has a
    /// letter.
    pub(super) fn has_names(&self) -> bool {
        let is_name =
            |cell: &str| cell.len() <= MAX_NAME_BYTES && cell.contains(char::is_alphabetic);
        self.has_unlabelled_values() && self.filled_cells().all(is_name)
    }

    pub(super) fn has_distinct_cells(&self) -> bool {
        let mut seen = HashSet::new();
        self.filled_cells().all(|cell| seen.insert(cell))
    }

    pub(super) fn has_distinct_names(&self) -> bool {
        self.has_names() && self.has_distinct_cells()
    }

    /// Whether this row names every column that `upper` does, with no repeated names. The header
    /// then does not need `upper`.
    pub(super) fn supersedes(&self, upper: &Self) -> bool {
        self.has_distinct_cells() && upper.filled_columns().all(|column| self.is_filled(column))
    }
}

pub(super) fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// Returns a cell without the spaces around it, and without the quotes that those spaces hid from
/// the CSV parser.
pub(super) fn trim_cell(cell: &str) -> String {
    let cell = cell.trim();
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !inner.replace("\"\"", "").contains('"') => inner.replace("\"\"", "\""),
        _ => cell.to_owned(),
    }
}
