//! Turns the rows below a header into records.

use std::ops::{ControlFlow, RangeInclusive};
use std::rc::Rc;

use serde_json::Value;

use super::SAMPLE_ROWS;
use super::cell::{UNCALCULATED_MARKER, cell_text};
use super::header::{ColumnLabel, TableHeader};
use super::rows::TextRow;
use super::totals::TotalRowDetector;
use super::units;
use crate::input::{InputReadError, RowCallback};

/// A message names this many lines or cells, and counts the rest.
const MAX_LISTED_LOCATIONS: usize = 5;

/// A row that holds something, with its values as a record would have them.
#[derive(Default)]
pub(super) struct DataRow {
    pub(super) line: u64,
    /// Its own values. A merged cell's value is only in the cell at its top left.
    pub(super) cells: Vec<Value>,
    /// An empty row lies just above it.
    pub(super) follows_empty_row: bool,
    /// The merged cells that it lies in, from left to right.
    pub(super) merged_cells: Vec<MergedCell>,
    /// The columns in which it has a formula with no saved result.
    pub(super) uncalculated_columns: Vec<usize>,
    /// One of its cells is a formula that adds up the cells above it.
    pub(super) has_sum_formula: bool,
}

#[derive(Clone)]
pub(super) struct MergedCell {
    pub(super) lines: RangeInclusive<u64>,
    pub(super) columns: RangeInclusive<usize>,
    pub(super) value: Rc<Value>,
}

impl DataRow {
    /// The row as delimited text would have it, with `width` cells.
    pub(super) fn to_text_row(&self, width: usize) -> TextRow {
        let mut cells: Vec<String> = self.cells.iter().map(cell_text).collect();
        cells.resize(width, String::new());
        for &column in &self.uncalculated_columns {
            cells[column] = UNCALCULATED_MARKER.to_owned();
        }
        TextRow { line: self.line, cells, follows_empty_row: self.follows_empty_row }
    }

    /// Each of the first `width` columns that a merged cell covers, once.
    pub(super) fn merged_columns(
        &self,
        width: usize,
    ) -> impl Iterator<Item = (usize, &MergedCell)> {
        let mut covered = 0;
        self.merged_cells.iter().flat_map(move |merged| {
            let start = covered.max(*merged.columns.start());
            covered = covered.max(merged.columns.end() + 1);
            (start..covered.min(width)).map(move |column| (column, merged))
        })
    }
}

/// Whether a row is one of totals or units.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SummaryRowMatch {
    No,
    /// It could be, so it is read as a record, and the user is told.
    Possible,
    Certain,
}

/// The first few of some places in a file, and how many there are.
#[derive(Default)]
pub(super) struct TableLocations {
    listed: Vec<String>,
    count: usize,
}

impl TableLocations {
    pub(super) fn add(&mut self, place: impl FnOnce() -> String) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED_LOCATIONS {
            self.listed.push(place());
        }
    }

    pub(super) fn display_list(&self) -> Option<String> {
        match self.count - self.listed.len() {
            _ if self.count == 0 => None,
            0 => Some(self.listed.join(", ")),
            more => Some(format!("{} and {more} more", self.listed.join(", "))),
        }
    }
}

/// The rows of a file that are no records, or that may be none.
#[derive(Default)]
pub(super) struct TableReadNotes {
    summary_rows: TableLocations,
    possible_summary_rows: TableLocations,
    /// The cells that hold a formula with no saved result.
    pub(super) uncalculated_cells: TableLocations,
}

impl TableReadNotes {
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let setting = "`defaults.data_source.summary_rows: keep`";
        let left_out = self
            .summary_rows
            .display_list()
            .map(|rows| format!("left out {rows}; to read such rows as records, set {setting}"));
        let kept = self.possible_summary_rows.display_list().map(|rows| {
            format!("kept what may be {rows}; delete a row that is no record, or set {setting}")
        });
        left_out.into_iter().chain(kept)
    }
}

/// One table of a file.
pub(super) struct TableBodyReader<'a> {
    pub(super) labels: Vec<ColumnLabel>,
    /// The name of its sheet, if records and messages must say which that is.
    pub(super) sheet: Option<&'a str>,
    /// What a record holds for a cell that its row lacks.
    pub(super) empty_cell: Value,
    pub(super) keeps_summary_rows: bool,
}

impl TableBodyReader<'_> {
    /// Hands over the records, until `each` breaks.
    pub(super) fn read_records(
        &self,
        mut rows: impl Iterator<Item = Result<DataRow, InputReadError>>,
        each: &mut RowCallback<'_>,
        notes: &mut TableReadNotes,
    ) -> Result<ControlFlow<()>, InputReadError> {
        let mut first_rows = Vec::new();
        for row in rows.by_ref().take(SAMPLE_ROWS) {
            let is_fault = row.is_err();
            first_rows.push(row);
            if is_fault {
                break;
            }
        }
        let sample: Vec<&DataRow> = first_rows.iter().flatten().collect();
        let mut header = TableHeader::new(&self.labels, &sample, self.sheet);
        let mut skipped = 0;
        if let [first, below @ ..] = sample.as_slice()
            && !self.keeps_summary_rows
        {
            let summary = units::classify_row(first, below);
            self.note_summary_row(summary, "units", first.line, notes);
            skipped = usize::from(summary == SummaryRowMatch::Certain);
        }

        let mut totals = TotalRowDetector::default();
        let mut rows = first_rows.into_iter().skip(skipped).chain(rows).peekable();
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
            if row.uncalculated_columns.is_empty()
                && each(header.build_record(row, &self.empty_cell)?).is_break()
            {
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
        let place = || self.with_sheet_name(format!("the {kind} on line {line}"));
        match summary {
            SummaryRowMatch::No => {}
            SummaryRowMatch::Possible => notes.possible_summary_rows.add(place),
            SummaryRowMatch::Certain => notes.summary_rows.add(place),
        }
    }

    fn with_sheet_name(&self, place: String) -> String {
        match self.sheet {
            Some(sheet) => format!("{place} of `{sheet}`"),
            None => place,
        }
    }
}

/// A cell's name in a spreadsheet, such as `B7`. Columns count from 0.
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
