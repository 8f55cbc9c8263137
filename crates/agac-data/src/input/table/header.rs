//! Names a table's columns from its header, and turns each later row into a record with those
//! fields. It is used for both delimited text and workbook sheets.

use serde_json::{Map, Value};

use super::cell::{cell_text, is_empty};
use super::data_row::DataRow;
use super::names::DistinctNames;
use super::text_row::{TextRow, is_blank, trim_cell};
use crate::input::InputReadError;
use crate::input::limits::MAX_ROW_BYTES;

/// The field that names a row's sheet, when several are read.
pub const SHEET_FIELD: &str = "_sheet";

/// What a file's header says about one column.
#[derive(Clone)]
pub(super) enum ColumnLabel {
    Named(String),
    /// The column has no name of its own, but lies in a merged cell with this text.
    Merged(String),
    Missing,
}

/// A row of the header.
pub(super) struct HeaderRow {
    raw_row: TextRow,
    /// For each column, the text of the cell or of the merged cell that covers it.
    display_cells: Vec<String>,
    has_merged_cells: bool,
}

impl HeaderRow {
    pub(super) fn from_text_row(raw_row: TextRow) -> Self {
        let display_cells = raw_row.cells.iter().map(|cell| trim_cell(cell)).collect();
        Self { raw_row, display_cells, has_merged_cells: false }
    }

    pub(super) fn from_sheet_row(row: &DataRow, width: usize) -> Result<Self, InputReadError> {
        let mut header = Self::from_text_row(row.to_text_row(width));
        let mut copied_bytes = 0;
        for (column, merged) in row.merged_columns(width) {
            header.has_merged_cells = true;
            if header.display_cells[column].is_empty() {
                header.display_cells[column] = trim_cell(&cell_text(&merged.value));
                copied_bytes += header.display_cells[column].len();
            }
            if copied_bytes > MAX_ROW_BYTES {
                return Err(InputReadError::row_too_large(row.line, "shorten its merged cells"));
            }
        }
        Ok(header)
    }

    /// Copies each group name into the empty cells to its right, unless merged cells show how far
    /// the groups reach.
    fn fill_group_names(&mut self) -> Result<(), InputReadError> {
        let mut copied_bytes = 0;
        for column in 1..self.display_cells.len() {
            if !self.has_merged_cells && self.display_cells[column].is_empty() {
                self.display_cells[column] = self.display_cells[column - 1].clone();
                copied_bytes += self.display_cells[column].len();
            }
            if copied_bytes > MAX_ROW_BYTES {
                return Err(InputReadError::row_too_large(self.raw_row.line, "shorten its cells"));
            }
        }
        Ok(())
    }
}

/// Returns the label of each column. The rows of a header are joined, as in `Sales Q1`, unless the
/// last one is enough by itself.
pub(super) fn column_labels(mut rows: Vec<HeaderRow>) -> Result<Vec<ColumnLabel>, InputReadError> {
    let Some(last) = rows.pop() else { return Ok(Vec::new()) };
    if rows.iter().all(|upper| last.raw_row.supersedes(&upper.raw_row)) {
        rows.clear();
    }
    for upper in &mut rows {
        upper.fill_group_names()?;
    }
    rows.push(last);
    let width = rows.iter().map(|row| row.display_cells.len()).max().unwrap_or(0);
    let label = |column: usize| {
        let texts = rows.iter().filter_map(|row| row.display_cells.get(column));
        let mut parts: Vec<&str> = texts.map(String::as_str).collect();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        let mut own_cells = rows.iter().filter_map(|row| row.raw_row.cells.get(column));
        if parts.is_empty() {
            ColumnLabel::Missing
        } else if own_cells.any(|cell| !is_blank(cell)) {
            ColumnLabel::Named(parts.join(" "))
        } else {
            ColumnLabel::Merged(parts.join(" "))
        }
    };
    Ok((0..width).map(label).collect())
}

/// Returns the error for a table with no row at or below the line that `header_row` names, if any.
pub(super) fn missing_header_error(configured_line: Option<u64>) -> InputReadError {
    let Some(line) = configured_line else { return InputReadError::empty_file() };
    let cause = "the file has no column names from this line on";
    InputReadError::naming_setting(line, cause, |prefix| format!("correct `{prefix}header_row`"))
}

struct HeaderColumn {
    name: String,
    /// If false, a row has this field only if it has a value for it.
    is_in_every_row: bool,
}

