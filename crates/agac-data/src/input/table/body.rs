//! Turns the rows below a table's header into records. Unless the user keeps them, summary rows are
//! left out: a row of units below the header, and rows of totals.

use std::ops::ControlFlow;

use serde_json::Value;

use super::data_row::{DataRow, cell_name};
use super::header::{ColumnLabel, TableHeader};
use super::notes::{SummaryRowMatch, TableReadNotes};
use super::text_row::SAMPLE_ROWS;
use super::totals::TotalRowDetector;
use super::units;
use crate::input::{InputReadError, RowCallback};

/// Reads the rows of one table: a file of delimited text, or one sheet of a workbook.
pub(super) struct TableBodyReader<'a> {
    pub(super) labels: Vec<ColumnLabel>,
    /// The name of the table's sheet, if records and messages must name it.
    pub(super) sheet: Option<&'a str>,
    /// What a record holds for a cell that its row lacks.
    pub(super) empty_cell: Value,
    pub(super) keeps_summary_rows: bool,
}

impl TableBodyReader<'_> {
    /// Passes each record to `on_row`, until `on_row` returns `Break`. A row with a formula that
    /// has no saved result is added to `notes` and left out.
    pub(super) fn read_records(
        &self,
        mut rows: impl Iterator<Item = Result<DataRow, InputReadError>>,
        on_row: &mut RowCallback<'_>,
        notes: &mut TableReadNotes,
    ) -> Result<ControlFlow<()>, InputReadError> {
        let mut first_rows = Vec::new();
        for row in rows.by_ref().take(SAMPLE_ROWS) {
            let is_error = row.is_err();
            first_rows.push(row);
            if is_error {
                break;
            }
        }
        let sample: Vec<&DataRow> = first_rows.iter().flatten().collect();
        let mut header = TableHeader::new(&self.labels, &sample, self.sheet);
        let mut skipped_rows = 0;
        if let [first, below @ ..] = sample.as_slice()
            && !self.keeps_summary_rows
        {
            let summary = units::classify_row(first, below);
            self.note_summary_row(summary, "units", first.line, notes);
            if summary == SummaryRowMatch::Certain {
                skipped_rows = 1;
            }
        }

        let mut totals = TotalRowDetector::default();
        let mut rows = first_rows.into_iter().skip(skipped_rows).chain(rows).peekable();
        while let Some(row) = rows.next() {
            let row = row?;
            if !self.keeps_summary_rows {
                let next = rows.peek().and_then(|next| next.as_ref().ok());
                let summary = totals.classify_row(&row, next);
                self.note_summary_row(summary, "totals", row.line, notes);
                if summary == SummaryRowMatch::Certain {
                    continue;
                }
            }
            for &column in &row.uncalculated_columns {
                notes.uncalculated_cells.add(|| self.with_sheet_name(cell_name(row.line, column)));
            }
            if !row.uncalculated_columns.is_empty() {
                continue;
            }
            let record = header.build_record(row, &self.empty_cell)?;
            if on_row(record).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if let Some(line) = totals.leading_total_line() {
            self.note_summary_row(SummaryRowMatch::Possible, "totals", line, notes);
        }
        Ok(ControlFlow::Continue(()))
    }

    fn note_summary_row(
        &self,
        summary: SummaryRowMatch,
        kind: &str,
        line: u64,
        notes: &mut TableReadNotes,
    ) {
        let location = || self.with_sheet_name(format!("the {kind} on line {line}"));
        match summary {
            SummaryRowMatch::No => {}
            SummaryRowMatch::Possible => notes.possible_summary_rows.add(location),
            SummaryRowMatch::Certain => notes.summary_rows.add(location),
        }
    }

    fn with_sheet_name(&self, location: String) -> String {
        match self.sheet {
            Some(sheet) => format!("{location} of `{sheet}`"),
            None => location,
        }
    }
}
