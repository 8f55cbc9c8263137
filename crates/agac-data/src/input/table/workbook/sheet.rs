//! Gathers the cells of a sheet, which calamine gives one at a time, into rows. Each row knows the
//! merged cells that reach into it and its formulas that have no saved result.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::BufReader;
use std::rc::Rc;

use calamine::{Dimensions, XlsxCellReader, XlsxError};
use serde_json::Value;

use super::file::{FORMAT_NAME, XlsxFile};
use super::formulas::{CellPosition, SheetFormulas};
use super::padding::ZeroPaddingFormat;
use super::value::cell_to_json;
use crate::input::InputReadError;
use crate::input::limits::MAX_ROW_BYTES;
use crate::input::parser_panic::catch_parser_panic;
use crate::input::table::cell::is_empty;
use crate::input::table::data_row::{DataRow, MergedCell};

/// A sheet in Excel has this many columns.
const MAX_COLUMNS: usize = 16_384;

/// Whether the sheet has a value or a formula.
pub(super) fn has_content(book: &mut XlsxFile, sheet: &str) -> Result<bool, InputReadError> {
    catch_parser_panic(FORMAT_NAME, || {
        let mut cells = book.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            if cell.formula.is_some() || !is_empty(&cell_to_json(&cell.value, None)) {
                return Ok(true);
            }
        }
        Ok::<_, XlsxError>(false)
    })
}

struct SheetCell {
    position: CellPosition,
    /// The cell's value, or `None` for a formula with no saved result.
    value: Option<Value>,
}

/// An iterator over a sheet's rows that are not empty.
pub(super) struct SheetRows<'a> {
    /// The source of cells, which is `None` once the sheet has ended.
    cells: Option<XlsxCellReader<'a, BufReader<File>>>,
    /// For each style, how it pads whole numbers.
    paddings: Vec<Option<ZeroPaddingFormat>>,
    formulas: SheetFormulas,
    /// The last cell of each merged range, by its first.
    merges: HashMap<CellPosition, CellPosition>,
    /// The merged cells that have begun and not ended, by their first column.
    open_merges: BTreeMap<usize, MergedCell>,
    /// The first cell of the next row.
    peeked_cell: Option<SheetCell>,
    previous_line: u64,
}

impl<'a> SheetRows<'a> {
    pub(super) fn new(
        book: &'a mut XlsxFile,
        sheet: &str,
        formulas: SheetFormulas,
        merges: &[Dimensions],
    ) -> Result<Self, InputReadError> {
        let cells = catch_parser_panic(FORMAT_NAME, || book.worksheet_cells_reader(sheet))?;
        let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
        let paddings =
            formats.map(|format| ZeroPaddingFormat::parse(&format?.format_code)).collect();
        Ok(Self {
            cells: Some(cells),
            paddings,
            formulas,
            merges: merges.iter().map(|range| (range.start, range.end)).collect(),
            open_merges: BTreeMap::new(),
            peeked_cell: None,
            previous_line: 0,
        })
    }

    /// Returns the next cell that has a value or should have one.
    fn next_cell(&mut self) -> Result<Option<SheetCell>, InputReadError> {
        if let Some(cell) = self.peeked_cell.take() {
            return Ok(Some(cell));
        }
        while let Some(cells) = &mut self.cells {
            let Some((cell, style)) =
                catch_parser_panic(FORMAT_NAME, || cells.next_cell_with_style_id())?
            else {
                self.cells = None;
                break;
            };
            let position = cell.get_position();
            if self.formulas.lacks_result(position) {
                return Ok(Some(SheetCell { position, value: None }));
            }
            let value =
                cell_to_json(cell.get_value(), self.paddings.get(style).and_then(Option::as_ref));
            if !value.is_null() {
                return Ok(Some(SheetCell { position, value: Some(value) }));
            }
        }
        Ok(None)
    }

    fn next_row(&mut self) -> Result<Option<DataRow>, InputReadError> {
        let mut next = self.next_cell()?;
        let Some(index) = next.as_ref().map(|cell| cell.position.0) else { return Ok(None) };
        let line = u64::from(index) + 1;
        let mut row = DataRow {
            line,
            has_sum_formula: self.formulas.has_sum_in(index),
            ..DataRow::default()
        };
        let mut bytes = 0;
        while let Some(cell) = next.take_if(|cell| cell.position.0 == index) {
            let column = cell.position.1 as usize;
            bytes += cell.value.as_ref().and_then(Value::as_str).map_or(0, str::len);
            if bytes > MAX_ROW_BYTES || column >= MAX_COLUMNS {
                return Err(InputReadError::row_too_large(line, "shorten its cells"));
            }
            row.cells.resize(row.cells.len().max(column + 1), Value::Null);
            match cell.value {
                Some(value) => row.cells[column] = value,
                None => row.uncalculated_columns.push(column),
            }
            if let Some((last_row, last_column)) = self.merges.remove(&cell.position) {
                let merged = MergedCell {
                    lines: line..=u64::from(last_row) + 1,
                    columns: column..=last_column as usize,
                    value: Rc::new(row.cells[column].clone()),
                };
                self.open_merges.insert(column, merged);
            }
            next = self.next_cell()?;
        }
        self.peeked_cell = next;
        self.add_merged_cells(&mut row);
        Ok(Some(row))
    }

    /// Gives `row` the merged cells that reach into it, and forgets those that have ended.
    fn add_merged_cells(&mut self, row: &mut DataRow) {
        let line = row.line;
        self.open_merges.retain(|_, merged| merged.lines.contains(&line));
        for (&column, merged) in &self.open_merges {
            // Only a formula with no result leaves a merged cell null.
            if merged.value.is_null() && *merged.lines.start() < line {
                row.cells.resize(row.cells.len().max(column + 1), Value::Null);
                row.uncalculated_columns.push(column);
            }
            row.merged_cells.push(merged.clone());
        }
    }
}

impl Iterator for SheetRows<'_> {
    type Item = Result<DataRow, InputReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.next_row().transpose()? {
                Ok(row)
                    if row.uncalculated_columns.is_empty() && row.cells.iter().all(is_empty) => {}
                Ok(row) => {
                    let follows_empty_row = self.previous_line + 1 < row.line;
                    self.previous_line = row.line;
                    return Some(Ok(DataRow { follows_empty_row, ..row }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