/// Turns the cells of a row into fields.
pub(super) struct TableHeader {
    columns: Vec<HeaderColumn>,
    /// The number of columns up to the last that is in every row.
    min_width: usize,
    names: DistinctNames,
    /// The value of `SHEET_FIELD`, if rows have it.
    sheet: Option<String>,
}

impl TableHeader {
    /// Names the columns. `sample` holds the first rows below the header, which show which unnamed
    /// columns are in use.
    pub(super) fn new(labels: &[ColumnLabel], sample: &[&DataRow], sheet: Option<&str>) -> Self {
        let names_in_file = labels.iter().filter_map(|label| match label {
            ColumnLabel::Named(name) => Some(name.as_str()),
            ColumnLabel::Merged(_) | ColumnLabel::Missing => None,
        });
        let mut header = Self {
            columns: Vec::new(),
            min_width: 0,
            names: DistinctNames::new(names_in_file),
            sheet: sheet.map(str::to_owned),
        };
        if sheet.is_some() {
            header.names.assign_named(SHEET_FIELD);
        }
        let width = sample.iter().map(|row| row.cells.len()).fold(labels.len(), usize::max);
        for column in 0..width {
            let has_value =
                |row: &&DataRow| row.cells.get(column).is_some_and(|cell| !is_empty(cell));
            header.add_column(
                labels.get(column).unwrap_or(&ColumnLabel::Missing),
                sample.iter().any(has_value),
            );
        }
        header
    }

    fn add_column(&mut self, label: &ColumnLabel, has_values: bool) {
        let number = self.columns.len() + 1;
        let (name, is_in_every_row) = match label {
            ColumnLabel::Named(name) => (self.names.assign_named(name), true),
            ColumnLabel::Merged(name) => (self.names.assign_unnamed(name), has_values),
            // Data frames write their index first, under no name.
            ColumnLabel::Missing if number == 1 => (String::new(), false),
            ColumnLabel::Missing => {
                (self.names.assign_unnamed(&format!("column_{number}")), has_values)
            }
        };
        if is_in_every_row {
            self.min_width = number;
        }
        self.columns.push(HeaderColumn { name, is_in_every_row });
    }

    /// Returns the record for a row. `empty_cell` is the value of a field whose cell the row lacks.
    pub(super) fn build_record(
        &mut self,
        mut row: DataRow,
        empty_cell: &Value,
    ) -> Result<Map<String, Value>, InputReadError> {
        let merged_width = row.merged_cells.last().map_or(0, |merged| merged.columns.start() + 1);
        let width = row.cells.len().max(self.min_width).max(merged_width);
        while self.columns.len() < width {
            self.add_column(&ColumnLabel::Missing, false);
        }
        let mut cells = std::mem::take(&mut row.cells);
        cells.resize(width, empty_cell.clone());
        self.fill_merged_cells(&row, &mut cells)?;
        let mut record = Map::new();
        for (column, cell) in self.columns.iter().zip(cells) {
            if column.is_in_every_row || !is_empty(&cell) {
                record.insert(column.name.clone(), cell);
            }
        }
        if let Some(sheet) = &self.sheet {
            record.insert(SHEET_FIELD.to_owned(), sheet.as_str().into());
        }
        Ok(record)
    }

    /// Copies the value of each merged cell that reaches into `row` to the cells that it covers.
    fn fill_merged_cells(&self, row: &DataRow, cells: &mut [Value]) -> Result<(), InputReadError> {
        let is_section_title = row.merged_cells.len() == 1
            && cells.iter().filter(|cell| !is_empty(cell)).count() == 1
            && !is_empty(&cells[*row.merged_cells[0].columns.start()]);
        let mut copied_bytes = 0;
        for (column, merged) in row.merged_columns(cells.len()) {
            // A section's title, or a cell merged across unnamed columns, fills only its first
            // column.
            let is_field = column == *merged.columns.start()
                || (self.columns[column].is_in_every_row && !is_section_title);
            if is_field && cells[column].is_null() {
                cells[column] = Value::clone(&merged.value);
                copied_bytes += merged.value.as_str().map_or(0, str::len);
            }
            if copied_bytes > MAX_ROW_BYTES {
                return Err(InputReadError::row_too_large(row.line, "shorten its merged cells"));
            }
        }
        Ok(())
    }
}
