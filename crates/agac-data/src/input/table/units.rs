//! Recognises a row of units, such as `kg, m, %`, directly below a table's header. Such a row is
//! not a record.

use serde_json::Value;

use super::cell::{CellKind, cell_text, is_dash, is_empty};
use super::data_row::DataRow;
use super::notes::SummaryRowMatch;
use super::unit_names::{MAX_UNIT_BYTES, is_unit, strip_brackets};

/// What a row of units may be called in its first cell.
const UNIT_ROW_LABELS: [&str; 7] =
    ["unit", "units", "einheit", "unité", "unités", "unidad", "unidades"];

/// Judges whether the first row below the header holds units. Units are above numbers, and have no
/// text beside them that could name a record.
pub(super) fn classify_row(row: &DataRow, below: &[&DataRow]) -> SummaryRowMatch {
    // A lone value in the first column may be a record's name.
    if row.cells.iter().skip(1).all(is_empty) {
        return SummaryRowMatch::No;
    }
    // Count the cells that are above numbers, by kind.
    let mut unit_count = 0;
    let mut other_word_count = 0;
    let mut possible_unit_count = 0;
    let mut dash_count = 0;
    let mut is_labelled = false;
    let filled = row.cells.iter().enumerate().filter(|(_, cell)| !is_empty(cell));
    for (position, (column, cell)) in filled.enumerate() {
        let Value::String(text) = cell else { return SummaryRowMatch::No };
        let text = text.trim();
        let label = text.trim_end_matches(':').to_lowercase();
        if is_dash(text) {
            dash_count += usize::from(is_numeric_column(below, column));
        } else if position == 0 && UNIT_ROW_LABELS.contains(&label.as_str()) {
            is_labelled = true;
        } else if !is_numeric_column(below, column) || CellKind::classify(text) == CellKind::Missing
        {
            return SummaryRowMatch::No;
        } else if text.len() == 1 && text.starts_with(char::is_uppercase) && is_unit(text) {
            // A single capital letter could equally be a grade or a size.
            possible_unit_count += 1;
        } else if is_unit(text) {
            unit_count += 1;
        } else if text.len() > MAX_UNIT_BYTES || text.contains(|c: char| c.is_ascii_digit()) {
            return SummaryRowMatch::No;
        } else if strip_brackets(text).is_some() {
            possible_unit_count += 1;
        } else {
            other_word_count += 1;
        }
    }
    let has_only_dashes = dash_count > 0 && possible_unit_count + other_word_count == 0;
    let has_mostly_units = unit_count > 0 && unit_count + possible_unit_count > other_word_count;
    if has_only_dashes
        || has_mostly_units
        || (is_labelled && unit_count + possible_unit_count + other_word_count > 0)
    {
        SummaryRowMatch::Certain
    } else if possible_unit_count + other_word_count > 0 {
        SummaryRowMatch::Possible
    } else {
        SummaryRowMatch::No
    }
}

/// Whether most values of the column are numbers, dates or times.
fn is_numeric_column(rows: &[&DataRow], column: usize) -> bool {
    let mut value_count = 0;
    let mut number_count = 0;
    for cell in rows.iter().filter_map(|row| row.cells.get(column)) {
        let kind = CellKind::classify(&cell_text(cell));
        if kind != CellKind::Missing {
            value_count += 1;
        }
        if matches!(kind, CellKind::Number | CellKind::Year | CellKind::SeparatedDigits) {
            number_count += 1;
        }
    }
    number_count * 2 > value_count
}
