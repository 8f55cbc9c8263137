//! Reads the chosen sheets of an Excel workbook as records, streaming their rows. Each sheet is a
//! table with a header of its own.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use serde_json::Value;

use super::file::{self, FORMAT_NAME, XlsxFile};
use super::formulas::{self, SheetFormulas};
use super::selection;
use super::sheet::SheetRows;
use crate::input::parser_panic::catch_parser_panic;
use crate::input::table::body::TableBodyReader;
use crate::input::table::cell::is_empty;
use crate::input::table::data_row::{DataRow, cell_name};
use crate::input::table::header::{self, HeaderRow};
use crate::input::table::header_search::{
    HeaderEvidence, HeaderPlacement, ambiguous_header_error, find_header, header_evidence,
};
use crate::input::table::notes::TableReadNotes;
use crate::input::table::text_row::{SAMPLE_ROWS, TextRow};
use crate::input::{
    DataSource, FileReadOutcome, InputReadError, RowCallback, SettingPrefix, archive,
};

const MAX_HEADER_ROWS: usize = 4;

/// Passes each record to `on_row`, and adds the warnings and the unread parts to `outcome`.
pub(in crate::input) fn read(
    path: &Path,
    source: &DataSource,
    prefix: SettingPrefix,
    on_row: &mut RowCallback<'_>,
    outcome: &mut FileReadOutcome,
) -> Result<(), InputReadError> {
    let mut archive = archive::open(path, FORMAT_NAME)?;
    let needs_recalculation = formulas::needs_recalculation(&mut archive);
    let book = file::open(path, &mut archive)?;
    let mut workbook =
        WorkbookReader { book, source, needs_recalculation, notes: TableReadNotes::default() };

    let may_select_several = selection::may_select_several(&source.sheets);
    for sheet in selection::select_sheets(&mut workbook.book, &source.sheets, prefix, outcome)? {
        let flow = workbook.read_sheet(&sheet, on_row).map_err(|mut error| {
            if may_select_several {
                error.cause = format!("in the sheet `{sheet}`, {}", error.cause);
            }
            error
        })?;
        if flow.is_break() {
            break;
        }
    }
    outcome.warnings.extend(workbook.notes.warnings(prefix));
    if let Some(cells) = workbook.notes.uncalculated_cells.display_list() {
        let cause = format!("rows are left out, since a formula has no saved result in {cells}");
        outcome.unread_parts.push(InputReadError::new(None, cause, formulas::RECALCULATE_HINT));
    }
    Ok(())
}

struct WorkbookReader<'a> {
    book: XlsxFile,
    source: &'a DataSource,
    needs_recalculation: bool,
    notes: TableReadNotes,
}

impl WorkbookReader<'_> {
    fn read_sheet(
        &mut self,
        sheet: &str,
        on_row: &mut RowCallback<'_>,
    ) -> Result<ControlFlow<()>, InputReadError> {
        let configured_line = self.source.header_row;
        let formulas = SheetFormulas::scan(&mut self.book, sheet, self.needs_recalculation)?;
        let merges =
            catch_parser_panic(FORMAT_NAME, || self.book.merge_cells_by_sheet_name(sheet))?;
        let rows = SheetRows::new(&mut self.book, sheet, formulas, &merges)?;
        let is_above_header = |row: &DataRow| row.line < configured_line.unwrap_or(1);
        let mut rows = rows.skip_while(|row| row.as_ref().is_ok_and(is_above_header));
        let sample = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;

        let width = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let header_range = find_header_rows(&sample, width, configured_line)?;
        let mut header_rows = Vec::new();
        for row in &sample[header_range.clone()] {
            if let Some(&column) = row.uncalculated_columns.first() {
                let cell = cell_name(row.line, column);
                let cause = format!("the name in {cell} is a formula with no saved result");
                return Err(InputReadError::new(row.line, cause, formulas::RECALCULATE_HINT));
            }
            header_rows.push(HeaderRow::from_sheet_row(row, width)?);
        }
        let records_name_sheet = selection::may_select_several(&self.source.sheets);
        let body = TableBodyReader {
            labels: header::column_labels(header_rows)?,
            sheet: records_name_sheet.then_some(sheet),
            empty_cell: Value::Null,
            keeps_summary_rows: self.source.keeps_summary_rows,
        };
        let header_end = sample[header_range.end - 1].line;
        let below = sample.into_iter().skip(header_range.end).map(Ok).chain(rows).map(|row| {
            let mut row = row?;
            // A cell that is merged down from the header gives no value to a record.
            row.merged_cells.retain(|merged| *merged.lines.start() > header_end);
            Ok(row)
        });
        body.read_records(below, on_row, &mut self.notes)
    }
}

/// Returns the indexes of the header's rows in the sample.
fn find_header_rows(
    sample: &[DataRow],
    width: usize,
    configured_line: Option<u64>,
) -> Result<Range<usize>, InputReadError> {
    if sample.is_empty() {
        return Err(header::missing_header_error(configured_line));
    }
    let rows: Vec<TextRow> = sample.iter().map(|row| row.to_text_row(width)).collect();
    let placement =
        if configured_line.is_some() { HeaderPlacement::single_row(0) } else { find_header(&rows) };
    match placement {
        HeaderPlacement::Found(header) => Ok(extend_by_merged_cells(header, sample, &rows)),
        HeaderPlacement::Ambiguous { first, rival } => {
            // Merged cells may show that both rows belong to one header.
            let header = extend_by_merged_cells(first..first + 1, sample, &rows);
            if header.contains(&rival) {
                Ok(header)
            } else {
                Err(ambiguous_header_error(rows[first].line, rows[rival].line))
            }
        }
    }
}

/// Extends the header over the rows beside a cell that is merged down from it, if those rows name
/// further columns. `text_rows` is `sample` as text.
fn extend_by_merged_cells(
    header: Range<usize>,
    sample: &[DataRow],
    text_rows: &[TextRow],
) -> Range<usize> {
    let top = &sample[header.start];
    let last_merged_line =
        top.merged_cells.iter().map(|merged| *merged.lines.end()).max().unwrap_or(0);
    let end = sample.iter().take_while(|row| row.line <= last_merged_line).count().max(header.end);
    let has_value =
        |row: &DataRow, column| row.cells.get(column).is_some_and(|cell| !is_empty(cell));
    let names_further_column = |row: &DataRow| {
        (0..row.cells.len()).any(|column| has_value(row, column) && !has_value(top, column))
    };
    let are_names = end - header.start <= MAX_HEADER_ROWS
        && sample[header.end..end].iter().any(names_further_column)
        && (header.end..end).all(|index| header_evidence(text_rows, index) != HeaderEvidence::Data);
    if are_names { header.start..end } else { header }
}
