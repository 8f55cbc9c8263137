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

use self::formulas::Formulas;
use self::sheet::SheetRows;
use super::SAMPLE_ROWS;
use super::body::{Body, DataRow, Notes, cell_name};
use super::cell::is_empty;
use super::evidence::{Evidence, weigh};
use super::header::{self, HeaderRow};
use super::header_search::{Placement, find_header, two_headers};
use super::rows::Row;
use crate::input::archive::{self, Archive};
use crate::input::fault::contained;
use crate::input::{Each, Fault, Reading, Source};

const KIND: &str = "a workbook";
const MOST_HEADER_ROWS: usize = 4;

type Book = Xlsx<BufReader<File>>;

pub(in crate::input) fn read(
    path: &Path,
    source: &Source,
    each: &mut Each<'_>,
    reading: &mut Reading,
) -> Result<(), Fault> {
    let mut archive = archive::open(path, KIND)?;
    let awaits_calculation = formulas::awaits_calculation(&mut archive);
    let file = if archive.validate_header_consistency().is_ok() {
        File::open(path)?
    } else {
        repack(&mut archive).map_err(|error| Fault::damaged(KIND, error))?
    };
    let book = contained(KIND, || Xlsx::new(BufReader::new(file)))?;
    let mut workbook = Workbook { book, source, awaits_calculation, notes: Notes::default() };

    let names_sheets = selection::may_give_several(&source.sheets);
    for sheet in selection::choose(&mut workbook.book, &source.sheets, reading)? {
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
    if let Some(cells) = workbook.notes.uncalculated.list() {
        let cause = format!("rows are left out, since a formula has no saved result in {cells}");
        reading.unread.push(Fault::new(None, cause, formulas::REMEDY));
    }
    Ok(())
}

/// Copies the archive to a temporary file, with new headers. A zip file describes each part twice.
/// Some writers let the two differ, as in the time, and calamine refuses that.
fn repack(archive: &mut Archive) -> ZipResult<File> {
    let mut copy = ZipWriter::new(tempfile::tempfile()?);
    for index in 0..archive.len() {
        copy.raw_copy_file(archive.by_index_raw(index)?)?;
    }
    let mut file = copy.finish()?;
    file.rewind()?;
    Ok(file)
}

struct Workbook<'a> {
    book: Book,
    source: &'a Source,
    awaits_calculation: bool,
    notes: Notes,
}

impl Workbook<'_> {
    fn read_sheet(
        &mut self,
        sheet: &str,
        names_sheet: bool,
        each: &mut Each<'_>,
    ) -> Result<ControlFlow<()>, Fault> {
        let stated = self.source.header_row;
        let formulas = Formulas::scan(&mut self.book, sheet, self.awaits_calculation)?;
        let merges = contained(KIND, || self.book.merge_cells_by_sheet_name(sheet))?;
        let rows = SheetRows::new(&mut self.book, sheet, formulas, &merges)?;
        let is_above = |row: &DataRow| row.line < stated.unwrap_or(1);
        let mut rows = rows.skip_while(|row| row.as_ref().is_ok_and(is_above));
        let sample = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;

        let width = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let place = place_header(&sample, width, stated)?;
        let mut header_rows = Vec::new();
        for row in &sample[place.clone()] {
            if let Some(&column) = row.uncalculated.first() {
                let cell = cell_name(row.line, column);
                let cause = format!("the name in {cell} is a formula with no saved result");
                return Err(Fault::new(row.line, cause, formulas::REMEDY));
            }
            header_rows.push(HeaderRow::of_sheet(row, width)?);
        }
        let body = Body {
            labels: header::labels(header_rows)?,
            sheet: names_sheet.then_some(sheet),
            empty_cell: Value::Null,
            keeps_summary_rows: self.source.keeps_summary_rows,
        };
        let header_end = sample[place.end - 1].line;
        let below = sample.into_iter().skip(place.end).map(Ok).chain(rows).map(|row| {
            let mut row = row?;
            row.merged.retain(|merged| *merged.lines.start() > header_end);
            Ok(row)
        });
        body.read(below, each, &mut self.notes)
    }
}

/// The indexes of the header's rows in the sample. A cell that is merged down from the header
/// brings the rows beside it into the header too, if they name further columns.
fn place_header(
    sample: &[DataRow],
    width: usize,
    stated: Option<u64>,
) -> Result<Range<usize>, Fault> {
    if sample.is_empty() {
        return Err(header::missing(stated));
    }
    let rows: Vec<Row> = sample.iter().map(|row| row.as_text(width)).collect();
    let with_merged_rows = |found: Range<usize>| {
        let top = &sample[found.start];
        let last_line = top.merged.iter().map(|merged| *merged.lines.end()).max().unwrap_or(0);
        let end = rows.iter().take_while(|row| row.line <= last_line).count().max(found.end);
        let has_value =
            |row: &DataRow, column| row.cells.get(column).is_some_and(|cell| !is_empty(cell));
        let names_further_column = |row: &DataRow| {
            (0..width).any(|column| has_value(row, column) && !has_value(top, column))
        };
        let are_names = end - found.start <= MOST_HEADER_ROWS
            && sample[found.end..end].iter().any(names_further_column)
            && (found.end..end).all(|at| weigh(&rows, at) != Evidence::Data);
        if are_names { found.start..end } else { found }
    };
    let placement = if stated.is_some() { Placement::Found(0..1) } else { find_header(&rows) };
    match placement {
        Placement::Found(found) => Ok(with_merged_rows(found)),
        Placement::Unclear { first, rival } => Some(with_merged_rows(first..first + 1))
            .filter(|header| header.contains(&rival))
            .ok_or_else(|| two_headers(rows[first].line, rows[rival].line)),
    }
}
