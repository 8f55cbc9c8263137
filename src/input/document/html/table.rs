//! The column in which each cell of an HTML table starts.

use super::parser::Element;

/// Spans are followed over this many columns, which is also the most that HTML lets a cell span.
const MAX_COLUMNS: usize = 1000;

#[derive(Default)]
pub(super) struct Grid {
    row: usize,
    /// The column in which the row's latest cell starts.
    column: usize,
    /// The first column after that cell.
    next_column: usize,
    /// For each column, the first row that no earlier cell reaches.
    free_from: Vec<usize>,
}

impl Grid {
    /// No cell reaches from one `<thead>` or `<tbody>` into the next.
    pub(super) fn start_row_group(&mut self) {
        self.free_from.clear();
    }

    pub(super) fn start_row(&mut self) {
        self.row += 1;
        self.column = 0;
        self.next_column = 0;
    }

    /// Returns how many columns to the right of the cell before it this one starts.
    pub(super) fn place(&mut self, cell: &Element) -> usize {
        let span = |name| cell.number(name).and_then(|span| usize::try_from(span).ok());
        let mut start = self.next_column;
        while self.free_from.get(start).is_some_and(|&row| row > self.row) {
            start += 1;
        }
        let end = (start + span("colspan").unwrap_or(1)).min(MAX_COLUMNS).max(start + 1);
        let free_from = match span("rowspan").unwrap_or(1) {
            0 => usize::MAX,
            rows => self.row + rows,
        };
        if end <= MAX_COLUMNS {
            self.free_from.resize(self.free_from.len().max(end), 0);
            self.free_from[start..end].fill(free_from);
        }
        self.next_column = end;
        start - std::mem::replace(&mut self.column, start)
    }
}
