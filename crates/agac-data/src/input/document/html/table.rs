//! Works out the column in which each cell of an HTML table starts, so that `colspan` and `rowspan`
//! do not shift values under the wrong heading.

use super::element::HtmlElement;

/// Spans are followed over this many columns, which is also the most that HTML lets a cell span.
const MAX_COLUMNS: usize = 1000;

#[derive(Default)]
pub(super) struct HtmlTableGrid {
    row: usize,
    /// The column in which the row's latest cell starts.
    column: usize,
    /// The first column after that cell.
    next_column: usize,
    /// For each column, the first row that no earlier cell spans.
    first_free_rows: Vec<usize>,
}

impl HtmlTableGrid {
    /// Forgets all spans, since no cell spans from one `<thead>` or `<tbody>` into the next.
    pub(super) fn start_row_group(&mut self) {
        self.first_free_rows.clear();
    }

    pub(super) fn start_row(&mut self) {
        self.row += 1;
        self.column = 0;
        self.next_column = 0;
    }

    /// Returns how many columns after the start of the previous cell `cell` starts.
    pub(super) fn place_cell(&mut self, cell: &HtmlElement) -> usize {
        let span = |name| cell.integer_attribute(name).and_then(|span| usize::try_from(span).ok());
        let mut start = self.next_column;
        while self.first_free_rows.get(start).is_some_and(|&row| row > self.row) {
            start += 1;
        }
        let end = (start + span("colspan").unwrap_or(1)).min(MAX_COLUMNS).max(start + 1);
        let free_from = match span("rowspan").unwrap_or(1) {
            // `rowspan="0"` reaches to the end of the row group.
            0 => usize::MAX,
            rows => self.row + rows,
        };
        if end <= MAX_COLUMNS {
            self.first_free_rows.resize(self.first_free_rows.len().max(end), 0);
            self.first_free_rows[start..end].fill(free_from);
        }
        self.next_column = end;
        let distance = start - self.column;
        self.column = start;
        distance
    }
}
