//! Excel workbooks. One row of a sheet is in memory at a time.

mod formulas;
mod padding;
mod selection;
mod sheet;
mod value;

use std::fs::File;
use std::io::{BufReader, Seek};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use calamine::{Reader, Xlsx};
use serde_json::Value;
use zip::ZipWriter;
use zip::result::ZipResult;

use self::formulas::SheetFormulas;
use self::sheet::SheetRows;
use super::SAMPLE_ROWS;
use super::body::{DataRow, TableBodyReader, TableReadNotes, cell_name};
use super::cell::is_empty;
use super::evidence::{HeaderEvidence, header_evidence};
use super::header::{self, HeaderRow};
use super::header_search::{HeaderPlacement, ambiguous_header_error, find_header};
use super::rows::TextRow;
use crate::input::archive::{self, OfficeArchive};
use crate::input::fault::catch_parser_panic;
use crate::input::{DataSource, FileReadOutcome, InputReadError, RowCallback};

const FORMAT_NAME: &str = "a workbook";
const MAX_HEADER_ROWS: usize = 4;

type XlsxFile = Xlsx<BufReader<File>>;

pub(in crate::input) fn read(
    path: &Path,
    source: &DataSource,
    each: &mut RowCallback<'_>,
    reading: &mut FileReadOutcome,
) -> Result<(), InputReadError> {
    let mut archive = archive::open(path, FORMAT_NAME)?;
    let awaits_calculation = formulas::needs_recalculation(&mut archive);
    let file = if archive.validate_header_consistency().is_ok() {
        File::open(path)?
    } else {
        repack_archive(&mut archive).map_err(|error| InputReadError::damaged(FORMAT_NAME, error))?
    };
    let book = catch_parser_panic(FORMAT_NAME, || Xlsx::new(BufReader::new(file)))?;
    let mut workbook = WorkbookReader {
        book,
        source,
        needs_recalculation: awaits_calculation,
        notes: TableReadNotes::default(),
    };

    let names_sheets = selection::may_select_several(&source.sheets);
    for sheet in selection::select_sheets(&mut workbook.book, &source.sheets, reading)? {
        let flow = workbook.read_sheet(&sheet, names_sheets, each).map_err(|mut fault| {
            if names_sheets {
                fault.cause = format!("in the sheet `{sheet}`, {}", fault.cause);
            }
            fault
        })?;
        if flow.is_break() {
            break;
        }
    }
    reading.warnings.extend(workbook.notes.warnings());
    if let Some(cells) = workbook.notes.uncalculated_cells.display_list() {
        let cause = format!("rows are left out, since a formula has no saved result in {cells}");
        reading.unread_parts.push(InputReadError::new(None, cause, formulas::RECALCULATE_HINT));
    }
    Ok(())
}

/// Copies the archive to a temporary file, with new headers. A zip file describes each part twice.
/// Some writers let the two differ, as in the time, and calamine refuses that.
fn repack_archive(archive: &mut OfficeArchive) -> ZipResult<File> {
    let mut copy = ZipWriter::new(tempfile::tempfile()?);
    for index in 0..archive.len() {
        copy.raw_copy_file(archive.by_index_raw(index)?)?;
    }
    let mut file = copy.finish()?;
    file.rewind()?;
    Ok(file)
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
        names_sheet: bool,
        each: &mut RowCallback<'_>,
    ) -> Result<ControlFlow<()>, InputReadError> {
        let stated = self.source.header_row;
        let formulas = SheetFormulas::scan(&mut self.book, sheet, self.needs_recalculation)?;
        let merges =
            catch_parser_panic(FORMAT_NAME, || self.book.merge_cells_by_sheet_name(sheet))?;
        let rows = SheetRows::new(&mut self.book, sheet, formulas, &merges)?;
        let is_above = |row: &DataRow| row.line < stated.unwrap_or(1);
        let mut rows = rows.skip_while(|row| row.as_ref().is_ok_and(is_above));
        let sample = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;

        let width = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let place = find_header_rows(&sample, width, stated)?;
        let mut header_rows = Vec::new();
        for row in &sample[place.clone()] {
            if let Some(&column) = row.uncalculated_columns.first() {
                let cell = cell_name(row.line, column);
                let cause = format!("the name in {cell} is a formula with no saved result");
                return Err(InputReadError::new(row.line, cause, formulas::RECALCULATE_HINT));
            }
            header_rows.push(HeaderRow::from_sheet_row(row, width)?);
        }
        let body = TableBodyReader {
            labels: header::column_labels(header_rows)?,
            sheet: names_sheet.then_some(sheet),
            empty_cell: Value::Null,
            keeps_summary_rows: self.source.keeps_summary_rows,
        };
        let header_end = sample[place.end - 1].line;
        let below = sample.into_iter().skip(place.end).map(Ok).chain(rows).map(|row| {
            let mut row = row?;
            row.merged_cells.retain(|merged| *merged.lines.start() > header_end);
            Ok(row)
        });
        body.read_records(below, each, &mut self.notes)
    }
}

/// The indexes of the header's rows in the sample. A cell that is merged down from the header
/// brings the rows beside it into the header too, if they name further columns.
fn find_header_rows(
    sample: &[DataRow],
    width: usize,
    stated: Option<u64>,
) -> Result<Range<usize>, InputReadError> {
    if sample.is_empty() {
        return Err(header::missing_header_error(stated));
    }
    let rows: Vec<TextRow> = sample.iter().map(|row| row.to_text_row(width)).collect();
    let with_merged_rows = |found: Range<usize>| {
        let top = &sample[found.start];
        let last_line =
            top.merged_cells.iter().map(|merged| *merged.lines.end()).max().unwrap_or(0);
        let end = rows.iter().take_while(|row| row.line <= last_line).count().max(found.end);
        let has_value =
            |row: &DataRow, column| row.cells.get(column).is_some_and(|cell| !is_empty(cell));
        let names_further_column = |row: &DataRow| {
            (0..width).any(|column| has_value(row, column) && !has_value(top, column))
        };
        let are_names = end - found.start <= MAX_HEADER_ROWS
            && sample[found.end..end].iter().any(names_further_column)
            && (found.end..end).all(|at| header_evidence(&rows, at) != HeaderEvidence::Data);
        if are_names { found.start..end } else { found }
    };
    let placement =
        if stated.is_some() { HeaderPlacement::Found(0..1) } else { find_header(&rows) };
    match placement {
        HeaderPlacement::Found(found) => Ok(with_merged_rows(found)),
        HeaderPlacement::Ambiguous { first, rival } => Some(with_merged_rows(first..first + 1))
            .filter(|header| header.contains(&rival))
            .ok_or_else(|| ambiguous_header_error(rows[first].line, rows[rival].line)),
    }
}
