//! Scans the formulas of a sheet. agac calculates nothing, so it must know which formulas have no
//! saved result. A formula that adds up its column marks a row of totals.

use std::collections::HashSet;
use std::io::BufReader;
use std::sync::LazyLock;

use calamine::{DataRef, XlsxError, XlsxFormulaMetadata};
use quick_xml::events::Event;
use regex::Regex;

use super::file::{FORMAT_NAME, XlsxFile};
use crate::input::InputReadError;
use crate::input::archive::OfficeArchive;
use crate::input::parser_panic::catch_parser_panic;
use crate::input::table::data_row::column_letters;

pub(super) const RECALCULATE_HINT: &str =
    "open the workbook in a spreadsheet program, have it recalculate, and save it";

/// A cell's row and column, both from 0.
pub(super) type CellPosition = (u32, u32);

#[derive(Default)]
pub(super) struct SheetFormulas {
    /// The cells that have no result, in order.
    uncalculated_cells: Vec<CellPosition>,
    /// The rows with a cell that adds up the cells above it.
    sum_rows: HashSet<u32>,
}

impl SheetFormulas {
    pub(super) fn scan(
        book: &mut XlsxFile,
        sheet: &str,
        needs_recalculation: bool,
    ) -> Result<Self, InputReadError> {
        catch_parser_panic(FORMAT_NAME, || {
            let mut formulas = Self::default();
            // XlsxWriter, which pandas uses, writes 0 for each result that it does not know. So
            // zeros count as missing if the workbook asks to be recalculated and no formula has a
            // result other than zero.
            let mut placeholders = if needs_recalculation { Some(Vec::new()) } else { None };
            let mut cells = book.worksheet_cells_reader(sheet)?;
            while let Some(cell) = cells.next_cell_with_formula_metadata()? {
                let Some(formula) = &cell.formula else { continue };
                if let XlsxFormulaMetadata::Normal { formula }
                | XlsxFormulaMetadata::Shared { formula, .. } = formula
                    && is_column_sum(formula, cell.pos)
                {
                    formulas.sum_rows.insert(cell.pos.0);
                }
                match (&cell.value, &mut placeholders) {
                    (DataRef::Empty, _) => formulas.uncalculated_cells.push(cell.pos),
                    (value, Some(placeholders)) if is_zero(value) => placeholders.push(cell.pos),
                    _ => placeholders = None,
                }
            }
            formulas.uncalculated_cells.extend(placeholders.into_iter().flatten());
            formulas.uncalculated_cells.sort_unstable();
            Ok::<_, XlsxError>(formulas)
        })
    }

    pub(super) fn lacks_result(&self, cell: CellPosition) -> bool {
        self.uncalculated_cells.binary_search(&cell).is_ok()
    }

    pub(super) fn has_sum_in(&self, row: u32) -> bool {
        self.sum_rows.contains(&row)
    }
}

fn is_zero(value: &DataRef) -> bool {
    match value {
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(time) => time.as_f64() == 0.0,
        _ => false,
    }
}

/// Whether the formula adds up the cells above it, as `SUM(B2:B9)` in B10 does, or is that of an
/// Excel table's total row.
fn is_column_sum(formula: &str, (row, column): CellPosition) -> bool {
    static SUM: LazyLock<Regex> = LazyLock::new(|| {
        let range = r"\$?(?<left>[A-Z]+)\$?[0-9]+:\$?(?<right>[A-Z]+)\$?(?<bottom>[0-9]+)";
        let pattern = format!(r"^=?(?:SUM\(|SUBTOTAL\(9,|SUBTOTAL\(109,){range}\)$");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let formula = formula.to_ascii_uppercase();
    if formula.starts_with("SUBTOTAL(109,") && formula.ends_with("])") {
        return true;
    }
    SUM.captures(&formula).is_some_and(|range| {
        let own_column = column_letters(column as usize);
        range["left"] == own_column
            && range["right"] == own_column
            && range["bottom"].parse().is_ok_and(|bottom: u32| bottom <= row)
    })
}

/// Whether the workbook asks to be calculated when it is opened, as workbooks written by scripts
/// do. A part that cannot be read gives `false`, since calamine reads the same part later.
pub(super) fn needs_recalculation(archive: &mut OfficeArchive) -> bool {
    let Ok(part) = archive.by_name("xl/workbook.xml") else { return false };
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(part));
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(tag) | Event::Empty(tag)) if tag.local_name().as_ref() == "calcPr" => {
                let flag = tag.try_get_attribute("fullCalcOnLoad").ok().flatten();
                return flag.is_some_and(|flag| matches!(&*flag.value, "1" | "true"));
            }
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}
