//! The rows of a sheet.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::BufReader;
use std::rc::Rc;

use calamine::{Dimensions, XlsxCellReader, XlsxError};
use serde_json::Value;

use super::formulas::{Formulas, Position};
use super::padding::Padding;
use super::value::value;
use super::{Book, KIND};
use crate::input::Fault;
use crate::input::fault::contained;
use crate::input::limits::MAX_ROW_BYTES;
use crate::input::table::body::{DataRow, MergedCell};
use crate::input::table::cell::is_empty;

/// As many as Excel has.
const MAX_COLUMNS: usize = 16_384;

/// Whether the sheet has a value or a formula.
pub(super) fn holds_anything(book: &mut Book, sheet: &str) -> Result<bool, Fault> {
    contained(KIND, || {
        let mut cells = book.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            if cell.formula.is_some() || !is_empty(&value(&cell.value, None)) {
                return Ok(true);
            }
        }
        Ok::<_, XlsxError>(false)
    })
}

struct SheetCell {
    position: Position,
    /// `None` for a formula with no saved result.
    value: Option<Value>,
}

/// The rows that hold anything.
pub(super) struct SheetRows<'a> {
    /// `None` once the sheet has ended.
    cells: Option<XlsxCellReader<'a, BufReader<File>>>,
    /// For each style, how it pads whole numbers.
    paddings: Vec<Option<Padding>>,
    formulas: Formulas,
    /// The last cell of each merged range, by its first.
    merges: HashMap<Position, Position>,
    /// The merged cells that have begun and not ended, by their first column.
    open_merges: BTreeMap<usize, MergedCell>,
    /// The first cell of the next row.
    ahead: Option<SheetCell>,
    previous_line: u64,
}

impl<'a> SheetRows<'a> {
    pub(super) fn new(
        book: &'a mut Book,
        sheet: &str,
        formulas: Formulas,
        merges: &[Dimensions],
    ) -> Result<Self, Fault> {
        let cells = contained(KIND, || book.worksheet_cells_reader(sheet))?;
        let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
        let paddings = formats.map(|format| Padding::parse(&format?.format_code)).collect();
        Ok(Self {
            cells: Some(cells),
            paddings,
            formulas,
            merges: merges.iter().map(|range| (range.start, range.end)).collect(),
            open_merges: BTreeMap::new(),
            ahead: None,
            previous_line: 0,
        })
    }

    /// The next cell that has a value or should have one.
    fn next_cell(&mut self) -> Result<Option<SheetCell>, Fault> {
        if let Some(cell) = self.ahead.take() {
            return Ok(Some(cell));
        }
        while let Some(cells) = &mut self.cells {
            let Some((cell, style)) = contained(KIND, || cells.next_cell_with_style_id())? else {
                self.cells = None;
                break;
            };
            let position = cell.get_position();
            if self.formulas.lacks_result(position) {
                return Ok(Some(SheetCell { position, value: None }));
            }
            let value = value(cell.get_value(), self.paddings.get(style).and_then(Option::as_ref));
            if !value.is_null() {
                return Ok(Some(SheetCell { position, value: Some(value) }));
            }
        }
        Ok(None)
    }

    fn next_row(&mut self) -> Result<Option<DataRow>, Fault> {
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
                return Err(Fault::oversized(line, "shorten its cells"));
            }
            row.cells.resize(row.cells.len().max(column + 1), Value::Null);
            match cell.value {
                Some(value) => row.cells[column] = value,
                None => row.uncalculated.push(column),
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
        self.ahead = next;
        self.open_merges.retain(|_, merged| merged.lines.contains(&line));
        for (&column, merged) in &self.open_merges {
            // Only a formula with no result leaves a merged cell null.
            if merged.value.is_null() && *merged.lines.start() < line {
                row.cells.resize(row.cells.len().max(column + 1), Value::Null);
                row.uncalculated.push(column);
            }
            row.merged.push(merged.clone());
        }
        Ok(Some(row))
    }
}

impl Iterator for SheetRows<'_> {
    type Item = Result<DataRow, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.next_row().transpose()? {
                Ok(row) if row.uncalculated.is_empty() && row.cells.iter().all(is_empty) => {}
                Ok(row) => {
                    let after_gap = self.previous_line + 1 < row.line;
                    self.previous_line = row.line;
                    return Some(Ok(DataRow { after_gap, ..row }));
                }
                Err(fault) => return Some(Err(fault)),
            }
        }
    }
}
